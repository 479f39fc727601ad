"""What each default plugin adds on real data, measured on slices of the training files."""
