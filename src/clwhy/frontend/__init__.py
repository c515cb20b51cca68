"""From text to tree, and edits back into the text. The only importer of libclang."""
