"""Arrays with a row per product, which live edits change in place and extend."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from recsys.compute.kernels import kernel

# By id, the arrays that own the spare room behind them. A slice of one does not, nor does one that
# has been grown since: writing behind either would overwrite another array's rows.
_roomy: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()


def grown(array: np.ndarray, size: int, fill: Any = 0) -> np.ndarray:
    """`array` with at least `size` rows. Spare room is kept behind it, so adding rows is cheap."""
    if size <= len(array):
        return array
    buffer = array.base if _roomy.pop(id(array), None) is array else None
    if buffer is None or len(buffer) < size:
        buffer = np.empty((size + len(array) // 4, *array.shape[1:]), array.dtype)
        buffer[: len(array)] = array
    buffer[len(array) : size] = fill
    longer = buffer[:size]
    _roomy[id(longer)] = longer
    return longer


def put(array: np.ndarray, rows: np.ndarray, values: Any, fill: Any = 0) -> np.ndarray:
    """`array[rows] = values`, growing the array if needed. Use the result in its place."""
    array = grown(array, int(rows.max(initial=-1)) + 1, fill)
    array[rows] = values
    return array


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Where each of consecutive runs starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


class Ragged(NamedTuple):
    """Rows of different lengths. Row `i` is `values[starts[i]:ends[i]]`, in kernels too."""

    starts: np.ndarray
    ends: np.ndarray
    values: np.ndarray

    @classmethod
    def empty(cls, size: int = 0, dtype: type = np.int32) -> "Ragged":
        """`size` rows with no values."""
        return cls(np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(0, dtype))

    @classmethod
    def from_offsets(cls, offsets: np.ndarray, values: np.ndarray) -> "Ragged":
        """Row `i` is `values[offsets[i]:offsets[i + 1]]`."""
        return cls(offsets[:-1].copy(), offsets[1:], values)

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[Any]], dtype: type = np.int32) -> "Ragged":
        """A row for each list."""
        offsets = np.array([0, *accumulate(map(len, lists))], np.int64)
        return cls.from_offsets(offsets, np.fromiter(chain.from_iterable(lists), dtype))

    @classmethod
    def from_groups(cls, groups: np.ndarray, values: np.ndarray, size: int) -> "Ragged":
        """`size` rows, where row `g` has the values whose group is `g`, in their given order."""
        offsets = offsets_of(np.bincount(groups, minlength=size))
        return cls.from_offsets(offsets, values[np.argsort(groups, kind="stable")])

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.starts)

    @property
    def lengths(self) -> np.ndarray:
        """The number of values in each row."""
        return self.ends - self.starts

    def row(self, row: int) -> np.ndarray:
        """One row's values."""
        return self.values[self.starts[row] : self.ends[row]]

    def take(self, rows: np.ndarray | slice) -> "Ragged":
        """Some rows, sharing these values."""
        return Ragged(self.starts[rows], self.ends[rows], self.values)

    def packed(self) -> "Ragged":
        """A copy whose values are just the rows, end to end."""
        positions = _positions(self.starts, self.ends)
        return Ragged.from_offsets(offsets_of(self.lengths), self.values[positions])

    def grown(self, size: int) -> "Ragged":
        """With at least `size` rows, the new ones empty. Use the result in this one's place."""
        return Ragged(grown(self.starts, size), grown(self.ends, size), self.values)

    def put(self, rows: np.ndarray, new: "Ragged") -> "Ragged":
        """Replace or add `rows`. Use the result in this one's place."""
        used = len(self.values)
        values = new.values
        if used:
            values = grown(self.values, used + len(new.values))
            values[used:] = new.values
        starts = put(self.starts, rows, new.starts + used)
        return Ragged(starts, put(self.ends, rows, new.ends + used), values)


@kernel
def row_of(ragged: Ragged, row: int) -> np.ndarray:
    """`ragged.row(row)` for kernels."""
    return ragged.values[ragged.starts[row] : ragged.ends[row]]


@kernel
def _positions(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    positions = np.empty((ends - starts).sum(), np.int64)
    filled = 0
    for row in range(len(starts)):
        for position in range(starts[row], ends[row]):
            positions[filled] = position
            filled += 1
    return positions
