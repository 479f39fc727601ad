"""Conflicts between what an offer states and what a product does."""

from collections.abc import Mapping, Sequence

import numpy as np

from recsys.api import (
    DIMENSION,
    FACT,
    FIRST,
    PACK,
    SPAN,
    TOKEN,
    VALUE,
    Candidates,
    OfferQueries,
    Ragged,
    Scorer,
    compare_facts,
    kernel,
    packs_of,
    pieces_of,
    row_of,
    states,
    tokens_stating,
)
from recsys.errors import ConfigError
from recsys_plugins.shared.wording.alignments import (
    LOOSE,
    NAME_LOOSE,
    Alignments,
    aligned,
    words_at,
)
from recsys_plugins.shared.wording.pieces import ALONE, KIND, MOST_WORDS, NUMBER, count_of
from recsys_plugins.shared.wording.roles import (
    ACCESSORY,
    AND,
    BUNDLE,
    EXTRA,
    FILLER,
    PLUS,
    ROLE,
    SERIES,
    WITH,
    word_roles,
)

_SUMMARY = ("pack", "agreements", "conflicts")  # the features after each fact's own
_PACK, _AGREEMENTS, _CONFLICTS = range(-len(_SUMMARY), 0)
_NEAR = 0b11110  # the four tokens after one


class FactConflicts(Scorer[OfferQueries]):
    """A flag for each fact that conflicts, and for a pack that only the offer states."""

    name = "facts"
    pipelines = ("matching",)

    def setup(self) -> None:
        reader = self.catalog.reader
        self._names = [name for name, fact in reader.facts.items() if fact.veto]
        if taken := set(self._names) & set(_SUMMARY):
            raise ConfigError(f"facts.{taken.pop()}: that name is taken. Choose another.")
        self._facts = np.array([reader.position(name) for name in self._names])
        self._compared = reader.mask(*self._names, "colour")
        self.features = (*self._names, *_SUMMARY)

    def score(self, queries: OfferQueries, candidates: Candidates) -> np.ndarray:
        catalog, reader = self.catalog, self.catalog.reader
        sides = (queries.statements, queries.quantities, catalog.statements, catalog.quantities)
        facts = (self._facts, self._compared, reader.defaults, word_roles(reader))
        offsets, items = candidates
        return _score(offsets, items, aligned(queries, candidates, catalog), *sides, *facts)

    def explain(
        self, queries: OfferQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        reasons = ["only the offer is a pack"] if features["pack"] else []
        if not features["conflicts"]:
            return reasons
        catalog, reader = self.catalog, self.catalog.reader
        cells = {
            name: queries.offers[name][query] for name in reader.columns if name in queries.offers
        }
        offer = (queries.statements.row(query), queries.texts.row(query), cells)
        product = (catalog.statements.row(item), catalog.texts.row(item), catalog.product(item))
        colour = compare_facts(offer[0], product[0], 0)[1] & reader.mask("colour")
        for name in [name for name in self._names if features[name]] + ["colour"] * bool(colour):
            ours, theirs = (reader.wording(name, *side) or "none" for side in (offer, product))
            told = f"{reader.label(name)}: {ours} against {theirs}"
            reasons.append(told if ours != theirs else "something else comes with it")
        return reasons


@kernel
def _score(
    offsets: np.ndarray,
    items: np.ndarray,
    alignments: Alignments,
    statements: Ragged,
    quantities: Ragged,
    name_statements: Ragged,
    name_quantities: Ragged,
    facts: np.ndarray,
    compared: int,
    defaults: int,
    roles: np.ndarray,
) -> np.ndarray:
    features = np.empty((len(items), len(facts) + len(_SUMMARY)), np.float32)
    words, offers, names, masks = alignments
    for query in range(len(offsets) - 1):
        offer, said = words_at(words, offers, query), row_of(statements, query)
        counts = _pack_counts(offer, row_of(quantities, query))
        for position in range(offsets[query], offsets[query + 1]):
            item, row = items[position], features[position]
            named, shared = row_of(name_statements, item), masks[position, LOOSE]
            name_shared = masks[position, NAME_LOOSE]
            agreements, conflicts, only_offer, only_name = compare_facts(said, named, defaults)
            series = roles[SERIES]
            if only_offer >> series & 1 and _is_sequel(said, shared, series):
                conflicts |= 1 << series
            if only_name >> series & 1 and _is_sequel(named, name_shared, series):
                conflicts |= 1 << series
            is_whole = count_of(name_shared) >= names[position, 1]
            if _comes_with(offer, said, shared, named, is_whole, roles):
                conflicts |= 1 << roles[BUNDLE] & ~agreements
            for column in range(len(facts)):
                row[column] = conflicts >> facts[column] & 1
            row[_PACK] = counts & ~shared != 0 and pieces_of(row_of(name_quantities, item)) == 1
            row[_AGREEMENTS] = count_of(agreements & compared)
            row[_CONFLICTS] = count_of(conflicts & compared)
    return features


@kernel
def _pack_counts(offer: np.ndarray, amounts: np.ndarray) -> int:
    """The tokens of the counts of packs, since a name that has the number may mean the same.

    A column's count, or one that repeats another number of the offer, is a token that no name has.
    """
    tokens = 0
    for at in range(len(amounts)):
        if amounts[at, DIMENSION] == PACK and packs_of(amounts[at : at + 1]) > 1:
            first, repeats = int(amounts[at, TOKEN]), 0
            for other in range(len(offer) if amounts[at, SPAN] and first < len(offer) else 0):
                repeats += offer[other, ALONE] == offer[first, ALONE]
            tokens |= 1 << (first if repeats == 1 else MOST_WORDS)
    return tokens


@kernel
def _is_sequel(said: np.ndarray, shared: int, series: int) -> bool:
    """Whether a number in a series, which the other text lacks, follows a word that it has."""
    tokens = tokens_stating(said, series)
    return tokens & ~shared == tokens and tokens & shared << 1 != 0


@kernel
def _comes_with(
    offer: np.ndarray,
    said: np.ndarray,
    shared: int,
    named: np.ndarray,
    is_whole: bool,
    roles: np.ndarray,
) -> bool:
    """Whether the offer adds a thing to the product: "+ anything", or "with a lens"."""
    role = roles[ROLE]
    if states(named, role, roles[PLUS]) or states(named, role, roles[WITH]):
        return False  # the product is sold with something too
    for row in range(len(said)):
        at, value = np.int64(said[row, FIRST]), said[row, VALUE]
        if said[row, FACT] != role or not 1 < at < min(len(offer), MOST_WORDS - 4):
            continue
        is_tail = is_whole and shared >> at - 1 == 1  # the whole name ends just before it
        if value == roles[WITH] and is_tail:
            return True
        if value == roles[PLUS]:
            is_new = not (shared | tokens_stating(said, role, roles[FILLER])) >> at & 1
            if is_new and (is_tail or (shared >> at - 1 & 1 and not offer[at, KIND] & NUMBER)):
                return True
        elif value == roles[WITH] or value == roles[AND]:
            things = tokens_stating(said, role, roles[EXTRA]) | tokens_stating(
                said, roles[ACCESSORY]
            )
            if things & ~shared & _NEAR << at and not states(named, role, roles[EXTRA]):
                return True
    return False
