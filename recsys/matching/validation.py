"""What labelled offers that the model has not seen say of its decisions, and tuning by them."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

from recsys.compute.arrays import offsets_of
from recsys.compute.statistics import wilson_bound
from recsys.engine.batches import Candidates, Examples, Ranking
from recsys.engine.training import Trained
from recsys.matching.decisions import NEVER, OUTCOME, UNTESTED_PROOF, Decider, Decisions

_ENOUGH_NONES = 30  # hidden products stand in for these, but are easier to refuse


class HeldOut(NamedTuple):
    """Labelled offers, ranked by a model that did not see them."""

    ranking: Ranking
    right: np.ndarray  # of each candidate, as is `judged`
    judged: np.ndarray
    groups: np.ndarray  # of each offer, as are the rest
    matchable: np.ndarray  # the catalog has its product, though perhaps not among the candidates
    missing: np.ndarray  # the catalog has none. Neither is true where only a `no` is known.
    hidden: np.ndarray  # it is missing only because training hid it

    @classmethod
    def of(
        cls, examples: Examples, probabilities: np.ndarray, cases: Sequence[pl.DataFrame]
    ) -> "HeldOut":
        """Those of the examples that are from labels. `cases` has a row for each example."""
        schema = {
            "origin": pl.String,
            "product": pl.Int32,
            "settled": pl.Boolean,
            "hidden": pl.Boolean,
        }
        rows = pl.concat([pl.DataFrame(schema=schema), *cases])
        chosen = (rows["origin"] == "label").to_numpy() & examples.judged(probabilities)
        (offsets, items), kept = examples.candidates, chosen[examples.candidates.owners]
        candidates = Candidates(offsets_of(np.diff(offsets)[chosen]), items[kept])
        features = examples.features._replace(values=examples.features.values[kept])
        rows = rows.filter(chosen)
        matchable = (rows["product"].is_not_null() & ~rows["hidden"]).to_numpy()
        return cls(
            Ranking(candidates, features, probabilities[kept], ""),
            examples.right[kept],
            examples.shown[kept],
            examples.groups[chosen],
            matchable,
            rows["settled"].to_numpy() & ~matchable,
            rows["hidden"].to_numpy(),
        )

    def marks(self, decisions: Decisions) -> tuple[np.ndarray, np.ndarray]:
        """Whether each offer's chosen product is right, and whether that is known."""
        owners = self.ranking.candidates.owners
        chosen = self.ranking.candidates.items == decisions.products[owners]
        right, judged = (
            np.bincount(owners, chosen & flags, len(self.groups)) > 0
            for flags in (self.right, self.judged)
        )
        return right, judged


def tune(decider: Decider, held_out: HeldOut) -> Trained:
    """Set what each proof is worth, and the threshold."""
    settings = decider.settings
    decider.reset()
    notes = _test_proofs(decider, held_out) + _set_threshold(decider, held_out)
    if not len(held_out.groups):
        notes = ["it has no labels to check itself by: its precision is unverified"]
    elif decider.verified and (held_out.missing & ~held_out.hidden).sum() < _ENOUGH_NONES:
        decider.threshold = max(decider.threshold, settings.precision)
        notes.append("few labelled offers have no product: its precision on those is unverified")
    return Trained(_figures(decider, held_out), notes)


def _test_proofs(decider: Decider, held_out: HeldOut) -> list[str]:
    decisions, notes = decider.decide(held_out.ranking, threshold=NEVER), []
    all_right, judged = held_out.marks(decisions)
    for name, reason in decider.proofs.items():
        right = all_right[judged & (decisions.outcomes == decider.outcome_of_proof(name))]
        worth = (right.sum() + UNTESTED_PROOF[0]) / (len(right) + UNTESTED_PROOF[1])
        decider.worth[name] = float(worth)
        if name in decider.settings.doubted_proofs and worth < decider.settings.precision:
            decider.worth[name] = 0.0
            share = f"{right.sum():,} of {len(right):,} labelled offers"
            notes.append(f"{reason} was right for only {share}, so it settles no match")
    return notes


def _set_threshold(decider: Decider, held_out: HeldOut) -> list[str]:
    settings = decider.settings
    decisions = decider.decide(held_out.ranking, threshold=0.0)
    right, judged = held_out.marks(decisions)
    by_text = judged & (decisions.outcomes == OUTCOME.text)
    probabilities = decisions.probabilities[by_text]
    order = np.argsort(-probabilities, kind="stable")
    probabilities, right = probabilities[order], right[by_text][order]

    def reached(right: np.ndarray) -> np.ndarray:
        deviations = NormalDist().inv_cdf(settings.confidence)
        trials = np.arange(len(right)) + 1.0
        return wilson_bound(np.cumsum(right, dtype=float), trials, deviations) >= settings.precision

    target = f"{settings.precision:.1%}".replace(".0%", "%")
    if not reached(np.ones(right.sum() // 2)).any():
        return [f"too few labelled offers: the precision of {target} is unverified"]
    decider.verified = True
    last_of_equals = np.r_[np.diff(probabilities) != 0, True]
    enough = np.flatnonzero(reached(right) & last_of_equals)
    if len(enough) == 0:
        decider.threshold = NEVER
        advice = "so those go to review. Add labels, or lower matching.precision."
        return [f"no threshold gives matches by text a precision of {target}, {advice}"]
    decider.threshold = max(float(probabilities[enough[-1]]), 0.5)
    return []


def _figures(decider: Decider, held_out: HeldOut) -> dict[str, float]:
    figures = {"threshold": decider.threshold}
    if decider.verified:
        decisions = decider.decide(held_out.ranking)
        right, judged = held_out.marks(decisions)
        matchable, matched = held_out.matchable.sum(), decider.matched(decisions) & judged
        figures |= {"top1": right.sum() / matchable, "recall": right[matched].sum() / matchable}
        figures |= {"precision": right[matched].mean()} if matched.any() else {}
    return figures
