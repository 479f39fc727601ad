"""Live changes on disk: stored in SQLite, replayed onto a bundle, and shipped to an archive."""
