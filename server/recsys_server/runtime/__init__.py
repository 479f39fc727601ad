"""The running process: what it serves, where it listens, and how much it takes on."""
