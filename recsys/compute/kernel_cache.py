"""Numba's cache, made safe across upgrades and on a full disk.

Numba notices a change to a kernel's own file only. But the machine code also holds every kernel
that it calls and every constant that it reads, wherever those come from.
"""

from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher


class KernelCache(FunctionCache):
    """Files a kernel's machine code under its `fingerprint` too."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return (*super()._index_key(signature, codegen), fingerprint(self._py_func))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # the next process compiles it again
            super().save_overload(signature, compiled)


def fingerprint(function: Any) -> str:
    """A digest of all that is compiled into a function."""
    return sha256(repr(list(_contents(function, set()))).encode()).hexdigest()


def _contents(function: Any, seen: set[Any]) -> Iterator[object]:
    if function in seen:
        return
    seen.add(function)
    codes = list(_with_inner(function.__code__))
    names = [name for code in codes for name in code.co_names]
    for code in codes:
        constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
        yield code.co_code, code.co_names, constants
    yield function.__defaults__
    read = [function.__globals__.get(name) for name in names]
    modules = [each for each in read if isinstance(each, ModuleType) and each is not np]
    for value in read + [vars(module).get(name) for module in modules for name in names]:
        yield from _described(value, seen)


def _described(value: Any, seen: set[Any]) -> Iterator[object]:
    if isinstance(value, Dispatcher):
        yield from _contents(value.py_func, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, tuple):
        yield getattr(value, "_fields", None)
        for each in value:
            yield from _described(each, seen)
    elif isinstance(value, int | float | str | bytes | np.generic):
        yield value
    elif isinstance(value, type):
        yield getattr(value, "_fields", value.__name__)


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)
