"""Putting features on one scale for a network."""

import numpy as np

from recsys.api import kernel

_SAMPLE = 200_000  # rows
_FARTHEST = 8  # standard deviations


def scaling_of(values: np.ndarray) -> np.ndarray:
    """Two rows: each column's mean, and one over its spread."""
    known = np.ma.masked_invalid(values[:: 1 + len(values) // _SAMPLE].astype(np.float64))
    spread = known.std(axis=0).filled(0)
    # A feature that never varied was never learned, so it must not move the network later.
    scale = np.where(spread > 1e-6, 1 / spread.clip(1e-6), 0)
    return np.array([known.mean(axis=0).filled(0), scale], np.float32)


@kernel
def standardised(values: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """An unknown value becomes the mean."""
    scaled, farthest = np.empty_like(values), np.float32(_FARTHEST)
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value = (values[row, column] - scaling[0, column]) * scaling[1, column]
            value = value if value == value else np.float32(0)
            scaled[row, column] = min(max(value, -farthest), farthest)
    return scaled
