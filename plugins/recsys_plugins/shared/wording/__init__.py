"""Comparing the words of an offer with those of a product, for matching's plugins."""
