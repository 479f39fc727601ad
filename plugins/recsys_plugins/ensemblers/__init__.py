"""Built-in ensemblers, a file each."""
