"""One file for each built-in model. Every file here is imported, and registers its own."""
