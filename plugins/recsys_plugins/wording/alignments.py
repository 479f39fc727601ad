"""Each offer's words beside its candidates', worked out once for the scorers that need them."""

from typing import NamedTuple

import numpy as np

from recsys.api import Candidates, Ragged, kernel, row_of
from recsys.matching.queries import OfferQueries
from recsys_plugins.wording.pieces import (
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
    words: np.ndarray  # word tables end to end: each offer's, then those of its candidates' names
    offers: np.ndarray  # each offer's first row there, and its count of rows
    names: np.ndarray  # the same for each candidate
    masks: np.ndarray  # a row per candidate


def aligned(queries: OfferQueries, candidates: Candidates, names: Ragged) -> Alignments:
    def work(_: OfferQueries) -> tuple[Candidates, Alignments]:
        # Holding on to the candidates keeps their id from being used again.
        return candidates, Alignments(*_align_all(*candidates, queries.texts, names))

    return queries.once(("aligned", id(candidates)), work)[1]


@kernel
def _align_all(
    offsets: np.ndarray, items: np.ndarray, texts: Ragged, names: Ragged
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
            named[position, 0], named[position, 1], filled = filled, count, filled + count
    return words[:filled], offers, named, masks


@kernel
def words_at(words: np.ndarray, spans: np.ndarray, row: int) -> np.ndarray:
    """The word table of one of `offers` or `names`."""
    return words[spans[row, 0] : spans[row, 0] + spans[row, 1]]
