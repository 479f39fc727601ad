"""Numba's cache, made safe across upgrades and on a full disk.

Numba notices a change to a kernel's own file only. But the machine code also holds every kernel
that it calls and every constant that it reads, wherever those come from.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, EnumType
from hashlib import sha256
from types import CodeType, FunctionType, ModuleType
from typing import Any
from uuid import uuid4

import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.dispatcher import Dispatcher
from numba.core.types.containers import BaseNamedTuple


class _Files(IndexDataCacheFile):
    """A kernel's index and its machine code. What cannot be read is compiled again."""

    def _data_name(self, number: int) -> str:
        # Numba counts from 1 again after an upgrade, and writes the index first. If the code then
        # could not be written, the new index would name the old code.
        return super()._data_name(uuid4().int >> 64)

    def _load_index(self) -> dict[Any, str]:
        try:
            return super()._load_index()
        except Exception:  # it is a pickle, so it may even name a class that has moved since
            return {}


class KernelCache(FunctionCache):
    """Files a kernel's machine code under its `fingerprint` and the compiler's options too."""

    def __init__(self, function: Any, options: Mapping[str, Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _Files(self._cache_path, self._impl.filename_base, stamp)
        self._options = dict(options)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        given = json.dumps([self._options, _field_names(signature)], sort_keys=True, default=sorted)
        return (*super()._index_key(signature, codegen), fingerprint(self._py_func), given)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # the next process compiles it again
            super().save_overload(signature, compiled)


def fingerprint(function: Any) -> str:
    """A digest of all that is compiled into a function."""
    return sha256(repr(list(_contents(function, set()))).encode()).hexdigest()


def _field_names(types: Iterable[Any]) -> list[Any]:
    """Of the named tuples among a kernel's arguments, which Numba knows by their class alone."""
    return [(each.fields, _field_names(each)) for each in types if isinstance(each, BaseNamedTuple)]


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
    modules = {np}
    for value in read:  # it grows, for `package.module.CONSTANT`
        if isinstance(value, ModuleType) and value not in modules:
            modules.add(value)
            read += [vars(value).get(name) for name in names]
        yield from _described(value, seen)


def _described(value: Any, seen: set[Any]) -> Iterator[object]:
    if isinstance(value, Dispatcher):
        yield from _contents(value.py_func, seen)
    elif isinstance(value, FunctionType):  # made callable by `register_jitable`
        yield from _contents(value, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, tuple):
        yield getattr(value, "_fields", None)
        for each in value:
            yield from _described(each, seen)
    elif isinstance(value, int | float | str | bytes | np.generic | np.dtype | Enum):
        yield value
    elif isinstance(value, EnumType):
        yield list(value.__members__.values())
    elif isinstance(value, type):
        yield getattr(value, "_fields", value.__name__)


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)
