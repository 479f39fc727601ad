"""Numba's compiler as every loop here uses it, and the small loops that many kernels share."""

import sys
import threading
from collections import namedtuple
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

import numba
import numpy as np

from recsys.compute.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise, but NaN keeps its meaning: "unknown".
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
_FEW = 256  # keys, that are ranked by counting: it vectorises, where a sort branches


class _Workspace(threading.local):
    def __init__(self) -> None:
        self.arrays: dict[Hashable, np.ndarray] = {}


workspace = _Workspace()  # a server with many threads sets `arrays`, to share a few between them


def kernel(function: Function) -> Function:
    """Compile a function on first use. It releases the GIL and does not check array bounds."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # a read-only install with no writable cache folder
        compiled._cache = KernelCache(function, _OPTIONS)
    return compiled


def column_numbers(names: Iterable[str]) -> Any:
    """A constant from which a kernel reads each column's position: `row[COLUMNS.price]`."""
    columns = namedtuple("Columns", list(names))  # type: ignore[misc]
    return columns(*range(len(columns._fields)))


def scratch(name: str, size: int, dtype: type = np.float32) -> np.ndarray:
    """This thread's array of at least `size` zeros. A kernel must zero again what it wrote.

    A name belongs to the package that asks for it, so one plugin cannot spoil another's.
    """
    package = sys._getframe(1).f_globals["__name__"].partition(".")[0]
    key = (package, name, dtype)
    array = workspace.arrays.get(key)
    if array is None or len(array) < size:
        array = workspace.arrays[key] = np.zeros(size + size // 8, dtype)
    return array


@kernel
def best_positions(scores: np.ndarray, count: int) -> np.ndarray:
    """Positions of the `count` highest float32 scores, best first. Ties go to the earlier one."""
    count = min(count, len(scores))
    bits = scores.view(np.int32)
    keys = np.empty(min(len(scores), 4 * count + 1), np.int64)
    floor, held = np.iinfo(np.int64).min, 0
    for position in range(len(scores) if count else 0):
        ordered = bits[position] ^ ((bits[position] >> 31) & 0x7FFFFFFF)  # sorts as the float does
        key = (np.int64(ordered) << 32) - position
        if key > floor:
            if held == len(keys):
                floor, held = _keep_largest(keys, held, count), count
            keys[held] = key
            held += 1
    if held > max(count, _FEW // 4):
        _keep_largest(keys, held, count)
        held = count
    return _in_order(keys[:held])[:count]


@kernel
def _in_order(keys: np.ndarray) -> np.ndarray:
    """The positions that distinct keys stand for, the largest key's first."""
    if len(keys) > _FEW:
        return -np.sort(keys)[::-1] & 0xFFFFFFFF
    positions = np.empty(len(keys), np.int64)
    for key in keys:
        larger = 0
        for other in range(len(keys)):
            larger += keys[other] > key
        positions[larger] = -key & 0xFFFFFFFF
    return positions


@kernel
def _keep_largest(keys: np.ndarray, held: int, count: int) -> int:
    """Move the `count` largest of the distinct `keys[:held]` to the front; return their least."""
    low, high = 0, held - 1
    while low < high:
        middle = (low + high) // 2
        pivot, keys[middle] = keys[middle], keys[high]
        split = low
        for position in range(low, high):  # without a branch, which would be guessed wrong
            key = keys[position]
            keys[position], keys[split] = keys[split], key
            split += key > pivot
        keys[high] = keys[split]
        keys[split] = pivot
        if split >= count - 1:
            high = split - 1
        if split <= count - 1:
            low = split + 1
    return keys[count - 1]
