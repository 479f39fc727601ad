"""A substitute keeps the source's dietary needs, and never brings alcohol in."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from recsys.api import (
    Candidates,
    Filter,
    ReplacementQueries,
    Scorer,
    column_numbers,
    kernel,
    put,
    replacement_settings,
)

_STATED, _SATISFIED, _ALCOHOLIC, _ORGANIC = range(4)
_KEPT_MASKS = 64


class Dietary(Filter[ReplacementQueries], Scorer[ReplacementQueries]):
    """As a filter, the hard rules. As a scorer, the preferences, such as organic."""

    name = "dietary"
    pipelines = ("replacement",)
    enforces = ("needs",)
    features = ("unsafe", "added_claims", "organic_lost", "organic_gained", "alcohol_lost")
    derived = ("facts",)

    def setup(self) -> None:
        self.diets = replacement_settings(self.context).diets
        self.facts = np.zeros((0, 4), np.uint64)
        self._masks: dict[tuple[int, ...], np.ndarray] = {}  # see `eligible`
        # Asking for alcohol-free rules out alcohol; a cola need not say that it has none.
        has_need = "alcohol-free" in self.diets.names
        self._sober = np.uint64(self.diets.bits(["alcohol-free"]) if has_need else 0)

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        read = self.diets.read(products)
        columns = (read.stated, read.satisfied, read.alcoholic, read.organic)
        self.facts = put(self.facts, rows, np.column_stack(columns))
        self._masks.clear()

    def flags(self, rows: np.ndarray) -> np.ndarray:
        """A column for each need that products satisfy, then for alcohol and for organic."""
        bits = np.arange(len(self.diets.names), dtype=np.uint64)
        satisfied = self.facts[rows, _SATISFIED, None] >> bits & 1
        return np.hstack([satisfied, self.facts[rows, _ALCOHOLIC:]]) != 0

    def keep(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        asked = (queries.sources, queries.needs, queries.waived)
        return _safe(self.facts, self._sober, *asked, *candidates)

    def eligible(self, queries: ReplacementQueries) -> np.ndarray:
        source = self.facts[queries.sources[0]].tolist()
        key = (source[_STATED], source[_ALCOHOLIC], int(queries.needs[0]), int(queries.waived[0]))
        mask = self._masks.get(key)
        if mask is None:
            if len(self._masks) >= _KEPT_MASKS:
                self._masks.clear()
            rows = np.arange(len(self.facts), dtype=np.int32)
            mask = self._masks[key] = self.keep(queries, Candidates(np.array([0, len(rows)]), rows))
        return mask

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        safe = self.keep(queries, candidates)
        asked = (queries.sources, queries.needs)
        return _preferences(self.facts, self._sober, safe, *asked, *candidates)

    def explain(
        self, queries: ReplacementQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        source, candidate = self.facts[[queries.sources[query], item]].tolist()
        wanted = source[_STATED] | int(queries.needs[query])
        reasons = [
            name if candidate[_SATISFIED] >> bit & 1 else f"not labelled {name}"
            for bit, name in enumerate(self.diets.names)
            if wanted >> bit & 1
        ]
        if source[_ORGANIC]:
            reasons.append("organic" if candidate[_ORGANIC] else "not labelled organic")
        return reasons


_COLUMNS = column_numbers(Dietary.features)


@kernel
def _safe(
    facts: np.ndarray,
    sober: np.uint64,
    sources: np.ndarray,
    needs: np.ndarray,
    waived: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    safe = np.empty(len(items), np.bool_)
    for query in range(len(sources)):
        source = sources[query]
        required = (facts[source, _STATED] & ~waived[query]) | (needs[query] & ~sober)
        may_drink = facts[source, _ALCOHOLIC] != 0 and (needs[query] & sober) == 0
        for at in range(offsets[query], offsets[query + 1]):
            lacking = required & ~facts[items[at], _SATISFIED]
            safe[at] = lacking == 0 and (may_drink or facts[items[at], _ALCOHOLIC] == 0)
    return safe


@kernel
def _preferences(
    facts: np.ndarray,
    sober: np.uint64,
    safe: np.ndarray,
    sources: np.ndarray,
    needs: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    columns = np.empty((len(items), len(_COLUMNS)), np.float32)
    for query in range(len(sources)):
        source = sources[query]
        expected = facts[source, _SATISFIED] | needs[query]
        wants_drink = facts[source, _ALCOHOLIC] != 0 and (needs[query] & sober) == 0
        for at in range(offsets[query], offsets[query + 1]):
            item = items[at]
            columns[at, _COLUMNS.unsafe] = not safe[at]
            columns[at, _COLUMNS.added_claims] = (facts[item, _STATED] & ~expected) != 0
            columns[at, _COLUMNS.organic_lost] = facts[source, _ORGANIC] > facts[item, _ORGANIC]
            columns[at, _COLUMNS.organic_gained] = facts[source, _ORGANIC] < facts[item, _ORGANIC]
            columns[at, _COLUMNS.alcohol_lost] = wants_drink and facts[item, _ALCOHOLIC] == 0
    return columns
