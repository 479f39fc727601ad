"""Tuning the interpreter for short pauses and flat memory."""

import ctypes
import gc
import sys

import numpy as np

from recsys.kernels import best_positions
from recsys.plugins.registry import Registry

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_libc, "malloc_trim")


def prepare() -> None:
    """Call once, before the first bundle is loaded."""
    # A request takes the GIL back after each kernel, and by default would wait 5 ms each time.
    sys.setswitchinterval(0.0001)
    if _IS_GLIBC:
        _libc.mallopt(_M_ARENA_MAX, 2)  # or each thread would keep a heap of its own
    # Import the plugins and Numba's internals, then hide them from the garbage collector, whose
    # full pass stops every thread. A model must stay in its sight, or it could never be freed.
    Registry()
    best_positions(np.zeros(1, np.float32), 1)
    gc.freeze()
    gc.enable()


def release_memory() -> None:
    """Free a replaced model, and hand its pages back to the system."""
    gc.collect()
    if _IS_GLIBC:
        _libc.malloc_trim(0)
