"""What an encoder of sets makes of each candidate."""

import numpy as np

from recsys import api
from recsys.api import Candidates, Encoder, Scorer, SetQueries, column_numbers, kernel
from recsys_plugins.shared.indexes.vectors import dot


class SetFit(Scorer[SetQueries]):
    """The set network's log-probability among the candidates, and its logit less the bias."""

    name = "set-fit"
    pipelines = ("selection",)
    features = ("log_share", "interaction")

    class Options(api.Options):
        encoder: str = "set-network"

    def setup(self) -> None:
        self.encoder: Encoder = self.context.plugin(self.options.encoder, Encoder)

    def score(self, queries: SetQueries, candidates: Candidates) -> np.ndarray:
        return _fits(self.encoder.vectors, self.encoder.encoded(queries), *candidates)


_COLUMNS = column_numbers(SetFit.features)


@kernel
def _fits(
    vectors: np.ndarray, questions: np.ndarray, offsets: np.ndarray, items: np.ndarray
) -> np.ndarray:
    fits = np.empty((len(items), len(_COLUMNS)), np.float32)
    for query in range(len(offsets) - 1):
        own, peak, total = range(offsets[query], offsets[query + 1]), np.float32(-np.inf), 0.0
        for at in own:
            fits[at, _COLUMNS.log_share] = dot(vectors, items[at], questions, query)
            fits[at, _COLUMNS.interaction] = fits[at, _COLUMNS.log_share] - vectors[items[at], -1]
            peak = max(peak, fits[at, _COLUMNS.log_share])
        for at in own:
            total += np.exp(fits[at, _COLUMNS.log_share] - peak)
        shift = peak + np.log(total)
        for at in own:
            fits[at, _COLUMNS.log_share] -= shift
    return fits
