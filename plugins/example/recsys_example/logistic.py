"""An ensembler that learns."""

import numpy as np
from pydantic import PositiveFloat

from recsys import api
from recsys.api import Candidates, Ensembler, Examples, Features

_NEWTON_STEPS = 10


class Logistic(Ensembler):
    """Logistic regression on the substitutes that customers were shown."""

    name = "logistic"
    pipelines = ("replacement",)
    saved = ("weights", "calibrated")

    class Options(api.Options):
        penalty: PositiveFloat = 1.0

    def setup(self) -> None:
        self.weights = np.zeros(len(self.context.feature_names) + 1)

    def learn(self, examples: Examples) -> np.ndarray:
        inputs, shown, right = _inputs(examples.features), examples.shown, examples.right
        self.weights = self._fitted(inputs[shown], right[shown])
        self.calibrated = bool(right[shown].any() and not right[shown].all())
        # Validation figures need probabilities from a model that did not see the example.
        held_out = examples.groups[examples.candidates.owners] % 5 == 0
        unbiased = self._fitted(inputs[shown & ~held_out], right[shown & ~held_out])
        return np.where(held_out, _sigmoid(inputs @ unbiased), np.nan)

    def predict(self, candidates: Candidates, features: Features) -> np.ndarray:
        return _sigmoid(_inputs(features) @ self.weights)

    def _fitted(self, inputs: np.ndarray, approved: np.ndarray) -> np.ndarray:
        weights = np.zeros(inputs.shape[1])
        penalty = self.options.penalty * np.eye(len(weights))
        for _ in range(_NEWTON_STEPS):
            chances = _sigmoid(inputs @ weights)
            slope = inputs.T @ (chances - approved) + penalty @ weights
            curvature = (inputs.T * chances * (1 - chances)) @ inputs + penalty
            weights -= np.linalg.solve(curvature, slope)
        return weights


def _inputs(features: Features) -> np.ndarray:
    """Unknown features count as zero, and a column of ones carries the bias."""
    return np.column_stack([np.nan_to_num(features.values), np.ones(len(features.values))])


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2
