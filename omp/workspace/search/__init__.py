"""Finding files, and lines in them."""
