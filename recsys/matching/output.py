"""Decisions as a table."""

import numpy as np
import polars as pl

from recsys.compute.threads import in_parallel
from recsys.matching import fingerprints
from recsys.matching.decisions import Decided, Decisions
from recsys.matching.matcher import Matcher
from recsys.matching.previous import Previous, rivals_of, still_hold
from recsys.matching.queries import columns_of_table

BATCH = 1000  # offers whose features stay in the processor's cache
# An input that is itself an output has these of its own candidates, which may not be ours.
_OUTDATED = ("verdict", "explanation", "fingerprint", "picked_for", "^journal_.*$")


def match_output(
    task: Matcher, offers: pl.DataFrame, explain: bool, previous: Previous | None
) -> pl.DataFrame:
    """The decisions, an empty `verdict`, the offers' own columns and a `fingerprint`."""
    size, digests = len(offers), fingerprints.offer_digests(task, offers)
    prints = np.zeros(size, fingerprints.FINGERPRINT)
    decisions = Decisions(np.zeros(size, np.int32), np.zeros(size, np.int32), np.zeros(size))
    explanations = np.full(size, "", object)
    with task.lock:
        prints["basis"] = fingerprints.basis(task)
        earlier = previous.recall(task, digests) if previous else None

    def fill(rows: np.ndarray, found: Decisions, rivals: np.ndarray) -> None:
        prints["rivals"][rows] = rivals
        for column, values in zip(decisions, found, strict=True):
            column[rows] = values

    def decide(rows: np.ndarray) -> None:
        with task.lock:
            decided = task.decide(columns_of_table(offers[rows]))
            fill(rows, decided.decisions, rivals_of(task, decided))
            if earlier:
                keep(rows[still_hold(task, decided, earlier.of(rows))])
            if explain:
                explanations[rows] = explained(task, decided, decisions.products[rows])

    def keep(rows: np.ndarray) -> None:
        assert earlier is not None
        kept = earlier.of(rows)
        fill(rows, kept.decisions, kept.fingerprints["rivals"])

    is_open = np.ones(size, bool)
    if earlier and not explain:  # on the same basis, nothing can bear on an unchanged offer
        is_open = (earlier.decisions.outcomes < 0) | (
            earlier.fingerprints["basis"] != prints["basis"]
        )
        keep(np.flatnonzero(~is_open))
    rows = np.flatnonzero(is_open)
    list(in_parallel(decide, [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]))

    answers = decisions_table(task, offers["offer_id"], decisions)
    prints["offer"] = digests + fingerprints.seals(answers)
    if explain:
        answers = answers.with_columns(
            explanation=pl.Series(explanations.tolist(), dtype=pl.String)
        )
    answers = answers.with_columns(verdict=pl.lit(None, pl.String))
    return with_own_columns(answers, offers).with_columns(fingerprint=fingerprints.encoded(prints))


def decisions_table(task: Matcher, offer_ids: pl.Series, decisions: Decisions) -> pl.DataFrame:
    """A row for each offer."""
    known, outcomes = task.decider.outcomes, decisions.outcomes
    kinds = pl.Series([each.decision for each in known])[outcomes]
    with task.lock:
        candidates = task.catalog.cells(decisions.products, "product_id", "name")
    return pl.DataFrame(
        {
            "offer_id": offer_ids,
            "decision": kinds,
            "product_id": candidates["product_id"].clone().set(kinds != "match", None),
            "candidate_id": candidates["product_id"],
            "candidate_name": candidates["name"],
            "probability": decisions.probabilities.astype(float),
            "reason": pl.Series([each.reason for each in known])[outcomes],
            "reason_code": pl.Series([each.code for each in known])[outcomes],
        }
    )


def with_own_columns(answers: pl.DataFrame, offers: pl.DataFrame) -> pl.DataFrame:
    """The answers, then the offers' columns that still hold beside them."""
    return answers.hstack(offers.select(pl.exclude(*answers.columns, *_OUTDATED)))


def explained(task: Matcher, decided: Decided, products: np.ndarray) -> list[str]:
    """What the scorers say of one product for each offer. The caller holds the lock."""
    queries, (candidates, features, *_), _ = decided
    said, owners = [""] * len(products), candidates.owners
    for position in np.flatnonzero(candidates.items == products[owners]).tolist():
        offer = int(owners[position])
        reasons = task.engine.explain(queries, offer, int(products[offer]), features.of(position))
        said[offer] = "; ".join(reasons)
    return said
