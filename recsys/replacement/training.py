"""Training replacement: each held-back event's options among the engine's candidates."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recsys.compute.progress import track
from recsys.compute.statistics import calibration_error
from recsys.compute.threads import in_parallel
from recsys.engine.batches import Candidates, Examples
from recsys.engine.pipeline import Engine
from recsys.engine.training import Trained, Trainer
from recsys.replacement.history import ImpressionHistory
from recsys.replacement.holdout import Holdout, hold_back
from recsys.replacement.queries import Question, ReplacementQueries, by_shelf
from recsys.replacement.settings import replacement_settings

_BATCH = 256
# Requests may lack a retailer, a client, a cart, or both of the last two, as a precomputed table's
# do. So these shares of the examples must too.
_WITHOUT_CONTEXT = (0.1, 0.08, 0.12, 0.2)
_STRANGERS = 3  # random products per list, so that the unrelated are known to be bad
_RIVALS_OF_A_VERDICT = 4
_AS_IF_NEW = 0.7  # of the products with no earlier impression


class _Event(NamedTuple):
    question: Question
    options: list[int]
    approved: list[bool]


class ReplacementTrainer(Trainer[ImpressionHistory, Holdout]):
    """One fold: the latest events, or random ones where there are no times."""

    objective = "approval"

    def split(self, history: ImpressionHistory) -> Iterator[tuple[ImpressionHistory, Holdout]]:
        """Nothing, if there are no approvals."""
        if not history.approved.any():
            return
        settings, catalog = replacement_settings(self.engine.context), self.engine.context.catalog
        share = min(settings.held_back, settings.most_examples / history.all_approvals)
        holdout = hold_back(history, share, self.random)
        known = replace(history, table=holdout.known, final=False, held_back=holdout.held)
        popularity = catalog.popularity
        if known.dated:
            catalog.popularity = _earlier_popularity(popularity, known, settings.seed)
        try:
            yield known, holdout
        finally:
            catalog.popularity = popularity

    def examples(self, held_out: Holdout) -> Iterator[Examples]:
        """Each held-back event's options, among some of the engine's candidates."""
        engine, random = self.engine, self.random
        events = _events(engine, held_out, random)
        has_refusals = not held_out.held["approved"].all()
        rivals = replacement_settings(engine.context).rivals
        if has_refusals and not _are_picks(events):
            rivals = 0 if held_out.by_pair else min(rivals, _RIVALS_OF_A_VERDICT)
        batches = []
        for group in by_shelf(enumerate(event.question for event in events)):
            own = [events[number] for number in group]
            batches += [own[start : start + _BATCH] for start in range(0, len(own), _BATCH)]
        seeded = list(zip(batches, random.spawn(len(batches)), strict=True))
        parts = in_parallel(lambda job: _examples(engine, *job, rivals, has_refusals), seeded)
        return track(parts, "Describing held-back events")

    def validate(
        self, history: ImpressionHistory, examples: Examples, probabilities: np.ndarray
    ) -> Trained:
        """How well the held-out probabilities of judged options fit their outcomes."""
        judged = examples.shown & ~np.isnan(probabilities)
        outcomes, chances = examples.right[judged], probabilities[judged]
        trained = Trained({"held_back_events": len(examples.groups)})
        if outcomes.any() and not outcomes.all():
            trained.figures["calibration_error"] = calibration_error(chances, outcomes)
            trained.figures["brier"] = np.mean((chances - outcomes) ** 2)
        if not self.engine.ensembler.calibrated:
            lacking = "too few approvals and refusals" if history.all_approvals else "no approvals"
            trained.notes.append(f"with {lacking} to learn from, probabilities are uncalibrated")
        return trained


def _earlier_popularity(popularity: np.ndarray, known: ImpressionHistory, seed: int) -> np.ndarray:
    """The catalog's figure counts the held-back period too, so nothing approved there has none.

    The ensembler would learn never to offer a new product. Hiding the figure from some of the
    products without a history shows it what a new one looks like.
    """
    as_if_new = np.random.default_rng(seed).random(len(popularity)) < _AS_IF_NEW
    as_if_new[known.candidates] = as_if_new[known.sources[known.approved]] = False
    return np.where(as_if_new, 0, popularity)


def _events(engine: Engine, holdout: Holdout, random: np.random.Generator) -> list[_Event]:
    catalog, stock, names = engine.context.catalog, engine.context.stock, engine.context.names
    grouped = holdout.held.group_by("event", maintain_order=True).agg(
        pl.col("source", "retailer_id", "client_id", "cart_ids").first(), "candidate", "approved"
    )
    chosen = random.permutation(len(grouped))[: replacement_settings(engine.context).most_examples]
    known = _partners(holdout.known) if holdout.by_pair else {}
    listed = {name: stock.shelf(name) for name in stock.retailers}
    everything = stock.shelf()
    events = []
    for _, source, retailer, client, cart, options, approved in grouped[chosen].iter_rows():
        with_retailer, with_client, with_cart, has_order = random.random(4) > _WITHOUT_CONTEXT
        question = Question(
            listed.get(retailer, everything),
            source,
            names.code(retailer) if with_retailer else 0,
            names.code(client) if with_client and has_order else 0,
            catalog.split_known(cart)[0] if cart and with_cart and has_order else (),
            known.get(source, ()),
        )
        events.append(_Event(question, options, approved))
    return events


def _are_picks(events: list[_Event]) -> bool:
    """Whether customers pick one option, rather than give a verdict on each.

    A pick says that all else was worse. A verdict says nothing of what was not shown, so many
    unshown rivals would only teach the ensembler the habits of whatever chose the options. In a
    list of judged pairs they are mostly good substitutes that nobody was asked about.
    """
    approvals = [sum(event.approved) for event in events if len(event.options) > 1]
    return approvals.count(1) > 0.8 * len(approvals) > 0.1 * len(events)


def _partners(impressions: pl.DataFrame) -> dict[int, list[int]]:
    partners = defaultdict(list)
    for source, candidate in impressions.select("source", "candidate").iter_rows():
        partners[source].append(candidate)
        partners[candidate].append(source)
    return partners


def _examples(
    engine: Engine,
    events: list[_Event],
    random: np.random.Generator,
    count: int,
    has_refusals: bool,
) -> Examples:
    queries = ReplacementQueries.of([event.question for event in events])
    offsets, proposed = engine.propose(queries)
    strangers = random.integers(len(queries.shelf.allowed), size=(len(events), _STRANGERS))
    lists, right, shown = [], [], []
    for query, (question, options, approved) in enumerate(events):
        found = random.permutation(proposed[offsets[query] : offsets[query + 1]]).tolist()
        # Every judged option tells of calibration. Approvals alone tell only of what is retrieved.
        judged = [
            (option, outcome)
            for option, outcome in zip(options, approved, strict=True)
            if has_refusals or option in found
        ]
        skipped = {question.source, *question.unavailable, *options}
        rivals = [*found[:count], *strangers[query].tolist()]
        rivals = [item for item in rivals if item not in skipped]
        lists.append([option for option, _ in judged] + rivals)
        right += [outcome for _, outcome in judged] + [False] * len(rivals)
        shown += [True] * len(judged) + [False] * len(rivals)
    candidates = Candidates.from_lists(lists)
    return Examples(
        "approval",
        candidates,
        engine.describe(queries, candidates),
        np.array(right, bool),
        np.array(shown, bool),
        queries.sources * 8 + random.integers(8, size=len(events)),  # a best seller is many groups
        np.ones(len(events)),
    )
