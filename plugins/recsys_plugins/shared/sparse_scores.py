"""Sparse evidence: what a query's products pass on to others through weighted links."""

from typing import NamedTuple

import numpy as np

from recsys.api import Candidates, Queries, Ragged, best_positions, kernel, row_of, scratch

EQUAL = np.zeros(0, np.float32)  # in place of weights or strengths that are all 1
SUM, LARGEST = range(2)  # the values that `spread` gives
_MERIT = 0  # the first value ranks


class SparseScores(NamedTuple):
    """For each query, the targets that it reached, and a float32 row of values for each."""

    offsets: np.ndarray
    targets: np.ndarray
    values: np.ndarray

    def best(self, queries: Queries, count: int) -> Candidates:
        """The products with the largest positive first value, of those a query may get."""
        allowed = queries.shelf.allowed
        barred = scratch("barred", len(allowed), bool)
        return Candidates(*_best(*self, count, allowed, *queries.excluded, barred))

    def of(self, queries: Queries, candidates: Candidates) -> np.ndarray:
        """Each candidate's values, which are 0 if it was not reached."""
        return _look_up(*self, *candidates, slots(len(queries.shelf.allowed)))


def slots(size: int) -> np.ndarray:
    """Zeros in which a kernel notes, counting from 1, where it keeps each target."""
    return scratch("slots", size, np.int32)


def spread(
    sources: Ragged, strengths: np.ndarray, links: Ragged, weights: np.ndarray, targets: int
) -> SparseScores:
    """The sum and the largest of strength x weight, over the links from each query's sources.

    `strengths` and `weights` lie beside the values of `sources` and `links`. A source beyond the
    last row of `links` has none. Every target is less than `targets`.
    """
    return SparseScores(*_spread(*sources, strengths, *links, weights, slots(targets), targets))


def strongest(
    offsets: np.ndarray, targets: np.ndarray, weights: np.ndarray, count: int
) -> tuple[Ragged, np.ndarray]:
    """From a CSR matrix, the links and weights of each row's `count` largest in magnitude."""
    weights = weights.astype(np.float32, copy=False)
    rows = Candidates(offsets.astype(np.int64), targets.astype(np.int32, copy=False))
    offsets, positions = rows.best(np.abs(weights), count)
    return Ragged.from_offsets(offsets, rows.items[positions]), weights[positions]


@kernel
def _spread(
    starts: np.ndarray,
    ends: np.ndarray,
    sources: np.ndarray,
    strengths: np.ndarray,
    link_starts: np.ndarray,
    link_ends: np.ndarray,
    links: np.ndarray,
    weights: np.ndarray,
    slots: np.ndarray,
    size: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    room, weighted = 1, len(weights) > 0
    for query in range(len(starts)):
        reach = 0
        for source in sources[starts[query] : ends[query]]:
            if source < len(link_starts):
                reach += link_ends[source] - link_starts[source]
        room += min(reach, size)
    offsets, filled = np.zeros(len(starts) + 1, np.int64), 0
    targets, values = np.empty(room, np.int32), np.zeros((room, 2), np.float32)
    for query in range(len(starts)):
        for at in range(starts[query], ends[query]):
            if sources[at] >= len(link_starts):
                continue
            strength = strengths[at] if len(strengths) else np.float32(1)
            first, last = link_starts[sources[at]], link_ends[sources[at]]
            # Unsigned indices need no check for wrapping, and a branch would be guessed wrong.
            for link in range(np.uint64(first), np.uint64(last)):
                target, value = links[link], strength * weights[link] if weighted else strength
                held = slots[np.uint32(target)]
                targets[np.uint64(filled)] = target
                filled += held == 0
                slots[np.uint32(target)] = held = held + (held == 0) * filled
                slot = np.uint32(held - 1)
                values[slot, SUM] += value
                values[slot, LARGEST] = max(values[slot, LARGEST], value)
        for done in range(offsets[query], filled):
            slots[np.uint32(targets[done])] = 0
        offsets[query + 1] = filled
    return offsets, targets[:filled], values[:filled]


@kernel
def _best(
    offsets: np.ndarray,
    targets: np.ndarray,
    values: np.ndarray,
    count: int,
    allowed: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    excluded: np.ndarray,
    barred: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    best_offsets, filled = np.zeros(len(offsets), np.int64), 0
    best = np.empty(len(starts) * count, np.int32)
    for query in range(len(starts)):
        first = offsets[query]
        merits = np.empty(offsets[query + 1] - first, np.float32)
        for item in excluded[starts[query] : ends[query]]:
            barred[item] = True
        for at in range(len(merits)):
            target = np.uint32(targets[first + at])
            merits[at] = values[first + at, _MERIT] * np.float32(allowed[target] > barred[target])
        for item in excluded[starts[query] : ends[query]]:
            barred[item] = False
        for at in best_positions(merits, count):
            if merits[at] > 0:
                best[filled] = targets[first + at]
                filled += 1
        best_offsets[query + 1] = filled
    return best_offsets, best[:filled]


@kernel
def _look_up(
    offsets: np.ndarray,
    targets: np.ndarray,
    values: np.ndarray,
    wanted_offsets: np.ndarray,
    wanted: np.ndarray,
    slots: np.ndarray,
) -> np.ndarray:
    found = np.zeros((len(wanted), values.shape[1]), np.float32)
    for query in range(len(offsets) - 1):
        for at in range(offsets[query], offsets[query + 1]):
            slots[targets[at]] = at + 1
        for position in range(wanted_offsets[query], wanted_offsets[query + 1]):
            if slots[wanted[position]]:
                for column in range(values.shape[1]):
                    found[position, column] = values[slots[wanted[position]] - 1, column]
        for at in range(offsets[query], offsets[query + 1]):
            slots[targets[at]] = 0
    return found


@kernel
def squashed(values: np.ndarray, scale: float) -> np.ndarray:
    """In place, a logarithm that is straight within about `scale` of zero and keeps the sign."""
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value = values[row, column]
            if value:
                size = np.log(np.float32(1 + abs(value) / scale))
                values[row, column] = size if value > 0 else -size
    return values


@kernel
def strongest_source(sources: np.ndarray, links: Ragged, weights: np.ndarray, target: int) -> int:
    """Which of some sources has the largest positive link to a target, or -1."""
    best, largest = -1, 0.0
    for source in sources:
        if source < len(links.starts):
            for at, linked in enumerate(row_of(links, source)):
                if linked == target and weights[links.starts[source] + at] > largest:
                    best, largest = source, weights[links.starts[source] + at]
    return best
