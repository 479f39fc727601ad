"""What labelled offers that the model has not seen say of its decisions, and tuning by them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from recsys.compute.arrays import offsets_of
from recsys.compute.statistics import wilson_bound
from recsys.engine.batches import Candidates, Examples, Features, Ranking
from recsys.engine.training import Trained
from recsys.matching.audits import more_labels
from recsys.matching.decisions import OUTCOME, UNTESTED_PROOF, Decider, Decisions
from recsys.matching.settings import MatchingSettings
from recsys.matching.thresholds import (
    NEVER,
    Matches,
    is_enough,
    threshold_for,
    untested_threshold,
)

_ENOUGH_NONES = 30  # hidden products stand in for these, but are easier to refuse
_HARDLY_ANY = 0.02  # of the offers that text could match
_LEAST_VETOED = 6  # labelled offers, from which a veto may be found wrong; half for a weak one
_BORROWED = 10  # at most so many of the other vetoes' cases count towards one veto's record
_VETO_RISK = 4  # times the allowed error, which the bound on its cases must stay within
_VETO_DEVIATIONS = 1.28  # 90% sure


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

    def correctness(self, decisions: Decisions) -> tuple[np.ndarray, np.ndarray]:
        """Whether each offer's chosen product is right, and whether that is known."""
        owners = self.ranking.candidates.owners
        chosen = self.ranking.candidates.items == decisions.products[owners]
        right, judged = (
            np.bincount(owners, chosen & flags, len(self.groups)) > 0
            for flags in (self.right, self.judged)
        )
        return right, judged

    def features_of(self, decisions: Decisions) -> Features:
        """Those of each offer's chosen product. They are unknown where it has none."""
        candidates, (names, values), *_ = self.ranking
        chosen = candidates.items == decisions.products[candidates.owners]
        rows = np.full((len(self.groups), len(names)), np.nan, np.float32)
        rows[candidates.owners[chosen]] = values[chosen]
        return Features(names, rows)


def tune(decider: Decider, held_out: HeldOut) -> Trained:
    """Set what each proof is worth, which vetoes give way, the threshold, and when to refuse."""
    decider.reset()
    if not len(held_out.groups):
        note = "it has no labels to check itself by: its precision is unverified. "
        note += more_labels(0, (), decider.settings)
        return Trained({"threshold": decider.threshold}, [note])
    notes = _test_proofs(decider, held_out) + _test_vetoes(decider, held_out)
    notes += _set_threshold(decider, held_out)
    _learn_absence(decider, held_out)
    return Trained(_figures(decider, held_out), notes)


def _test_proofs(decider: Decider, held_out: HeldOut) -> list[str]:
    decisions, notes = decider.decide(held_out.ranking, threshold=NEVER), []
    all_right, judged = held_out.correctness(decisions)
    for name, reason in decider.proofs.items():
        right = all_right[judged & (decisions.outcomes == decider.outcome_of_proof(name))]
        worth = (right.sum() + UNTESTED_PROOF[0]) / (len(right) + UNTESTED_PROOF[1])
        decider.worth[name] = float(worth)
        if name in decider.settings.doubted_proofs and worth < decider.settings.precision:
            decider.worth[name] = 0.0
            share = f"{right.sum():,} of {len(right):,} labelled offers"
            notes.append(f"{reason} was right for only {share}, so it settles no match")
    decider.restored()
    return notes


def _test_vetoes(decider: Decider, held_out: HeldOut) -> list[str]:
    """A veto gives way if the confident matches that it stops are nearly all right."""
    settings, notes = decider.settings, []
    decider.overruled = [list(decider.vetoes)] * 2
    decider.restored()
    decisions = decider.decide(held_out.ranking, threshold=untested_threshold(settings))
    right, judged = held_out.correctness(decisions)
    by_text, by_name, by_identifier = _grounds(decider, decisions)
    chosen = held_out.features_of(decisions)
    decider.overruled = [[], []]
    grounds = {"text": by_text | by_name, "an identifier": by_identifier}
    for overruled, (ground, matched) in zip(decider.overruled, grounds.items(), strict=True):
        flags = {name: judged & matched & (chosen.column(name) > 0) for name in decider.vetoes}
        vetoed = np.any([np.zeros_like(judged), *flags.values()], axis=0)
        for name, flagged in flags.items():
            stopped = right[flagged]
            least = _LEAST_VETOED // 2 if name in settings.weak_vetoes else _LEAST_VETOED
            if name in settings.firm_vetoes or len(stopped) < least:
                continue
            if _is_wrong(stopped, right[vetoed & ~flagged], settings):
                overruled.append(name)
                share = f"{stopped.sum():,} of the {len(stopped):,} matches by {ground}"
                notes.append(f"the veto {name} gives way: {share} that it stopped were right")
    decider.restored()
    return notes


