"""C's preprocessor, with limits, and with a record of where each token was written."""
