"""Turning names and numbers into 64-bit keys. Bundles store these, so none may ever change."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from hashlib import blake2b
from typing import Any

import numpy as np

from recsys.changes import client_digest
from recsys.compute.kernels import kernel


class NameCodes:
    """The int64 that stands for a client, retailer, merchant or other name; 0 for none.

    It is a keyed hash, so a bundle holds no client's id, and no table of hashes that was made
    without this bundle's key can reverse it.
    """

    saved = ("key", "scheme")

    def __init__(self) -> None:
        self.key, self.scheme = b"", "blake2b"
        self.restored()

    def restored(self) -> None:
        """Start afresh, with no name remembered."""
        self._hashed = lru_cache(maxsize=1 << 16, typed=True)(
            partial(_SCHEMES[self.scheme], self.key)
        )

    def choose_key(self, secrets: Iterable[str]) -> None:
        """Draw the key from the clients' ids, so that training on the same rows repeats exactly."""
        joined = "\0".join(sorted(secrets)).encode(errors="replace")
        self.key = blake2b(joined, digest_size=32).digest()
        self.restored()

    def code(self, name: str | None) -> int:
        """The code of one name."""
        return self._hashed(name) if name else 0

    def codes(self, names: Iterable[str | None]) -> np.ndarray:
        """The code of each name."""
        return np.fromiter(map(self.code, names), np.int64)


def _blake2b(key: bytes, name: str) -> int:
    """Taken of the name's digest, which is all that an archive keeps of a forgotten client."""
    digest = client_digest(name)
    if not key:
        return digest.blake2b + 1
    return int.from_bytes(blake2b(digest.encode(), digest_size=7, key=key).digest()) + 1


def _widened_crc32(key: bytes, name: str) -> int:
    """The top bits keep clients apart in exact tables, and the old hashed weights ignore them."""
    return client_digest(name).crc32 + 1 | _blake2b(key, name) % 512 << 54


# Training uses only the first. A migrated bundle filed what it learned under one of the others,
# and has no names from which to file it anew.
_SCHEMES: dict[str, Callable[[bytes, str], int]] = {
    "blake2b": _blake2b,
    "crc32": _widened_crc32,
    "text": lambda _, name: int(keys_of([name])[0]),
}


@kernel
def key_of(first: int, second: int) -> int:
    """A `HashTable`'s key for two numbers, either of which may be a key itself. It is never 0."""
    state = np.uint64(first) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(second)
    state = (state ^ (state >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return int(np.int64((state ^ (state >> np.uint64(29))) | np.uint64(1 << 62)))


def keys_of(texts: Sequence[str]) -> np.ndarray:
    """A key for each of many codes or other public texts, exactly as spelt. Empty text has 0."""
    joined = "".join(texts).encode("utf-32-le", "surrogatepass")
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    return _keys_of(np.frombuffer(joined, np.uint32), lengths)


@kernel
def combined(first: Any, second: Any) -> Any:
    """One of `keys_of`, continued by another."""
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
