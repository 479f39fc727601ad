"""Telling "not in the catalog" from "not among the candidates"."""

import numpy as np

from recsys.compute.kernels import kernel

_USUAL_LOG_ODDS = 1.5  # that an offer with no right candidate has no product, before any labels
_PULL = 300.0  # of the weights towards nothing
_BIAS_PULL = 2.0
_FARTHEST = 5.0  # standard deviations
_NEWTON_STEPS = 8
MEAN, SCALE, WEIGHT = range(3)


class Absence:
    """The chance that the catalog lacks an offer's product, given that no candidate is it.

    It is a logistic regression on the best candidate's features, which say how telling the title
    is and how much of it is accounted for.
    """

    saved = ("terms", "bias")

    def __init__(self) -> None:
        self.terms: dict[str, list[float]] = {}  # by feature: its mean, scale and weight
        self.bias = _USUAL_LOG_ODDS

    def fit(self, names: tuple[str, ...], values: np.ndarray, missing: np.ndarray) -> None:
        """From the best candidates of labelled offers that have no right one."""
        known = np.ma.masked_invalid(values.astype(np.float64))
        means, scales = known.mean(axis=0).filled(0), 1 / known.std(axis=0).filled(1).clip(0.05)
        inputs = ((known - means) * scales).filled(0).clip(-_FARTHEST, _FARTHEST)
        inputs = np.column_stack([inputs, np.ones(len(inputs))])
        pulls = np.r_[np.full(len(names), _PULL), _BIAS_PULL]
        usual = np.r_[np.zeros(len(names)), _USUAL_LOG_ODDS]
        weights = usual.copy()
        for _ in range(_NEWTON_STEPS):
            chances = 1 / (1 + np.exp(-inputs @ weights))
            slope = inputs.T @ (chances - missing) + pulls * (weights - usual)
            curvature = (inputs.T * chances * (1 - chances)) @ inputs + np.diag(pulls)
            weights -= np.linalg.solve(curvature, slope)
        columns = np.column_stack([means, scales, weights[:-1]]).tolist()
        self.terms, self.bias = dict(zip(names, columns, strict=True)), float(weights[-1])

    def table(self, names: tuple[str, ...]) -> np.ndarray:
        """A row for each feature, for `chance_of_absence`. A new one has no weight."""
        return np.array([self.terms.get(name, (0, 0, 0)) for name in names], float)


@kernel
def chance_of_absence(features: np.ndarray, table: np.ndarray, bias: float) -> float:
    """For one candidate's features."""
    log_odds = bias
    for column, value in enumerate(features):
        if value == value:
            scaled = (value - table[column, MEAN]) * table[column, SCALE]
            log_odds += table[column, WEIGHT] * min(max(scaled, -_FARTHEST), _FARTHEST)
    return 1 / (1 + np.exp(-log_odds))
