"""Learned weights for the words that differ, alone and in pairs, such as "retail" with "box"."""

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from recsys import api
from recsys.api import (
    Candidates,
    OfferHistory,
    OfferQueries,
    Retriever,
    Scorer,
    Shelf,
    column_numbers,
    kernel,
    mixed,
)
from recsys_plugins.shared.scaling import scaling_of, standardised
from recsys_plugins.shared.wording.alignments import (
    LOOSE,
    NAME_LOOSE,
    Alignments,
    aligned,
    words_at,
)
from recsys_plugins.shared.wording.pieces import ALONE

_MOST_CLUES = 256  # of one candidate


class WordPairs(Scorer[OfferQueries, OfferHistory]):
    """A sparse linear model of the words that one side lacks, and of what the other has instead."""

    name = "word-pairs"
    pipelines = ("matching",)
    features = ("singles", "pairs", "category", "merchant")
    saved = portable = ("weights",)

    class Options(api.Options):
        retriever: str = "lexical"  # proposes the rivals that it learns against
        beside: list[str] = ["lexical", "codes"]  # scorers that use no labels; it learns the rest
        most_offers: PositiveInt = 100_000
        epochs: PositiveInt = 2
        learning_rate: PositiveFloat = 0.2

    def setup(self) -> None:
        self.retriever: Retriever = self.context.plugin(self.options.retriever, Retriever)
        self.beside: list[Scorer] = [
            self.context.plugin(each, Scorer) for each in self.options.beside
        ]
        self.weights = np.zeros(1, np.float32)

    def fit(self, history: OfferHistory) -> None:
        latest = slice(-self.options.most_offers, None)
        offers = history.products[latest]
        if not len(offers):
            self.weights = np.zeros(1, np.float32)
            return
        queries = history.queries(latest)
        queries.shelf = Shelf(self.catalog.alive, self.catalog.prices)
        candidates = self.retriever.retrieve(queries, 6)
        dense = np.hstack([each.score(queries, candidates) for each in self.beside])
        dense = standardised(dense, scaling_of(dense))
        right = candidates.items == offers[candidates.owners]
        random = np.random.default_rng(self.context.settings.seed)
        order = np.concatenate(
            [random.permutation(len(offers)) for _ in range(self.options.epochs)]
        )
        self.weights = np.zeros(1 << int(np.clip(np.log2(len(offers)) + 5, 12, 20)), np.float32)
        alignments: Alignments = aligned(queries, candidates, self.catalog)
        labels = (queries.merchants, self.catalog.leaves)
        rate = self.options.learning_rate
        _learn(*candidates, alignments, *labels, dense, right, order, rate, self.weights)

    def score(self, queries: OfferQueries, candidates: Candidates) -> np.ndarray:
        alignments = aligned(queries, candidates, self.catalog)
        return _score(*candidates, alignments, queries.merchants, self.catalog.leaves, self.weights)


_COLUMNS = column_numbers(WordPairs.features)


@kernel
def _clues(
    alignments: Alignments,
    query: int,
    position: int,
    merchant: int,
    category: int,
    clues: np.ndarray,
) -> int:
    """List hashes of what sets a candidate apart from its offer, each with its feature's number."""
    words, offers, names, masks = alignments
    offer, name = words_at(words, offers, query), words_at(words, names, position)
    shared, name_shared, count = masks[position, LOOSE], masks[position, NAME_LOOSE], 0
    for at in range(len(offer)):
        word = np.int64(offer[at, ALONE])
        clues[count] = mixed(word << 1 | shared >> at & 1) << 2 | _COLUMNS.singles
        clues[count + 1] = mixed(word << 32 | category) << 2 | _COLUMNS.category
        count += 1 + (category != 0)
    for name_at in range(len(name)):
        if count + len(offer) + 2 >= len(clues):
            break
        word, is_shared = np.int64(name[name_at, ALONE]), name_shared >> name_at & 1
        clues[count] = mixed((word << 1 | is_shared) + merchant) << 2 | _COLUMNS.merchant
        count += merchant != 0
        if is_shared:
            continue
        clues[count] = mixed(~word) << 2 | _COLUMNS.singles
        count += 1
        for at in range(len(offer)):
            clues[count] = mixed(word << 31 ^ offer[at, ALONE]) << 2 | _COLUMNS.pairs
            count += not shared >> at & 1
    return count


@kernel
def _score(
    offsets: np.ndarray,
    items: np.ndarray,
    alignments: Alignments,
    merchants: np.ndarray,
    categories: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    features, clues = (
        np.zeros((len(items), len(_COLUMNS)), np.float32),
        np.empty(_MOST_CLUES, np.int64),
    )
    for query in range(len(offsets) - 1):
        for position in range(offsets[query], offsets[query + 1]):
            category = categories[items[position]]
            for at in range(_clues(alignments, query, position, merchants[query], category, clues)):
                features[position, clues[at] & 3] += weights[clues[at] >> 2 & len(weights) - 1]
    return features


@kernel
def _learn(
    offsets: np.ndarray,
    items: np.ndarray,
    alignments: Alignments,
    merchants: np.ndarray,
    categories: np.ndarray,
    dense: np.ndarray,
    right: np.ndarray,
    order: np.ndarray,
    rate: float,
    weights: np.ndarray,
) -> None:
    """Adagrad on a softmax over each offer's candidates and "none", whose logit is 0."""
    most, width = np.diff(offsets).max(), dense.shape[1]
    clues, counts = np.empty((most, _MOST_CLUES), np.int64), np.empty(most, np.int64)
    odds, squares = np.empty(most), np.ones(len(weights), np.float32)
    line, line_squares = np.zeros(width + 1), np.ones(width + 1)  # for `dense`, then a bias
    for query in order:
        first, size = offsets[query], offsets[query + 1] - offsets[query]
        for rank in range(size):
            category = categories[items[first + rank]]
            counts[rank] = _clues(
                alignments, query, first + rank, merchants[query], category, clues[rank]
            )
            logit = line[width]
            for column in range(width):
                logit += line[column] * dense[first + rank, column]
            for at in range(counts[rank]):
                clues[rank, at] = clues[rank, at] >> 2 & len(weights) - 1
                logit += weights[clues[rank, at]]
            odds[rank] = np.exp(np.minimum(logit, 30))
        total = 1 + odds[:size].sum()
        for rank in range(size):
            error = odds[rank] / total - right[first + rank]
            for column in range(width + 1):
                value = dense[first + rank, column] if column < width else 1
                _step(line, line_squares, column, error * value, 3 * rate)
            for at in range(counts[rank] if abs(error) > 0.01 else 0):
                _step(weights, squares, clues[rank, at], error, rate)


@kernel
def _step(weights: np.ndarray, squares: np.ndarray, at: int, slope: float, rate: float) -> None:
    squares[at] += slope * slope
    weights[at] -= rate * slope / np.sqrt(squares[at])
