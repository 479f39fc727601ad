"""How every pipeline is trained: split, fit, examples, learn, refit."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from recsys.engine.batches import Examples, History, Objective
from recsys.engine.pipeline import Engine

Rows = TypeVar("Rows", bound=History)
HeldOut = TypeVar("HeldOut")


@dataclass
class Trained:
    """What training has to say."""

    figures: dict[str, float] = field(default_factory=dict)  # on validation data
    notes: list[str] = field(default_factory=list)


class Trainer(ABC, Generic[Rows, HeldOut]):
    """One training run. The ensembler learns from features as they will be on new data."""

    objective: Objective

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.random = np.random.default_rng(engine.settings.seed)

    def train(self, history: Rows) -> Trained:
        """Make examples with plugins that have not seen them, learn, then fit on every label."""
        engine, fitted = self.engine, None
        parts = [Examples.none(self.objective, engine.feature_names)]
        for fitted, held_out in self.split(history):
            engine.fit(fitted)
            parts += self.examples(held_out)
        examples = Examples.joined(parts)
        parts.clear()
        trained = self.validate(history, examples, engine.learn(examples))
        del examples  # the last fit needs the memory
        if fitted is not history:
            engine.fit(history)
        return Trained(trained.figures, trained.notes + history.notes)

    @abstractmethod
    def split(self, history: Rows) -> Iterator[tuple[Rows, HeldOut]]:
        """Folds: the rows to fit the plugins on, and the labels that those must not see."""

    @abstractmethod
    def examples(self, held_out: HeldOut) -> Iterable[Examples]:
        """A fold's held-out labels, run through the engine."""

    @abstractmethod
    def validate(self, history: Rows, examples: Examples, probabilities: np.ndarray) -> Trained:
        """Measure and tune by the ensembler's held-out probabilities, which are NaN for some."""
