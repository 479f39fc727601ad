"""A trained model on disk: an immutable folder with a manifest, and no pickle."""
