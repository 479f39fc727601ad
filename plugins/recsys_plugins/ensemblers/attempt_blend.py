"""Engagement where a pair has been tried often, and the network where it has not."""

from itertools import product

import numpy as np
from pydantic import PositiveFloat

from recsys import api
from recsys.api import Candidates, Ensembler, Examples, Features, kernel
from recsys.errors import ConfigError, choices

_STEEPNESSES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
_MIDPOINTS = (0, 3, 10, 30, 100, 400, 1500)


class AttemptBlend(Ensembler):
    """`w * engagement + (1 - w) * network`, where `w = sigmoid(k * (attempts - b))`.

    k and b are those that rank held-back approvals best. The result is not calibrated.
    """

    name = "attempt-blend"
    pipelines = ("replacement",)
    saved = ("k", "b")

    class Options(api.Options):
        network: str = "siamese.probability"
        engagement: str = "approval-rate.lower_bound"  # where unknown, the network answers alone
        attempts: str = "approval-rate.attempts"
        k: PositiveFloat = 0.03  # both are kept unless others rank better
        b: float = 100.0
        tune: bool = True

    def setup(self) -> None:
        self.k, self.b = self.options.k, self.options.b
        names = self.context.feature_names
        for name in (self.options.network, self.options.engagement, self.options.attempts):
            if name not in names:
                problem = f"no feature is named {name!r}. {choices(name, names)}"
                raise ConfigError(f"{self.label}: {problem}")

    def weight(self, attempts: np.ndarray) -> np.ndarray:
        """The engagement model's share of the score."""
        return _weight(attempts, self.k, self.b)

    def learn(self, examples: Examples) -> np.ndarray:
        def reciprocal_ranks(line: tuple[float, float]) -> float:
            scores = self._blend(examples.features, *line)
            return _reciprocal_ranks(examples.candidates.offsets, scores, examples.right)

        if self.options.tune:
            lines = [(self.k, self.b), *product(_STEEPNESSES, _MIDPOINTS)]
            self.k, self.b = max(lines, key=reciprocal_ranks)
        return super().learn(examples)

    def predict(self, candidates: Candidates, features: Features) -> np.ndarray:
        return self._blend(features, self.k, self.b)

    def _blend(self, features: Features, k: float, b: float) -> np.ndarray:
        network = np.nan_to_num(features.column(self.options.network))
        engagement = features.column(self.options.engagement)
        weight = _weight(features.column(self.options.attempts), k, b)
        blended = weight * engagement + (1 - weight) * network
        return np.where(np.isnan(blended), network, blended).clip(0, 1)


def _weight(attempts: np.ndarray, k: float, b: float) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(k * (attempts - b) / 2)  # a sigmoid that cannot overflow


@kernel
def _reciprocal_ranks(offsets: np.ndarray, scores: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for query in range(len(offsets) - 1):
        for wanted in range(offsets[query], offsets[query + 1]):
            if right[wanted]:
                rank = 1
                for rival in range(offsets[query], offsets[query + 1]):
                    rank += not right[rival] and scores[rival] >= scores[wanted]
                total += 1 / rank
    return total
