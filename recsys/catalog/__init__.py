"""The products, their stock, live changes to both, and the lock around those."""
