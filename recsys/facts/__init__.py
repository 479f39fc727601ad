"""Reading what products and offers say, from their columns and their text."""
