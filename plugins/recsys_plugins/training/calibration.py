"""Fitting probabilities to outcomes."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from recsys.api import Examples
from recsys_plugins.shared.probabilities import probabilities_of

# A network that learned from synthetic labels is about twice too sure of itself on real offers, and
# takes their untidiness for a sign of "none".
_SYNTHETIC_TEMPERING = np.array([0.5, 1.25])
_NO_TEMPERING = np.array([1.0, 0.0])
_LEEWAY = np.array([0.15, 0.5])  # the standard deviations of that belief


def fit_platt(
    log_odds: np.ndarray, outcomes: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """The positive slope and the intercept that best turn log odds into those of the outcomes."""
    log_odds = log_odds.astype(np.float64)

    def loss_and_gradient(line: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = line[0] * log_odds + line[1]
        errors = weights * (expit(fitted) - outcomes)
        drift = line - [1, 0]  # a weak pull towards no change, for when outcomes are few
        loss = weights @ (np.logaddexp(0, fitted) - outcomes * fitted) + drift @ drift
        return loss, np.array([errors @ log_odds, errors.sum()]) + 2 * drift

    bounds = [(0.02, 10), (None, None)]
    slope, intercept = minimize(loss_and_gradient, [1.0, 0.0], jac=True, bounds=bounds).x
    return float(slope), float(intercept)


def fit_tempering(logits: np.ndarray, examples: Examples) -> list[float]:
    """The factor and addend for held-out logits that best fit the real labels, however few."""
    synthetic = np.average(examples.synthetic, weights=examples.weights)
    expected = synthetic * _SYNTHETIC_TEMPERING + (1 - synthetic) * _NO_TEMPERING
    offsets, owners = examples.candidates.offsets, examples.candidates.owners
    judged = examples.shown & (examples.judged(logits) & ~examples.synthetic)[owners]
    right, logits = examples.right[judged], np.nan_to_num(logits)

    def loss(line: np.ndarray) -> float:
        tempered = (line[0] * logits + line[1]).astype(np.float32)
        chances = probabilities_of(tempered, offsets, "choice_or_none")[judged].astype(np.float64)
        surprise = -np.log(np.where(right, chances, 1 - chances) + 1e-4).sum()
        return float(surprise + np.square((line - expected) / _LEEWAY).sum() / 2)

    if not judged.any():
        return expected.tolist()
    bounds = [(0.05, 5), (None, None)]
    return minimize(loss, expected, bounds=bounds, options={"eps": 1e-3, "ftol": 1e-6}).x.tolist()
