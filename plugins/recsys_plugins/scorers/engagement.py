"""How customers have judged this very substitution, at this retailer and at all of them."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from pydantic import NonNegativeFloat, PositiveInt

from recsys import api
from recsys.api import (
    Candidates,
    History,
    ReplacementQueries,
    Scorer,
    kernel,
    party_codes,
    recency,
    settings_of,
)
from recsys_plugins.shared.indexes.keyed_sums import KeyedSums, key_of, slot_of

# The tally's columns. The first two fade with age; the others count.
_APPROVALS, _REFUSALS, _TIMES_APPROVED, _TIMES_SHOWN = range(4)
_ANY = -1  # in place of a candidate: the source's total
_EVERYWHERE, _NOWHERE = 0, -1  # in place of a retailer
_PRIOR_ATTEMPTS = 3.0  # the evidence that a wider rate is worth


class _PairCounts(Scorer):
    """Approvals and refusals by retailer, source and candidate."""

    pipelines = ("replacement",)
    saved = ("pairs", "base_rate")

    def setup(self) -> None:
        self.pairs = KeyedSums(4)
        self.base_rate = 0.5

    def fit(self, history: History) -> None:
        self.setup()
        table = history.table
        self.base_rate = (int(table["approved"].sum()) + 1) / (len(table) + 2)
        self._add(table, recency(table, settings_of(self.context).half_life_days))

    def observe(self, history: History) -> None:
        self._add(history.table, np.ones(len(history.table)))

    def explain(
        self, queries: ReplacementQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        source, retailer = int(queries.sources[query]), int(queries.retailers[query])
        for place, words in {retailer: " here", _EVERYWHERE: ""}.items():
            *_, approved, shown = self.pairs.row(key_of(key_of(place, source), item))
            if shown:
                tries = f" of {shown:.0f}" if approved < shown else ""
                return [f"approved {approved:.0f}{tries} time{'s' * (shown > 1)}{words}"]
        return ()

    def _add(self, table: pl.DataFrame, weights: np.ndarray) -> None:
        approved = table["approved"].to_numpy()
        amounts = np.column_stack(
            [weights * approved, weights * ~approved, approved, np.ones(len(table))]
        )
        pairs = (table[name].to_numpy().astype(np.int64) for name in ("source", "candidate"))
        for keys in _keys(party_codes(table["retailer_id"]), *pairs):
            self.pairs.add(keys, amounts)


class Engagement(_PairCounts):
    """A pair's record. Its rate here backs off to all retailers', and that to no opinion."""

    name = "engagement"
    features = (
        *("approvals", "refusals", "share", "rate", "source_approvals"),
        *("approvals_here", "refusals_here", "rate_here", "source_approvals_here"),
        "reverse_approvals_here",
    )

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        asked = (queries.retailers, queries.sources, *candidates)
        return _records(self.pairs.keys, self.pairs.sums, self.base_rate, *asked)


class ApprovalRate(_PairCounts):
    """The lower confidence bound of a pair's approval rate, once it has been shown often enough.

    The retailer's own counts are used if they suffice, and otherwise those of all retailers.
    """

    name = "approval-rate"
    features = ("lower_bound", "attempts")

    class Options(api.Options):
        least_attempts: PositiveInt = 5
        deviations: NonNegativeFloat = 1.0  # the width of the Wilson interval

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        asked = (queries.retailers, queries.sources, *candidates)
        bound = (self.options.least_attempts, float(self.options.deviations))
        return _lower_bounds(self.pairs.keys, self.pairs.sums, *bound, *asked)


@kernel
def _keys(retailers: np.ndarray, sources: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    keys = np.zeros((4, len(sources)), np.int64)
    for row in range(len(sources)):
        for level in range(2 if retailers[row] else 1):
            owner = key_of(retailers[row] if level else _EVERYWHERE, sources[row])
            keys[2 * level, row] = key_of(owner, candidates[row])
            keys[2 * level + 1, row] = key_of(owner, _ANY)
    return keys


@kernel
def _backed_off(approvals: float, refusals: float, wider_rate: float) -> float:
    return (approvals + _PRIOR_ATTEMPTS * wider_rate) / (approvals + refusals + _PRIOR_ATTEMPTS)


@kernel
def _records(
    keys: np.ndarray,
    sums: np.ndarray,
    base_rate: float,
    retailers: np.ndarray,
    sources: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    columns = np.zeros((len(items), 10), np.float32)
    neutral = min(base_rate, 0.8)  # where nothing was ever refused, an approval still counts
    for query in range(len(sources)):
        everywhere = key_of(_EVERYWHERE, sources[query])
        retailer = retailers[query] or _NOWHERE
        here = key_of(retailer, sources[query])
        source = slot_of(keys, key_of(everywhere, _ANY))
        total = sums[source, _APPROVALS]
        evidence = np.log1p(total)
        evidence_here = np.log1p(sums[slot_of(keys, key_of(here, _ANY)), _APPROVALS])
        for at in range(offsets[query], offsets[query + 1]):
            columns[at, 4], columns[at, 8] = evidence, evidence_here
            reverse = slot_of(keys, key_of(key_of(retailer, items[at]), sources[query]))
            columns[at, 9] = np.sqrt(sums[reverse, _APPROVALS])
            pair = slot_of(keys, key_of(everywhere, items[at]))
            if keys[pair] == 0:
                continue
            approvals, refusals = sums[pair, _APPROVALS], sums[pair, _REFUSALS]
            rate = _backed_off(approvals, refusals, neutral)
            columns[at, 0], columns[at, 1] = np.log1p(approvals), np.log1p(refusals)
            columns[at, 2], columns[at, 3] = np.sqrt(approvals / (total + 1)), rate - neutral
            pair = slot_of(keys, key_of(here, items[at]))
            approvals, refusals = sums[pair, _APPROVALS], sums[pair, _REFUSALS]
            columns[at, 5], columns[at, 6] = np.log1p(approvals), np.log1p(refusals)
            columns[at, 7] = _backed_off(approvals, refusals, rate) - neutral
    return columns


@kernel
def _lower_bounds(
    keys: np.ndarray,
    sums: np.ndarray,
    least: int,
    deviations: float,
    retailers: np.ndarray,
    sources: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    columns = np.full((len(items), 2), np.nan, np.float32)
    for query in range(len(sources)):
        for at in range(offsets[query], offsets[query + 1]):
            pair = slot_of(keys, key_of(key_of(retailers[query], sources[query]), items[at]))
            if sums[pair, _TIMES_SHOWN] < least:
                pair = slot_of(keys, key_of(key_of(_EVERYWHERE, sources[query]), items[at]))
            shown = sums[pair, _TIMES_SHOWN]
            if shown >= least:
                rate, spread = sums[pair, _TIMES_APPROVED] / shown, deviations**2 / shown
                margin = np.sqrt(spread * rate * (1 - rate) + spread**2 / 4)
                columns[at, 0] = max(0, (rate + spread / 2 - margin) / (1 + spread))
                columns[at, 1] = shown
    return columns
