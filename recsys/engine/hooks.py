"""The pluggy hooks. They only hand over classes, presets and migrations."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pluggy

from recsys.engine.kinds import Encoder, Ensembler, Filter, Pooler, Retriever, Scorer
from recsys.engine.stored import StoredPipeline

hookimpl = pluggy.HookimplMarker("recsys")
_hookspec = pluggy.HookspecMarker("recsys")


@_hookspec
def recsys_retrievers() -> Iterable[type[Retriever]]:
    """Retriever classes, each with a `name`."""
    return ()


@_hookspec
def recsys_scorers() -> Iterable[type[Scorer]]:
    """Scorer classes, each with a `name`."""
    return ()


@_hookspec
def recsys_filters() -> Iterable[type[Filter]]:
    """Filter classes, each with a `name`."""
    return ()


@_hookspec
def recsys_ensemblers() -> Iterable[type[Ensembler]]:
    """Ensembler classes, each with a `name`."""
    return ()


@_hookspec
def recsys_encoders() -> Iterable[type[Encoder]]:
    """Encoder classes, each with a `name`."""
    return ()


@_hookspec
def recsys_poolers() -> Iterable[type[Pooler]]:
    """Pooler classes, each with a `name`."""
    return ()


@_hookspec
def recsys_presets() -> Mapping[str, Mapping[str, Mapping[str, Any]]]:
    """Settings by pipeline, then by the preset's name."""
    return {}


@_hookspec
def recsys_migrations() -> Mapping[int, Callable[[StoredPipeline], None]]:
    """By bundle format, a function that brings a pipeline of that format up to date, in place."""
    return {}
