"""Judging given pairs of an offer and a product, as in an audit of matches made elsewhere."""

import numpy as np

from recsys.compute.arrays import Ragged, row_of
from recsys.compute.kernels import kernel
from recsys.engine.batches import Candidates
from recsys.limits import MAX_TEXT_LENGTH
from recsys.matching.decisions import OUTCOME, Decided, Decisions
from recsys.matching.matcher import Matcher
from recsys.matching.queries import OfferColumns, OfferQueries


def judge_pairs(task: Matcher, offers: OfferColumns, products: np.ndarray) -> Decided:
    """A decision on each offer's given product, which leads its list. The caller holds the lock.

    The offer's other candidates are the product's rivals, except for its duplicates.
    """
    queries, namesakes = task.queries(offers), task.duplicates.namesakes
    verdicts, queries.excluded = task.verdicts.of(queries)

    def with_given(proposed: Candidates) -> Candidates:
        rivals = task.duplicates.merged(proposed)[0]
        given = products[rivals.owners]
        is_other = namesakes[rivals.items] != namesakes[given]
        is_other &= task.equivalents.group_of(rivals.items) != task.equivalents.group_of(given)
        return joined(
            Ragged.from_offsets(np.arange(len(products) + 1), products), rivals.where(is_other)
        )

    ranking = task.engine.rank(queries, revise=with_given)
    decisions = task.decider.decide(ranking, given=True)
    _mark_unusable(decisions, queries)
    for offer, row in task.rules.applied(offers):
        if row is None:
            decisions.outcomes[offer] = OUTCOME.rule_timeout
        else:
            outcomes = (OUTCOME.rule, OUTCOME.rule_other, OUTCOME.rule_none)
            _overrule(task, decisions, offer, row, outcomes)
    for offer in np.flatnonzero(verdicts >= 0).tolist():
        row = task.verdicts.products[verdicts[offer]]
        if row >= 0 or task.verdicts.rules_out(verdicts[offer], products[offer], task.catalog):
            outcomes = (OUTCOME.manual, OUTCOME.manual_other, OUTCOME.manual_none)
            _overrule(task, decisions, offer, row, outcomes)
    rejected = task.verdicts.rejects(queries, products)
    decisions.outcomes[rejected], decisions.probabilities[rejected] = OUTCOME.rejected, 0
    return Decided(queries, ranking, decisions)


def joined(first: Ragged, rest: Candidates) -> Candidates:
    """Each query's `first` products, then those of the rest that are not among them."""
    return Candidates(*_joined(first, *rest))


def _mark_unusable(decisions: Decisions, queries: OfferQueries) -> None:
    by_text = np.isin(decisions.outcomes, [OUTCOME.text, OUTCOME.unsure, OUTCOME.unlike])
    blank = (queries.texts.lengths == 0) & by_text
    too_long = [len(title or "") > MAX_TEXT_LENGTH for title in queries.offers["title"]]
    for offers, outcome in ((blank, OUTCOME.empty), (np.array(too_long, bool), OUTCOME.too_long)):
        decisions.outcomes[offers], decisions.probabilities[offers] = outcome, 0


def _overrule(
    task: Matcher, decisions: Decisions, offer: int, row: int, outcomes: tuple[int, int, int]
) -> None:
    """Settle a pair by what is known to be the offer's product: this one, another, or none."""
    same, other, none = outcomes
    both = np.array([decisions.products[offer], max(row, 0)])
    keys = (task.duplicates.copies[both], task.equivalents.group_of(both))
    if row < 0:
        decisions.outcomes[offer], decisions.probabilities[offer] = none, 0
    elif any(given == known for given, known in keys):
        decisions.outcomes[offer], decisions.probabilities[offer] = same, 1
    elif not task.equivalents.common:
        decisions.outcomes[offer], decisions.probabilities[offer] = other, 0


@kernel
def _joined(first: Ragged, offsets: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, ...]:
    bounds, filled = np.zeros_like(offsets), 0
    together = np.empty(len(items) + (first.ends - first.starts).sum(), np.int32)
    for query in range(len(offsets) - 1):
        for products in (row_of(first, query), items[offsets[query] : offsets[query + 1]]):
            for product in products:
                is_new = True
                for earlier in together[bounds[query] : filled]:
                    is_new &= earlier != product
                together[filled] = product
                filled += is_new
        bounds[query + 1] = filled
    return bounds, together[:filled]
