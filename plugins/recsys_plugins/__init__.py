"""The built-in plugins. They register as anyone's do: a new one is a file in its kind's folder."""

import pkgutil
import tomllib
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.resources import files
from typing import Any

from recsys.api import (
    Encoder,
    Ensembler,
    Filter,
    Pooler,
    Retriever,
    Scorer,
    StoredPipeline,
    hookimpl,
)
from recsys_plugins import format_1

_FOLDERS = ("retrievers", "scorers", "filters", "ensemblers", "encoders", "poolers")


@cache
def _classes() -> list[type]:
    found = []
    for folder in _FOLDERS:
        package = import_module(f"{__name__}.{folder}")
        for entry in pkgutil.iter_modules(package.__path__):
            module = import_module(f"{package.__name__}.{entry.name}")
            own = [each for each in vars(module).values() if isinstance(each, type)]
            found += [each for each in own if each.__module__ == module.__name__]
    return [each for each in found if "name" in vars(each)]


def _of_kind(kind: type) -> list[Any]:
    return [each for each in _classes() if issubclass(each, kind)]


@hookimpl
def recsys_retrievers() -> list[type[Retriever]]:
    return _of_kind(Retriever)


@hookimpl
def recsys_scorers() -> list[type[Scorer]]:
    return _of_kind(Scorer)


@hookimpl
def recsys_filters() -> list[type[Filter]]:
    return _of_kind(Filter)


@hookimpl
def recsys_ensemblers() -> list[type[Ensembler]]:
    return _of_kind(Ensembler)


@hookimpl
def recsys_encoders() -> list[type[Encoder]]:
    return _of_kind(Encoder)


@hookimpl
def recsys_poolers() -> list[type[Pooler]]:
    return _of_kind(Pooler)


@hookimpl
def recsys_presets() -> dict[str, dict[str, Any]]:
    return {
        folder.name: {
            file.name.removesuffix(".toml"): tomllib.loads(file.read_text(encoding="utf-8"))
            for file in folder.iterdir()
        }
        for folder in (files(__name__) / "presets").iterdir()
    }


@hookimpl
def recsys_migrations() -> dict[int, Callable[[StoredPipeline], None]]:
    return {1: format_1.migrate}
