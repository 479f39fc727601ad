"""A cautious estimate of a substitution's approval rate."""

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from recsys import api
from recsys.api import (
    Candidates,
    ReplacementQueries,
    column_numbers,
    kernel,
    key_of,
    slot_of,
    wilson_bound,
)
from recsys_plugins.shared.pair_counts import (
    EVERYWHERE,
    TIMES_APPROVED,
    TIMES_SHOWN,
    PairCounts,
)


class ApprovalRate(PairCounts):
    """The lower confidence bound of a pair's approval rate, once it has been shown often enough.

    The retailer's own counts are used if they suffice, and otherwise those of all retailers.
    """

    name = "approval-rate"
    features = ("lower_bound", "attempts")

    class Options(api.Options):
        least_attempts: PositiveInt = 5
        deviations: NonNegativeFloat = 1.0  # the width of the Wilson interval

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        asked = (queries.retailers, queries.sources, *candidates)
        bound = (self.options.least_attempts, float(self.options.deviations))
        return _lower_bounds(self.pairs.keys, self.pairs.rows, *bound, *asked)


_COLUMNS = column_numbers(ApprovalRate.features)


@kernel
def _lower_bounds(
    keys: np.ndarray,
    sums: np.ndarray,
    least: int,
    deviations: float,
    retailers: np.ndarray,
    sources: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    columns = np.full((len(items), len(_COLUMNS)), np.nan, np.float32)
    for query in range(len(sources)):
        for at in range(offsets[query], offsets[query + 1]):
            pair = slot_of(keys, key_of(key_of(retailers[query], sources[query]), items[at]))
            if sums[pair, TIMES_SHOWN] < least:
                pair = slot_of(keys, key_of(key_of(EVERYWHERE, sources[query]), items[at]))
            shown = sums[pair, TIMES_SHOWN]
            if shown >= least:
                approved = sums[pair, TIMES_APPROVED]
                columns[at, _COLUMNS.lower_bound] = max(
                    0, wilson_bound(approved, shown, deviations)
                )
                columns[at, _COLUMNS.attempts] = shown
    return columns
