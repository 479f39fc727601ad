"""Counting how customers have judged each substitution."""

from collections.abc import Mapping, Sequence

import numpy as np

from recsys.api import (
    HashTable,
    ImpressionHistory,
    ReplacementQueries,
    Scorer,
    kernel,
    key_of,
)

# The columns of a pair's row. The first two fade with age; the others count.
APPROVALS, REFUSALS, TIMES_APPROVED, TIMES_SHOWN = range(4)
ANY = -1  # in place of a candidate: the source's total
EVERYWHERE, NOWHERE = 0, -1  # in place of a retailer


class PairCounts(Scorer[ReplacementQueries, ImpressionHistory]):
    """Approvals and refusals by retailer, source and candidate."""

    pipelines = ("replacement",)
    saved = ("pairs", "base_rate")

    def setup(self) -> None:
        self.pairs = HashTable(4)
        self.base_rate = 0.5

    def fit(self, history: ImpressionHistory) -> None:
        self.setup()
        self.base_rate = history.base_rate
        self.observe(history)

    def observe(self, history: ImpressionHistory) -> None:
        approved, weights = history.approved, history.weights()
        amounts = np.column_stack(
            [weights * approved, weights * ~approved, approved, np.ones(len(approved))]
        )
        retailers = history.names.codes(history.table["retailer_id"])
        for keys in _keys(retailers, history.sources, history.candidates):
            self.pairs.add(keys, amounts)

    def explain(
        self, queries: ReplacementQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        source, retailer = int(queries.sources[query]), int(queries.retailers[query])
        for place, words in {retailer: " here", EVERYWHERE: ""}.items():
            key = key_of(key_of(place, source), item)
            *_, approved, shown = self.pairs.get(np.array([key]))[0].tolist()
            if shown:
                tries = f" of {shown:.0f}" if approved < shown else ""
                return [f"approved {approved:.0f}{tries} time{'s' * (shown > 1)}{words}"]
        return ()


@kernel
def _keys(retailers: np.ndarray, sources: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    keys = np.zeros((4, len(sources)), np.int64)
    for row in range(len(sources)):
        for level in range(2 if retailers[row] else 1):
            owner = key_of(retailers[row] if level else EVERYWHERE, sources[row])
            keys[2 * level, row] = key_of(owner, candidates[row])
            keys[2 * level + 1, row] = key_of(owner, ANY)
    return keys
