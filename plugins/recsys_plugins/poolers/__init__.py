"""Built-in poolers, a file each."""
