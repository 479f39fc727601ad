"""Pairs of words that are all that tells two of a catalog's products apart, such as flavours."""

import numpy as np

from recsys.api import Ragged, kernel, key_of, row_of
from recsys_plugins.shared.wording.pieces import ALONE, KIND, WORD, read_words, word_tables

_MOST_SAMPLED = 4_000_000  # words
_NEIGHBOURS = 12  # that a word is paired with, among those that fill the same gap


def sibling_words(names: Ragged) -> np.ndarray:
    """A sorted key for each two words that fill one gap in otherwise equal names."""
    one_in = 1 + int(names.lengths.sum()) // 6 // _MOST_SAMPLED
    gaps, words = _gaps(names, one_in)
    order = np.argsort(gaps, kind="stable")
    gaps, words = gaps[order], words[order]
    pairs = [np.zeros(0, np.int64)]
    for distance in range(1, _NEIGHBOURS + 1):
        first, second = words[:-distance], words[distance:]
        paired = (gaps[:-distance] == gaps[distance:]) & (first != second)
        low, high = np.minimum(first, second), np.maximum(first, second)
        pairs.append((low << 32 | high)[paired])
    return np.unique(np.concatenate(pairs))


@kernel
def are_siblings(pairs: np.ndarray, first: int, second: int) -> bool:
    key = np.int64(min(first, second)) << 32 | max(first, second)
    at = np.searchsorted(pairs, key)
    return bool(at < len(pairs) and pairs[at] == key)


@kernel
def _gaps(names: Ragged, one_in: int) -> tuple[np.ndarray, np.ndarray]:
    """For a sample of names' words: a key of the rest of the name, and the word."""
    gaps, fillers = np.empty(2 * _MOST_SAMPLED, np.int64), np.empty(2 * _MOST_SAMPLED, np.int64)
    (tokens, words), filled = word_tables(), 0
    for row in range(len(names.starts)):
        size, whole = read_words(row_of(names, row), tokens, words), 0
        for at in range(size):
            whole += key_of(words[at, ALONE], 0)
        for at in range(size if size > 2 else 0):
            gap = whole - key_of(words[at, ALONE], 0)
            if words[at, KIND] == WORD and (gap >> 20) % one_in == 0 and filled < len(gaps):
                gaps[filled], fillers[filled] = gap, words[at, ALONE]
                filled += 1
    return gaps[:filled], fillers[:filled]
