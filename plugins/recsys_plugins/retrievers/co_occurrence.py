"""What else was in the recent sets that are most like this one."""

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from recsys import api
from recsys.api import (
    Candidates,
    Ragged,
    Retriever,
    Scorer,
    SetHistory,
    SetQueries,
    best_positions,
    kernel,
)
from recsys_plugins.shared.set_log import SetLog
from recsys_plugins.shared.sparse_scores import EQUAL, SUM, SparseScores, spread, squashed


class CoOccurrence(Retriever[SetQueries, SetHistory], Scorer[SetQueries, SetHistory]):
    """The most alike past sets vote for their items. It learns from live feedback at once."""

    name = "co-occurrence"
    pipelines = ("selection",)
    features = ("votes", "closest")
    saved = ("log",)

    class Options(api.Options):
        depth: PositiveInt = 100  # the latest sets that are searched for each product
        neighbours: PositiveInt = 100
        half_life: PositiveFloat = 180.0  # days

    def setup(self) -> None:
        self.log = SetLog(self.options.depth)

    def fit(self, history: SetHistory) -> None:
        self.setup()
        self.observe(history)

    def observe(self, history: SetHistory) -> None:
        self.log.add(history, history.items.values, history.owners)

    def retrieve(self, queries: SetQueries, count: int) -> Candidates:
        return queries.once(self, self._sparse_scores).best(queries, count)

    def score(self, queries: SetQueries, candidates: Candidates) -> np.ndarray:
        return squashed(queries.once(self, self._sparse_scores).of(queries, candidates), 0.01)

    def _sparse_scores(self, queries: SetQueries) -> SparseScores:
        log, items = self.log, queries.items
        shared = spread(items, EQUAL, log.latest, EQUAL, log.sets.size)
        fading = log.pace / self.options.half_life
        offsets, nearest, votes = _nearest(
            *shared, *items[:2], *log.sets[:2], fading, self.options.neighbours
        )
        voters = Ragged(offsets[:-1], offsets[1:], nearest)
        return spread(voters, votes, log.sets, EQUAL, len(self.catalog))


@kernel
def _nearest(
    offsets: np.ndarray,
    sets: np.ndarray,
    shared: np.ndarray,
    query_starts: np.ndarray,
    query_ends: np.ndarray,
    set_starts: np.ndarray,
    set_ends: np.ndarray,
    fading: float,
    count: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each query's nearest sets. A vote is the squared cosine, less with age."""
    best_offsets, filled = np.zeros(len(offsets), np.int64), 0
    room = len(query_starts) * count
    nearest, votes = np.empty(room, np.int32), np.empty(room, np.float32)
    for query in range(len(query_starts)):
        first, size = offsets[query], query_ends[query] - query_starts[query]
        likeness = np.empty(offsets[query + 1] - first, np.float32)
        for at in range(len(likeness)):
            other = sets[first + at]
            sizes = size * (set_ends[other] - set_starts[other])
            age = (len(set_starts) - other) * fading
            likeness[at] = shared[first + at, SUM] ** 2 / (sizes * (1 + age))
        for at in best_positions(likeness, count):
            nearest[filled], votes[filled] = sets[first + at], likeness[at]
            filled += 1
        best_offsets[query + 1] = filled
    return best_offsets, nearest[:filled], votes[:filled]
