"""How rare each word is, and how often the other side of a true match lacks it."""

import numpy as np

from recsys.api import Ragged, kernel, row_of
from recsys_plugins.shared.wording.pieces import (
    ALONE,
    KIND,
    KINDS,
    align,
    piece_set,
    read_words,
    set_pieces,
    word_tables,
)

# The columns of counts. A side has two: seen, then missed.
NAMES, COMMONNESS, OFFER_SIDE, NAME_SIDE = 0, 1, 2, 4
_BANDS = 4  # of how many names have a word
_PULL = 2.0  # how many sightings the rate of a word's kind and band is worth


class WordRates:
    """Counts by a word's low bits, and by its kind and band for words seldom seen."""

    saved = ("counts", "general", "names")

    def __init__(self) -> None:
        self.counts = np.zeros((1, 6), np.float32)
        self.general = np.zeros((KINDS * _BANDS, 6), np.float32)
        self.names = 0

    def add_names(self, names: Ragged) -> None:
        """Count the words of more products' names."""
        if len(self.counts) == 1:
            # A vocabulary grows about as the root of its texts.
            bits = np.clip(10 + np.log2(names.size + 1) / 1.8, 14, 22)
            self.counts = np.zeros((1 << int(bits), 6), np.float32)
        self.names += names.size
        _count_names(names, self.counts, self.names)

    def recount_names(self, names: Ragged) -> None:
        """`add_names` in place of all earlier ones. What matches taught is kept."""
        self.counts[:, :OFFER_SIDE], self.names = 0, 0
        self.add_names(names)

    def learn(self, offers: Ragged, names: Ragged) -> None:
        """Count afresh over true matches: each offer's text beside its product's name."""
        self.counts[:, OFFER_SIDE:], self.general[:] = 0, 0
        _count_matches(offers, names, self.counts, self.general)


@kernel
def rarity(counts: np.ndarray, word: int) -> float:
    """From about 0 for a word in every name to 1 for one in none."""
    return np.float32(1) - counts[word & (len(counts) - 1), COMMONNESS]


@kernel
def miss_rate(counts: np.ndarray, general: np.ndarray, word: int, kind: int, side: int) -> float:
    """The chance that the other side of a true match lacks a word that this side has."""
    bucket = word & (len(counts) - 1)
    cell = _cell(counts[bucket, NAMES], kind)
    guess = 0.5 if counts[bucket, NAMES] else 0.9
    usual = (general[cell, side + 1] + 20 * guess) / (general[cell, side] + 20)
    return (counts[bucket, side + 1] + _PULL * usual) / (counts[bucket, side] + _PULL)


@kernel
def _cell(names: float, kind: int) -> int:
    return kind * _BANDS + (names > 0) + (names > 3) + (names > 30)


@kernel
def _count_names(names: Ragged, counts: np.ndarray, total: int) -> None:
    tokens, words = word_tables()
    for row in range(len(names.starts)):
        for at in range(read_words(row_of(names, row), tokens, words)):
            bucket = words[at, ALONE] & (len(counts) - 1)
            counts[bucket, NAMES] += 1
            counts[bucket, COMMONNESS] = np.log1p(counts[bucket, NAMES]) / np.log(total + 2)


@kernel
def _count_matches(offers: Ragged, names: Ragged, counts: np.ndarray, general: np.ndarray) -> None:
    (tokens, offer), (_, name), pieces = word_tables(), word_tables(), piece_set()
    for row in range(len(offers.starts)):
        offer_size = read_words(row_of(offers, row), tokens, offer)
        name_size = read_words(row_of(names, row), tokens, name)
        set_pieces(pieces, offer, offer_size)
        in_offer, _, _, in_name, _, _ = align(pieces, name, name_size)
        _count_side(offer[:offer_size], in_offer, counts, general, OFFER_SIDE)
        _count_side(name[:name_size], in_name, counts, general, NAME_SIDE)


@kernel
def _count_side(
    words: np.ndarray, shared: int, counts: np.ndarray, general: np.ndarray, side: int
) -> None:
    for at in range(len(words)):
        bucket, missed = words[at, ALONE] & (len(counts) - 1), 1 - (shared >> at & 1)
        cell = _cell(counts[bucket, NAMES], words[at, KIND])
        counts[bucket, side] += 1
        counts[bucket, side + 1] += missed
        general[cell, side] += 1
        general[cell, side + 1] += missed
