"""How customers have judged this very substitution, at this retailer and at all of them."""

import numpy as np

from recsys.api import (
    Candidates,
    ReplacementQueries,
    column_numbers,
    kernel,
    key_of,
    slot_of,
)
from recsys_plugins.shared.pair_counts import (
    ANY,
    APPROVALS,
    EVERYWHERE,
    NOWHERE,
    REFUSALS,
    PairCounts,
)

_PRIOR_ATTEMPTS = 3.0  # the evidence that a wider rate is worth


class Engagement(PairCounts):
    """A pair's record. Its rate here backs off to all retailers', and that to no opinion."""

    name = "engagement"
    features = (
        *("approvals", "refusals", "share", "rate", "source_approvals"),
        *("approvals_here", "refusals_here", "rate_here", "source_approvals_here"),
        "reverse_approvals_here",
    )

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        asked = (queries.retailers, queries.sources, *candidates)
        return _records(self.pairs.keys, self.pairs.rows, self.base_rate, *asked)


_COLUMNS = column_numbers(Engagement.features)


@kernel
def _backed_off(approvals: float, refusals: float, wider_rate: float) -> float:
    return (approvals + _PRIOR_ATTEMPTS * wider_rate) / (approvals + refusals + _PRIOR_ATTEMPTS)


@kernel
def _records(
    keys: np.ndarray,
    sums: np.ndarray,
    base_rate: float,
    retailers: np.ndarray,
    sources: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    columns = np.zeros((len(items), len(_COLUMNS)), np.float32)
    neutral = min(base_rate, 0.8)  # where nothing was ever refused, an approval still counts
    for query in range(len(sources)):
        everywhere = key_of(EVERYWHERE, sources[query])
        retailer = retailers[query] or NOWHERE
        here = key_of(retailer, sources[query])
        source = slot_of(keys, key_of(everywhere, ANY))
        total = sums[source, APPROVALS]
        evidence = np.log1p(total)
        evidence_here = np.log1p(sums[slot_of(keys, key_of(here, ANY)), APPROVALS])
        for at in range(offsets[query], offsets[query + 1]):
            columns[at, _COLUMNS.source_approvals] = evidence
            columns[at, _COLUMNS.source_approvals_here] = evidence_here
            reverse = slot_of(keys, key_of(key_of(retailer, items[at]), sources[query]))
            columns[at, _COLUMNS.reverse_approvals_here] = np.sqrt(sums[reverse, APPROVALS])
            pair = slot_of(keys, key_of(everywhere, items[at]))
            if keys[pair] == 0:
                continue
            approvals, refusals = sums[pair, APPROVALS], sums[pair, REFUSALS]
            rate = _backed_off(approvals, refusals, neutral)
            columns[at, _COLUMNS.approvals] = np.log1p(approvals)
            columns[at, _COLUMNS.refusals] = np.log1p(refusals)
            columns[at, _COLUMNS.share] = np.sqrt(approvals / (total + 1))
            columns[at, _COLUMNS.rate] = rate - neutral
            pair = slot_of(keys, key_of(here, items[at]))
            approvals, refusals = sums[pair, APPROVALS], sums[pair, REFUSALS]
            columns[at, _COLUMNS.approvals_here] = np.log1p(approvals)
            columns[at, _COLUMNS.refusals_here] = np.log1p(refusals)
            columns[at, _COLUMNS.rate_here] = _backed_off(approvals, refusals, rate) - neutral
    return columns
