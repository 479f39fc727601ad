"""Substitutes for a product that is out of stock."""
