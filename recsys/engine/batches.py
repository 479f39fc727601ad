"""What moves through the engine. One request is a batch of one."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import polars as pl

from recsys.catalog.stock import Shelf
from recsys.compute.arrays import Ragged, offsets_of
from recsys.compute.hashing import NameCodes
from recsys.compute.kernels import best_positions, kernel

Value = TypeVar("Value")


@dataclass(kw_only=True)
class Queries:
    """Questions asked at one shelf. Each pipeline adds fields of its own in a subclass."""

    items: Ragged  # the products that each is about: a source, a set, or none for an offer
    excluded: Ragged  # the products that each must not get
    shelf: Shelf
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.items.starts)

    def once(self, key: Hashable, compute: Callable[[Any], Value]) -> Value:
        """`compute(self)`, kept under `key` for the stages that follow."""
        if key not in self._memo:
            self._memo[key] = compute(self)
        return self._memo[key]


class Candidates(NamedTuple):
    """Products for each query: those of query `q` are `items[offsets[q]:offsets[q + 1]]`."""

    offsets: np.ndarray  # int64
    items: np.ndarray  # int32 catalog rows

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int]]) -> "Candidates":
        """From a list of catalog rows for each query."""
        ragged = Ragged.from_lists(lists)
        return cls(offsets_of(ragged.lengths), ragged.values)

    @classmethod
    def from_padded(cls, rows: np.ndarray) -> "Candidates":
        """From a matrix with a row per query, where -1 is a gap."""
        return cls(*_without_gaps(rows))

    @property
    def owners(self) -> np.ndarray:
        """The query of each candidate."""
        return _owners(self.offsets)

    def where(self, keep: np.ndarray) -> "Candidates":
        """Those for which `keep` is true, in order."""
        return Candidates(*_where(self.offsets, self.items, keep))

    def best(self, scores: np.ndarray, limits: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Offsets and positions of each query's best candidates, best first."""
        if isinstance(limits, int):
            limits = np.full(len(self.offsets) - 1, limits)
        return _best(self.offsets, np.ascontiguousarray(scores, np.float32), limits)


class Features(NamedTuple):
    """A float32 row per candidate and a column per name, `scorer.feature`. NaN is unknown."""

    names: tuple[str, ...]
    values: np.ndarray

    def column(self, name: str) -> np.ndarray:
        """One feature of every candidate."""
        return self.values[:, self.names.index(name)]

    def selected(self, names: tuple[str, ...]) -> "Features":
        """These columns in this order. One that is not among the features is unknown."""
        if names == self.names:
            return self
        columns, missing = _columns_of(names, self.names)
        values = self.values.take(columns, axis=1)
        values[:, missing] = np.nan
        return Features(names, values)

    def of(self, position: int) -> dict[str, float]:
        """The known features of one candidate."""
        named = zip(self.names, self.values[position].tolist(), strict=True)
        return {name: value for name, value in named if value == value}


class Ranking(NamedTuple):
    """Candidates, in no order, with their features and probabilities."""

    candidates: Candidates
    features: Features
    probabilities: np.ndarray
    fallback: str  # names the optional stages that failed


@dataclass
class History:
    """Labelled rows for plugins to learn from.

    `table` is the pipeline's training table with Int32 catalog rows added: `product` for offers
    (null where there is none) and sets, `source` and `candidate` for impressions.
    """

    table: pl.DataFrame
    final: bool = True  # False while some rows are held back to train the ensembler
    _: KW_ONLY
    live: bool = False  # feedback that has just come in
    names: NameCodes = field(default_factory=NameCodes)  # the pipeline's
    notes: list[str] = field(default_factory=list)  # what plugins have to say of their final fit


# choice: one candidate is wanted, and probabilities sum to 1.
# choice_or_none: they sum to the chance that any candidate is right.
# approval: each has its own chance, whatever the others are.
Objective = Literal["choice", "choice_or_none", "approval"]


@dataclass
class Examples:
    """What an ensembler learns from. The features' plugins have not seen these labels."""

    objective: Objective
    candidates: Candidates
    features: Features
    right: np.ndarray  # per candidate: it was the product, the item added, or approved
    shown: np.ndarray  # per candidate: it is known to be right or wrong. `choice` ignores this.
    groups: np.ndarray  # per query: queries of one group stay on one side of a validation split
    weights: np.ndarray  # per query
    # Per query: its label is synthetic or guessed, so it shows nothing of how right a model is.
    synthetic: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))

    def __post_init__(self) -> None:
        self.synthetic = self.synthetic if len(self.synthetic) else np.zeros(len(self.groups), bool)

    def judged(self, probabilities: np.ndarray) -> np.ndarray:
        """Whether each query has a held-out probability for all its candidates."""
        return np.bincount(self.candidates.owners, np.isnan(probabilities), len(self.groups)) == 0

    @classmethod
    def none(cls, objective: Objective, names: tuple[str, ...]) -> "Examples":
        """What an ensembler gets where there are no labels."""
        features, flags = Features(names, np.zeros((0, len(names)), np.float32)), np.zeros(0, bool)
        nothing = Candidates.from_lists([])
        return cls(objective, nothing, features, flags, flags, np.zeros(0, np.int64), np.zeros(0))

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        """At least one part, end to end."""

        def join(read: Callable[[Examples], np.ndarray]) -> np.ndarray:
            return np.concatenate([read(part) for part in parts])

        offsets = offsets_of(join(lambda part: np.diff(part.candidates.offsets)))
        return cls(
            parts[0].objective,
            Candidates(offsets, join(lambda part: part.candidates.items)),
            Features(parts[0].features.names, join(lambda part: part.features.values)),
            join(lambda part: part.right),
            join(lambda part: part.shown),
            join(lambda part: part.groups),
            join(lambda part: part.weights),
            join(lambda part: part.synthetic),
        )


@lru_cache(maxsize=64)
def _columns_of(wanted: tuple[str, ...], names: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    columns = np.array([names.index(name) if name in names else -1 for name in wanted], np.int64)
    return columns, np.flatnonzero(columns < 0)


@kernel
def _owners(offsets: np.ndarray) -> np.ndarray:
    owners = np.empty(offsets[-1], np.int64)
    for query in range(len(offsets) - 1):
        owners[offsets[query] : offsets[query + 1]] = query
    return owners


@kernel
def _where(offsets: np.ndarray, items: np.ndarray, keep: np.ndarray) -> tuple[np.ndarray, ...]:
    kept_offsets, kept, filled = np.zeros_like(offsets), np.empty(len(items), np.int32), 0
    for query in range(len(offsets) - 1):
        for position in range(offsets[query], offsets[query + 1]):
            kept[filled] = items[position]
            filled += keep[position]
        kept_offsets[query + 1] = filled
    return kept_offsets, kept[:filled]


@kernel
def _without_gaps(rows: np.ndarray) -> tuple[np.ndarray, ...]:
    items = rows.ravel()
    return _where(np.arange(len(rows) + 1) * rows.shape[1], items, items >= 0)


@kernel
def _best(
    offsets: np.ndarray, scores: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    best_offsets, positions = np.zeros_like(offsets), np.empty(len(scores), np.int64)
    for query in range(len(offsets) - 1):
        start, filled = offsets[query], best_offsets[query]
        for position in best_positions(scores[start : offsets[query + 1]], limits[query]):
            positions[filled] = start + position
            filled += 1
        best_offsets[query + 1] = filled
    return best_offsets, positions[: best_offsets[-1]]
