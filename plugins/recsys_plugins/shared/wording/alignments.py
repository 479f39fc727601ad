"""Each offer's words beside its candidates', worked out once for the scorers that need them."""

from typing import NamedTuple

import numpy as np

from recsys.api import (
    DIMENSION,
    PACK,
    TOKEN,
    Candidates,
    Catalog,
    OfferQueries,
    Ragged,
    are_equal,
    kernel,
    row_of,
)
from recsys_plugins.shared.wording.pieces import (
    MOST_WORDS,
    align,
    piece_set,
    read_words,
    set_pieces,
    word_tables,
)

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
        sides = (queries.texts, queries.quantities, catalog.texts, catalog.quantities)
        # Holding on to the candidates keeps their id from being used again.
        return candidates, Alignments(*_align_all(*candidates, *sides))

    return queries.once(("aligned", id(candidates)), work)[1]


@kernel
def _align_all(
    offsets: np.ndarray,
    items: np.ndarray,
    texts: Ragged,
    quantities: Ragged,
    names: Ragged,
    name_quantities: Ragged,
) -> tuple[np.ndarray, ...]:
    size = len(offsets) - 1
    words = np.empty(((size + len(items)) * MOST_WORDS, 4), np.int32)
    offers, named = np.empty((size, 2), np.int64), np.empty((len(items), 2), np.int64)
    masks = np.empty((len(items), 6), np.int64)
    tokens, pieces, filled = word_tables()[0], piece_set(), 0
    for query in range(size):
        count = read_words(row_of(texts, query), tokens, words[filled:])
        set_pieces(pieces, words[filled:], count)
        offers[query, 0], offers[query, 1], filled = filled, count, filled + count
        for position in range(offsets[query], offsets[query + 1]):
            name = words[filled:]
            count = read_words(row_of(names, items[position]), tokens, name)
            for column, mask in enumerate(align(pieces, name, count)):
                masks[position, column] = mask
            if quantities.ends[query] > quantities.starts[query]:
                stated = row_of(name_quantities, items[position])
                _share_amounts(row_of(quantities, query), stated, masks[position])
            named[position, 0], named[position, 1], filled = filled, count, filled + count
    return words[:filled], offers, named, masks


@kernel
def _share_amounts(offer: np.ndarray, name: np.ndarray, masks: np.ndarray) -> None:
    """One amount in two units, as 0.5 l and 500 ml, counts as a shared number and unit."""
    for this in range(len(offer)):
        for that in range(len(name)):
            at, name_at = int(offer[this, TOKEN]), int(name[that, TOKEN])
            if max(at, name_at) < MOST_WORDS - 1 and are_equal(offer, this, name, that):
                tokens = 1 if offer[this, DIMENSION] == PACK else 3
                for column in (EXACT, LOOSE, PAIRED):
                    masks[column] |= tokens << at
                for column in (NAME_EXACT, NAME_LOOSE, NAME_PAIRED):
                    masks[column] |= tokens << name_at


@kernel
def words_at(words: np.ndarray, spans: np.ndarray, row: int) -> np.ndarray:
    """The word table of one of `offers` or `names`."""
    return words[spans[row, 0] : spans[row, 0] + spans[row, 1]]
