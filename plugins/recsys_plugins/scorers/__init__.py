"""Built-in scorers, a file each."""
