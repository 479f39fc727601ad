"""How rare each word is, and how often the other side of a true match lacks it."""

import numpy as np

from recsys.api import Ragged, kernel, row_of
from recsys_plugins.wording.pieces import (
    ALONE,
    KIND,
    KINDS,
    align,
    piece_set,
    read_words,
    set_pieces,
    word_tables,
)

NAMES, OFFER_SIDE, NAME_SIDE = 0, 1, 3  # columns of counts. A side has two: seen, then missed.
_BANDS = 4  # of how many names have a word
_PULL = 2.0  # how many sightings the rate of a word's kind and band is worth


class WordRates:
    """Counts by a word's low bits, and by its kind and band for words seldom seen."""

    saved = ("counts", "general", "names")

    def __init__(self) -> None:
        self.counts = np.zeros((1, 5), np.float32)
        self.general = np.zeros((KINDS * _BANDS, 5), np.float32)
        self.names = 0

    @property
    def tables(self) -> tuple[np.ndarray, np.ndarray, int]:
        """What the kernels take."""
        return self.counts, self.general, self.names

    def add_names(self, names: Ragged) -> None:
        if not self.names:
            # A vocabulary grows about as the root of its texts.
            bits = np.clip(10 + np.log2(names.size + 1) / 1.8, 14, 22)
            self.counts = np.zeros((1 << int(bits), 5), np.float32)
        self.names += names.size
        _count_names(names, self.counts)

    def learn(self, offers: Ragged, names: Ragged) -> None:
        """Count afresh over true matches: each offer's text beside its product's name."""
        self.counts[:, OFFER_SIDE:], self.general[:] = 0, 0
        _count_matches(offers, names, self.counts, self.general)


@kernel
def rarity(tables: tuple, word: int) -> float:
    """From about 0 for a word in every name to 1 for one in none."""
    counts, _, names = tables
    having = counts[word & (len(counts) - 1), NAMES]
    return 1 - np.log(1 + having) / np.log(np.float32(names + 2))


@kernel
def is_named(tables: tuple, word: int) -> bool:
    return tables[0][word & (len(tables[0]) - 1), NAMES] > 0


@kernel
def miss_rate(tables: tuple, word: int, kind: int, side: int) -> float:
    """The chance that the other side of a true match lacks a word that this side has."""
    counts, general, _ = tables
    bucket = word & (len(counts) - 1)
    cell = _cell(counts[bucket, NAMES], kind)
    guess = 0.5 if counts[bucket, NAMES] else 0.9
    usual = (general[cell, side + 1] + 20 * guess) / (general[cell, side] + 20)
    return (counts[bucket, side + 1] + _PULL * usual) / (counts[bucket, side] + _PULL)


@kernel
def _cell(names: float, kind: int) -> int:
    return kind * _BANDS + (names > 0) + (names > 3) + (names > 30)


@kernel
def _count_names(names: Ragged, counts: np.ndarray) -> None:
    tokens, words = word_tables()
    for row in range(len(names.starts)):
        for at in range(read_words(row_of(names, row), tokens, words)):
            counts[words[at, ALONE] & (len(counts) - 1), NAMES] += 1


@kernel
def _count_matches(offers: Ragged, names: Ragged, counts: np.ndarray, general: np.ndarray) -> None:
    (tokens, offer), (_, name), pieces = word_tables(), word_tables(), piece_set()
    for row in range(len(offers.starts)):
        offer_size = read_words(row_of(offers, row), tokens, offer)
        name_size = read_words(row_of(names, row), tokens, name)
        set_pieces(pieces, offer, offer_size)
        in_offer, _, _, in_name, _, _ = align(pieces, name, name_size)
        _tally(offer[:offer_size], in_offer, counts, general, OFFER_SIDE)
        _tally(name[:name_size], in_name, counts, general, NAME_SIDE)


@kernel
def _tally(
    words: np.ndarray, shared: int, counts: np.ndarray, general: np.ndarray, side: int
) -> None:
    for at in range(len(words)):
        bucket, missed = words[at, ALONE] & (len(counts) - 1), 1 - (shared >> at & 1)
        cell = _cell(counts[bucket, NAMES], words[at, KIND])
        counts[bucket, side] += 1
        counts[bucket, side + 1] += missed
        general[cell, side] += 1
        general[cell, side + 1] += missed
