"""How near an encoder puts the query and the candidate."""

import numpy as np

from recsys import api
from recsys.api import Candidates, Encoder, Queries, Scorer, kernel
from recsys_plugins.indexes.vectors import dot


class Cosine(Scorer):
    """The dot product of an encoder's vectors, which is their cosine if they have unit length."""

    name = "cosine"
    features = ("similarity",)

    class Options(api.Options):
        encoder: str

    def setup(self) -> None:
        self.encoder: Encoder = self.context.plugin(self.options.encoder, Encoder)

    def score(self, queries: Queries, candidates: Candidates) -> np.ndarray:
        return dots(self.encoder.vectors, self.encoder.encoded(queries), *candidates)


@kernel
def dots(
    vectors: np.ndarray, queries: np.ndarray, offsets: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """One column: each candidate's vector times its query's."""
    if len(items) and vectors.shape[1] != queries.shape[1]:
        raise ValueError("query and product vectors differ in width")
    column = np.empty((len(items), 1), np.float32)
    for query in range(len(offsets) - 1):
        for position in range(offsets[query], offsets[query + 1]):
            column[position, 0] = dot(vectors, items[position], queries, query)
    return column
