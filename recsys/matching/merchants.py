"""What labels show of merchants' habits."""

import polars as pl


def merchant_pairs(cases: pl.DataFrame) -> list[int]:
    """Of the pairs of labelled listings of one product: those of one merchant, and all of them."""
    listings = cases.drop_nulls(["merchant_id", "product"])
    listings = listings.select("product", "merchant_id", pl.coalesce("sku", "title")).unique()

    def pairs(*keys: str) -> int:
        sizes = listings.group_by(keys).len()["len"].cast(pl.Int64)
        return int((sizes * (sizes - 1) // 2).sum())

    return [pairs("product", "merchant_id"), pairs("product")]
