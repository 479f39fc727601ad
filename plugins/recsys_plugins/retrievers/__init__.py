"""Built-in retrievers, a file each."""
