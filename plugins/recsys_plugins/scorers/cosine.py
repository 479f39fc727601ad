"""How near an encoder puts the query and the candidate."""

import numpy as np

from recsys import api
from recsys.api import Candidates, Encoder, Queries, Scorer
from recsys_plugins.shared.indexes.vectors import dots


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
