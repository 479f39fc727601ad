"""Fit the plugins on earlier sets, the ensembler on later ones, then the plugins on all."""

import numpy as np
import polars as pl

from recsys.catalog.stock import Shelf
from recsys.compute.arrays import Ragged
from recsys.compute.threads import in_parallel
from recsys.engine.batches import Examples
from recsys.engine.pipeline import Engine
from recsys.engine.task import Trained
from recsys.errors import TableError
from recsys.selection.history import SetHistory, SetQueries, tidied
from recsys.selection.settings import SelectionSettings

_QUESTIONS_PER_SET = 16
_QUESTIONS_AT_ONCE = 256
_ENOUGH_HELD_BACK = 1500  # sets; a small table gives up to twice the usual share to get near it


def history_of(labels: pl.DataFrame | None, seed: int) -> tuple[SetHistory, list[str]]:
    """The training sets, in order of time or else shuffled, and notes on what was left out."""
    table = tidied(labels) if labels is not None and len(labels) else None
    if labels is None or table is None or table["set_id"].n_unique() == len(table):
        problem = "no set has two different known products, so there is nothing to learn from"
        raise TableError(f"sets: {problem}. Give each item of a set a row with the same set_id.")
    ignored = [name for name in labels.columns if name not in table and labels[name].count()]
    notes = [f"{name!r} varies within sets, so it is not context" for name in ignored]
    history = SetHistory(table)
    times = history.heads["timestamp"].drop_nulls().dt.epoch("s").to_numpy()
    if 2 * len(times) > len(history):
        early, late = np.quantile(times, [0.05, 0.95])  # a stray date must not set the pace
        history.pace = float(late - early) / 86_400 / (0.9 * len(times))
    if not history.pace:
        order = np.random.default_rng(seed).permutation(len(history))[history.owners]
        history = SetHistory(table[np.argsort(order, kind="stable")])
    return history, notes


def fit(engine: Engine, history: SetHistory, shelf: Shelf) -> Trained:
    """Train every plugin. The figures are for held-back sets, each with one item hidden."""
    settings = engine.settings
    assert isinstance(settings, SelectionSettings)
    share = settings.held_back
    held = int(
        min(max(share * len(history), _ENOUGH_HELD_BACK), min(2 * share, 0.5) * len(history))
    )
    cut = int(history.items.ends[len(history) - held - 1])
    later = SetHistory(history.table[cut:], pace=history.pace)
    engine.fit(SetHistory(history.table[:cut], False, history.pace, later))

    random = np.random.default_rng(settings.seed)
    sets, given, wanted = questions(later, settings.examples, random)

    # Between one vote for each question, which favours long sets, and one for each set.
    shares = np.bincount(sets, minlength=1).clip(1) ** -0.5

    def examples_of(start: int) -> Examples:
        part = slice(start, start + _QUESTIONS_AT_ONCE)
        queries = SetQueries(
            items=given.take(part),
            excluded=given.take(part),
            shelf=shelf,
            clients=later.heads["client_id"].gather(sets[part]).to_list(),
            contexts=later.contexts(sets[part]),
        )
        candidates = engine.propose(queries)
        features = engine.describe(queries, candidates)
        right = candidates.items == wanted[part][candidates.owners]
        weights = shares[sets[part]]
        return Examples("choice", candidates, features, right, right, sets[part], weights)

    starts = range(0, max(len(sets), 1), _QUESTIONS_AT_ONCE)
    examples = Examples.joined(list(in_parallel(examples_of, starts)))
    probabilities = engine.learn(examples)
    last = given.lengths == later.items.lengths[sets] - 1
    figures = _figures(examples, probabilities, last & (given.lengths > 0))
    engine.fit(history)
    return Trained(figures)


def questions(
    history: SetHistory, most: int, random: np.random.Generator
) -> tuple[np.ndarray, Ragged, np.ndarray]:
    """Sets, some of the items of each, and one more of its items.

    Half lack only that item, as a basket to complete does. The others are cut at a random length,
    as the steps of a pre-fill are.
    """
    lengths = history.items.lengths
    sets = np.repeat(np.arange(len(history)), lengths.clip(max=_QUESTIONS_PER_SET))
    turns = np.arange(len(sets)) - np.searchsorted(sets, sets)
    chosen = np.sort(random.permutation(len(sets))[:most])
    first = random.integers(1 << 30, size=len(history))
    given, wanted = [], []
    for number, turn in zip(sets[chosen], turns[chosen], strict=True):
        items = history.items.row(number)
        hidden = (first[number] + turn * max(len(items) // _QUESTIONS_PER_SET, 1)) % len(items)
        count = len(items) - 1 if random.random() < 0.5 else random.integers(len(items))
        given.append(sorted(random.permutation(np.delete(items, hidden))[:count].tolist()))
        wanted.append(items[hidden])
    return sets[chosen], Ragged.from_lists(given), np.array(wanted, np.int32)


def _figures(examples: Examples, probabilities: np.ndarray, last: np.ndarray) -> dict[str, float]:
    """Each set counts once, over the questions that the ensembler did not learn from."""
    owners, count = examples.candidates.owners, len(examples.groups)
    if not count:
        return {}
    figures = {"candidate_recall": examples.right.sum() / count}
    judged = last & (np.bincount(owners, np.isnan(probabilities), count) == 0)
    if judged.any():
        own = np.full(count, np.nan)
        own[owners[examples.right]] = probabilities[examples.right]
        ranks = np.bincount(owners, probabilities >= own[owners], count)
        ranks = np.where(np.isnan(own), np.inf, ranks)[judged]
        weights = 1 / np.bincount(examples.groups[judged])[examples.groups[judged]]
        figures["hit_at_10"] = np.average(ranks <= 10, weights=weights)
        figures["mrr_at_10"] = np.average((ranks <= 10) / ranks, weights=weights)
    return figures
