"""One module for each family of file formats, and the registry that chooses among them."""
