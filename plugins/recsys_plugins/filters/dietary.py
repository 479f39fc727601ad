"""A substitute keeps the source's dietary needs, and brings in no allergen, pork or alcohol."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from recsys.api import (
    ALLERGENS,
    PORK,
    Alcohol,
    Candidates,
    DietFacts,
    ImpressionHistory,
    Masks,
    Objection,
    Remarks,
    ReplacementQueries,
    Rule,
    Scorer,
    column_numbers,
    kernel,
    put,
    replacement_settings,
    substance_mask,
    substance_names,
)

_FACTS = column_numbers(DietFacts._fields)
# What each rule has against a candidate.
_FAULTS = column_numbers(("unmet", "added", "possibly_added", "unread", "alcohol"))
# What is to be said of one that they allow.
_NOTES = column_numbers(("unverified", "dropped", "gained", "tolerated", "flags"))
_UNKNOWN, _UNREAD, _PERHAPS_ALCOHOL, _ALCOHOL_LOST, _ORGANIC_LOST = (1 << bit for bit in range(5))

# A source without a label may well have milk or wheat, but seldom hides one of these.
_NEVER_ASSUMED = np.uint64(
    PORK | substance_mask("peanuts", "tree-nuts", "sesame", "fish", "crustaceans", "molluscs")
)
_EVERYTHING = np.uint64(ALLERGENS | PORK)
_GLUTEN, _WHEAT, _OTHER_CEREALS = (
    np.uint64(substance_mask(*names)) for names in (["gluten"], ["wheat"], ["barley", "oats"])
)
_NOTHING = np.uint64(0)
_SURELY, _PERHAPS = int(Alcohol.SURELY), int(Alcohol.PERHAPS)


class Dietary(Rule, Scorer[ReplacementQueries, ImpressionHistory]):
    """As a filter, the hard rules. As a scorer, the preferences, such as organic."""

    name = "dietary"
    pipelines = ("replacement",)
    enforces = ("needs",)
    features = (
        *("unsafe", "unverified", "added_claims"),
        *("organic_lost", "organic_gained", "alcohol_lost"),
    )
    derived = ("facts",)

    def setup(self) -> None:
        self.diets = replacement_settings(self.context).diets
        self.facts = np.zeros((0, len(_FACTS)), np.uint64)
        self._masks = Masks()
        # Asking for alcohol-free rules out alcohol; a cola need not say that it has none.
        has_need = "alcohol-free" in self.diets.names
        self._sober = np.uint64(self.diets.bits(["alcohol-free"]) if has_need else 0)
        self._remarks = lru_cache(1 << 12)(self._worded)

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        self.facts = put(self.facts, rows, np.column_stack(self.diets.read(products)))
        self._masks.clear()

    def flags(self, rows: np.ndarray) -> np.ndarray:
        """A column for each configured need that products satisfy, then alcohol and organic."""
        facts, bits = self.facts[rows], np.arange(len(self.diets.configured), dtype=np.uint64)
        satisfied = facts[:, _FACTS.satisfied, None] >> bits & 1
        return np.hstack([satisfied, facts[:, [_FACTS.alcohol, _FACTS.organic]]]) != 0

    def keep(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        return _allowed(self.facts, self._asked(queries), *candidates)

    def eligible(self, queries: ReplacementQueries) -> np.ndarray:
        source = self.facts[queries.sources[0]].tobytes()
        return self._masks.of(
            (source, int(queries.needs[0]), int(queries.waived[0])), self, queries
        )

    def objections(self, queries: ReplacementQueries, query: int, item: int) -> Sequence[Objection]:
        found = dict(
            zip(
                _FAULTS._fields, _faults(self.facts, self._asked(queries), query, item), strict=True
            )
        )
        requested, objections = int(queries.needs[query]), []
        for need in self.diets.named(found["unmet"]):
            waiver = () if requested & self.diets.bits([need]) else (need,)
            objections.append(Objection(f"is not known to be {need}", waiver))
        for fault, verb in (("added", "adds"), ("possibly_added", "may add")):
            if names := substance_names(found[fault]):
                objections.append(Objection(f"{verb} {' and '.join(names)}", tuple(names)))
        if found["unread"]:
            objections.append(Objection("declares an unknown allergen that the source does not"))
        if found["alcohol"]:
            is_sure = self.facts[item, _FACTS.alcohol] == _SURELY
            objections.append(Objection("is alcoholic" if is_sure else "may be alcoholic"))
        return objections

    def remarks(self, queries: ReplacementQueries, candidates: Candidates) -> Sequence[Remarks]:
        notes = _notes(self.facts, self._asked(queries), *candidates)
        return list(map(self._remarks, *notes.T.tolist()))

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        return _preferences(self.facts, self._asked(queries), *candidates)

    def explain(
        self, queries: ReplacementQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        source, candidate = self.facts[[queries.sources[query], item]].tolist()
        wanted, met = source[_FACTS.stated] | int(queries.needs[query]), candidate[_FACTS.satisfied]
        reasons = self.diets.named(wanted & met)
        reasons += [f"not labelled {need}" for need in self.diets.named(wanted & ~met)]
        if source[_FACTS.organic]:
            reasons.append("organic" if candidate[_FACTS.organic] else "not labelled organic")
        return reasons

    def _asked(self, queries: ReplacementQueries) -> tuple:
        return queries.once(self, self._limits)

    def _limits(self, queries: ReplacementQueries) -> tuple:
        tolerated = [waived and self.diets.tolerated(waived) for waived in queries.waived.tolist()]
        waivers = (queries.waived, np.array(tolerated, np.uint64))
        return (queries.sources, queries.needs, *waivers, self._sober)

    def _worded(
        self, unverified: int, dropped: int, gained: int, tolerated: int, flags: int
    ) -> Remarks:
        changes = [f"not labelled {need}" for need in self.diets.named(dropped)]
        changes += [f"labelled {need}" for need in self.diets.named(gained)]
        changes += [f"may contain {name}" for name in substance_names(tolerated)]
        cautions = [f"{need} is unverified" for need in self.diets.named(unverified)]
        if flags & (_UNKNOWN | _UNREAD):
            cautions.append("allergens unknown" if flags & _UNKNOWN else "allergens partly unknown")
        if flags & _PERHAPS_ALCOHOL:
            cautions.append("shelved with alcohol")
        changes += cautions
        changes += ["no alcohol"] if flags & _ALCOHOL_LOST else []
        changes += ["not labelled organic"] if flags & _ORGANIC_LOST else []
        return Remarks(tuple(changes), "; ".join(cautions))


_COLUMNS = column_numbers(Dietary.features)


@kernel
def _added(facts: np.ndarray, source: int, item: int) -> tuple[np.uint64, np.uint64]:
    """What the item has, and may have, beyond the source. Traces do not stand for an ingredient."""
    had = facts[source, _FACTS.contains]
    might_have = had | facts[source, _FACTS.possible]
    if had & _GLUTEN and not had & _OTHER_CEREALS:  # the cereal is not named
        had |= _WHEAT
    if might_have & _GLUTEN:
        might_have |= _WHEAT
    watched = _EVERYTHING if facts[source, _FACTS.is_listed] else _NEVER_ASSUMED
    watched |= facts[source, _FACTS.avoided]
    # A shopper may tolerate soy lecithin, or what need not be declared, and yet not soy flour.
    had &= ~facts[source, _FACTS.slight] | facts[item, _FACTS.slight]
    added = facts[item, _FACTS.contains] & ~had & watched
    return added, facts[item, _FACTS.possible] & ~might_have & watched


@kernel
def _required(facts: np.ndarray, asked: tuple, query: int) -> np.uint64:
    sources, needs, waived, _, sober = asked
    return (facts[sources[query], _FACTS.stated] & ~waived[query]) | (needs[query] & ~sober)


@kernel
def _faults(facts: np.ndarray, asked: tuple, query: int, item: int) -> tuple:
    """In the order of `_FAULTS`. All are 0 for a product that may be offered."""
    sources, needs, _, tolerated, sober = asked
    source = sources[query]
    unmet = _required(facts, asked, query) & ~facts[item, _FACTS.satisfied]
    added, possibly_added = _added(facts, source, item)
    unread = facts[item, _FACTS.unread] & ~facts[source, _FACTS.unread]
    most_alcohol = _NOTHING if needs[query] & sober else facts[source, _FACTS.alcohol]
    return (
        unmet,
        added & ~tolerated[query],
        possibly_added & ~tolerated[query],
        unread if facts[source, _FACTS.is_listed] else _NOTHING,
        np.uint64(facts[item, _FACTS.alcohol] > most_alcohol),
    )


@kernel
def _is_allowed(facts: np.ndarray, asked: tuple, query: int, item: int) -> bool:
    unmet, added, possibly_added, unread, alcohol = _faults(facts, asked, query, item)
    return (unmet | added | possibly_added | unread | alcohol) == 0


@kernel
def _allowed(facts: np.ndarray, asked: tuple, offsets: np.ndarray, items: np.ndarray) -> np.ndarray:
    allowed = np.empty(len(items), np.bool_)
    for query in range(len(offsets) - 1):
        for at in range(offsets[query], offsets[query + 1]):
            allowed[at] = _is_allowed(facts, asked, query, items[at])
    return allowed


@kernel
def _notes(facts: np.ndarray, asked: tuple, offsets: np.ndarray, items: np.ndarray) -> np.ndarray:
    sources, needs, _, _, sober = asked
    notes = np.empty((len(items), len(_NOTES)), np.uint64)
    for query in range(len(sources)):
        source, required = sources[query], _required(facts, asked, query)
        expected = facts[source, _FACTS.satisfied] | facts[source, _FACTS.stated] | needs[query]
        wants_drink = facts[source, _FACTS.alcohol] == _SURELY and not needs[query] & sober
        for at in range(offsets[query], offsets[query + 1]):
            item, flags = items[at], 0
            if facts[source, _FACTS.is_listed]:
                flags |= 0 if facts[item, _FACTS.is_legible] else _UNKNOWN
                flags |= _UNREAD if facts[item, _FACTS.unread] else 0
            flags |= _PERHAPS_ALCOHOL if facts[item, _FACTS.alcohol] == _PERHAPS else 0
            flags |= _ALCOHOL_LOST if wants_drink and not facts[item, _FACTS.alcohol] else 0
            if facts[source, _FACTS.organic] > facts[item, _FACTS.organic]:
                flags |= _ORGANIC_LOST
            added, possibly_added = _added(facts, source, item)
            satisfied = facts[item, _FACTS.satisfied]
            notes[at, _NOTES.unverified] = required & satisfied & ~facts[item, _FACTS.verified]
            notes[at, _NOTES.dropped] = facts[source, _FACTS.stated] & ~satisfied
            notes[at, _NOTES.gained] = facts[item, _FACTS.stated] & satisfied & ~expected
            notes[at, _NOTES.tolerated], notes[at, _NOTES.flags] = added | possibly_added, flags
    return notes


@kernel
def _preferences(
    facts: np.ndarray, asked: tuple, offsets: np.ndarray, items: np.ndarray
) -> np.ndarray:
    sources, notes = asked[0], _notes(facts, asked, offsets, items)
    columns = np.empty((len(items), len(_COLUMNS)), np.float32)
    for query in range(len(sources)):
        was_organic = facts[sources[query], _FACTS.organic]
        for at in range(offsets[query], offsets[query + 1]):
            item, flags = items[at], np.int64(notes[at, _NOTES.flags])
            is_unverified = notes[at, _NOTES.unverified] != 0 or flags & _UNKNOWN != 0
            columns[at, _COLUMNS.unsafe] = not _is_allowed(facts, asked, query, item)
            columns[at, _COLUMNS.unverified] = is_unverified
            columns[at, _COLUMNS.added_claims] = notes[at, _NOTES.gained] != 0
            columns[at, _COLUMNS.organic_lost] = flags & _ORGANIC_LOST != 0
            columns[at, _COLUMNS.organic_gained] = facts[item, _FACTS.organic] > was_organic
            columns[at, _COLUMNS.alcohol_lost] = flags & _ALCOHOL_LOST != 0
    return columns
