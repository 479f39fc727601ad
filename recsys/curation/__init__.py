"""The work between two trainings: catalog updates, new products, duplicates and review."""
