"""Signs that an offer is for a variant of a product, or for an accessory to it."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from recsys.api import (
    FACT,
    FIRST,
    SOURCE,
    VALUE,
    Candidates,
    OfferQueries,
    Ragged,
    Scorer,
    column_numbers,
    compare_facts,
    kernel,
    row_of,
    states,
    tokens_stating,
)
from recsys_plugins.shared.wording.alignments import (
    LOOSE,
    NAME_LOOSE,
    Alignments,
    aligned,
    words_at,
)
from recsys_plugins.shared.wording.codes import FINDINGS, LONGEST, WORST, find_codes
from recsys_plugins.shared.wording.pieces import ALONE, KIND, MOST_WORDS, NUMBER, WORD, count_of
from recsys_plugins.shared.wording.roles import (
    ACCESSORY,
    AND,
    COLOUR,
    EDITION,
    FOR,
    ROLE,
    SPARE,
    WITH,
    word_roles,
)
from recsys_plugins.shared.wording.siblings import are_siblings, sibling_words

_SURE_CODE = 7  # characters
_FEW_EXTRAS = 3  # words; among more, an accessory's noun is as likely to be a feature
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
    derived = portable = ("siblings",)

    def setup(self) -> None:
        self.siblings = np.zeros(0, np.int64)

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        if len(rows) == len(self.catalog) and not len(self.siblings):
            self.siblings = sibling_words(self.catalog.texts)

    def score(self, queries: OfferQueries, candidates: Candidates) -> np.ndarray:
        catalog = self.catalog
        sides = (queries.texts, queries.statements, catalog.texts, catalog.statements)
        alignments = aligned(queries, candidates, self.catalog)
        return _score(*candidates, alignments, *sides, word_roles(catalog.reader), self.siblings)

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
    statements: Ragged,
    names: Ragged,
    name_statements: Ragged,
    roles: np.ndarray,
    siblings: np.ndarray,
) -> np.ndarray:
    features = np.empty((len(items), len(_COLUMNS)), np.float32)
    tables, offers, named_tables, masks = alignments
    findings = np.empty(FINDINGS, np.float32)
    for query in range(len(offsets) - 1):
        offer, said = words_at(tables, offers, query), row_of(statements, query)
        for position in range(offsets[query], offsets[query + 1]):
            item, row = items[position], features[position]
            name, named = words_at(tables, named_tables, position), row_of(name_statements, item)
            shared, name_shared = masks[position, LOOSE], masks[position, NAME_LOOSE]
            row[_COLUMNS.colour] = compare_facts(said, named, 0)[1] >> roles[COLOUR] & 1
            row[_COLUMNS.edition] = _adds_edition(said, shared, named, roles) or _adds_edition(
                named, name_shared, said, roles
            )
            row[_COLUMNS.number], row[_COLUMNS.sibling] = _swaps(
                offer, len(offer), shared, name, len(name), name_shared, siblings
            )
            if row[_COLUMNS.number]:  # not if a code is merely spaced in another way
                find_codes(row_of(names, item), row_of(texts, query), findings)
                is_respaced = findings[WORST] == 1 and findings[LONGEST] >= _SURE_CODE
                row[_COLUMNS.number] = not is_respaced
            # Batteries and filters are goods in their own right, whose titles may omit the noun.
            spares = tokens_stating(named, roles[ACCESSORY], roles[SPARE])
            row[_COLUMNS.accessory] = (
                _is_accessory(said, len(offer), shared, named, roles)
                or _is_for(said, offer, shared, name, roles)
                or _is_accessory(named, len(name), name_shared | spares, said, roles)
                or _is_filed_as_accessory(said, named, roles[ACCESSORY])
            )
    return features


@kernel
def _adds_edition(said: np.ndarray, shared: int, other: np.ndarray, roles: np.ndarray) -> bool:
    """Whether an edition that the other text lacks follows two words that it has."""
    for row in range(len(said)):
        at = np.int64(said[row, FIRST])
        if said[row, FACT] == roles[EDITION] and 0 < at < MOST_WORDS:
            before = 3 << at >> 2
            if shared & before == before and not states(other, roles[EDITION], said[row, VALUE]):
                return not shared >> at & 1
    return False


@kernel
def _is_accessory(
    said: np.ndarray, size: int, shared: int, other: np.ndarray, roles: np.ndarray
) -> bool:
    """Whether a text is of something "for" the other, or adds an accessory's noun to it."""
    role, everything = roles[ROLE], (1 << size) - 1
    fors = 0 if states(other, role, roles[FOR]) else tokens_stating(said, role, roles[FOR])
    nouns = tokens_stating(said, roles[ACCESSORY]) & ~shared
    if not fors | nouns or _has_fact(other, roles[ACCESSORY]):
        return False
    joiners = tokens_stating(said, role, roles[WITH]) | tokens_stating(said, role, roles[AND])
    before, total = 0, count_of(shared & everything)
    for at in range(size):
        if fors >> at & 1 and before < min(at, 3) and total - before > before + 1:
            return True
        if joiners >> at & 1 and not shared >> at & 1:
            return False  # what follows comes with the product
        if nouns >> at & 1:
            return total > 1 and (
                (before <= 1 and at <= _FEW_EXTRAS) or size - total <= _FEW_EXTRAS
            )
        before += shared >> at & 1
    return False


@kernel
def _is_for(
    said: np.ndarray, offer: np.ndarray, shared: int, name: np.ndarray, roles: np.ndarray
) -> bool:
    """Whether the offer's first mention of the name follows a "for" of its own."""
    fors = tokens_stating(said, roles[ROLE], roles[FOR]) & ~shared
    for at in range(len(offer) - 1 if fors and len(name) else 0):
        if offer[at, ALONE] == name[0, ALONE]:
            return False
        if fors >> at & 1 and offer[at + 1, ALONE] == name[0, ALONE]:
            return True
    return False


@kernel
def _is_filed_as_accessory(said: np.ndarray, named: np.ndarray, accessory: int) -> bool:
    """Whether the offer's category is of accessories, and nothing says that the product is one."""
    is_filed = False
    for row in range(len(said)):
        is_filed |= said[row, FACT] == accessory and said[row, SOURCE] > 0
    return is_filed and not _has_fact(named, accessory)


@kernel
def _has_fact(said: np.ndarray, fact: int) -> bool:
    found = False
    for row in range(len(said)):
        found |= said[row, FACT] == fact
    return found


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
