"""Average linkage over a sparse set of scored pairs."""

from typing import NamedTuple

import numpy as np

FORBIDDEN = -np.inf  # the score of a pair that may never share a group


class Pairs(NamedTuple):
    """Two items and a score for each pair."""

    firsts: np.ndarray
    seconds: np.ndarray
    scores: np.ndarray

    def where(self, keep: np.ndarray) -> "Pairs":
        """Some of them."""
        return Pairs(*(column[keep] for column in self))


def average_linkage(pairs: Pairs, size: int, least: float, largest: int) -> np.ndarray:
    """A group number for each of `size` items. No group has more than `largest`.

    Two groups join while the scored pairs between them average `least` or more. Each round joins
    all those that are each other's best choice, so the work is in whole arrays.
    """
    groups, sizes = np.arange(size), np.ones(size, np.int64)
    counts = np.ones(len(pairs.scores))
    while True:
        pairs, counts = _summed(pairs, counts, size)
        firsts, seconds, sums = pairs
        means = sums / counts
        open_ = np.flatnonzero((means >= least) & (sizes[firsts] + sizes[seconds] <= largest))
        if not len(open_):
            return groups
        ranked = open_[np.argsort(-means[open_], kind="stable")]
        best = np.full(size, len(ranked))
        for ends in (firsts, seconds):
            np.minimum.at(best, ends[ranked], np.arange(len(ranked)))
        mutual = ranked[best[firsts[ranked]] == best[seconds[ranked]]]
        renamed = np.arange(size)
        renamed[seconds[mutual]] = firsts[mutual]
        sizes[firsts[mutual]] += sizes[seconds[mutual]]
        groups = renamed[groups]
        # A group with no choice now will never have one, as an average cannot rise by joining.
        has_choice = best < len(ranked)
        keep = has_choice[firsts] & has_choice[seconds] & (renamed[firsts] != renamed[seconds])
        pairs, counts = Pairs(renamed[firsts], renamed[seconds], sums).where(keep), counts[keep]


def _summed(pairs: Pairs, counts: np.ndarray, size: int) -> tuple[Pairs, np.ndarray]:
    """Each pair once, the lower item first, with the sums of its scores and counts."""
    firsts, seconds = np.minimum(*pairs[:2]).astype(np.int64), np.maximum(*pairs[:2])
    keys, places = np.unique(firsts * size + seconds, return_inverse=True)
    sums = np.bincount(places, pairs.scores)
    return Pairs(keys // size, keys % size, sums), np.bincount(places, counts)
