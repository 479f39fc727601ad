"""What this client took before."""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import PositiveInt

from recsys import api
from recsys.api import (
    Candidates,
    History,
    Ragged,
    Retriever,
    Scorer,
    SetHistory,
    SetQueries,
    kernel,
    row_of,
    scratch,
)
from recsys_plugins.shared.set_log import SetLog
from recsys_plugins.shared.sparse_scores import Tally, slots

_BUCKETS = 4096  # for a client's brands, and for their categories


class ClientHistory(Retriever, Scorer):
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
        self.clients: dict[str, int] = {}

    def fit(self, history: History) -> None:
        self.setup()
        self.observe(history)

    def observe(self, history: History) -> None:
        assert isinstance(history, SetHistory)
        clients, named = self.clients, history.heads["client_id"].to_list()
        owners = [at for at, client in enumerate(named) if client]
        keys = [clients.setdefault(named[at], len(clients)) for at in owners]
        self.log.add(history, np.array(keys, np.int64), np.array(owners, np.int64))

    def retrieve(self, queries: SetQueries, count: int) -> Candidates:
        return queries.once(self, self._tally)[0].best(queries, count)

    def score(self, queries: SetQueries, candidates: Candidates) -> np.ndarray:
        tally, summaries = queries.once(self, self._tally)
        catalog, shares = self.catalog, scratch("client shares", 2 * _BUCKETS)
        own = tally.of(queries, candidates)
        return _features(
            own, *candidates, *tally, summaries, catalog.brands, catalog.leaves, shares
        )

    def explain(
        self, queries: SetQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        times = round(np.expm1(features["times"]))
        return [f"in {times} of this client's recent sets"] if times else ()

    def _tally(self, queries: SetQueries) -> tuple[Tally, np.ndarray]:
        keys = np.array(
            [self.clients.get(client or "", -1) for client in queries.clients], np.int64
        )
        log, size = self.log, len(self.catalog)
        present = scratch("barred", size, bool)
        *tally, summaries = _read(
            keys, queries.items, log.latest, log.sets, log.pace, slots(size), present
        )
        return Tally(*tally), summaries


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
    """A tally of the first six features, and each query's last two."""
    starts, ends, products = sets
    room = 0
    for key in keys:
        if key >= 0:
            for number in row_of(latest, key):
                room += ends[number] - starts[number]
    offsets, filled = np.zeros(len(keys) + 1, np.int64), 0
    targets, figures = np.empty(room, np.int32), np.zeros((room, 6), np.float32)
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
                    figures[filled, 4], figures[filled, 5] = since, days
                    filled += 1
                    slots[products[at]] = filled
                slot = slots[products[at]] - 1
                figures[slot, 0] += (0.2 + fresh) * (0.1 + alike)
                figures[slot, 1] += 1
                figures[slot, 2] += fresh
                figures[slot, 3] += alike
        summaries[query, 0] = len(numbers)
        for item in own:
            present[item] = False
            summaries[query, 1] += (slots[item] > 0) / len(own)
        for slot in range(offsets[query], filled):
            slots[targets[slot]] = 0
        offsets[query + 1] = filled
    return offsets, targets[:filled], figures[:filled], summaries


@kernel
def _features(
    own: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
    taken_offsets: np.ndarray,
    taken: np.ndarray,
    figures: np.ndarray,
    summaries: np.ndarray,
    brands: np.ndarray,
    leaves: np.ndarray,
    shares: np.ndarray,
) -> np.ndarray:
    features = np.zeros((len(items), 10), np.float32)
    for query in range(len(summaries)):
        history, total = range(taken_offsets[query], taken_offsets[query + 1]), 1e-9
        for at in history:
            shares[brands[taken[at]] % _BUCKETS] += figures[at, 1]
            shares[leaves[taken[at]] % _BUCKETS + _BUCKETS] += figures[at, 1]
            total += figures[at, 1]
        for at in range(offsets[query], offsets[query + 1]):
            brand, leaf = brands[items[at]], leaves[items[at]]
            features[at, 4] = features[at, 5] = np.nan
            if own[at, 1]:
                for column in range(6):
                    features[at, column] = np.log1p(
                        own[at, column] * (20 if column in (0, 3) else 1)
                    )
            features[at, 6] = np.sqrt(shares[brand % _BUCKETS] / total) if brand else 0
            features[at, 7] = np.sqrt(shares[leaf % _BUCKETS + _BUCKETS] / total) if leaf else 0
            features[at, 8], features[at, 9] = np.log1p(summaries[query, 0]), summaries[query, 1]
        for at in history:
            shares[brands[taken[at]] % _BUCKETS] = 0
            shares[leaves[taken[at]] % _BUCKETS + _BUCKETS] = 0
    return features
