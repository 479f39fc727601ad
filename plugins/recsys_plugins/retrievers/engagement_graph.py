"""Products that approvals link to the source, directly or through others."""

import numpy as np
import polars as pl

from recsys.api import (
    Candidates,
    ImpressionHistory,
    ReplacementQueries,
    Retriever,
    Scorer,
    grown,
)
from recsys_plugins.shared.indexes.walks import WALKS, Links, walk
from recsys_plugins.shared.sparse_scores import SparseScores


class EngagementGraph(
    Retriever[ReplacementQueries, ImpressionHistory], Scorer[ReplacementQueries, ImpressionHistory]
):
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
            links.rows, links.totals = links.rows.grown(size), grown(links.totals, size)

    def fit(self, history: ImpressionHistory) -> None:
        self.outward, self.inward = Links(len(self.catalog)), Links(len(self.catalog))
        self.observe(history)

    def observe(self, history: ImpressionHistory) -> None:
        approved = history.approved
        sources, candidates = history.sources[approved], history.candidates[approved]
        weights = history.weights()[approved]
        self.outward.add(sources, candidates, weights)
        self.inward.add(candidates, sources, weights)

    def retrieve(self, queries: ReplacementQueries, count: int) -> Candidates:
        return queries.once(self, self._walk).best(queries, count)

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        strengths = queries.once(self, self._walk).of(queries, candidates)[:, 1:]
        return np.sqrt(np.sqrt(strengths))  # a scale that a network can use

    def _walk(self, queries: ReplacementQueries) -> SparseScores:
        return walk(self.outward, self.inward, queries.sources)
