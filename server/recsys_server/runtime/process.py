"""Tuning the process for short pauses and flat memory."""

import ctypes
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from numba.core import event

from recsys.changes import (
    Availability,
    MatchFeedback,
    ReplacementFeedback,
    SetFeedback,
    UpsertProduct,
)
from recsys.compute.kernels import best_positions
from recsys.engine.registry import Registry
from recsys.errors import RecsysError
from recsys.model import Model, load
from recsys.requests import Offer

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
    _start_numba()
    gc.freeze()
    gc.enable()


def _start_numba() -> None:
    """Where SciPy is installed, Numba would load its BLAS only to see whether it is there."""
    blas = "scipy.linalg.cython_blas"
    hidden = sys.modules.setdefault(blas, None) is None  # type: ignore[arg-type]
    best_positions(np.zeros(1, np.float32), 1)
    if hidden:
        del sys.modules[blas]


@contextmanager
def compiling_writes(bundle: Callable[[], Path]) -> Iterator[None]:
    """If the block compiles kernels, their cache is cold: compile those of live changes too.

    Otherwise the first write would compile them, and hold up every query meanwhile.
    """
    with event.install_recorder("numba:compile") as compiled:
        yield
    if compiled.buffer:
        with suppress(RecsysError):  # a plugin that cannot take changes may still answer queries
            _rehearse(load(bundle()))


def _rehearse(spare: Model) -> None:
    first = spare.catalog.ids[0]
    product, new = spare.product(first), f"{first[:100]}, rehearsed"
    spare.apply(
        [
            UpsertProduct(product),
            UpsertProduct(product | {"product_id": new}),
            Availability(new, available=True),
            ReplacementFeedback(first, new, approved=True, client_id="client", timestamp=0.0),
            MatchFeedback(Offer(product["name"]), new, confirmed=True),
            SetFeedback("set", [first, new], [new], client_id="client", timestamp=0.0),
        ]
    )
    spare.warm_up()


def release_memory() -> None:
    """Free a replaced model, and hand its pages back to the system."""
    gc.collect()
    if _IS_GLIBC:
        _libc.malloc_trim(0)
