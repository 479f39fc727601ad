"""Fit the plugins on earlier sets, the ensembler on later ones, then the plugins on all."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from recsys.compute.arrays import Ragged
from recsys.compute.threads import in_parallel
from recsys.engine.batches import Examples
from recsys.engine.pipeline import Engine
from recsys.engine.training import Trained, Trainer
from recsys.errors import TableError
from recsys.selection.history import SetHistory, tidied, without_returns
from recsys.selection.queries import SetQueries
from recsys.selection.settings import SelectionSettings

_QUESTIONS_PER_SET = 16
_QUESTIONS_AT_ONCE = 256
_ENOUGH_HELD_BACK = 1500  # sets; a small table gives up to twice the usual share to get near it


def history_of(labels: pl.DataFrame | None, seed: int) -> tuple[SetHistory, list[str]]:
    """The training sets, in order of time or else shuffled, and notes on what was left out."""
    rows = 0 if labels is None else len(labels)
    labels = None if labels is None else without_returns(labels)
    table = tidied(labels) if labels is not None and len(labels) else None
    if labels is None or table is None or table["set_id"].n_unique() == len(table):
        problem = "no set has two different known products, so there is nothing to learn from"
        raise TableError(f"sets: {problem}. Give each item of a set a row with the same set_id.")
    ignored = [name for name in labels.columns if name not in table and labels[name].count()]
    notes = [f"{name!r} varies within sets, so it is not context" for name in ignored]
    if returns := rows - len(labels):
        notes.append(f"left out {returns:,} of {rows:,} rows as returns, by their quantity")
    history = SetHistory(table)
    times = history.heads["timestamp"].drop_nulls().dt.epoch("s").to_numpy()
    if 2 * len(times) > len(history):
        early, late = np.quantile(times, [0.05, 0.95])  # a stray date must not set the pace
        history.pace = float(late - early) / 86_400 / (0.9 * len(times))
    if not history.pace:
        order = np.random.default_rng(seed).permutation(len(history))[history.owners]
        history = SetHistory(table[np.argsort(order, kind="stable")])
    return history, notes


class SelectionTrainer(Trainer[SetHistory, SetHistory]):
    """One fold: the latest sets, each asked about with an item hidden."""

    objective = "choice"

    def __init__(self, engine: Engine, settings: SelectionSettings) -> None:
        super().__init__(engine)
        self.settings = settings
        self._lacks_one = np.zeros(0, bool)  # of each example: it has all the rest of its set

    def split(self, history: SetHistory) -> Iterator[tuple[SetHistory, SetHistory]]:
        """The earlier sets and the later."""
        share = self.settings.held_back
        wanted = max(share * len(history), _ENOUGH_HELD_BACK)
        earlier = history.before_the_last(int(min(wanted, min(2 * share, 0.5) * len(history))))
        assert earlier.held_back is not None
        yield earlier, earlier.held_back

    def examples(self, held_out: SetHistory) -> Iterator[Examples]:
        """The candidates for each of `questions`."""
        engine = self.engine
        sets, given, wanted = questions(held_out, self.settings.examples, self.random)
        self._lacks_one = (given.lengths == held_out.items.lengths[sets] - 1) & (given.lengths > 0)
        # Between one vote for each question, which favours long sets, and one for each set.
        shares = np.bincount(sets, minlength=1).clip(1) ** -0.5

        def batch(start: int) -> Examples:
            part = slice(start, start + _QUESTIONS_AT_ONCE)
            queries = SetQueries(
                items=given.take(part),
                excluded=given.take(part),
                shelf=engine.context.stock.shelf(),
                clients=held_out.heads["client_id"].gather(sets[part]).to_list(),
                contexts=held_out.contexts(sets[part]),
            )
            candidates = engine.propose(queries)
            features = engine.describe(queries, candidates)
            right = candidates.items == wanted[part][candidates.owners]
            weights = shares[sets[part]]
            return Examples(self.objective, candidates, features, right, right, sets[part], weights)

        return in_parallel(batch, range(0, len(sets), _QUESTIONS_AT_ONCE))

    def validate(
        self, history: SetHistory, examples: Examples, probabilities: np.ndarray
    ) -> Trained:
        """The figures are for held-back sets, each with one item hidden."""
        return Trained(_figures(examples, probabilities, self._lacks_one))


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
    judged = last & examples.judged(probabilities)
    if judged.any():
        own = np.full(count, np.nan)
        own[owners[examples.right]] = probabilities[examples.right]
        ranks = np.bincount(owners, probabilities >= own[owners], count)
        ranks = np.where(np.isnan(own), np.inf, ranks)[judged]
        weights = 1 / np.bincount(examples.groups[judged])[examples.groups[judged]]
        figures["hit_at_10"] = np.average(ranks <= 10, weights=weights)
        figures["mrr_at_10"] = np.average((ranks <= 10) / ranks, weights=weights)
    return figures
