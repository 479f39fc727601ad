"""Products that approvals link to the source, directly or through others."""

import numpy as np
import polars as pl

from recsys.api import (
    Candidates,
    History,
    Ragged,
    ReplacementQueries,
    Retriever,
    Scorer,
    grown,
    recency,
    settings_of,
)
from recsys_plugins.shared.indexes.walks import WALKS, Links, walk
from recsys_plugins.shared.sparse_scores import Tally


class EngagementGraph(Retriever, Scorer):
    """Walks along and against approvals. As a scorer, the strength of each kind of walk."""

    name = "engagement-graph"
    pipelines = ("replacement",)
    features = WALKS
    saved = ("outward", "inward")

    def setup(self) -> None:
        self.outward, self.inward = Links(), Links()

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        size = len(self.catalog)
        for links in (self.outward, self.inward):
            starts, ends, values = links.rows
            links.rows = Ragged(grown(starts, size), grown(ends, size), values)
            links.totals = grown(links.totals, size)

    def fit(self, history: History) -> None:
        self.outward, self.inward = Links(len(self.catalog)), Links(len(self.catalog))
        self._add(history.table, recency(history.table, settings_of(self.context).half_life_days))

    def observe(self, history: History) -> None:
        self._add(history.table, np.ones(len(history.table)))

    def retrieve(self, queries: ReplacementQueries, count: int) -> Candidates:
        return queries.once(self, self._walk).best(queries, count)

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        strengths = queries.once(self, self._walk).of(queries, candidates)[:, 1:]
        return np.sqrt(np.sqrt(strengths))  # a scale that a network can use

    def _walk(self, queries: ReplacementQueries) -> Tally:
        return walk(self.outward, self.inward, queries.sources)

    def _add(self, table: pl.DataFrame, weights: np.ndarray) -> None:
        approved = table["approved"].to_numpy()
        sources, candidates = (table[name].to_numpy()[approved] for name in ("source", "candidate"))
        self.outward.add(sources, candidates, weights[approved])
        self.inward.add(candidates, sources, weights[approved])
