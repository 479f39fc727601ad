"""What sidecars were told, as events: kept in a store for good, and read back for training."""
