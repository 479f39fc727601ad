"""What the plugins that link products in pairs have in common."""

from collections.abc import Mapping, Sequence

import numpy as np

from recsys.api import Candidates, Ragged, Retriever, Scorer, SetHistory, SetQueries
from recsys_plugins.shared.sparse_scores import (
    EQUAL,
    SparseScores,
    spread,
    squashed,
    strongest_source,
)


class LinkedProducts(Retriever[SetQueries, SetHistory], Scorer[SetQueries, SetHistory]):
    """Proposes and scores by the links from a set's items, which a subclass learns in `fit`."""

    pipelines = ("selection",)
    features = ("sum", "largest")
    saved = ("links", "weights")
    reason: str  # comes before the name of the item with the strongest link

    def setup(self) -> None:
        self.links, self.weights = Ragged.empty(), EQUAL

    def retrieve(self, queries: SetQueries, count: int) -> Candidates:
        return queries.once(self, self._sparse_scores).best(queries, count)

    def score(self, queries: SetQueries, candidates: Candidates) -> np.ndarray:
        values = squashed(queries.once(self, self._sparse_scores).of(queries, candidates), 0.02)
        if len(self.catalog) > self.links.size:  # having no link says nothing of a new product
            values[candidates.items >= self.links.size] = np.nan
        return values

    def explain(
        self, queries: SetQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        source = strongest_source(queries.items.row(query), self.links, self.weights, item)
        if source < 0 or features["sum"] < 0.5:
            return ()
        return [f"{self.reason} {self.catalog.product(source)['name']}"]

    def _sparse_scores(self, queries: SetQueries) -> SparseScores:
        return spread(queries.items, EQUAL, self.links, self.weights, len(self.catalog))
