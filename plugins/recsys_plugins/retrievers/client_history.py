"""What this client took before."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from pydantic import PositiveInt

from recsys import api
from recsys.api import (
    Candidates,
    HashTable,
    Ragged,
    Retriever,
    Scorer,
    SetHistory,
    SetQueries,
    column_numbers,
    kernel,
    key_of,
    row_of,
    scratch,
)
from recsys_plugins.shared.set_log import SetLog
from recsys_plugins.shared.sparse_scores import SparseScores, slots

_BUCKETS = 4096  # for a client's brands, and for their categories


class ClientHistory(Retriever[SetQueries, SetHistory], Scorer[SetQueries, SetHistory]):
    """How often and how lately a client took a product, its brand and its category."""

    name = "client-history"
    pipelines = ("selection",)
    features = (
        "habit",  # its weight in the client's sets, where later and more alike ones count more
        "times",
        "lately",
        "with_these",  # in the client's sets that share items with this one
        "sets_since",
        "days_since",
        "brand_share",
        "category_share",
        "sets",
        "repeats",  # the share of this set's items that the client took before
    )
    saved = ("log", "clients")

    class Options(api.Options):
        depth: PositiveInt = 100  # the latest sets that are read for each client

    def setup(self) -> None:
        self.log = SetLog(self.options.depth)
        self.clients = HashTable(1, np.int32)  # each one's key in the log, counting from 1

    def fit(self, history: SetHistory) -> None:
        self.setup()
        self.observe(history)

    def observe(self, history: SetHistory) -> None:
        keys = self._keys(history.heads["client_id"])
        owners = np.flatnonzero(keys)
        slots = self.clients.claim(keys[owners])
        numbers = self.clients.rows[:, 0]
        new = np.unique(slots[numbers[slots] == 0])
        numbers[new] = self.log.latest.size + 1 + np.arange(len(new))
        self.log.add(history, numbers[slots].astype(np.int64) - 1, owners)

    def forget(self, client_ids: Sequence[str]) -> None:
        keys = self._keys(client_ids)
        numbers = self.clients.get(keys)[:, 0]
        known = numbers[numbers > 0] - 1
        self.log.latest.ends[known] = self.log.latest.starts[known]
        self.clients.remove(keys)

    def retrieve(self, queries: SetQueries, count: int) -> Candidates:
        return queries.once(self, self._sparse_scores)[0].best(queries, count)

    def score(self, queries: SetQueries, candidates: Candidates) -> np.ndarray:
        scores, summaries = queries.once(self, self._sparse_scores)
        catalog, shares = self.catalog, scratch("client shares", 2 * _BUCKETS)
        own = scores.of(queries, candidates)
        return _features(
            own, *candidates, *scores, summaries, catalog.brands, catalog.leaves, shares
        )

    def explain(
        self, queries: SetQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        times = round(np.expm1(features["times"]))
        return [f"in {times} of this client's recent sets"] if times else ()

    def _keys(self, client_ids: Iterable[str | None]) -> np.ndarray:
        codes = map(self.context.names.code, client_ids)
        return np.array([code and key_of(code, 0) for code in codes], np.int64)

    def _sparse_scores(self, queries: SetQueries) -> tuple[SparseScores, np.ndarray]:
        keys = self.clients.get(self._keys(queries.clients))[:, 0].astype(np.int64) - 1
        log, size = self.log, len(self.catalog)
        present = scratch("barred", size, bool)
        *scores, summaries = _read(
            keys, queries.items, log.latest, log.sets, log.pace, slots(size), present
        )
        return SparseScores(*scores), summaries


_COLUMNS = column_numbers(ClientHistory.features)
_OWN = _COLUMNS.days_since + 1  # the first features are of the product itself
_SETS, _REPEATS = range(2)  # the last are of the query


@kernel
def _read(
    keys: np.ndarray,
    items: Ragged,
    latest: Ragged,
    sets: Ragged,
    pace: float,
    slots: np.ndarray,
    present: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Sparse scores of the products that each client took, and a summary of each query."""
    starts, ends, products = sets
    room = 0
    for key in keys:
        if key >= 0:
            for number in row_of(latest, key):
                room += ends[number] - starts[number]
    offsets, filled = np.zeros(len(keys) + 1, np.int64), 0
    targets, values = np.empty(room, np.int32), np.zeros((room, _OWN), np.float32)
    summaries = np.zeros((len(keys), 2), np.float32)
    for query in range(len(keys)):
        offsets[query + 1] = filled
        if keys[query] < 0:
            continue
        own, numbers = row_of(items, query), row_of(latest, keys[query])
        for item in own:
            present[item] = True
        for since in range(len(numbers)):
            number, shared = numbers[len(numbers) - 1 - since], 0
            for at in range(starts[number], ends[number]):
                shared += present[products[at]]
            alike = shared**2 / (max(len(own), 1) * (ends[number] - starts[number]))
            days = (len(starts) - number) * pace
            fresh = 0.5 ** (days / 45)
            for at in range(starts[number], ends[number]):
                if not slots[products[at]]:
                    targets[filled] = products[at]
                    values[filled, _COLUMNS.sets_since] = since
                    values[filled, _COLUMNS.days_since] = days
                    filled += 1
                    slots[products[at]] = filled
                slot = slots[products[at]] - 1
                values[slot, _COLUMNS.habit] += (0.2 + fresh) * (0.1 + alike)
                values[slot, _COLUMNS.times] += 1
                values[slot, _COLUMNS.lately] += fresh
                values[slot, _COLUMNS.with_these] += alike
        summaries[query, _SETS] = len(numbers)
        for item in own:
            present[item] = False
            summaries[query, _REPEATS] += (slots[item] > 0) / len(own)
        for slot in range(offsets[query], filled):
            slots[targets[slot]] = 0
        offsets[query + 1] = filled
    return offsets, targets[:filled], values[:filled], summaries


@kernel
def _features(
    own: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
    taken_offsets: np.ndarray,
    taken: np.ndarray,
    values: np.ndarray,
    summaries: np.ndarray,
    brands: np.ndarray,
    leaves: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    features = np.zeros((len(items), len(_COLUMNS)), np.float32)
    for query in range(len(summaries)):
        history, total = range(taken_offsets[query], taken_offsets[query + 1]), 1e-9
        for at in history:
            shares[brands[taken[at]] % _BUCKETS] += values[at, _COLUMNS.times]
            shares[leaves[taken[at]] % _BUCKETS + _BUCKETS] += values[at, _COLUMNS.times]
            total += values[at, _COLUMNS.times]
        for at in range(offsets[query], offsets[query + 1]):
            brand, leaf = brands[items[at]], leaves[items[at]]
            features[at, _COLUMNS.sets_since] = features[at, _COLUMNS.days_since] = np.nan
            if own[at, _COLUMNS.times]:
                for column in range(_OWN):
                    is_small = column in (_COLUMNS.habit, _COLUMNS.with_these)
                    features[at, column] = np.log1p(own[at, column] * (20 if is_small else 1))
            features[at, _COLUMNS.brand_share] = (
                np.sqrt(shares[brand % _BUCKETS] / total) if brand else 0
            )
            features[at, _COLUMNS.category_share] = (
                np.sqrt(shares[leaf % _BUCKETS + _BUCKETS] / total) if leaf else 0
            )
            features[at, _COLUMNS.sets] = np.log1p(summaries[query, _SETS])
            features[at, _COLUMNS.repeats] = summaries[query, _REPEATS]
        for at in history:
            shares[brands[taken[at]] % _BUCKETS] = 0
            shares[leaves[taken[at]] % _BUCKETS + _BUCKETS] = 0
    return features
