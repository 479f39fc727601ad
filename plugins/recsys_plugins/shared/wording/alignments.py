"""Each offer's words beside its candidates', worked out once for the scorers that need them."""

from typing import NamedTuple

import numpy as np

from recsys.api import (
    FACT,
    FIRST,
    IMPLIED,
    SPAN,
    TOKEN,
    VALUE,
    WORDS,
    Candidates,
    Catalog,
    OfferQueries,
    Ragged,
    is_among,
    kernel,
    row_of,
    token_mask,
)
from recsys_plugins.shared.wording.pieces import (
    ALONE,
    MOST_WORDS,
    align,
    piece_set,
    read_words,
    set_pieces,
    word_tables,
)
from recsys_plugins.shared.wording.roles import NUMERAL, ROLE, SERIES, word_roles

# The columns of `masks`, in the order that `align` gives them: over the offer, then over the name.
EXACT, LOOSE, PAIRED, NAME_EXACT, NAME_LOOSE, NAME_PAIRED = range(6)


class Alignments(NamedTuple):
    """Which words each offer shares with each of its candidates."""

    words: np.ndarray  # word tables end to end: each offer's, then those of its candidates' names
    offers: np.ndarray  # each offer's first row there, and its count of rows
    names: np.ndarray  # the same for each candidate
    masks: np.ndarray  # a row per candidate


def aligned(queries: OfferQueries, candidates: Candidates, catalog: Catalog) -> Alignments:
    def work(_: OfferQueries) -> tuple[Candidates, Alignments]:
        offers = (queries.texts, queries.quantities, queries.statements)
        products = (catalog.texts, catalog.quantities, catalog.statements)
        found = _align_all(*candidates, *offers, *products, word_roles(catalog.reader))
        # Holding on to the candidates keeps their id from being used again.
        return candidates, Alignments(*found)

    return queries.once(("aligned", id(candidates)), work)[1]


@kernel
def _align_all(
    offsets: np.ndarray,
    items: np.ndarray,
    texts: Ragged,
    quantities: Ragged,
    statements: Ragged,
    names: Ragged,
    name_quantities: Ragged,
    name_statements: Ragged,
    roles: np.ndarray,
) -> tuple[np.ndarray, ...]:
    size = len(offsets) - 1
    words = np.empty(((size + len(items)) * MOST_WORDS, 4), np.int32)
    offers, named = np.empty((size, 2), np.int64), np.empty((len(items), 2), np.int64)
    masks = np.empty((len(items), 6), np.int64)
    tokens, pieces, filled = word_tables()[0], piece_set(), 0
    for query in range(size):
        count = read_words(row_of(texts, query), tokens, words[filled:])
        set_pieces(pieces, words[filled:], count)
        offer, amounts, said = (
            words[filled : filled + count],
            row_of(quantities, query),
            row_of(statements, query),
        )
        offers[query, 0], offers[query, 1], filled = filled, count, filled + count
        for position in range(offsets[query], offsets[query + 1]):
            name = words[filled:]
            count = read_words(row_of(names, items[position]), tokens, name)
            for column, mask in enumerate(align(pieces, name, count)):
                masks[position, column] = mask
            name_amounts, name_said = (
                row_of(name_quantities, items[position]),
                row_of(name_statements, items[position]),
            )
            shared = _equal_amounts(amounts, name_amounts) | _equal_facts(said, name_said, roles)
            name_shared = _equal_amounts(name_amounts, amounts) | _equal_facts(
                name_said, said, roles
            )
            numeral, name_digits = _equal_numerals(said, name[:count], roles)
            name_numeral, digits = _equal_numerals(name_said, offer, roles)
            for column in range(NAME_EXACT):
                masks[position, column] |= shared | numeral | digits
                masks[position, NAME_EXACT + column] |= name_shared | name_numeral | name_digits
            named[position, 0], named[position, 1], filled = filled, count, filled + count
    return words[:filled], offers, named, masks


@kernel
def _equal_amounts(these: np.ndarray, those: np.ndarray) -> int:
    """The tokens of amounts that the other text has in any unit, as 0.5 l and 500 ml."""
    tokens = 0
    for this in range(len(these) if len(those) else 0):
        if is_among(these, this, those):
            tokens |= token_mask(int(these[this, TOKEN]), int(these[this, SPAN]))
    return tokens


@kernel
def _equal_facts(these: np.ndarray, those: np.ndarray, roles: np.ndarray) -> int:
    """The tokens of values that the other text has in any words, as black and schwarz."""
    tokens = 0
    for this in range(len(these)):
        for that in range(len(those)):
            fact = these[this, FACT]
            is_equal = fact == those[that, FACT] and these[this, VALUE] == those[that, VALUE]
            if is_equal and fact != roles[ROLE] and not these[this, IMPLIED] | those[that, IMPLIED]:
                tokens |= token_mask(these[this, FIRST], these[this, WORDS])
    return tokens


@kernel
def _equal_numerals(said: np.ndarray, words: np.ndarray, roles: np.ndarray) -> tuple[int, int]:
    """The tokens of a number in a series, as II, and those of the bare 2 in the other's words."""
    numeral = digits = 0
    for this in range(len(said)):
        for at in range(NUMERAL, len(roles) if said[this, FACT] == roles[SERIES] else 0, 2):
            for word in range(len(words) if roles[at] == said[this, VALUE] else 0):
                if words[word, ALONE] == roles[at + 1]:
                    numeral |= token_mask(said[this, FIRST], said[this, WORDS])
                    digits |= 1 << word
    return numeral, digits


@kernel
def words_at(words: np.ndarray, spans: np.ndarray, row: int) -> np.ndarray:
    """The word table of one of `offers` or `names`."""
    return words[spans[row, 0] : spans[row, 0] + spans[row, 1]]
