"""What a product is, from the words of its name: the conditioner of a line is not its shampoo."""

import numpy as np
import polars as pl

from recsys import api
from recsys.api import (
    Candidates,
    ImpressionHistory,
    Ragged,
    ReplacementQueries,
    Rule,
    Scorer,
    column_numbers,
    kernel,
    label_code,
    put,
    row_of,
)
from recsys_plugins.shared.name_words import name_words
from recsys_plugins.shared.word_kinds import (
    counts_in,
    heads_lead,
    kinds_of,
    word_counts,
    word_weights,
)

# What follows these describes the product, and does not name it.
_AFTERTHOUGHT = r"(?i)(\p{L}{3})\s*(?:[,(（【、]|\s(?:-|with|w/|for|mit|avec|con)\s|\sin\s\D).*"
# Who a product fits, as in gloves of size 8. "Size 12 oz" is an amount.
_GRADE = r"(?i)\b(?:size|stage|step|taille|größe|talla)\s*"
_GRADE += r"(\d\d?|x*[sl]|m)\b(\s*(?:fl|oz|g\b|ml|\.\d))?"
_RARITY, _TELLING = range(2)  # the columns of `word_weights`
_FOCUSED = 0.35  # a category this uniform holds substitutes whatever their names
_GRANTED = 60  # agreeing pairs, so that a category of up to thirty products counts as uniform
_NAMED = 0.12  # a lower `kind_overlap` shows that the shared word is not the kind after all
_RELATED = 0.4  # the `kind_overlap` from which a neighbour of another kind may do
_ALIKE = 0.45  # the overlap from which a product of another department may do
_HABITUAL = 3  # products of a kind, in a category that holds that kind


