"""Which differences people put up with: another colour, but not the refill for the bottle."""

import numpy as np
import polars as pl
from pydantic import PositiveFloat, PositiveInt

from recsys import api
from recsys.api import (
    Candidates,
    ImpressionHistory,
    Ragged,
    ReplacementQueries,
    Scorer,
    column_numbers,
    kernel,
    row_of,
)
from recsys_plugins.shared.name_words import name_words

_MOST_WORDS = 256  # that two names differ in
_LEAST_STEPS = 60_000  # a few judged pairs are gone through many times
_MOST_EPOCHS = 15
_LIKENESS, _ROOT, _BIAS = range(-3, 0)  # the last places among the weights


class Differences(Scorer[ReplacementQueries, ImpressionHistory]):
    """A logistic model of approval, with a weight for each word that only one of two names has.

    `verdict` is what those words add to the log-odds, beyond how alike the names are. It is
    unknown unless there were both approvals and refusals to learn from.
    """

    name = "differences"
    pipelines = ("replacement",)
    features = ("verdict", "worst")
    saved = ("weights",)
    derived = ("words",)

    class Options(api.Options):
        least_labels: PositiveInt = 30  # of approvals, and of refusals
        most_pairs: PositiveInt = 200_000
        learning_rate: PositiveFloat = 0.1

    def setup(self) -> None:
        self.words = Ragged.empty()
        self.weights = np.zeros(0, np.float32)  # by a word's low bits

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        self.words = self.words.put(rows, _distinct(name_words(products["name"])))

    def fit(self, history: ImpressionHistory) -> None:
        approved = history.approved
        self.weights = np.zeros(0, np.float32)
        if min(approved.sum(), (~approved).sum()) < self.options.least_labels:
            return
        random = np.random.default_rng(self.context.settings.seed)
        chosen = random.permutation(len(approved))[: self.options.most_pairs]
        epochs = int(np.clip(_LEAST_STEPS // len(chosen), 1, _MOST_EPOCHS))
        order = np.concatenate([random.permutation(chosen) for _ in range(epochs)])
        pairs = (history.sources[order], history.candidates[order], approved[order])
        self.weights = _fitted(self.words, *pairs, 1 << 18, self.options.learning_rate)

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        if not len(self.weights):
            return np.full((len(candidates.items), len(self.features)), np.nan, np.float32)
        return _verdicts(self.words, self.weights, queries.sources, *candidates)


_COLUMNS = column_numbers(Differences.features)


def _distinct(words: Ragged) -> Ragged:
    """Each row sorted, without repeats."""
    owners = np.repeat(np.arange(words.size), words.lengths)
    keys = np.unique(owners << 32 | words.values)
    return Ragged.from_groups(keys >> 32, (keys & 0xFFFFFFFF).astype(np.int32), words.size)


@kernel
def _unshared(first: np.ndarray, second: np.ndarray, mask: int, places: np.ndarray) -> int:
    """Fill `places` with the low bits of the words that only one of two sorted rows has."""
    ours = theirs = filled = 0
    while (ours < len(first) or theirs < len(second)) and filled < len(places):
        if theirs == len(second) or (ours < len(first) and first[ours] < second[theirs]):
            places[filled], filled, ours = first[ours] & mask, filled + 1, ours + 1
        elif ours == len(first) or second[theirs] < first[ours]:
            places[filled], filled, theirs = second[theirs] & mask, filled + 1, theirs + 1
        else:
            ours, theirs = ours + 1, theirs + 1
    return filled


@kernel
def _fitted(
    words: Ragged,
    sources: np.ndarray,
    items: np.ndarray,
    approved: np.ndarray,
    buckets: int,
    rate: float,
) -> np.ndarray:
    """AdaGrad. The weights on the names' likeness keep the words from having to explain that."""
    weights, squares = np.zeros(buckets + 3, np.float32), np.ones(buckets + 3, np.float32)
    places = np.empty(_MOST_WORDS, np.int64)
    for pair in range(len(sources)):
        first, second = row_of(words, sources[pair]), row_of(words, items[pair])
        count = _unshared(first, second, buckets - 1, places)
        likeness = 1 - count / max(len(first) + len(second), 1)
        dense = ((_LIKENESS, likeness), (_ROOT, np.sqrt(likeness)), (_BIAS, 1.0))
        logit = 0.0
        for place in places[:count]:
            logit += weights[place]
        for place, value in dense:
            logit += weights[place] * value
        error = 1 / (1 + np.exp(-logit)) - approved[pair]
        for place in places[:count]:
            squares[place] += error**2
            weights[place] -= rate * error / np.sqrt(squares[place])
        for place, value in dense:
            squares[place] += (error * value) ** 2
            weights[place] -= 10 * rate * error * value / np.sqrt(squares[place])
    return weights[:buckets].copy()


@kernel
def _verdicts(
    words: Ragged, weights: np.ndarray, sources: np.ndarray, offsets: np.ndarray, items: np.ndarray
) -> np.ndarray:
    columns = np.empty((len(items), len(_COLUMNS)), np.float32)
    places = np.empty(_MOST_WORDS, np.int64)
    for query in range(len(sources)):
        first = row_of(words, sources[query])
        for at in range(offsets[query], offsets[query + 1]):
            total = worst = np.float32(0)
            count = _unshared(first, row_of(words, items[at]), len(weights) - 1, places)
            for place in places[:count]:
                total, worst = total + weights[place], min(worst, weights[place])
            columns[at, _COLUMNS.verdict], columns[at, _COLUMNS.worst] = total, worst
    return columns
