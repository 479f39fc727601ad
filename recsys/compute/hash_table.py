"""The one hash table: plain arrays that kernels read, a bundle stores and live changes extend."""

import numpy as np

from recsys.compute.arrays import Ragged, grown, row_of
from recsys.compute.hashing import key_of
from recsys.compute.kernels import kernel

_FULLEST = 2 / 3  # of the slots; searches get long beyond this


class HashTable:
    """`rows[slot_of(keys, key)]` is a key's row. A key that was never added has a row of zeros.

    Keys are int64 with well mixed low bits, such as `key_of` gives. The key 0 is a free slot.
    """

    saved = ("keys", "rows", "used")

    def __init__(self, width: int, dtype: type = np.float32) -> None:
        self.keys = np.zeros(16, np.int64)
        self.rows: np.ndarray = np.zeros((16, width), dtype)
        self.used = 0

    def add(self, keys: np.ndarray, amounts: np.ndarray) -> None:
        """Add each row of `amounts` to its key's row. The key 0 is skipped."""
        slots = self.claim(keys)
        _add(self.rows, slots, np.ascontiguousarray(amounts, self.rows.dtype), self.keys)

    def claim(self, keys: np.ndarray) -> np.ndarray:
        """The slot of each key, which is added if it is new. A later claim may move them all."""
        keys, done = np.ascontiguousarray(keys, np.int64), 0
        while done < len(keys):
            done, self.used = _claim(self.keys, self.used, keys, done)
            if done < len(keys):
                self._refile(2 * len(self.keys))
        return _slots_of(self.keys, keys)

    def get(self, keys: np.ndarray) -> np.ndarray:
        """The row of each key."""
        return self.rows[_slots_of(self.keys, np.ascontiguousarray(keys, np.int64))]

    def remove(self, keys: np.ndarray) -> None:
        """Erase keys and their rows. This takes time in proportion to the table."""
        slots = _slots_of(self.keys, np.ascontiguousarray(keys, np.int64))
        if self.keys[slots].any():
            self.keys[slots] = 0
            self._refile(len(self.keys))

    def _refile(self, size: int) -> None:
        taken = self.keys != 0
        keys, rows = self.keys[taken], self.rows[taken]
        self.keys, self.used = np.zeros(size, np.int64), 0
        self.rows = np.zeros((size, rows.shape[1]), rows.dtype)
        self.rows[self.claim(keys)] = rows


class MultiMap:
    """Any number of int32 values under each int64 key. Adding is cheap at any size."""

    saved = ("latest", "earlier", "values")

    def __init__(self) -> None:
        self.latest = HashTable(1, np.int32)  # each key's last entry, counting from 1
        self.earlier = np.zeros(0, np.int32)  # each entry's predecessor under its key, likewise
        self.values = np.zeros(0, np.int32)

    def __len__(self) -> int:
        return len(self.values)

    def add(self, keys: np.ndarray, values: np.ndarray) -> None:
        """File each value under its key."""
        known, size = len(self), len(self) + len(keys)
        self.values, self.earlier = grown(self.values, size), grown(self.earlier, size)
        self.values[known:] = values
        slots = self.latest.claim(_mixed(keys))
        _link(self.latest.rows, slots, self.earlier, known)

    def find(self, keys: Ragged, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Offsets and values for each row of keys: key by key, the latest first, up to `most`."""
        return _find(keys, most, self.latest.keys, self.latest.rows, self.earlier, self.values)


@kernel
def slot_among(keys: np.ndarray, size: int, key: int) -> int:
    """`slot_of` for a table that takes only the first `size` of an array, a power of two."""
    slot = key & (size - 1)
    while keys[slot] != key and keys[slot] != 0:
        slot = (slot + 1) & (size - 1)
    return slot


@kernel
def slot_of(keys: np.ndarray, key: int) -> int:
    """Where a key is, or the free slot where it would go."""
    return slot_among(keys, len(keys), key)


@kernel
def _slots_of(keys: np.ndarray, asked: np.ndarray) -> np.ndarray:
    slots = np.empty(len(asked), np.int64)
    for at, key in enumerate(asked):
        slots[at] = slot_of(keys, key)
    return slots


@kernel
def _claim(keys: np.ndarray, used: int, added: np.ndarray, first: int) -> tuple[int, int]:
    """Add keys from `first` on, until the table is full. Returns how far it got, and `used`."""
    for at in range(first, len(added)):
        slot = slot_of(keys, added[at])
        if keys[slot] != added[at]:
            if used >= _FULLEST * len(keys):
                return at, used
            keys[slot], used = added[at], used + 1
    return len(added), used


@kernel
def _add(rows: np.ndarray, slots: np.ndarray, amounts: np.ndarray, keys: np.ndarray) -> None:
    for at, slot in enumerate(slots):
        for column in range(rows.shape[1] if keys[slot] else 0):
            rows[slot, column] += amounts[at, column]


@kernel
def _mixed(keys: np.ndarray) -> np.ndarray:
    mixed = np.empty(len(keys), np.int64)
    for at, key in enumerate(keys):
        mixed[at] = key_of(key, 0)
    return mixed


@kernel
def _link(latest: np.ndarray, slots: np.ndarray, earlier: np.ndarray, first: int) -> None:
    for entry, slot in enumerate(slots, first):
        earlier[entry], latest[slot, 0] = latest[slot, 0], entry + 1


@kernel
def _find(
    asked: Ragged,
    most: int,
    keys: np.ndarray,
    latest: np.ndarray,
    earlier: np.ndarray,
    values: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    rows = len(asked.starts)
    offsets, found = np.zeros(rows + 1, np.int64), np.empty(rows * most, np.int32)
    filled = 0
    for row in range(rows):
        for key in row_of(asked, row):
            entry = latest[slot_of(keys, key_of(key, 0)), 0]
            while entry and filled < offsets[row] + most:
                found[filled], entry = values[entry - 1], earlier[entry - 1]
                filled += 1
        offsets[row + 1] = filled
    return offsets, found[:filled]
