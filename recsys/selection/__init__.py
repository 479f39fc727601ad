"""Selection: completing, pre-filling and scoring baskets and outfits."""
