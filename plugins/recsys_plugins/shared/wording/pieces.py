"""A text's tokens in the forms by which another text may have them.

A text has a token if it has the token itself, the token run together with a neighbour ("ice king"
and "iceking"), or, less surely, its stem. A set of one text's tokens is a mask with a bit for each.
"""

import numpy as np

from recsys.api import (
    END,
    HASH,
    NUMERIC,
    START,
    Ragged,
    kernel,
    mixed,
    number_in,
    row_of,
    slot_among,
    span_hash,
    split_tokens,
)

MOST_WORDS = 62  # later tokens are ignored
ALONE, JOINED, STEM, KIND = range(4)  # the columns of a word table. JOINED is with the next token.
WORD, NUMBER, CODE_LETTERS, CODE_DIGITS = range(4)  # the kinds; a code mixes letters and digits
KINDS = 4
DESCRIBED = 1 << MOST_WORDS  # marks a piece of a description
_STEM_LENGTH = 4
_SLOTS = 1024


@kernel
def word_tables() -> tuple[np.ndarray, np.ndarray]:
    """Room for `read_words`: a token table and a word table."""
    return np.empty((MOST_WORDS, 4), np.int64), np.empty((MOST_WORDS, 4), np.int32)


@kernel
def read_words(text: np.ndarray, tokens: np.ndarray, words: np.ndarray) -> int:
    """Fill both tables, and return how many tokens there are."""
    count = split_tokens(text, tokens)
    for at in range(count):
        start, end, numeric = tokens[at, START], tokens[at, END], tokens[at, NUMERIC]
        words[at, ALONE], words[at, JOINED] = tokens[at, HASH], 0
        in_code = at > 0 and tokens[at - 1, END] == start
        if at + 1 < count:
            in_code |= tokens[at + 1, START] == end
            words[at, JOINED] = span_hash(text, start, tokens[at + 1, END])
        if numeric:  # 2.50 is 2.5
            value = number_in(text, start, end)
            words[at, STEM] = mixed(int(value * 1000) + 1) if value < 1e12 else tokens[at, HASH]
        else:
            words[at, STEM] = mixed(span_hash(text, start, min(end, start + _STEM_LENGTH)))
        words[at, KIND] = numeric + 2 * in_code
    return count


def pieces_of(texts: Ragged) -> Ragged:
    """Each text's distinct tokens and pairs of neighbouring tokens."""
    return Ragged.from_offsets(*_pieces_of(texts))


@kernel
def _pieces_of(texts: Ragged) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(texts.starts) + 1, np.int64)
    pieces, filled = np.empty(2 * (texts.ends - texts.starts).sum(), np.int32), 0
    tokens, words = word_tables()
    for row in range(len(texts.starts)):
        for at in range(read_words(row_of(texts, row), tokens, words)):
            for piece in (words[at, ALONE], words[at, JOINED]):
                repeats = piece == 0
                for earlier in range(offsets[row], filled):
                    repeats |= pieces[earlier] == piece
                pieces[filled] = piece
                filled += not repeats
        offsets[row + 1] = filled
    return offsets, pieces[:filled].copy()


@kernel
def piece_set() -> np.ndarray:
    """An empty map from pieces to masks, with room for a text and a description."""
    return np.zeros(2 * _SLOTS, np.int64)  # a hash table's keys, then their masks


@kernel
def mask_of(pieces: np.ndarray, piece: int) -> int:
    """A piece's mask, or 0 if it is not in the set."""
    return pieces[_SLOTS + slot_among(pieces, _SLOTS, piece)]


@kernel
def add_piece(pieces: np.ndarray, piece: int, mask: int) -> None:
    """Add bits to a piece's mask. The piece 0 is skipped."""
    if piece:
        slot = slot_among(pieces, _SLOTS, piece)
        pieces[slot] = piece
        pieces[_SLOTS + slot] |= mask


@kernel
def set_pieces(pieces: np.ndarray, words: np.ndarray, count: int) -> None:
    """Make `pieces` those of one text."""
    pieces[:] = 0
    for at in range(count):
        add_piece(pieces, words[at, ALONE], 1 << at)
        add_piece(pieces, words[at, JOINED], 3 << at)
        add_piece(pieces, words[at, STEM], 1 << at)


@kernel
def align(pieces: np.ndarray, words: np.ndarray, count: int) -> tuple[int, int, int, int, int, int]:
    """Masks of the tokens that two texts share: exactly, by stem too, and beside a neighbour.

    The first three are over the text in `pieces`, and the others over the one in `words`.
    """
    exact = stemmed = paired = own_exact = own_stemmed = own_paired = 0
    for at in range(count):
        alone = mask_of(pieces, words[at, ALONE]) & ~DESCRIBED
        joined = mask_of(pieces, words[at, JOINED]) & ~DESCRIBED
        stem = mask_of(pieces, words[at, STEM])
        if words[at, KIND] & NUMBER:
            alone |= stem
        exact, stemmed, paired = exact | alone | joined, stemmed | stem, paired | joined
        own_exact |= (alone != 0) << at
        own_stemmed |= (stem != 0) << at
        own_paired |= (3 * (joined != 0)) << at
    own_exact |= own_paired
    return exact, exact | stemmed, paired, own_exact, own_exact | own_stemmed, own_paired


@kernel
def count_of(mask: int) -> int:
    """How many tokens a mask has."""
    count = 0
    while mask:
        mask, count = mask & (mask - 1), count + 1
    return count
