"""Signs that an offer is for a variant of a product, or for an accessory to it."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from recsys.api import Candidates, OfferQueries, Ragged, Scorer, column_numbers, kernel, row_of
from recsys_plugins.shared.wording import variant_words as words
from recsys_plugins.shared.wording.alignments import (
    LOOSE,
    NAME_LOOSE,
    Alignments,
    aligned,
    words_at,
)
from recsys_plugins.shared.wording.codes import FINDINGS, LONGEST, WORST, find_codes
from recsys_plugins.shared.wording.pieces import ALONE, KIND, MOST_WORDS, NUMBER, WORD, mask_of
from recsys_plugins.shared.wording.siblings import are_siblings, sibling_words

_SURE_CODE = 7  # characters
_REASONS = {
    "colour": "another colour",
    "edition": "another edition",
    "number": "another model number",
    "sibling": "words that set another product apart",
    "accessory": "an accessory",
}


class Variant(Scorer[OfferQueries]):
    """Flags another colour, edition, model number or flavour, and an accessory to the product."""

    name = "variant"
    pipelines = ("matching",)
    features = tuple(_REASONS)
    derived = ("siblings",)

    def setup(self) -> None:
        self.siblings = np.zeros(0, np.int64)

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        if len(rows) == len(self.catalog):
            self.siblings = sibling_words(self.catalog.texts)

    def score(self, queries: OfferQueries, candidates: Candidates) -> np.ndarray:
        texts = (queries.texts, self.catalog.texts)
        alignments = aligned(queries, candidates, self.catalog)
        return _score(*candidates, alignments, *texts, words.variant_words(), self.siblings)

    def explain(
        self, queries: OfferQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        return [reason for name, reason in _REASONS.items() if features[name]]


_COLUMNS = column_numbers(Variant.features)


@kernel
def _score(
    offsets: np.ndarray,
    items: np.ndarray,
    alignments: Alignments,
    texts: Ragged,
    names: Ragged,
    vocabulary: np.ndarray,
    siblings: np.ndarray,
) -> np.ndarray:
    features = np.empty((len(items), len(_COLUMNS)), np.float32)
    tables, offers, named_tables, masks = alignments
    roles, name_roles = np.empty((2, MOST_WORDS), np.int64)
    findings = np.empty(FINDINGS, np.float32)
    for query in range(len(offsets) - 1):
        offer, size = words_at(tables, offers, query), offers[query, 1]
        stated = _roles(offer, size, vocabulary, roles)
        for position in range(offsets[query], offsets[query + 1]):
            name, name_size = words_at(tables, named_tables, position), named_tables[position, 1]
            named = _roles(name, name_size, vocabulary, name_roles)
            shared, name_shared = masks[position, LOOSE], masks[position, NAME_LOOSE]
            this, that = (roles, size, shared, named), (name_roles, name_size, name_shared, stated)
            colours, name_colours = stated & words.COLOUR_BITS, named & words.COLOUR_BITS
            row = features[position]
            row[_COLUMNS.colour] = colours != 0 and name_colours != 0 and not colours & name_colours
            row[_COLUMNS.edition] = _adds_edition(*this) or _adds_edition(*that)
            row[_COLUMNS.number], row[_COLUMNS.sibling] = _swaps(
                offer, size, shared, name, name_size, name_shared, siblings
            )
            if row[_COLUMNS.number]:  # not if a code is merely spaced in another way
                find_codes(row_of(names, items[position]), row_of(texts, query), findings)
                row[_COLUMNS.number] = not (
                    findings[WORST] == 1 and findings[LONGEST] >= _SURE_CODE
                )
            row[_COLUMNS.accessory] = _is_accessory(*this) or _is_accessory(*that)
    return features


@kernel
def _roles(table: np.ndarray, size: int, vocabulary: np.ndarray, roles: np.ndarray) -> int:
    """Fill in each word's bits in `variant_words`, and return them all."""
    stated = 0
    for at in range(size):
        roles[at] = mask_of(vocabulary, table[at, ALONE])
        stated |= roles[at]
    return stated


@kernel
def _adds_edition(roles: np.ndarray, size: int, shared: int, other_roles: int) -> bool:
    """Whether an edition that the other text lacks follows two words that it has."""
    for at in range(1, size):
        before = 3 << at >> 2
        if roles[at] & words.EDITION_BITS & ~other_roles and shared & before == before:
            return not shared >> at & 1
    return False


@kernel
def _is_accessory(roles: np.ndarray, size: int, shared: int, other_roles: int) -> bool:
    """Whether a text is of something "for" the other, or adds an accessory's noun to it."""
    shared_before = 0
    for at in range(size):
        if roles[at] & words.FOR_BIT & ~other_roles and at:
            shared_after = 0
            for later in range(at + 1, size):
                shared_after += shared >> later & 1
            if shared_after > shared_before + 1 and shared_before < at:
                return True
        if roles[at] & words.WITH_BIT and not shared >> at & 1:
            return False  # what follows comes with the product
        if roles[at] & words.ACCESSORY_BITS and not other_roles & words.ACCESSORY_BITS:
            return True
        shared_before += shared >> at & 1
    return False


@kernel
def _swaps(
    offer: np.ndarray,
    size: int,
    shared: int,
    name: np.ndarray,
    name_size: int,
    name_shared: int,
    siblings: np.ndarray,
) -> tuple[bool, bool]:
    """Whether one text has a number, and a word, in place of the other's."""
    number = word = False
    for that in range(name_size):
        for this in range(0 if name_shared >> that & 1 else size):
            if shared >> this & 1:
                continue
            if offer[this, KIND] & name[that, KIND] & NUMBER:
                number |= this > 0 and that > 0 and offer[this - 1, ALONE] == name[that - 1, ALONE]
            elif offer[this, KIND] == WORD and name[that, KIND] == WORD and not word:
                word = are_siblings(siblings, offer[this, ALONE], name[that, ALONE])
    return number, word
