"""Largest dot products: exactly among few rows, and through HNSW graphs among many."""

from collections.abc import Callable

import numpy as np

from recsys.api import Candidates, Ragged, ReadWriteLock, best_positions, kernel, row_of, scratch
from recsys_plugins.shared.indexes.graph import Graph

_FOLD_ABOVE = 2048  # changed rows, which every search scores exactly until they are folded in
_SCORES_AT_ONCE = 1 << 22
_LEAST_BREADTH = 64  # a graph search keeps this many nodes in view, or more


class VectorIndex:
    """An index over a matrix that its owner keeps, and passes to every call."""

    saved = ("graph", "second_graph", "changes", "folded")

    def __init__(self, exact_below: int, links: int = 16) -> None:
        self.exact_below, self.links = exact_below, links
        self.graph = Graph()
        self.changes = np.zeros(0, np.int32)  # since `build`, in order
        self.folded = 0  # how many of those are in the second graph
        self.second_graph = Graph()

    def build(self, vectors: np.ndarray) -> None:
        """Start afresh with these rows."""
        large = len(vectors) >= max(self.exact_below, 1)
        self.graph = Graph.of(vectors, np.arange(len(vectors)), self.links) if large else Graph()
        self.changes, self.folded, self.second_graph = np.zeros(0, np.int32), 0, Graph()

    def changed(self, rows: np.ndarray) -> None:
        """Note rows that the owner has added or replaced."""
        self.changes = np.concatenate([self.changes, rows.astype(np.int32)])

    def fold(self, vectors: Callable[[], np.ndarray], lock: ReadWriteLock) -> None:
        """Put changed rows in a second graph, once they are many."""
        with lock:
            changed, current = self.changes, vectors()
        if len(changed) - self.folded <= _FOLD_ABOVE or len(current) < self.exact_below:
            return
        rows = np.unique(changed) if self.graph else np.arange(len(current))
        graph = Graph.of(current, rows, self.links, threads=1)
        with lock.writing():
            self.second_graph, self.folded = graph, len(changed)

    def search(
        self,
        vectors: np.ndarray,
        queries: np.ndarray,
        count: int,
        allowed: np.ndarray,
        excluded: Ragged,
    ) -> Candidates:
        """For each query, the allowed rows with the largest dot products, best first."""
        graphs = [graph for graph in (self.graph, self.second_graph) if graph]
        on_shelf = int(np.count_nonzero(allowed)) if graphs else 0
        breadth = max(_LEAST_BREADTH, count * len(vectors) // max(on_shelf, 1))
        if on_shelf < max(self.exact_below, 20 * breadth if breadth > 2 * count else 1):
            return exact_search(vectors, queries, count, allowed, excluded)
        try:
            near = np.hstack([graph.search(queries, breadth + 8) for graph in graphs])
        except RuntimeError:
            return exact_search(vectors, queries, count, allowed, excluded)
        recent, taken = self.changes[self.folded :], scratch("rows taken", len(vectors), bool)
        best = _best_of(near, recent, vectors, queries, count, allowed, excluded, taken)
        return Candidates.from_padded(best)


def exact_search(
    vectors: np.ndarray, queries: np.ndarray, count: int, allowed: np.ndarray, excluded: Ragged
) -> Candidates:
    """`VectorIndex.search` by scoring every allowed row."""
    rows = np.flatnonzero(allowed).astype(np.int32)
    taken = scratch("rows taken", len(vectors), bool)
    if len(queries) < 8:  # one pass over the rows costs less than gathering them
        nothing = np.zeros((len(queries), 0), np.int32)
        best = _best_of(nothing, rows, vectors, queries, count, allowed, excluded, taken)
        return Candidates.from_padded(best)
    shelf = vectors if len(rows) == len(vectors) else vectors[rows]
    best = np.full((len(queries), count), -1, np.int32)
    step = max(1, _SCORES_AT_ONCE // max(len(rows), 1))
    for start in range(0, len(queries), step):
        part = slice(start, start + step)
        _best_scored(queries[part] @ shelf.T, rows, excluded.take(part), best[part])
    return Candidates.from_padded(best)


@kernel
def dot(vectors: np.ndarray, row: int, queries: np.ndarray, query: int) -> np.float32:
    total = np.float32(0)
    for column in range(vectors.shape[1]):
        total += vectors[row, column] * queries[query, column]
    return total


@kernel
def _best_scored(scores: np.ndarray, rows: np.ndarray, excluded: Ragged, best: np.ndarray) -> None:
    for query in range(len(scores)):
        for item in row_of(excluded, query):
            at = np.searchsorted(rows, item)
            if at < len(rows) and rows[at] == item:
                scores[query, at] = -np.inf
        for rank, at in enumerate(best_positions(scores[query], best.shape[1])):
            best[query, rank] = rows[at] if scores[query, at] > -np.inf else -1


@kernel
def _best_of(
    own_rows: np.ndarray,
    shared_rows: np.ndarray,
    vectors: np.ndarray,
    queries: np.ndarray,
    count: int,
    allowed: np.ndarray,
    excluded: Ragged,
    taken: np.ndarray,
) -> np.ndarray:
    """Score each query's own rows and the rows that all share, once each."""
    best = np.full((len(queries), count), -1, np.int32)
    rows = np.empty(own_rows.shape[1] + len(shared_rows), np.int32)
    scores = np.empty(len(rows), np.float32)
    for query in range(len(queries)):
        taken[row_of(excluded, query)] = True
        held = 0
        for offered in (own_rows[query], shared_rows):
            for row in offered:
                if row >= 0 and allowed[row] and not taken[row]:
                    taken[row], rows[held] = True, row
                    scores[held] = dot(vectors, row, queries, query)
                    held += 1
        for rank, at in enumerate(best_positions(scores[:held], count)):
            best[query, rank] = rows[at]
        taken[row_of(excluded, query)] = False
        for at in range(held):
            taken[rows[at]] = False
    return best


@kernel
def dots(
    vectors: np.ndarray, queries: np.ndarray, offsets: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """One column: each candidate's vector times its query's."""
    if len(items) and vectors.shape[1] != queries.shape[1]:
        raise ValueError("query and product vectors differ in width")
    column = np.empty((len(items), 1), np.float32)
    for query in range(len(offsets) - 1):
        for position in range(offsets[query], offsets[query + 1]):
            column[position, 0] = dot(vectors, items[position], queries, query)
    return column
