"""How much likelier a product and its category are in this context than overall."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from pydantic import PositiveFloat

from recsys import api
from recsys.api import Candidates, Scorer, SetHistory, SetQueries, kernel, mixed

_ANY = 0  # in place of a value's code


class ContextLift(Scorer[SetQueries, SetHistory]):
    """Counts find a season's few categories sooner than the set network does.

    A column is used only if it makes the held-back sets likelier.
    """

    name = "context-lift"
    pipelines = ("selection",)
    features = ("product", "category")
    saved = ("codes", "shares", "counts")

    class Options(api.Options):
        smoothing: PositiveFloat = 20.0  # added to both the seen and the expected count

    def setup(self) -> None:
        self.codes: dict[str, dict[str, int]] = {}  # by column, then by value; from 1
        self.shares = np.ones(1, np.float32)  # of all rows, by code
        self.counts = np.zeros(1, np.float32)  # by the hash of a code and a product or category

    def fit(self, history: SetHistory) -> None:
        later = history.held_back
        if later is None:
            self._count(history, list(self.codes))
            return
        self._count(history, history.context_columns)
        chosen = Candidates(np.append(0, later.items.ends), later.items.values)
        gains = {name: self._lifts(self._rows(later, [name]), chosen) for name in self.codes}
        self._count(history, [name for name in gains if gains[name].sum(axis=0).max() > 0])

    def score(self, queries: SetQueries, candidates: Candidates) -> np.ndarray:
        rows = [
            [codes.get(context.get(column, ""), _ANY) for column, codes in self.codes.items()]
            for context in queries.contexts
        ]
        return self._lifts(np.array(rows, np.int64, ndmin=2), candidates)

    def explain(
        self, queries: SetQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        return ["chosen more often in this context"] if max(features.values()) > 0.3 else ()

    def _count(self, history: SetHistory, columns: Sequence[str]) -> None:
        self.codes, size = {}, 1
        for column in columns:
            values = history.heads[column].drop_nulls().unique().sort()
            self.codes[column] = {value: size + at for at, value in enumerate(values)}
            size += len(values)
        rows = self._rows(history, columns)[history.owners]
        self.shares = (np.bincount(rows.ravel(), minlength=size) / len(rows)).astype(np.float32)
        pairs = min(rows.size, size * len(self.catalog) * bool(columns))
        self.counts = np.zeros(min(16 * pairs, 1 << 22) + 1, np.float32)
        _add(self.counts, rows, history.items.values, self.catalog.leaves)

    def _rows(self, history: SetHistory, columns: Sequence[str]) -> np.ndarray:
        rows = np.zeros((len(history), len(columns)), np.int64)
        for at, column in enumerate(columns):
            values, codes = history.heads[column], self.codes[column]
            rows[:, at] = values.replace_strict(codes, default=_ANY, return_dtype=pl.Int64)
        return rows

    def _lifts(self, rows: np.ndarray, candidates: Candidates) -> np.ndarray:
        known = (self.counts, self.shares, self.catalog.leaves, self.options.smoothing)
        return _log_lifts(rows, candidates.offsets, candidates.items, *known)


@kernel
def _place(code: int, target: int, level: int, size: int) -> int:
    return mixed((mixed(2 * code + level + 1) << 31) + target) % size


@kernel
def _add(counts: np.ndarray, rows: np.ndarray, items: np.ndarray, leaves: np.ndarray) -> None:
    for at in range(len(items)):
        for level in range(2):
            target = leaves[items[at]] if level else items[at]
            counts[_place(_ANY, target, level, len(counts))] += 1
            for code in rows[at]:
                counts[_place(code, target, level, len(counts))] += code != _ANY


@kernel
def _log_lifts(
    rows: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
    counts: np.ndarray,
    shares: np.ndarray,
    leaves: np.ndarray,
    smoothing: float,
) -> np.ndarray:
    lifts = np.zeros((len(items), 2), np.float32)
    for query in range(len(offsets) - 1 if rows.shape[1] else 0):
        for at in range(offsets[query], offsets[query + 1]):
            for level in range(2 if leaves[items[at]] else 1):
                target = leaves[items[at]] if level else items[at]
                total, lift = counts[_place(_ANY, target, level, len(counts))], 1.0
                for column in range(rows.shape[1]):
                    code = rows[query, column]
                    if code != _ANY:
                        seen = min(counts[_place(code, target, level, len(counts))], total)
                        lift *= (seen + smoothing) / (total * shares[code] + smoothing)
                lifts[at, level] = np.log(lift)
    return lifts
