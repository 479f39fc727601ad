"""Whether two products are bought in the same kinds of basket."""

import numpy as np

from recsys import api
from recsys.api import Candidates, ReplacementQueries, Scorer, kernel


class BasketLikeness(Scorer[ReplacementQueries]):
    """The cosine of the two products' vectors in the selection model, if the bundle has one."""

    name = "basket-likeness"
    pipelines = ("replacement",)
    features = ("similarity",)

    class Options(api.Options):
        baskets: str = "selection"  # the pipeline that knows them

    def setup(self) -> None:
        self.selection = self.context.task(self.options.baskets)

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        if self.selection is None:
            return np.full((len(candidates.items), 1), np.nan, np.float32)
        return _cosines(self.selection.baskets.vectors, queries.sources, *candidates)


@kernel
def _cosines(
    vectors: np.ndarray, sources: np.ndarray, offsets: np.ndarray, items: np.ndarray
) -> np.ndarray:
    column = np.empty((len(items), 1), np.float32)
    for query in range(len(sources)):
        for at in range(offsets[query], offsets[query + 1]):
            both = first = second = np.float32(0)
            for axis in range(vectors.shape[1]):
                this, that = vectors[sources[query], axis], vectors[items[at], axis]
                both, first, second = both + this * that, first + this * this, second + that * that
            column[at, 0] = both / np.sqrt(first * second)
    return column
