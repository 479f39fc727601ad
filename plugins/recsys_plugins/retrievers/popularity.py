"""How often, and how lately, each product is chosen."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from recsys.api import (
    Candidates,
    Ragged,
    Retriever,
    Scorer,
    SetHistory,
    SetQueries,
    column_numbers,
    expected_counts,
    grown,
    kernel,
    row_of,
)

_HALF_LIVES = np.array([np.inf, 60.0, 14.0, 3.0])  # days
_ESTABLISHED = 90  # days, after which age stops counting
_POPULAR = np.log(0.02)  # a share of the sets that is worth a mention


class Popularity(Retriever[SetQueries, SetHistory], Scorer[SetQueries, SetHistory]):
    """The log of a product's share of sets, ever and lately. It proposes until its list is full."""

    name = "popularity"
    pipelines = ("selection",)
    features = ("ever", "season", "fortnight", "days", "idle", "age", "unseen", "set_size")
    given = ("added",)
    saved = ("counts", "totals", "first", "last", "today", "order", "middling")

    def setup(self) -> None:
        self.counts = np.zeros((0, len(_HALF_LIVES)))  # faded up to the product's `last` day
        self.totals = np.zeros(len(_HALF_LIVES))  # of sets, faded up to `today`
        self.first, self.last, self.today = np.zeros(0), np.zeros(0), 0.0
        self.order = np.zeros(0, np.int32)  # the most popular first
        self.middling = np.zeros(len(_HALF_LIVES))  # the counts that a live addition starts with
        self.added = np.zeros(0, bool)  # since training
        self._unsorted = 0  # sets since `order` was made

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        known, size = len(self.order), len(self.catalog)
        self.counts, self.order = grown(self.counts, size), grown(self.order, size)
        self.first, self.last = grown(self.first, size), grown(self.last, size)
        self.order[known:] = np.arange(known, size)
        self.counts[known:] = self.middling
        self.first[known:], self.last[known:] = self.today - _ESTABLISHED, self.today
        self.added = grown(grown(self.added, known), size, known > 0)

    def fit(self, history: SetHistory) -> None:
        self.counts[:], self.totals[:], self.today = 0, 0, 0.0
        self.observe(history)
        median = np.median(self.counts[:, 0])
        self.middling = self.totals * median / self.totals[0] * (median > 2)
        self.order, self._unsorted = self._sorted(), 0

    def observe(self, history: SetHistory) -> None:
        state = (self.counts, self.totals, self.first, self.last)
        self.today = _count(history.items, history.pace, self.today, *state)
        self._unsorted += len(history)

    def fold(self) -> None:
        if self._unsorted > self.totals[0] / 1000:
            with self.context.lock:  # a query finds either order whole
                self.order, self._unsorted = self._sorted(), 0

    def retrieve(self, queries: SetQueries, count: int) -> Candidates:
        return Candidates(*_first(self.order, count, queries.shelf.allowed, queries.excluded))

    def score(self, queries: SetQueries, candidates: Candidates) -> np.ndarray:
        state = (self.counts, self.totals, self.first, self.last)
        return _features(*candidates, *queries.items[:2], self.today, *state)

    def explain(
        self, queries: SetQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        share = features["season"]
        if item < len(self.added) and self.added[item]:
            return ["new in the catalog"]
        return [f"in {np.exp(share):.0%} of recent sets"] if share > _POPULAR else ()

    def frequencies(self) -> np.ndarray:
        """Each product's smoothed count, which gives this baseline a log-likelihood."""
        return self.counts[:, 0] + 0.5

    def _sorted(self) -> np.ndarray:
        ever = self.counts[:, 0].astype(np.int64)
        fading = 0.5 ** ((self.today - self.last) / _HALF_LIVES[2])
        recent = np.where(ever > 0, self.counts[:, 2] * fading / ever.clip(1), 0)
        usual = self.totals[2] / self.totals[0]
        merits = expected_counts(ever) * np.where(ever > 0, recent, usual)
        return np.lexsort((-self.catalog.popularity, -merits)).astype(np.int32)


_COLUMNS = column_numbers(Popularity.features)
_SHARES = (_COLUMNS.ever, _COLUMNS.season, _COLUMNS.fortnight, _COLUMNS.days)  # by half-life


@kernel
def _count(
    sets: Ragged,
    pace: float,
    today: float,
    counts: np.ndarray,
    totals: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
) -> float:
    for number in range(len(sets.starts)):
        today += pace
        for span in range(len(totals)):
            totals[span] = totals[span] * 0.5 ** (pace / _HALF_LIVES[span]) + 1
        for item in row_of(sets, number):
            if not counts[item, 0]:
                first[item] = last[item] = today
            for span in range(len(totals)):
                fading = 0.5 ** ((today - last[item]) / _HALF_LIVES[span])
                counts[item, span] = counts[item, span] * fading + 1
            last[item] = today
    return today


@kernel
def _first(
    order: np.ndarray, count: int, allowed: np.ndarray, excluded: Ragged
) -> tuple[np.ndarray, np.ndarray]:
    offsets, filled = np.zeros(len(excluded.starts) + 1, np.int64), 0
    items = np.empty(len(excluded.starts) * count, np.int32)
    for query in range(len(excluded.starts)):
        barred = row_of(excluded, query)
        for item in order:
            if filled - offsets[query] == count:
                break
            if allowed[item] and item not in barred:
                items[filled] = item
                filled += 1
        offsets[query + 1] = filled
    return offsets, items[:filled]


@kernel
def _features(
    offsets: np.ndarray,
    items: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    today: float,
    counts: np.ndarray,
    totals: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
) -> np.ndarray:
    features = np.empty((len(items), len(_COLUMNS)), np.float32)
    for query in range(len(starts)):
        size = np.log1p(ends[query] - starts[query])
        for at in range(offsets[query], offsets[query + 1]):
            item = items[at]
            idle, seen = today - last[item], counts[item, 0] > 0
            for span in range(len(_SHARES)):
                count = counts[item, span] * np.exp2(-idle / _HALF_LIVES[span])
                features[at, _SHARES[span]] = np.log((count + 0.3) / (totals[span] + 1))
            features[at, _COLUMNS.idle] = np.log1p(idle) if seen else np.nan
            features[at, _COLUMNS.age] = (
                np.log1p(min(today - first[item], _ESTABLISHED)) if seen else 0
            )
            features[at, _COLUMNS.unseen], features[at, _COLUMNS.set_size] = not seen, size
    return features
