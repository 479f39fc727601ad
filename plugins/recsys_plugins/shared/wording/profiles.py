"""What a product's known offers say: each of their pieces, and how many of them have it."""

import numpy as np

from recsys.api import Ragged, kernel, row_of
from recsys_plugins.shared.wording.pieces import (
    ALONE,
    JOINED,
    KIND,
    KINDS,
    MOST_WORDS,
    read_words,
    word_tables,
)

PIECE, OFFERS, FORM = range(3)  # a profile's columns. Its first row holds the count of offers.
PAIR = KINDS  # the form of two tokens run together. One token's form is its kind.


def profiles_of(texts: Ragged, groups: Ragged) -> Ragged:
    """A profile for each group of texts. An empty group has no rows."""
    return Ragged.from_offsets(*_profiles(texts, groups))


@kernel
def _profiles(texts: Ragged, groups: Ragged) -> tuple[np.ndarray, np.ndarray]:
    room = 0
    for group in range(len(groups.starts)):
        for member in row_of(groups, group):
            room += 1 + 2 * min(texts.ends[member] - texts.starts[member], MOST_WORDS)
    offsets, rows = np.zeros(len(groups.starts) + 1, np.int64), np.empty((room, 3), np.int32)
    (tokens, words), filled = word_tables(), 0
    for group in range(len(groups.starts)):
        members = row_of(groups, group)
        if len(members):
            found, size = np.empty(2 * MOST_WORDS * len(members), np.int64), 0
            for number, member in enumerate(members):
                for at in range(read_words(row_of(texts, member), tokens, words)):
                    found[size] = np.int64(words[at, ALONE]) << 32 | number << 3 | words[at, KIND]
                    found[size + 1] = np.int64(words[at, JOINED]) << 32 | number << 3 | PAIR
                    size += 1 + (words[at, JOINED] != 0)
            rows[filled, PIECE], rows[filled, OFFERS], rows[filled, FORM] = -1, len(members), PAIR
            filled = _count_pieces(np.sort(found[:size]), rows, filled + 1)
        offsets[group + 1] = filled
    return offsets, rows[:filled].copy()


@kernel
def _count_pieces(found: np.ndarray, rows: np.ndarray, filled: int) -> int:
    for at in range(len(found)):
        if at == 0 or found[at] >> 32 != found[at - 1] >> 32:
            rows[filled, PIECE], rows[filled, OFFERS] = found[at] >> 32, 0
            rows[filled, FORM] = found[at] & 7
            filled += 1
        rows[filled - 1, OFFERS] += at == 0 or found[at] >> 3 != found[at - 1] >> 3
    return filled


@kernel
def offers_with(profile: np.ndarray, alone: int, joined: int) -> int:
    """How many known offers have a token, by itself or run together with the next."""
    offers = 0
    for at in range(len(profile)):
        is_it = (profile[at, PIECE] == alone) | (profile[at, PIECE] == joined)
        offers = max(offers, profile[at, OFFERS] * is_it)
    return offers
