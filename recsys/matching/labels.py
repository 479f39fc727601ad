"""From labelled rows to what is known of each offer."""

import polars as pl

from recsys.matching.queries import OFFER_FIELDS

_LISTING = ("offer_id", "merchant_id", "sku", "title")  # an id alone may be used again


def is_on_pair(labels: pl.DataFrame) -> pl.Series:
    """Whether each row judges one candidate, where the others name an offer's one product."""
    if "verdict" not in labels.columns:
        return labels["rejected"]
    return labels["rejected"] | labels["verdict"].is_not_null()


def rejections_first(labels: pl.DataFrame) -> pl.DataFrame:
    """The last verdict on each pair, with every `yes` after the `no`s that might bury it."""
    if "verdict" not in labels.columns:
        return labels
    is_last = pl.struct(*_LISTING, "product", pl.col("verdict").is_null()).is_last_distinct()
    kept = labels.filter(pl.col("verdict").is_null() | is_last)
    return kept.sort(pl.col("verdict").ne_missing("no"), maintain_order=True)


def cases_of(labels: pl.DataFrame) -> pl.DataFrame:
    """A row for each offer that `labelled_offers` has rows for, with these columns added.

    `right` and `wrong` list products, and `asked` those that were put to a person as candidates.
    `product` is the first right one. `settled` is false where only wrong ones are known.
    """
    rejected, product = pl.col("rejected"), pl.col("product")
    rows = labels.with_columns(on_pair=is_on_pair(labels)).with_row_index("position")
    # A label that names the offer's one product outdates the earlier ones, but for rejections.
    last_plain = pl.col("position").filter(~pl.col("on_pair")).max().over(_LISTING)
    rows = rows.filter(rejected | (pl.col("position") >= last_plain.fill_null(0)))
    is_last = pl.struct(*_LISTING, "product").is_last_distinct()
    own = [name for name in labels.columns if name not in (*_LISTING, "product", "rejected")]
    return (
        rows.filter(is_last)
        .group_by(_LISTING, maintain_order=True)
        .agg(
            pl.col(own).last(),
            right=product.filter(~rejected).drop_nulls(),
            wrong=product.filter(rejected),
            asked=product.filter("on_pair"),
            settled=(~rejected).any(),
        )
        .with_columns(product=pl.col("right").list.first())
        .select(*OFFER_FIELDS, pl.exclude(*OFFER_FIELDS, "manual"))
    )


def as_cases(offers: pl.DataFrame) -> pl.DataFrame:
    """`cases_of` for offers that each have one `product`, or none."""
    nothing = pl.lit([], pl.List(pl.Int32))
    right = pl.concat_list("product").list.drop_nulls()
    return offers.with_columns(right=right, wrong=nothing, asked=nothing, settled=True)
