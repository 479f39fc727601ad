"""The ensembler's training lists: each held-back event's options among the engine's candidates."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import polars as pl

from recsys.compute.progress import track
from recsys.compute.threads import in_parallel
from recsys.engine.batches import Candidates, Examples, Features
from recsys.engine.pipeline import Engine
from recsys.replacement.holdout import Holdout
from recsys.replacement.queries import Question, ReplacementQueries, by_shelf, party_code
from recsys.replacement.settings import settings_of

_BATCH = 256
# Requests may lack a retailer, a client or a cart, so these shares of the examples must too.
_WITHOUT_CONTEXT = (0.1, 0.15, 0.25)
_STRANGERS = 3  # random products per list, so that the unrelated are known to be bad
_RIVALS_OF_A_VERDICT = 4


class _Event(NamedTuple):
    question: Question
    options: list[int]
    approved: list[bool]


def no_examples(engine: Engine) -> Examples:
    names, flags = engine.feature_names, np.zeros(0, bool)
    features = Features(names, np.zeros((0, len(names)), np.float32))
    nothing = Candidates.from_lists([])
    return Examples("approval", nothing, features, flags, flags, np.zeros(0, int), np.zeros(0))


def examples_of(engine: Engine, holdout: Holdout, random: np.random.Generator) -> Examples:
    """The engine's plugins must have been fitted to `holdout.known` alone."""
    events = _events(engine, holdout, random)
    has_refusals = not holdout.held["approved"].all()
    rivals = settings_of(engine.context).rivals
    if has_refusals and not _are_picks(events):
        rivals = min(rivals, _RIVALS_OF_A_VERDICT)
    batches = []
    for group in by_shelf(enumerate(event.question for event in events)):
        own = [events[number] for number in group]
        batches += [own[start : start + _BATCH] for start in range(0, len(own), _BATCH)]
    seeded = list(zip(batches, random.spawn(len(batches)), strict=True))
    parts = in_parallel(lambda job: _examples(engine, *job, rivals, has_refusals), seeded)
    return Examples.joined([no_examples(engine), *track(parts, "Describing held-back events")])


def _events(engine: Engine, holdout: Holdout, random: np.random.Generator) -> list[_Event]:
    catalog, stock = engine.context.catalog, engine.context.stock
    grouped = holdout.held.group_by("event", maintain_order=True).agg(
        pl.col("source", "retailer_id", "client_id", "cart_ids").first(), "candidate", "approved"
    )
    chosen = random.permutation(len(grouped))[: settings_of(engine.context).most_examples]
    known = _partners(holdout.known) if holdout.by_pair else {}
    listed = {name: stock.shelf(name) for name in stock.retailers}
    everything = stock.shelf()
    events = []
    for _, source, retailer, client, cart, options, approved in grouped[chosen].iter_rows():
        with_retailer, with_client, with_cart = random.random(3) > _WITHOUT_CONTEXT
        question = Question(
            listed.get(retailer, everything),
            source,
            party_code(retailer) if with_retailer else 0,
            party_code(client) if with_client else 0,
            catalog.split_known(cart)[0] if cart and with_cart else (),
            known.get(source, ()),
        )
        events.append(_Event(question, options, approved))
    return events


def _are_picks(events: list[_Event]) -> bool:
    """Whether customers pick one option, rather than give a verdict on each.

    A pick says that all else was worse. A verdict says nothing of what was not shown, so many
    unshown rivals would only teach the ensembler the habits of whatever chose the options.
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


def figures_of(examples: Examples, probabilities: np.ndarray) -> dict[str, float]:
    """How well the held-out probabilities of judged options fit their outcomes."""
    judged = examples.shown & ~np.isnan(probabilities)
    outcomes, chances = examples.right[judged], probabilities[judged]
    figures = {"held_back_events": float(len(examples.groups))}
    if outcomes.any() and not outcomes.all():
        gaps = np.bincount((chances * 10).astype(int).clip(max=9), chances - outcomes)
        figures["calibration_error"] = np.abs(gaps).sum() / len(chances)
        figures["brier"] = np.mean((chances - outcomes) ** 2)
    return figures
