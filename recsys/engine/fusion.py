"""Merging the retrievers' proposals."""

from collections.abc import Sequence

import numpy as np

from recsys.compute.arrays import Ragged, row_of
from recsys.compute.kernels import kernel, scratch
from recsys.engine.batches import Candidates, Queries


def fuse(queries: Queries, proposals: Sequence[Candidates]) -> Candidates:
    """Take from each retriever in turn, skipping repeats and whatever the query may not get."""
    offsets = np.concatenate([proposal.offsets for proposal in proposals])
    items = np.concatenate([proposal.items for proposal in proposals])
    allowed = queries.shelf.allowed
    taken = scratch("fusion", len(allowed), bool)
    offsets = offsets.reshape(len(proposals), -1)
    return Candidates(*_interleave(offsets, items, allowed, queries.excluded, taken))


@kernel
def is_well_formed(offsets: np.ndarray, items: np.ndarray, queries: int, products: int) -> bool:
    """Whether a proposal is safe to hand to kernels, which do not check bounds."""
    if len(offsets) != queries + 1 or offsets[0] != 0 or offsets[-1] != len(items):
        return False
    fits = True
    for query in range(queries):
        fits &= offsets[query] <= offsets[query + 1]
    for item in items:
        fits &= 0 <= item < products
    return fits


@kernel
def _interleave(
    offsets: np.ndarray, items: np.ndarray, allowed: np.ndarray, excluded: Ragged, taken: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    bases = np.cumsum(offsets[:, -1]) - offsets[:, -1]
    fused_offsets, fused = np.zeros(offsets.shape[1], np.int64), np.empty(len(items), np.int32)
    filled = 0
    for query in range(offsets.shape[1] - 1):
        for item in row_of(excluded, query):
            taken[item] = True
        longest = 0
        for source in range(len(offsets)):
            longest = max(longest, offsets[source, query + 1] - offsets[source, query])
        for rank in range(longest):
            for source in range(len(offsets)):
                if offsets[source, query] + rank < offsets[source, query + 1]:
                    item = items[bases[source] + offsets[source, query] + rank]
                    if allowed[item] and not taken[item]:
                        taken[item], fused[filled] = True, item
                        filled += 1
        for item in row_of(excluded, query):
            taken[item] = False
        for item in fused[fused_offsets[query] : filled]:
            taken[item] = False
        fused_offsets[query + 1] = filled
    return fused_offsets, fused[:filled]


@kernel
def first_kept(
    offsets: np.ndarray, items: np.ndarray, keep: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's first `count` candidates among those to keep."""
    kept_offsets, kept, filled = np.zeros_like(offsets), np.empty_like(items), 0
    for query in range(len(offsets) - 1):
        for position in range(offsets[query], offsets[query + 1]):
            kept[filled] = items[position]
            filled += keep[position] and filled < kept_offsets[query] + count
        kept_offsets[query + 1] = filled
    return kept_offsets, kept[:filled]
