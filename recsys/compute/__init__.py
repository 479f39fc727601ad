"""Arrays, hash tables, kernels, networks and threads. Nothing here knows of products."""
