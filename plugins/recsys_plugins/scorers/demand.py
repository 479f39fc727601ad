"""Which products customers have been taking lately."""

import numpy as np
import polars as pl

from recsys.api import (
    Candidates,
    ImpressionHistory,
    ReplacementQueries,
    Scorer,
    column_numbers,
    grown,
    kernel,
)

_APPROVALS, _ATTEMPTS, _LATELY, _WANTED, _WANTED_LATELY, _SHOWN_LATELY = range(6)
_SHORT = 1 / 8  # of the half-life: what "lately" means


class Demand(Scorer[ReplacementQueries, ImpressionHistory]):
    """A candidate's recent approvals, for any source, and its recent turns as a source itself.

    Beside them is the catalog's popularity. The others need times: in an undated list of pairs, a
    count says only how complete the list is.
    """

    name = "demand"
    pipelines = ("replacement",)
    features = (
        *("approvals", "rate", "approvals_lately", "wanted", "wanted_lately", "shown_lately"),
        *("popularity", "source_popularity"),
    )
    saved = ("counts", "dated", "base_rate")

    def setup(self) -> None:
        self.counts = np.zeros((0, 6), np.float32)
        self.dated, self.base_rate = False, 0.5

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        self.counts = grown(self.counts, len(self.catalog))

    def fit(self, history: ImpressionHistory) -> None:
        self.counts = np.zeros((len(self.catalog), 6), np.float32)
        self.dated, self.base_rate = history.dated, history.base_rate
        self.observe(history)

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        known = (self.counts, self.dated, self.base_rate, self.catalog.popularity)
        return _demand(*known, queries.sources, *candidates)

    def observe(self, history: ImpressionHistory) -> None:
        sources, items, approved = history.sources, history.candidates, history.approved
        weights, lately = history.weights(), history.weights(half_lives=_SHORT)
        np.add.at(self.counts[:, _ATTEMPTS], items, weights)
        np.add.at(self.counts[:, _SHOWN_LATELY], items, lately)
        np.add.at(self.counts[:, _APPROVALS], items, weights * approved)
        np.add.at(self.counts[:, _LATELY], items, lately * approved)
        np.add.at(self.counts[:, _WANTED], sources, weights * approved)
        np.add.at(self.counts[:, _WANTED_LATELY], sources, lately * approved)


_COLUMNS = column_numbers(Demand.features)
_COUNTED = (
    (_COLUMNS.approvals, _APPROVALS),
    (_COLUMNS.approvals_lately, _LATELY),
    (_COLUMNS.wanted, _WANTED),
    (_COLUMNS.wanted_lately, _WANTED_LATELY),
    (_COLUMNS.shown_lately, _SHOWN_LATELY),
)


@kernel
def _demand(
    counts: np.ndarray,
    dated: bool,
    base_rate: float,
    popularity: np.ndarray,
    sources: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    columns = np.full((len(items), len(_COLUMNS)), np.nan, np.float32)
    for query in range(len(sources)):
        source_popularity = np.log1p(max(popularity[sources[query]], 0))
        for at in range(offsets[query], offsets[query + 1]):
            item = items[at]
            columns[at, _COLUMNS.popularity] = np.log(np.float32(1 + max(popularity[item], 0)))
            columns[at, _COLUMNS.source_popularity] = source_popularity
            if dated:
                for column, count in _COUNTED:  # a fourth root is a cheap logarithm
                    columns[at, column] = np.sqrt(np.sqrt(counts[item, count]))
                surprise = counts[item, _APPROVALS] - base_rate * counts[item, _ATTEMPTS]
                columns[at, _COLUMNS.rate] = surprise / (counts[item, _ATTEMPTS] + 5)
    return columns
