"""Apart from the package's own module, which imports the whole Python interface."""

__version__ = "0.1.0"
