"""What the three pipelines have in common around the engine."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import polars as pl

from recsys.engine.pipeline import Engine
from recsys.engine.settings import PipelineSettings
from recsys.errors import ConfigError
from recsys.plugins.context import Context

Part = TypeVar("Part")
Result = TypeVar("Result")
OnProblem = Callable[[str], None]  # told of each request in a table that could not be answered


@dataclass
class Trained:
    """What training has to say."""

    figures: dict[str, float] = field(default_factory=dict)  # on validation data
    notes: list[str] = field(default_factory=list)


class Task(ABC):
    """One pipeline: it turns requests into queries, and the engine's ranking into answers.

    Methods that answer requests take the model's lock. The model holds it around the others.
    """

    name: ClassVar[str]
    Settings: ClassVar[type[PipelineSettings]]
    saved: ClassVar[Sequence[str]] = ()

    def __init__(self, context: Context) -> None:
        self.settings: Any = context.settings
        self.catalog, self.stock, self.lock = context.catalog, context.stock, context.lock
        self.engine = Engine(context)

    @abstractmethod
    def train(self, labels: pl.DataFrame | None) -> Trained:
        """Fit the engine, which has indexed the catalog, to a table as `History` describes it."""

    @abstractmethod
    def observe(self, feedback: Sequence[Any]) -> None:
        """Take in this pipeline's kind of live feedback, skipping products that are unknown."""

    @abstractmethod
    def warm_up(self) -> None:
        """Run every kind of query once, so that no caller waits for a kernel to compile."""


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
