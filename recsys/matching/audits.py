"""What labels say of the precision that was delivered, and how many more it would take."""

from collections.abc import Sequence
from itertools import count
from math import ceil
from statistics import NormalDist

import numpy as np
import polars as pl

from recsys.compute.statistics import wilson_bound
from recsys.matching.settings import MatchingSettings
from recsys.matching.thresholds import Matches, is_enough, threshold_for

AUDIT, DOUBT = "audit", "doubt"  # the values of a sheet's `picked_for`
_CONFIDENCE = 0.95
_USUAL_YIELD = (4, 10)  # matches by text, of so many labels, before there are any
_FACTORS = (1.1, 1.25, 1.5, 2, 3, 4, 6, 10)
_CHOOSING = "which `recsys review` chooses"


def more_labels(labels: int, matches: Sequence[Matches], settings: MatchingSettings) -> str:
    """How many it would take to verify the precision, if they turn out like these.

    `matches` are those among the labels, as `threshold_for` takes them.
    """
    found = len(matches[0].right) if matches else 0
    least = 2 * next(size for size in count(1) if is_enough(size, settings))
    if found < least:
        more = (least - found) * (labels + _USUAL_YIELD[1]) / (found + _USUAL_YIELD[0])
        return f"That takes about {_rounded(more):,} more labels at the least, {_CHOOSING}."
    for factor in _FACTORS:
        by_text, by_name, by_identifier = (_multiplied(each, factor) for each in matches)
        if threshold_for(by_text, by_name, by_identifier, settings).verified:
            return f"That takes about {_rounded(labels * (factor - 1)):,} more labels, {_CHOOSING}."
    return f"That takes over {_rounded(labels * (_FACTORS[-1] - 1)):,} more labels like these."


def _multiplied(matches: Matches, factor: float) -> Matches:
    """Each repetition is of other products, or its errors would only make larger clusters."""
    rounds, rows = np.divmod(np.arange(int(len(matches.right) * factor)), len(matches.right) or 1)
    products = np.unique(matches.products, return_inverse=True)[1][rows]
    return matches.where(rows)._replace(products=products + rounds * len(matches.right))


def _rounded(labels: float) -> int:
    return 10 * ceil(labels / 10)


def audit_notes(labels: pl.DataFrame) -> list[str]:
    """From verdicts as `with_verdicts_as_labels` leaves them."""
    if not {"picked_for", "verdict"} <= set(labels.columns):
        return []
    audited = labels.filter(pl.col("picked_for") == AUDIT, pl.col("decision").ne_missing("review"))
    is_right = pl.col("product_id").eq_missing(pl.col("candidate_id")).any()
    marks = audited.group_by("merchant_id", "offer_id", "candidate_id").agg(right=is_right)["right"]
    if marks.is_empty():
        return []
    right, deviations = float(marks.sum()), NormalDist().inv_cdf(_CONFIDENCE)
    least = wilson_bound(right, float(len(marks)), deviations)
    return [
        f"matching: the audit found {right:,.0f} of {len(marks):,} automatic matches right: a"
        f" precision of {right / len(marks):.1%}, and over {least:.1%} with {_CONFIDENCE:.0%}"
        " confidence"
    ]
