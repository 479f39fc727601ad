"""What to do with a substitute, and why there is none."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

import numpy as np

from recsys.answers import ReplacementDecision, Waiver
from recsys.engine.batches import Candidates
from recsys.engine.fusion import fuse
from recsys.engine.kinds import Filter
from recsys.engine.pipeline import Engine
from recsys.replacement.queries import Question, ReplacementQueries
from recsys.replacement.rules import Objection, Remarks, Rule
from recsys.replacement.settings import replacement_settings
from recsys.replacement.shortlists import Shortlists, cannot_be_priced, shortlists

NO_PRICE = "the source has no price, so nothing is known to be under the cap"
_NOTHING_ALIKE = "nothing on the shelf is like it"
_CLOSEST = 10  # refused products that are searched for one that a waiver would allow


class Advice(NamedTuple):
    """The fields of a `Substitute` that say what to do with it."""

    decision: ReplacementDecision
    reason: str
    changes: tuple[str, ...]


class Refund(NamedTuple):
    """Why a list is empty."""

    reason: str
    waiver: Waiver | None = None


class Decider:
    """Puts words and decisions to an engine's rankings. The caller holds the lock."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.catalog = engine, engine.context.catalog
        self.settings = replacement_settings(engine.context)
        self._rules = [each for each in engine.filters if isinstance(each, Rule)]
        self._soft = [each for each in self._rules if not each.is_hard]
        self._hard = [each for each in engine.filters if each not in self._soft]

    def advice(self, found: Shortlists) -> list[Advice]:
        """For each entry of the shortlists, all of which the rules allow."""
        queries, listed = found.queries, Candidates(found.offsets, found.items)
        remarks = [
            said
            for rule in self._rules
            if (said := self.engine.call(rule, rule.remarks, queries, listed)) is not None
        ]
        is_likely = found.probabilities >= queries.min_probabilities[listed.owners]
        calibrated = repeat(self.engine.ensembler.calibrated)
        return list(map(_advice, is_likely.tolist(), calibrated, *remarks))

    def objections(
        self, queries: ReplacementQueries, candidates: Candidates
    ) -> list[list[Objection]]:
        """What the hard rules have against each candidate."""
        against: list[list[Objection]] = [[] for _ in candidates.items]
        owners, items = candidates.owners.tolist(), candidates.items.tolist()
        for rule in self._hard:
            for at in np.flatnonzero(~self.engine.passes(rule, queries, candidates)).tolist():
                against[at] += self._objections(rule, queries, owners[at], items[at])
        return against

    def refund(self, question: Question, without_filler: bool) -> Refund:
        """For a question whose list is empty: the rule that stops the closest product."""
        if cannot_be_priced(question):
            return Refund(NO_PRICE)
        queries = ReplacementQueries.of([question])
        closest = self._closest_refused(queries)
        if not len(closest.items):
            return Refund(_NOTHING_ALIKE)
        against = self.objections(queries, closest)
        reason = f"the closest product, {self.catalog.ids[closest.items[0]]}, {worded(against[0])}"
        needs = next(filter(None, map(waiver_of, against)), ())
        if needs and (waiver := self._waiver(question, needs, without_filler)):
            reason += f"; waiving {' and '.join(needs)} would give {waiver.product_id}"
            return Refund(reason, waiver)
        return Refund(reason)

    def _closest_refused(self, queries: ReplacementQueries) -> Candidates:
        engine, cap = self.engine, self.settings.candidates
        near = fuse(
            queries, [engine.retrieve(each, queries, cap, []) for each in engine.retrievers]
        )
        for rule in self._soft:
            near = near.where(engine.passes(rule, queries, near))
        allowed = np.ones(len(near.items), bool)
        for hard in self._hard:
            allowed &= engine.passes(hard, queries, near)
        near = near.where(~allowed)
        if not len(near.items):
            return near
        offsets, best = near.best(
            engine.predict(near, engine.describe(queries, near, [])), _CLOSEST
        )
        return Candidates(offsets, near.items[best])

    def _waiver(
        self, question: Question, needs: Sequence[str], without_filler: bool
    ) -> Waiver | None:
        """Asks again, so that it names what the same request would get with the waiver."""
        waived = question.waived | self.settings.diets.waived_bits(needs)
        *_, found = shortlists(self.engine, {0: question._replace(waived=waived)}, without_filler)
        return Waiver(needs, self.catalog.ids[found.items[0]]) if len(found.items) else None

    def _objections(
        self, rule: Filter, queries: ReplacementQueries, query: int, item: int
    ) -> Sequence[Objection]:
        if isinstance(rule, Rule) and (
            said := self.engine.call(rule, rule.objections, queries, query, item)
        ):
            return said
        return [Objection(f"is refused by the filter {rule.label}")]


def worded(objections: Sequence[Objection]) -> str:
    """As in "adds peanuts, and is over the price cap"."""
    return ", and ".join(each.reason for each in objections)


def waiver_of(objections: Sequence[Objection]) -> tuple[str, ...]:
    """The `waived_needs` that lift all of these, or nothing if none would."""
    if not all(each.waiver for each in objections):
        return ()
    return tuple(dict.fromkeys(need for each in objections for need in each.waiver))


@lru_cache(maxsize=1 << 12)
def _advice(is_likely: bool, calibrated: bool, *remarks: Remarks) -> Advice:
    changes = tuple(change for each in remarks for change in each.changes)
    cautions = [each.caution for each in remarks if each.caution]
    if not cautions and not calibrated:
        cautions.append("the chance of approval is not calibrated")
    if not cautions and not is_likely:
        cautions.append("approval is not likely enough")
    return Advice("ask" if cautions else "substitute", "; ".join(cautions), changes)
