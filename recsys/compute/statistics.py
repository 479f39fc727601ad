"""Statistics that training, plugins and evaluation share."""

from typing import Any

import numpy as np

from recsys.compute.kernels import kernel

_BINS = 10


@kernel
def wilson_bound(successes: Any, trials: Any, deviations: float) -> Any:
    """Wilson's lower bound on a rate, or with negative `deviations` the upper. Takes arrays too."""
    rate, spread = successes / trials, deviations**2 / trials
    margin = deviations * np.sqrt((rate * (1 - rate) + spread / 4) / trials)
    return (rate + spread / 2 - margin) / (1 + spread)


def calibration_bins(
    probabilities: np.ndarray, outcomes: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each tenth of probability in use: its cases, their mean probability and mean outcome."""
    weights = np.ones(len(outcomes)) if weights is None else weights
    bins = (probabilities * _BINS).astype(np.int64).clip(max=_BINS - 1)
    cases = np.bincount(bins, weights)
    used = cases > 0
    stated, seen = (np.bincount(bins, weights * each)[used] for each in (probabilities, outcomes))
    return cases[used], stated / cases[used], seen / cases[used]


def calibration_error(
    probabilities: np.ndarray, outcomes: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The mean gap between probability and outcome over `calibration_bins`; NaN with no cases."""
    cases, stated, seen = calibration_bins(probabilities, outcomes, weights)
    return float(np.average(np.abs(stated - seen), weights=cases)) if len(cases) else np.nan
