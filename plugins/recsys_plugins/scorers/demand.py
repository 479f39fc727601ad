"""Which products customers have been taking lately."""

import numpy as np
import polars as pl

from recsys.api import (
    Candidates,
    History,
    ReplacementQueries,
    Scorer,
    grown,
    is_dated,
    kernel,
    recency,
    settings_of,
)

_APPROVALS, _ATTEMPTS, _LATELY, _WANTED, _WANTED_LATELY, _SHOWN_LATELY = range(6)
_AS_IF_NEW = 0.7
_SHORT = 1 / 8  # of the half-life: what "lately" means


class Demand(Scorer):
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
        self._earlier: np.ndarray | None = None

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        self.counts = grown(self.counts, len(self.catalog))

    def fit(self, history: History) -> None:
        table, half_life = history.table, settings_of(self.context).half_life_days
        self.counts = np.zeros((len(self.catalog), 6), np.float32)
        self.dated = is_dated(table)
        self.base_rate = (int(table["approved"].sum()) + 1) / (len(table) + 2)
        self._add(table, recency(table, half_life), recency(table, half_life * _SHORT))
        self._earlier = self._earlier_popularity() if self.dated and not history.final else None

    def observe(self, history: History) -> None:
        newest = np.ones(len(history.table))
        self._add(history.table, newest, newest)

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        popularity = self.catalog.popularity if self._earlier is None else self._earlier
        known = (self.counts, self.dated, self.base_rate, popularity)
        return _demand(*known, queries.sources, *candidates)

    def _earlier_popularity(self) -> np.ndarray:
        """The catalog's figure counts the held-back period too, so nothing approved there has none.

        The ensembler would learn never to offer a new product. Hiding the figure from some of the
        products without a history shows it what a new one looks like.
        """
        random = np.random.default_rng(self.context.settings.seed)
        as_if_new = ~self.counts.any(axis=1) & (random.random(len(self.counts)) < _AS_IF_NEW)
        return np.where(as_if_new, 0, self.catalog.popularity)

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
def _demand(
    counts: np.ndarray,
    dated: bool,
    base_rate: float,
    popularity: np.ndarray,
    sources: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    columns = np.full((len(items), 8), np.nan, np.float32)
    for query in range(len(sources)):
        source_popularity = np.log1p(max(popularity[sources[query]], 0))
        for at in range(offsets[query], offsets[query + 1]):
            item = items[at]
            columns[at, 6] = np.log(np.float32(1 + max(popularity[item], 0)))
            columns[at, 7] = source_popularity
            if dated:
                for column in range(6):  # a fourth root is a cheap logarithm
                    columns[at, column] = np.sqrt(np.sqrt(counts[item, column]))
                surprise = counts[item, _APPROVALS] - base_rate * counts[item, _ATTEMPTS]
                columns[at, _ATTEMPTS] = surprise / (counts[item, _ATTEMPTS] + 5)
    return columns
