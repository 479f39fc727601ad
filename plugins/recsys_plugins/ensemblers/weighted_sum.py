"""A fixed weighted sum of features."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from recsys import api
from recsys.api import Candidates, Ensembler, Examples, Features, Objective, kernel
from recsys.errors import ConfigError, choices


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


def weight_vector(weights: Mapping[str, float], names: Sequence[str]) -> np.ndarray:
    return np.array([weights.get(name, 0) for name in names], np.float32)


@kernel
def weighted_sums(values: np.ndarray, weights: np.ndarray, bias: float) -> np.ndarray:
    """Unknown features count as zero."""
    sums = np.full(len(values), bias, np.float32)
    for column in np.flatnonzero(weights):
        for row in range(len(values)):
            value = values[row, column]
            sums[row] += weights[column] * (value if value == value else np.float32(0))
    return sums


def probabilities_of(logits: np.ndarray, offsets: np.ndarray, objective: Objective) -> np.ndarray:
    if objective == "approval":
        return sigmoid(logits)
    return _softmax(logits, offsets, 0.0 if objective == "choice_or_none" else -np.inf)


@kernel
def sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 / (1 + np.exp(-logits))).astype(np.float32)


@kernel
def _softmax(logits: np.ndarray, offsets: np.ndarray, none_logit: float) -> np.ndarray:
    probabilities = np.empty(len(logits), np.float32)
    for query in range(len(offsets) - 1):
        own = range(offsets[query], offsets[query + 1])
        peak = none_logit
        for position in own:
            peak = max(peak, logits[position])
        total = np.exp(none_logit - peak)
        for position in own:
            probabilities[position] = np.exp(logits[position] - peak)
            total += probabilities[position]
        for position in own:
            probabilities[position] /= total
    return probabilities
