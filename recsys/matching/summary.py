"""What a run of matching came to, and how it differs from the one before."""

from collections import Counter
from typing import get_args

import polars as pl

from recsys.answers import Decision

_LISTING = ["merchant_id", "offer_id"]
_KEPT = [*_LISTING, "decision", "product_id"]


class MatchSummary:
    """Takes in the output of `match`, a batch at a time."""

    def __init__(self, previous: pl.DataFrame | None = None) -> None:
        self.counts = Counter(dict.fromkeys(get_args(Decision), 0))
        self.previous = None if previous is None else previous[_KEPT].unique(_LISTING, keep="last")
        self._batches = [] if self.previous is None else [self.previous.clear()]

    def add(self, answers: pl.DataFrame) -> None:
        """Count a batch."""
        self.counts.update(dict(answers["decision"].value_counts().iter_rows()))
        if self.previous is not None:
            self._batches.append(answers[_KEPT])

    def compared(self) -> pl.DataFrame:
        """Each offer of either run, with its decision `before` and `now`, and if it `changed`."""
        assert self.previous is not None
        both = pl.concat(self._batches).join(
            self.previous, on=_LISTING, how="full", nulls_equal=True, coalesce=True
        )
        before, now = pl.col("decision_right"), pl.col("decision")
        is_other = pl.col("product_id").ne_missing(pl.col("product_id_right"))
        in_both = before.is_not_null() & now.is_not_null()
        return both.select(
            "merchant_id", before=before, now=now, changed=in_both & ((before != now) | is_other)
        )


def changes_of(compared: pl.DataFrame) -> pl.DataFrame:
    """How many `offers` went from one decision to another, the most first."""
    counts = compared.filter("changed").group_by("before", "now").len("offers")
    return counts.sort("offers", "before", "now", descending=[True, False, False])


def merchants_of(compared: pl.DataFrame) -> pl.DataFrame:
    """Those with offers that changed, came or went, the most first, and their share of matches."""
    before, now = pl.col("before"), pl.col("now")
    merchants = (
        compared.drop_nulls("merchant_id")
        .group_by("merchant_id")
        .agg(
            changed=pl.col("changed").sum(),
            new=before.null_count(),
            gone=now.null_count(),
            matched_before=(before == "match").mean(),
            matched_now=(now == "match").mean(),
        )
    )
    moved = pl.sum_horizontal("changed", "new", "gone")
    return merchants.filter(moved > 0).sort(moved, "merchant_id", descending=[True, False])
