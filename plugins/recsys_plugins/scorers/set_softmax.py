"""An encoder of sets as a model of the next item."""

import numpy as np

from recsys import api
from recsys.api import Candidates, Encoder, Scorer, SetQueries, inventory_log_probabilities


class SetSoftmax(Scorer[SetQueries]):
    """The set network's probability over the whole inventory in stock."""

    name = "set-softmax"
    pipelines = ("selection",)
    features = ("probability",)

    class Options(api.Options):
        encoder: str = "set-network"

    def setup(self) -> None:
        self.encoder: Encoder = self.context.plugin(self.options.encoder, Encoder)

    def score(self, queries: SetQueries, candidates: Candidates) -> np.ndarray:
        chances = inventory_log_probabilities(self.encoder, queries)
        return np.exp(chances[candidates.owners, candidates.items])[:, None]