def _is_wrong(stopped: np.ndarray, others: np.ndarray, settings: MatchingSettings) -> bool:
    """From whether the matches that a veto stopped were right, and those that the others did.

    Each veto has few cases. Where the probabilities overrule the others rightly, fewer will do.
    """
    borrowed = min(_BORROWED, len(others) / 2)
    right = stopped.sum() + borrowed * others.sum() / max(len(others), 1)
    bound = wilson_bound(right, len(stopped) + float(borrowed), _VETO_DEVIATIONS)
    return bool(min(bound, stopped.mean()) >= 1 - _VETO_RISK * (1 - settings.precision))


def _set_threshold(decider: Decider, held_out: HeldOut) -> list[str]:
    settings, decisions = decider.settings, decider.decide(held_out.ranking, threshold=0.0)
    right, judged = held_out.correctness(decisions)
    matches = Matches(decisions.probabilities, right, decisions.products)
    by_text, by_name, by_identifier = (
        matches.where(judged & each) for each in _grounds(decider, decisions)
    )
    decider.threshold, decider.verified = threshold_for(by_text, by_name, by_identifier, settings)
    knows_none = (held_out.missing & ~held_out.hidden).sum() >= _ENOUGH_NONES
    if not knows_none:
        decider.threshold = max(decider.threshold, untested_threshold(settings))
    target = f"{settings.precision:.1%}".replace(".0%", "%")
    if decider.verified:
        unknown = "few labelled offers have no product: its precision on those is unverified"
        return [] if knows_none else [unknown]
    is_shown = is_enough(len(by_text.right) // 2, settings) or decider.threshold == NEVER
    if is_shown and (by_text.probabilities >= decider.threshold).mean() < _HARDLY_ANY:
        advice = "so nearly all go to review. Check the labels, or lower matching.precision."
        return [f"no threshold gives matches by text a precision of {target}, {advice}"]
    advice = more_labels(len(held_out.groups), (by_text, by_name, by_identifier), settings)
    return [
        f"too few labelled offers: the precision of {target} is expected, but unverified. {advice}"
    ]


def _grounds(decider: Decider, decisions: Decisions) -> tuple[np.ndarray, ...]:
    """Whether each offer is matched by text, by a doubted proof such as a name, or by another."""
    doubted = [name for name in decider.proofs if name in decider.settings.doubted_proofs]
    by_name = np.isin(decisions.outcomes, [decider.outcome_of_proof(name) for name in doubted])
    by_text = decisions.outcomes == OUTCOME.text
    return by_text, by_name, decider.matched(decisions) & ~by_text & ~by_name


def _learn_absence(decider: Decider, held_out: HeldOut) -> None:
    candidates, decisions = held_out.ranking.candidates, decider.decide(held_out.ranking)
    found = np.bincount(candidates.owners, held_out.right, len(held_out.groups)) > 0
    lost = (held_out.missing | held_out.matchable) & ~found & (decisions.products >= 0)
    if lost.any():
        names, values = held_out.features_of(decisions)
        decider.absence.fit(names, values[lost], held_out.missing[lost])
        decider.restored()


def _figures(decider: Decider, held_out: HeldOut) -> dict[str, float]:
    figures = {"threshold": decider.threshold}
    if is_enough(held_out.matchable.sum() // 2, decider.settings):
        decisions = decider.decide(held_out.ranking)
        right, judged = held_out.correctness(decisions)
        matchable, matched = held_out.matchable.sum(), decider.matched(decisions) & judged
        figures |= {"top1": right.sum() / matchable, "recall": right[matched].sum() / matchable}
        figures |= {"precision": right[matched].mean()} if matched.any() else {}
        refused = (decisions.outcomes == OUTCOME.unlikely) & (held_out.missing | held_out.matchable)
        if refused.any() and held_out.missing.any():
            figures["no_match_right"] = held_out.missing[refused].mean()
    return figures
