"""What an encoder of sets makes of each candidate."""

import numpy as np

from recsys import api
from recsys.api import Candidates, Encoder, Queries, Scorer, inventory_log_probabilities, kernel
from recsys_plugins.shared.indexes.vectors import dot


class _EncoderScorer(Scorer):
    pipelines = ("selection",)

    class Options(api.Options):
        encoder: str = "set-network"

    def setup(self) -> None:
        self.encoder: Encoder = self.context.plugin(self.options.encoder, Encoder)


class SetFit(_EncoderScorer):
    """The set network's log-probability among the candidates, and its logit less the bias."""

    name = "set-fit"
    features = ("log_share", "interaction")

    def score(self, queries: Queries, candidates: Candidates) -> np.ndarray:
        return _fits(self.encoder.vectors, self.encoder.encoded(queries), *candidates)


class SetSoftmax(_EncoderScorer):
    """The set network's probability over the whole inventory in stock."""

    name = "set-softmax"
    features = ("probability",)

    def score(self, queries: Queries, candidates: Candidates) -> np.ndarray:
        chances = inventory_log_probabilities(self.encoder, queries)
        return np.exp(chances[candidates.owners, candidates.items])[:, None]


@kernel
def _fits(
    vectors: np.ndarray, questions: np.ndarray, offsets: np.ndarray, items: np.ndarray
) -> np.ndarray:
    fits = np.empty((len(items), 2), np.float32)
    for query in range(len(offsets) - 1):
        own, peak, total = range(offsets[query], offsets[query + 1]), np.float32(-np.inf), 0.0
        for at in own:
            fits[at, 0] = dot(vectors, items[at], questions, query)
            fits[at, 1] = fits[at, 0] - vectors[items[at], -1]
            peak = max(peak, fits[at, 0])
        for at in own:
            total += np.exp(fits[at, 0] - peak)
        shift = peak + np.log(total)
        for at in own:
            fits[at, 0] -= shift
    return fits
