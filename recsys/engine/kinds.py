"""The six kinds of plugin. A class may be of several kinds, and is then built once for all."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic

import numpy as np
import polars as pl
from typing_extensions import TypeVar

from recsys.engine import settings
from recsys.engine.batches import Candidates, Examples, Features, History, Queries
from recsys.engine.context import Context

if TYPE_CHECKING:
    import torch

# What a plugin is asked, and what it learns from, as in `Scorer[OfferQueries, OfferHistory]`.
Asked = TypeVar("Asked", bound=Queries, default=Any)
Labels = TypeVar("Labels", bound=History, default=Any)


class Plugin(ABC, Generic[Labels]):
    """What every kind shares. Each step of the life cycle is optional.

    Training calls `setup`, `index` with every product, then `fit` one or more times. Loading calls
    `setup`, puts back the `saved` attributes, puts back the `derived` ones or calls `rebuild`, then
    calls `restored`. Live changes call `index`, `observe` and `forget` while no query runs. Queries
    may run on several threads at once.
    """

    name: ClassVar[str]
    pipelines: ClassVar[Sequence[str]] = ("matching", "replacement", "selection")
    saved: ClassVar[Sequence[str]] = ()  # attributes that were learned, which a bundle keeps
    derived: ClassVar[Sequence[str]] = ()  # attributes that it stores only to save `rebuild`'s time
    portable: ClassVar[Sequence[str]] = ()  # those of both that hold for another catalog too
    Options: ClassVar[type[settings.Options]] = settings.Options

    def __init__(self, label: str, options: Any, context: Context) -> None:
        self.label = label  # its name in the config
        self.options = options
        self.context = context
        self.catalog = context.catalog
        self.setup()

    def setup(self) -> None:
        """Make empty state, and ask `self.context` for the plugins that this one uses."""

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        """Take in products that are new or changed. The catalog's arrays have them already."""

    def fit(self, history: Labels) -> None:
        """Learn from these labelled rows, in place of any earlier ones."""

    def observe(self, history: Labels) -> None:
        """Add live feedback, which has the columns that `fit` gets."""

    def forget(self, client_ids: Sequence[str]) -> None:
        """Erase what is held of these clients."""

    def rebuild(self) -> None:
        """Make the `derived` attributes from the catalog and the `saved` ones."""
        self.index(np.arange(len(self.catalog)), self.catalog.table)

    def restored(self) -> None:
        """Make what a bundle does not store, from what it does."""

    def fold(self) -> None:
        """Tidy up after live changes, on a background thread. Take `context.lock` as needed."""


class Retriever(Plugin[Labels], Generic[Asked, Labels]):
    """Proposes candidates."""

    @abstractmethod
    def retrieve(self, queries: Asked, count: int) -> Candidates:
        """About `count` products for each query, best first.

        The engine drops those that are off the shelf or excluded, so skip them to fill the list.
        """


class Scorer(Plugin[Labels], Generic[Asked, Labels]):
    """Adds named feature columns."""

    features: Sequence[str]

    @abstractmethod
    def score(self, queries: Asked, candidates: Candidates) -> np.ndarray:
        """A row per candidate, in order, and a column per feature. NaN is unknown."""

    def explain(
        self, queries: Asked, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        """Short reasons, for people, given this scorer's known features of one candidate."""
        return ()


class Filter(Plugin[Labels], Generic[Asked, Labels]):
    """A hard rule that no score overrides."""

    enforces: ClassVar[Sequence[str]] = ()  # request fields that are refused without such a filter

    @abstractmethod
    def keep(self, queries: Asked, candidates: Candidates) -> np.ndarray:
        """Whether each candidate may stay."""

    def eligible(self, queries: Asked) -> np.ndarray | None:
        """For one query, a mask over the catalog that is False only where `keep` would be.

        Replacement uses it to refill a short list from a large shelf. Give one if the rule may
        allow very few products, and the mask is cached or far cheaper than `keep`.
        """
        return None


class Ensembler(Plugin):
    """Turns features into one probability."""

    calibrated: bool = False  # whether its probabilities were fitted to outcomes

    def learn(self, examples: Examples) -> np.ndarray:
        """Fit, and return each example's probability from a model that did not see it, or NaN.

        This is always called, with no examples if there are no labels.
        """
        return self.predict(examples.candidates, examples.features)

    @abstractmethod
    def predict(self, candidates: Candidates, features: Features) -> np.ndarray:
        """A probability for each candidate."""


class Encoder(Plugin[Labels], Generic[Asked, Labels]):
    """Maps queries and products to vectors, whose dot product says how well they go together."""

    vectors: np.ndarray  # float32, a row per product, kept up to date by `index` and `fit`

    @abstractmethod
    def encode(self, queries: Asked) -> np.ndarray:
        """A float32 row per query."""

    def encoded(self, queries: Asked) -> np.ndarray:
        """`encode`, run once for all the stages that share this encoder."""
        return queries.once(self, self.encode)


class Pooler(Plugin):
    """Turns a set's item vectors into one, whatever their order."""

    pipelines = ("selection",)

    @abstractmethod
    def module(self, width: int) -> "torch.nn.Module":
        """A module from vectors (sets, items, width) and a 0/1 mask (sets, items) to (sets, width).

        It is trained and exported as part of the set network. A set may be empty.
        """


KINDS: dict[str, type[Plugin]] = {
    "retriever": Retriever,
    "scorer": Scorer,
    "filter": Filter,
    "ensembler": Ensembler,
    "encoder": Encoder,
    "pooler": Pooler,
}
