"""Running sums under 64-bit keys: a hash table that kernels read and live feedback extends."""

import numpy as np

from recsys.api import kernel


class KeyedSums:
    """`sums[slot_of(keys, key)]` is a key's row. A key that was never added has a row of zeros."""

    saved = ("keys", "sums", "used")

    def __init__(self, width: int) -> None:
        self.keys = np.zeros(16, np.int64)  # 0 is a free slot
        self.sums = np.zeros((16, width), np.float32)
        self.used = 0

    def add(self, keys: np.ndarray, amounts: np.ndarray) -> None:
        """Add each row of `amounts` under its key. The key 0 is skipped."""
        amounts = np.ascontiguousarray(amounts, np.float32)
        room = 2 * (self.used + len(np.unique(keys)))
        if room > len(self.keys):
            earlier, size = (self.keys, self.sums), 1 << room.bit_length()
            self.keys = np.zeros(size, np.int64)
            self.sums = np.zeros((size, amounts.shape[1]), np.float32)
            _add(self.keys, self.sums, *earlier)
        self.used += _add(self.keys, self.sums, np.ascontiguousarray(keys), amounts)

    def row(self, key: int) -> list[float]:
        return self.sums[slot_of(self.keys, key)].tolist()


@kernel
def key_of(first: int, second: int) -> int:
    """A key for two numbers, either of which may be a key itself. It is never 0."""
    state = np.uint64(first) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(second)
    state = (state ^ (state >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return int(np.int64((state ^ (state >> np.uint64(29))) | np.uint64(1 << 62)))


@kernel
def slot_of(keys: np.ndarray, key: int) -> int:
    """Where a key is, or the free slot where it would go."""
    slot = key & (len(keys) - 1)
    while keys[slot] != key and keys[slot] != 0:
        slot = (slot + 1) & (len(keys) - 1)
    return slot


@kernel
def _add(keys: np.ndarray, sums: np.ndarray, added: np.ndarray, amounts: np.ndarray) -> int:
    fresh = 0
    for row in range(len(added)):
        if added[row]:
            slot = slot_of(keys, added[row])
            fresh += keys[slot] == 0
            keys[slot] = added[row]
            for column in range(sums.shape[1]):
                sums[slot, column] += amounts[row, column]
    return fresh
