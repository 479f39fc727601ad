"""Spreading bulk work over this process's cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from recsys.errors import ConfigError

Part = TypeVar("Part")
Result = TypeVar("Result")


def cores() -> int:
    """How many threads bulk work uses: RECSYS_THREADS, or else this process's cores."""
    if given := os.environ.get("RECSYS_THREADS", "").strip():
        if not given.isdecimal():
            raise ConfigError(f"RECSYS_THREADS must be a whole number, not {given!r}")
        return max(1, int(given))
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return available or 1


def in_parallel(work: Callable[[Part], Result], parts: Sequence[Part]) -> Iterator[Result]:
    """`map` on every core, in order. Kernels and networks release the GIL."""
    if len(parts) < 2 or cores() == 1:
        yield from map(work, parts)
        return
    with ThreadPoolExecutor(cores()) as pool:
        yield from pool.map(work, parts)
