"""An hnswlib index that never changes once it is built."""

import io

import hnswlib
import numpy as np

from recsys.api import Ragged, cores, kernel, row_of


class Graph:
    """Approximate largest dot products among some rows of a matrix."""

    saved = ("members", "stored")

    def __init__(self) -> None:
        self.members = Ragged.empty()  # the rows behind each node
        self._index: hnswlib.Index = None

    @classmethod
    def of(cls, vectors: np.ndarray, rows: np.ndarray, links: int, threads: int = 0) -> "Graph":
        """A graph over some rows, built on `threads` threads or on all."""
        # Equal vectors cut each other off from the rest of the graph, so they share one node.
        chosen = np.ascontiguousarray(vectors[rows])
        as_bytes = chosen.view(f"V{chosen.strides[0]}").ravel()
        _, first, nodes = np.unique(as_bytes, return_index=True, return_inverse=True)
        graph = cls()
        graph.members = Ragged.from_groups(nodes, rows.astype(np.int32), len(first))
        graph._index = hnswlib.Index("ip", vectors.shape[1])
        graph._index.init_index(len(first), M=links, ef_construction=100)
        order = np.random.default_rng(0).permutation(len(first))
        graph._index.add_items(chosen[first[order]], order, num_threads=threads or cores())
        return graph

    def __bool__(self) -> bool:
        return self._index is not None

    @property
    def stored(self) -> bytes:
        """The index's own state as plain arrays. Its file format fails without saying so."""
        if not self:
            return b""
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **self._index.__getstate__()[0])
        return file.getvalue()

    @stored.setter
    def stored(self, stored: bytes) -> None:
        if stored:
            arrays = dict(np.load(io.BytesIO(stored)))
            state = {key: each if each.ndim else each.item() for key, each in arrays.items()}
            self._index = hnswlib.Index(state)

    def search(self, queries: np.ndarray, count: int) -> np.ndarray:
        """About `count` rows per query; -1 is a gap. Raises RuntimeError if too few link up."""
        if queries.shape[1] != self._index.dim:  # hnswlib would read past the end
            raise ValueError(f"queries have width {queries.shape[1]}, not {self._index.dim}")
        nodes, _ = self._index.knn_query(queries, min(count, self.members.size), num_threads=1)
        return _members_of(nodes, self.members, 2 * count)


@kernel
def _members_of(nodes: np.ndarray, members: Ragged, width: int) -> np.ndarray:
    rows = np.full((len(nodes), width), -1, np.int32)
    for query in range(len(nodes)):
        filled = 0
        for node in nodes[query]:
            for row in row_of(members, node)[: width - filled]:
                rows[query, filled] = row
                filled += 1
    return rows
