"""Looking things up by 64-bit keys, in arrays that a bundle can store."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recsys.compute.arrays import Ragged, grown, row_of
from recsys.compute.kernels import kernel


class KeyTable:
    """Any number of int32 values under each key. Adding is cheap at any size."""

    saved = ("keys", "values")

    def __init__(self) -> None:
        self.keys = np.zeros(0, np.int64)
        self.values = np.zeros(0, np.int32)
        self.restored()

    def restored(self) -> None:
        self._latest = np.full(1 << len(self.keys).bit_length(), -1, np.int32)  # by bucket
        self._earlier = np.empty(len(self.keys), np.int32)  # the entry before, in its bucket
        _link(self.keys, self._latest, self._earlier, 0)

    def __len__(self) -> int:
        return len(self.keys)

    def add(self, keys: np.ndarray, values: np.ndarray) -> None:
        known, size = len(self), len(self) + len(keys)
        self.keys, self.values = grown(self.keys, size), grown(self.values, size)
        self.keys[known:], self.values[known:] = keys, values
        if size > 2 * len(self._latest):
            self.restored()
        else:
            self._earlier = grown(self._earlier, size)
            _link(self.keys, self._latest, self._earlier, known)

    def find(self, keys: Ragged, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Offsets and values for each row of keys: key by key, the latest first, up to `most`."""
        return _find(keys, most, self.keys, self.values, self._latest, self._earlier)


def keys_of(texts: Sequence[str]) -> np.ndarray:
    """A key for each text, exactly as it is spelt. Empty text has the key 0."""
    joined = "".join(texts).encode("utf-32-le", "surrogatepass")
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    return _keys_of(np.frombuffer(joined, np.uint32), lengths)


@kernel
def combined(first: Any, second: Any) -> Any:
    """One key for two keys in order."""
    state = (np.uint64(first) ^ (np.uint64(first) >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64((state + np.uint64(second) + np.uint64(1)) * np.uint64(0x94D049BB133111EB))


@kernel
def _keys_of(characters: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    keys, position = np.zeros(len(lengths), np.int64), 0
    for row in range(len(lengths)):
        for _ in range(lengths[row]):
            keys[row] = combined(keys[row], np.int64(characters[position]))
            position += 1
    return keys


@kernel
def _bucket(key: int, buckets: int) -> int:
    return (combined(key, 0) >> 32) & (buckets - 1)


@kernel
def _link(keys: np.ndarray, latest: np.ndarray, earlier: np.ndarray, first: int) -> None:
    for entry in range(first, len(keys)):
        bucket = _bucket(keys[entry], len(latest))
        earlier[entry], latest[bucket] = latest[bucket], entry


@kernel
def _find(
    asked: Ragged,
    most: int,
    keys: np.ndarray,
    values: np.ndarray,
    latest: np.ndarray,
    earlier: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    rows = len(asked.starts)
    offsets, found = np.zeros(rows + 1, np.int64), np.empty(rows * most, np.int32)
    filled = 0
    for row in range(rows):
        for key in row_of(asked, row):
            entry = latest[_bucket(key, len(latest))]
            while entry >= 0 and filled < offsets[row] + most:
                if keys[entry] == key:
                    found[filled] = values[entry]
                    filled += 1
                entry = earlier[entry]
        offsets[row + 1] = filled
    return offsets, found[:filled]
