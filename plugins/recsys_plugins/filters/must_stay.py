"""A substitute keeps a formula's stage, a medicine's dose, a battery's size, and their like."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from recsys.api import (
    CODE,
    TRAIT,
    UNSTATED,
    Candidates,
    ImpressionHistory,
    Masks,
    Objection,
    Ragged,
    Remarks,
    ReplacementQueries,
    Rule,
    Scorer,
    TraitReader,
    column_numbers,
    compare_traits,
    kernel,
    replacement_settings,
    row_of,
)
from recsys.errors import ConfigError, choices

_ALWAYS_ASKED = {
    "medicine": "it is a medicine or supplement",
    "infant formula": "it is infant food",
    "baby food": "it is infant food",
}
_KINDS = {
    "medicine": "a medicine or supplement",
    "infant formula": "infant formula",
    "baby food": "baby food",
    "pet product": "for pets",
}


class MustStay(Rule, Scorer[ReplacementQueries, ImpressionHistory]):
    """Where the source states a trait that must stay, a candidate has to state the same.

    Where it is silent, a candidate may have only the usual value: ordinary formula never gets a
    follow-on one. As a scorer it counts the other changes, such as mild to hot.
    """

    name = "must-stay"
    pipelines = ("replacement",)
    features = ("broken", "changed", "lost", "gained")
    derived = ("traits",)

    def setup(self) -> None:
        more = replacement_settings(self.context).must_stay
        self.reader = TraitReader(self.catalog.reader.vocabulary, more)
        for column in set(self.reader.columns).difference(self.catalog.table.columns):
            known = [*self.catalog.reader.names, *self.catalog.table.columns]
            problem = f"no fact or column of the products is named {column!r}."
            raise ConfigError(f"replacement.must_stay: {problem} {choices(column, known)}")
        self.traits = Ragged.empty()
        self._masks = Masks()
        self._remarks = lru_cache(1 << 14)(self._worded)

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        self.traits = self.traits.put(rows, self.reader.read(products))
        self._masks.clear()

    def keep(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        return _kept(self.traits, self.reader.must_stay, queries.sources, *candidates)

    def eligible(self, queries: ReplacementQueries) -> np.ndarray:
        stated = self._stated(queries.sources[0])
        key = tuple(each for each in stated if self.reader.must_stay >> each[TRAIT] & 1)
        return self._masks.of(key, self, queries)

    def objections(self, queries: ReplacementQueries, query: int, item: int) -> Sequence[Objection]:
        compared = compare_traits(self.traits.row(queries.sources[query]), self.traits.row(item))
        differing, lost, unusual = (
            self._named(mask & self.reader.must_stay) for mask in compared[:3]
        )
        kinds = [f"is not {_KINDS[name]}" for name in lost if name in _KINDS]
        kinds += [f"is {_KINDS[name]}" for name in unusual if name in _KINDS]
        details = [f"has another {name}" for name in differing]
        details += [f"does not state the source's {name}" for name in lost]
        details += [f"states its {name} where the source does not" for name in unusual]
        return [Objection(reason) for reason in kinds or details]

    def remarks(self, queries: ReplacementQueries, candidates: Candidates) -> Sequence[Remarks]:
        rows = np.concatenate([queries.sources, candidates.items])
        stated = self.traits.take(rows).packed()
        spans = zip(stated.starts.tolist(), stated.ends.tolist(), strict=True)
        values = [*map(tuple, stated.values.tolist())]
        traits = [tuple(values[start:end]) for start, end in spans]
        sources = [traits[query] for query in candidates.owners.tolist()]
        return list(map(self._remarks, sources, traits[len(queries) :]))

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        return _changes(self.traits, self.reader.must_stay, queries.sources, *candidates)

    def _stated(self, row: int) -> list[tuple[int, ...]]:
        return [*map(tuple, self.traits.row(row).tolist())]

    def _named(self, mask: int) -> list[str]:
        return [name for bit, name in enumerate(self.reader.traits) if mask >> bit & 1]

    def _worded(self, source: tuple, candidate: tuple) -> Remarks:
        was, now = ({each[TRAIT]: each[CODE] for each in traits} for traits in (source, candidate))
        names, must_stay = self.reader.traits, self.reader.must_stay
        cautions = [_ALWAYS_ASKED[names[at]] for at in was | now if names[at] in _ALWAYS_ASKED]
        unchecked = [
            f"the source does not state its {names[at]}"
            for at in now
            if must_stay >> at & 1 and was.get(at, UNSTATED) == UNSTATED and names[at] not in _KINDS
        ]
        changes = [
            change
            for at in sorted(was | now)
            if not must_stay >> at & 1 and was.get(at) != now.get(at)
            for change in self._change(names[at], was.get(at), now.get(at))
        ]
        return Remarks((*changes, *unchecked), "; ".join(dict.fromkeys(cautions + unchecked)))

    def _change(self, trait: str, was: int | None, now: int | None) -> Iterator[str]:
        values = self.reader.values(trait)
        before, after = values.get(was or 0), values.get(now or 0)
        if trait == "heat":
            order = [values.get(0), *values.values()]  # what says nothing is not hot
            if order.index(before) + order.index(after) > 1:
                yield "hotter" if order.index(after) > order.index(before) else "milder"
        elif before and after:
            yield f"{before} to {after}"
        elif was and now:
            yield f"another {trait}"
        elif trait not in ("colour", "size") and (before or after):
            yield f"not labelled {before}" if before else f"labelled {after}"


_COLUMNS = column_numbers(MustStay.features)


@kernel
def _kept(
    traits: Ragged, must_stay: int, sources: np.ndarray, offsets: np.ndarray, items: np.ndarray
) -> np.ndarray:
    kept = np.empty(len(items), np.bool_)
    for query in range(len(sources)):
        source = row_of(traits, sources[query])
        for at in range(offsets[query], offsets[query + 1]):
            differing, lost, unusual, _ = compare_traits(source, row_of(traits, items[at]))
            kept[at] = (differing | lost | unusual) & must_stay == 0
    return kept


@kernel
def _changes(
    traits: Ragged, must_stay: int, sources: np.ndarray, offsets: np.ndarray, items: np.ndarray
) -> np.ndarray:
    columns = np.empty((len(items), len(_COLUMNS)), np.float32)
    for query in range(len(sources)):
        source = row_of(traits, sources[query])
        for at in range(offsets[query], offsets[query + 1]):
            differing, lost, unusual, usual = compare_traits(source, row_of(traits, items[at]))
            columns[at, _COLUMNS.broken] = (differing | lost | unusual) & must_stay != 0
            columns[at, _COLUMNS.changed] = differing & ~must_stay != 0
            columns[at, _COLUMNS.lost] = lost & ~must_stay != 0
            columns[at, _COLUMNS.gained] = (unusual & ~must_stay) | usual != 0
    return columns
