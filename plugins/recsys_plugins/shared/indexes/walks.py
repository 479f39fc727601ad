"""Short walks over a weighted, directed graph of products that live feedback extends."""

import numpy as np

from recsys.api import Ragged, best_positions, kernel, offsets_of
from recsys_plugins.shared.sparse_scores import SparseScores, slots

# The walks, named for their steps along (out) or against (in) the links.
WALKS = ("out", "in", "out_out", "out_in", "in_out", "in_in", "peers")
_TOTAL, _OUT, _OUT_OUT, _OUT_IN, _PEERS = 0, 1, 3, 4, 7  # columns of the values
_MOST_LINKS = 128  # kept for each product and direction, heaviest first
_FAN = 24  # links followed from each product, except for the walks of one step
_MOST_REACHED = 2 * _MOST_LINKS + 5 * _FAN * _FAN
_PRODUCT, _WEIGHT = range(2)


class Links:
    """Each product's rows of (other product, weight) in one direction."""

    saved = ("rows", "totals")

    def __init__(self, size: int = 0) -> None:
        places = np.zeros(size, np.int64)
        self.rows = Ragged(places, places.copy(), np.zeros((0, 2), np.float32))
        self.totals = np.zeros(size, np.float32)
        self._room = 0

    def add(self, owners: np.ndarray, others: np.ndarray, weights: np.ndarray) -> None:
        """Add weight to the link from each owner to its other product."""
        np.add.at(self.totals, owners, weights)
        changed, owners = np.unique(owners, return_inverse=True)
        earlier = self.rows.take(changed).packed()
        owners = np.concatenate([owners, np.repeat(np.arange(len(changed)), earlier.lengths)])
        others = np.concatenate([others, earlier.values[:, _PRODUCT].astype(np.int64)])
        pairs, repeats = np.unique(owners << 32 | others, return_inverse=True)
        sums = np.bincount(repeats, np.concatenate([weights, earlier.values[:, _WEIGHT]]))
        # Ties are broken by a hash, so that a cut list does not favour the catalog's first rows.
        order = np.lexsort((pairs * 2654435761 % 1000003, -sums, pairs >> 32))
        links = np.column_stack([pairs & 0xFFFFFFFF, sums])[order].astype(np.float32)
        offsets = offsets_of(np.bincount(pairs >> 32, minlength=len(changed)))
        starts = offsets[:-1]
        cut = Ragged(starts, np.minimum(offsets[1:], starts + _MOST_LINKS), links)
        self.rows = self.rows.put(changed, cut.packed())
        if len(self.rows.values) > self._room:  # replaced rows are left behind
            self.rows = self.rows.packed()
            self._room = 2 * len(self.rows.values) + self.rows.size


def walk(outward: Links, inward: Links, sources: np.ndarray) -> SparseScores:
    """Where walks from each source end. The values are a total, then each of `WALKS`' strength."""
    graph = ((outward.rows, outward.totals), (inward.rows, inward.totals))
    return SparseScores(*_walk(graph, sources, slots(len(outward.totals))))


@kernel
def _walk(graph: tuple, sources: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, ...]:
    offsets = np.zeros(len(sources) + 1, np.int64)
    items = np.empty(len(sources) * _MOST_REACHED, np.int32)
    strengths = np.empty((len(items), 1 + len(WALKS)), np.float32)
    likeness = np.empty(_MOST_REACHED, np.float32)

    def step(filled: int, start: int, way: int, fan: int, column: int, worth: float) -> int:
        """Spread `worth` over a product's heaviest links. `places` holds positions plus one."""
        (starts, ends, links), totals = graph[way]
        worth /= totals[start] + 1
        for link in range(starts[start], min(ends[start], starts[start] + fan)):
            item = np.int32(links[link, _PRODUCT])
            if places[item] == 0:
                items[filled], places[item] = item, filled + 1
                for each in range(1 + len(WALKS)):
                    strengths[filled, each] = 0
                filled += 1
            strengths[places[item] - 1, column] += worth * links[link, _WEIGHT]
        return filled

    for query in range(len(sources)):
        source, first = sources[query], offsets[query]
        filled = first
        for way in range(2):
            filled = step(filled, source, way, _MOST_LINKS, _OUT + way, 1.0)
            rows, totals = graph[way]
            last = min(rows.ends[source], rows.starts[source] + _FAN)
            for link in range(rows.starts[source], last):
                middle = int(rows.values[link, _PRODUCT])
                worth = rows.values[link, _WEIGHT] / (totals[source] + 1)
                for onward in range(2):
                    filled = step(filled, middle, onward, _FAN, _OUT_OUT + 2 * way + onward, worth)
        # Peers are replaced by what the source is replaced by. What else replaces them?
        for at in range(first, filled):
            likeness[at - first] = strengths[at, _OUT_IN] if items[at] != source else 0
        for at in best_positions(likeness[: filled - first], _FAN):
            if likeness[at] > 0:
                filled = step(filled, items[first + at], 0, _FAN, _PEERS, float(likeness[at]))
        for at in range(first, filled):
            places[items[at]] = 0
            total = strengths[at, _OUT] + strengths[at, _PEERS]  # these two count double
            for column in range(_OUT, 1 + len(WALKS)):
                total += strengths[at, column]
            strengths[at, _TOTAL] = total
        offsets[query + 1] = filled
    return offsets, items[: offsets[-1]], strengths[: offsets[-1]]
