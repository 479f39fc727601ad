"""What the three pipelines have in common around the engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import polars as pl

from recsys.compute.arrays import grown
from recsys.engine.assembly import Assembly
from recsys.engine.pipeline import Engine
from recsys.engine.settings import PipelineSettings
from recsys.engine.training import Trained

OnProblem = Callable[[str], None]  # told of each request in a table that could not be answered


class Task(ABC):
    """One pipeline: it turns requests into queries, and the engine's ranking into answers.

    Methods that answer requests take the model's lock. The model holds it around the others.
    """

    name: ClassVar[str]
    Settings: ClassVar[type[PipelineSettings]]
    saved: ClassVar[Sequence[str]] = ("names", "label_counts")

    def __init__(self, context: Assembly) -> None:
        self.settings: Any = context.settings
        self.catalog, self.stock, self.lock = context.catalog, context.stock, context.lock
        self.engine, self.names = Engine(context), context.names
        self.label_counts: np.ndarray = np.zeros(0, np.int64)  # each product's, in training

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        """Have every plugin take in products that are new or changed."""
        self.label_counts = grown(self.label_counts, len(self.catalog))
        for plugin in self.engine.plugins:
            self.engine.call(plugin, plugin.index, rows, products)

    def forget(self, client_ids: Sequence[str]) -> None:
        """Have every plugin erase what it holds of some clients."""
        for plugin in self.engine.plugins:
            self.engine.call(plugin, plugin.forget, client_ids)
        self.names.restored()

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
