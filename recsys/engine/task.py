"""What the three pipelines have in common around the engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import polars as pl

from recsys.engine.context import Context
from recsys.engine.pipeline import Engine
from recsys.engine.settings import PipelineSettings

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

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        """Have every plugin take in products that are new or changed."""
        for plugin in self.engine.plugins:
            self.engine.call(plugin, plugin.index, rows, products)

    def forget(self, client_ids: Sequence[str]) -> None:
        """Have every plugin erase what it holds of some clients."""
        for plugin in self.engine.plugins:
            self.engine.call(plugin, plugin.forget, client_ids)

    def fold(self) -> None:
        """Have every plugin tidy up after live changes. The caller holds no lock."""
        for plugin in self.engine.plugins:
            self.engine.call(plugin, plugin.fold)

    @abstractmethod
    def train(self, labels: pl.DataFrame | None) -> Trained:
        """Fit the engine, which has indexed the catalog, to a table as `History` describes it."""

    @abstractmethod
    def observe(self, feedback: Sequence[Any]) -> None:
        """Take in this pipeline's kind of live feedback, skipping products that are unknown."""

    @abstractmethod
    def warm_up(self) -> None:
        """Run every kind of query once, so that no caller waits for a kernel to compile."""
