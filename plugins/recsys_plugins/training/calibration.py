"""Fitting probabilities to outcomes."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit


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
