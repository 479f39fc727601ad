"""Which products customers have been taking lately."""

import numpy as np
import polars as pl

from recsys.api import Candidates, History, Scorer, grown, kernel
from recsys.replacement.events import is_dated, recency
from recsys.replacement.queries import ReplacementQueries

_APPROVALS, _ATTEMPTS, _LATELY, _WANTED, _WANTED_LATELY, _SHOWN_LATELY = range(6)
_SHORT = 1 / 8  # of the half-life: what "lately" means


class Demand(Scorer):
    """A candidate's recent approvals, for any source, and its recent turns as a source itself.

    It needs times. In an undated list of pairs, a count says only how complete the list is.
    """

    name = "demand"
    pipelines = ("replacement",)
    features = ("approvals", "rate", "approvals_lately", "wanted", "wanted_lately", "shown_lately")
    saved = ("counts", "dated", "base_rate")

    def setup(self) -> None:
        self.counts = np.zeros((0, 6), np.float32)
        self.dated, self.base_rate = False, 0.5

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        self.counts = grown(self.counts, len(self.catalog))

    def fit(self, history: History) -> None:
        table, half_life = history.table, self.context.settings.half_life_days
        self.counts = np.zeros((len(self.catalog), 6), np.float32)
        self.dated = is_dated(table)
        self.base_rate = (int(table["approved"].sum()) + 1) / (len(table) + 2)
        self._add(table, recency(table, half_life), recency(table, half_life * _SHORT))

    def observe(self, history: History) -> None:
        newest = np.ones(len(history.table))
        self._add(history.table, newest, newest)

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        if not self.dated:
            return np.full((len(candidates.items), 6), np.nan, np.float32)
        return _demand(self.counts, self.base_rate, candidates.items)

    def _add(self, table: pl.DataFrame, weights: np.ndarray, lately: np.ndarray) -> None:
        sources, items, approved = (
            table[name].to_numpy() for name in ("source", "candidate", "approved")
        )
        np.add.at(self.counts[:, _ATTEMPTS], items, weights)
        np.add.at(self.counts[:, _SHOWN_LATELY], items, lately)
        np.add.at(self.counts[:, _APPROVALS], items, weights * approved)
        np.add.at(self.counts[:, _LATELY], items, lately * approved)
        np.add.at(self.counts[:, _WANTED], sources, weights * approved)
        np.add.at(self.counts[:, _WANTED_LATELY], sources, lately * approved)


@kernel
def _demand(counts: np.ndarray, base_rate: float, items: np.ndarray) -> np.ndarray:
    columns = np.empty((len(items), 6), np.float32)
    for at, item in enumerate(items):
        for column in range(6):
            columns[at, column] = np.sqrt(np.sqrt(counts[item, column]))  # a cheap logarithm
        surprise = counts[item, _APPROVALS] - base_rate * counts[item, _ATTEMPTS]
        columns[at, _ATTEMPTS] = surprise / (counts[item, _ATTEMPTS] + 5)
    return columns
