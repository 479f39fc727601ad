"""Built-in encoders, a file each."""
