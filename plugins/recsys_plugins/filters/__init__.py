"""Built-in filters, a file each."""
