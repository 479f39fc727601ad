"""Keeping an earlier run's decisions, so that they do not flap from one training to the next."""

from typing import NamedTuple

import numpy as np
import polars as pl

from recsys.errors import TableError
from recsys.matching import fingerprints
from recsys.matching.decisions import OUTCOME, Decided, Decisions
from recsys.matching.matcher import Matcher
from recsys.tables import TableSource, read_batches

_NEEDED = ("decision", "product_id", "candidate_id")
_RECALLED = ("probability", "reason_code", "fingerprint")  # an earlier release wrote only the first
_RIVAL = 0.01  # the least probability of a candidate that a fingerprint remembers
# These rest on something else than the ranking, so the current one always counts.
_IMPOSED = [
    OUTCOME.manual,
    OUTCOME.manual_none,
    OUTCOME.rule,
    OUTCOME.rule_none,
    OUTCOME.rule_timeout,
    OUTCOME.shared,
]


class Earlier(NamedTuple):
    """What was decided of some offers as they are now. Where nothing was, the outcome is -1."""

    decisions: Decisions
    fingerprints: np.ndarray

    def of(self, offers: np.ndarray) -> "Earlier":
        """For some of the offers."""
        decisions = Decisions(*(column[offers] for column in self.decisions))
        return Earlier(decisions, self.fingerprints[offers])


class Previous:
    """An earlier output of `match`, in one table or several."""

    def __init__(self, *sources: TableSource) -> None:
        self.table = table = pl.concat(
            _slimmed(batch)
            for source in sources
            for batch in read_batches(source, "offers", on_problem=lambda _: None)
        )
        self._fingerprints = fingerprints.decoded(table["fingerprint"])
        digests = self._fingerprints["offer"] - fingerprints.seals(table)
        self._order = np.argsort(digests)
        self._digests = digests[self._order]

    def recall(self, task: Matcher, digests: np.ndarray) -> Earlier | None:
        """By `offer_digests`. The caller holds the lock."""
        if self.table.is_empty():
            return None
        places = np.searchsorted(self._digests, digests).clip(max=len(self._digests) - 1)
        rows = self.table[self._order[places]]
        codes = {outcome.code: at for at, outcome in enumerate(task.decider.outcomes)}
        outcomes = rows["reason_code"].replace_strict(codes, default=-1, return_dtype=pl.Int32)
        products = task.catalog.rows_of(rows["candidate_id"]).fill_null(-1).to_numpy()
        has_candidate = (products >= 0) & task.catalog.alive[products]
        usable = (self._digests[places] == digests) & rows["probability"].is_not_null().to_numpy()
        usable &= has_candidate | rows["candidate_id"].is_null().to_numpy()
        usable &= outcomes.to_numpy() != OUTCOME.rule_timeout
        decisions = Decisions(
            np.where(usable, outcomes, -1), products, rows["probability"].to_numpy()
        )
        return Earlier(decisions, self._fingerprints[self._order[places]])


def rivals_of(task: Matcher, decided: Decided, least: float = _RIVAL) -> np.ndarray:
    """For each offer, the marks of its likeliest candidates that have this probability."""
    offsets, _, rows, chances = decided.decisions.shortlists(decided.ranking, fingerprints.RIVALS)
    offers = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    rivals = np.zeros((len(offsets) - 1, fingerprints.RIVALS), np.uint16)
    ranks = np.arange(len(rows)) - offsets[offers]
    rivals[offers, ranks] = fingerprints.product_digests(task, rows) * (chances >= least)
    return rivals


def still_hold(task: Matcher, decided: Decided, earlier: Earlier) -> np.ndarray:
    """Whether nothing that bears on each earlier decision has changed.

    A product that is new, changed, deleted or rejected shows as a mark that one run lacks.
    """
    then, candidates = earlier.fingerprints["rivals"], decided.ranking.candidates
    contenders = rivals_of(task, decided, task.settings.review_above)
    is_known = (contenders[:, :, None] == then[:, None, :]).any(axis=2) | (contenders == 0)
    remains = then == 0
    is_same = (
        then[candidates.owners] == fingerprints.product_digests(task, candidates.items)[:, None]
    )
    np.logical_or.at(remains, candidates.owners, is_same)
    holds = (earlier.decisions.outcomes >= 0) & is_known.all(axis=1) & remains.all(axis=1)
    for decisions in (earlier.decisions, decided.decisions):
        holds &= ~np.isin(decisions.outcomes, _IMPOSED)
    # A match that today's model would not even send to review is not worth keeping steady.
    is_plausible = (contenders == then[:, :1]).any(axis=1)
    return holds & (is_plausible | ~task.decider.matched(earlier.decisions))


def _slimmed(batch: pl.DataFrame) -> pl.DataFrame:
    for name in _NEEDED:
        if name not in batch.columns:
            raise TableError(f"previous: it has no column {name!r}. Give an output of `match`.")
    blank = pl.repeat(None, len(batch), dtype=pl.String, eager=True)
    recalled = {name: batch.get_column(name, default=blank).cast(pl.String) for name in _RECALLED}
    recalled["probability"] = recalled["probability"].str.replace(",", ".")
    slim = batch.select("offer_id", "merchant_id", *_NEEDED, **recalled)
    return slim.with_columns(pl.col("probability").cast(pl.Float64, strict=False))
