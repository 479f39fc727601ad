"""A fixed weighted sum of features."""

from typing import Literal

import numpy as np

from recsys import api
from recsys.api import Candidates, Ensembler, Examples, Features, Objective
from recsys.errors import ConfigError, choices
from recsys_plugins.shared.probabilities import probabilities_of, weight_vector, weighted_sums


class WeightedSum(Ensembler):
    """Fixed weights on named features. Nothing is learned, so nothing is calibrated."""

    name = "weighted-sum"
    saved = ("objective",)

    class Options(api.Options):
        weights: dict[str, float]  # by `scorer.feature`
        bias: float = 0.0
        link: Literal["logistic", "clip"] = "logistic"  # logistic is a softmax where one is chosen

    def setup(self) -> None:
        self.objective: Objective = "approval"
        names = self.context.feature_names
        for name in self.options.weights.keys() - set(names):
            raise ConfigError(f"{self.label}: no feature is named {name!r}. {choices(name, names)}")
        self._weights = weight_vector(self.options.weights, names)

    def learn(self, examples: Examples) -> np.ndarray:
        self.objective = examples.objective
        return super().learn(examples)

    def predict(self, candidates: Candidates, features: Features) -> np.ndarray:
        sums = weighted_sums(features.values, self._weights, self.options.bias)
        if self.options.link == "clip":
            return sums.clip(0, 1)
        return probabilities_of(sums, candidates.offsets, self.objective)
