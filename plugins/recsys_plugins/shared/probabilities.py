"""From features to logits, and from logits to probabilities."""

from collections.abc import Mapping, Sequence

import numpy as np

from recsys.api import Objective, kernel


def weight_vector(weights: Mapping[str, float], names: Sequence[str]) -> np.ndarray:
    """The weight of each named feature, or 0."""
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
    """A sigmoid of each candidate, or a softmax over each query's, as the objective asks."""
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