class ProductKind(Scorer[ReplacementQueries, ImpressionHistory], Rule):
    """The word that heads names most often and belongs most to the category is a product's kind.

    `word_overlap` leaves the brand out, so that the same thing from another brand comes before
    another thing from the same brand. `kind_overlap` weighs words by what they tell of the kind.

    As a filter it stops filler where there are no approvals to learn from. A candidate needs to
    share the kind, or a category that holds one sort of thing, or a category and telling words.
    """

    name = "product-kind"
    pipelines = ("replacement",)
    features = (
        *("same", "named_by_candidate", "named_by_source", "kind_overlap"),
        *("category_focus", "word_overlap", "other_grade"),
    )
    is_hard = False
    saved = ("active",)
    derived = (
        *("words", "weights", "kinds", "grades", "counts", "heads_lead"),
        *("leaves", "leaf_focus", "focus"),
    )

    class Options(api.Options):
        below_approvals: int = 150  # with this many the filter steps aside

    def setup(self) -> None:
        self.words = Ragged.empty()
        self.weights = np.zeros((0, 2), np.float32)  # beside `words.values`
        self.kinds = np.zeros(0, np.int32)  # 0 for a name without words
        self.grades = np.zeros(0, np.int32)  # 0 for none
        self.counts = np.zeros((0, 0), np.float32)
        self.heads_lead = False
        self.leaves, self.leaf_focus = np.zeros(0, np.int32), np.zeros(0)
        self.focus = np.zeros(0, np.float32)  # of each product's category
        self.active = True

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        names, leaves = products["name"], self.catalog.leaves[rows]
        words = name_words(names, products["brand"])
        leading = name_words(names.str.replace(_AFTERTHOUGHT, "$1"), products["brand"])
        shelves = name_words(products["category"])
        is_training = not len(self.counts)
        if is_training:
            self.heads_lead = heads_lead(leading, shelves)
        places = leading.starts if self.heads_lead else leading.ends - 1
        heads = np.append(leading.values, 0)[np.where(leading.lengths > 0, places, -1)]
        if is_training:
            self.counts = word_counts(
                words, heads, leaves, 1 << (2 * len(words.values)).bit_length()
            )

        added = len(self.weights) + np.arange(len(words.values))
        weights = word_weights(words.values, self.counts, len(self.catalog))
        self.words, self.weights = self.words.put(rows, words), put(self.weights, added, weights)
        self.kinds = put(
            self.kinds,
            rows,
            kinds_of(words, heads, shelves, leaves, self.counts, len(self.catalog)),
        )
        stated = names.str.extract_groups(_GRADE).struct.unnest().rows()
        grades = [0 if unit else label_code(grade) for grade, unit in stated]
        self.grades = put(self.grades, rows, grades)
        if is_training:
            self.leaves, self.leaf_focus = _focus(leaves, self.kinds)
        places = np.searchsorted(self.leaves, leaves).clip(max=len(self.leaves) - 1)
        focus = np.where(self.leaves[places] == leaves, self.leaf_focus[places], 1)  # 1 if new
        self.focus = put(self.focus, rows, focus * (leaves != 0))

    def fit(self, history: ImpressionHistory) -> None:
        self.active = history.all_approvals < self.options.below_approvals

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        names = (self.words, self.weights, self.kinds, self.grades)
        return _compare(names, self.catalog.leaves, self.focus, queries.sources, *candidates)

    def keep(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        if not self.active:
            return np.ones(len(candidates.items), bool)
        features = self.score(queries, candidates)
        enough = np.where(features[:, _COLUMNS.kind_overlap] >= _RELATED, 0, _FOCUSED)
        is_named = (
            features[:, _COLUMNS.named_by_candidate] * features[:, _COLUMNS.kind_overlap] > _NAMED
        )
        return is_named | (features[:, _COLUMNS.category_focus] > enough)

    def are_alike(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        """Whether each is the source's kind of product, on a shelf that holds that kind."""
        kinds = self.kinds[queries.sources[candidates.owners]]
        alike = counts_in(kinds, self.catalog.leaves[candidates.items], self.counts) >= _HABITUAL
        features = self.score(queries, candidates.where(alike))
        named = features[:, _COLUMNS.named_by_candidate] * features[:, _COLUMNS.named_by_source]
        overlap = (features[:, _COLUMNS.kind_overlap] + features[:, _COLUMNS.word_overlap]) / 2
        alike[alike] = (named > 0) & (overlap >= _ALIKE)
        return alike


_COLUMNS = column_numbers(ProductKind.features)


def _focus(leaves: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each category, and the root of the chance that two of its products are of one kind."""
    distinct, groups, sizes = np.unique(leaves, return_inverse=True, return_counts=True)
    pairs, repeats = np.unique(groups << 32 | kinds, return_counts=True)
    agreeing = np.bincount(pairs >> 32, repeats * (repeats - 1.0))
    return distinct, np.sqrt((agreeing + _GRANTED) / (sizes * (sizes - 1.0) + _GRANTED))


@kernel
def _compare(
    names: tuple,
    leaves: np.ndarray,
    focus: np.ndarray,
    sources: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    words, weights, kinds, grades = names
    columns = np.zeros((len(items), len(_COLUMNS)), np.float32)
    for query in range(len(sources)):
        source = sources[query]
        ours = row_of(words, source)
        rarity = telling = 1e-9
        for word in range(words.starts[source], words.ends[source]):
            rarity, telling = rarity + weights[word, _RARITY], telling + weights[word, _TELLING]
        for at in range(offsets[query], offsets[query + 1]):
            item = items[at]
            shared_rarity = shared_telling = their_rarity = their_telling = 1e-12
            for theirs in range(words.starts[item], words.ends[item]):
                word, found = words.values[theirs], False
                for own in ours:
                    found |= own == word
                their_rarity += weights[theirs, _RARITY]
                their_telling += weights[theirs, _TELLING]
                if found:
                    shared_rarity += weights[theirs, _RARITY]
                    shared_telling += weights[theirs, _TELLING]
                    if word == kinds[source]:
                        columns[at, _COLUMNS.named_by_candidate] = 1
                    if word == kinds[item]:
                        columns[at, _COLUMNS.named_by_source] = 1
            if shared_rarity > 1e-9:
                columns[at, _COLUMNS.word_overlap] = min(
                    1, 2 * shared_rarity / (rarity + their_rarity)
                )
                columns[at, _COLUMNS.kind_overlap] = min(
                    1, shared_telling / np.sqrt(telling * their_telling)
                )
            columns[at, _COLUMNS.same] = kinds[source] == kinds[item] != 0
            columns[at, _COLUMNS.other_grade] = 0 != grades[source] != grades[item] != 0
            if leaves[source] == leaves[item]:
                columns[at, _COLUMNS.category_focus] = focus[source]
    return columns
