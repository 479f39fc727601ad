"""Random draws and labels, a whole column at a time."""

from collections.abc import Sequence

import numpy as np
import polars as pl

NONE = -1  # in place of a row number


class Shelves:
    """Rows grouped by a key, from which one is drawn per key, in proportion to its weight."""

    def __init__(self, keys: np.ndarray, weights: np.ndarray) -> None:
        self._rows = np.argsort(keys, kind="stable")
        self._keys = keys[self._rows]
        self._edges = np.concatenate([[0.0], np.cumsum(weights[self._rows], dtype=np.float64)])

    def draw(self, keys: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row for each key, or NONE where no row has it."""
        first = np.searchsorted(self._keys, keys, side="left")
        end = np.searchsorted(self._keys, keys, side="right")
        points = rng.uniform(self._edges[first], self._edges[end])
        places = np.minimum(np.searchsorted(self._edges, points, side="right"), end) - 1
        rows = np.full(len(keys), NONE)
        rows[end > first] = self._rows[places[end > first]]
        return rows


def weighted(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indices drawn in proportion to the weights; NONE when there is nothing to draw."""
    if not weights.sum():
        return np.full(count, NONE)
    return rng.choice(len(weights), count, p=weights / weights.sum())


def pick(options: Sequence[str | None], count: int, rng: np.random.Generator) -> pl.Series:
    return pl.Series(list(options), dtype=pl.String).gather(rng.integers(len(options), size=count))


def chance(probability: float | np.ndarray, count: int, rng: np.random.Generator) -> pl.Series:
    return pl.Series(rng.random(count) < probability)


def take(values: pl.Series, rows: np.ndarray) -> pl.Series:
    """The values at these rows, and null at NONE."""
    return values.gather(pl.Series(rows, dtype=pl.Int64).replace(NONE, None))


def numbered(prefix: str, count: int) -> pl.Series:
    """Ids of one width, so that they sort as their numbers do."""
    numbers = pl.int_range(1, count + 1, eager=True)
    return prefix + numbers.cast(pl.String).str.zfill(len(str(count)))


def moments(count: int, rng: np.random.Generator) -> pl.Series:
    """Rising times over two years, so that a split by time has every season to learn from."""
    seconds = np.sort(rng.integers(731 * 24 * 3600, size=count)).astype("timedelta64[s]")
    return pl.Series(np.datetime64("2024-01-01", "us") + seconds)


def shelf_prices(prices: np.ndarray) -> np.ndarray:
    """Rounded to end in a nine, as shops do."""
    step = np.where(prices < 20, 0.1, 1.0)
    return np.round(np.maximum(np.round(prices / step), 1) * step - 0.01, 2)
