"""What a product is, in one word of its name: the conditioner of a line is not its shampoo."""

import numpy as np
import polars as pl

from recsys import api
from recsys.api import (
    END,
    NUMERIC,
    START,
    Candidates,
    ImpressionHistory,
    Ragged,
    ReplacementQueries,
    Rule,
    Scorer,
    column_numbers,
    kernel,
    label_code,
    mixed,
    normalise_all,
    put,
    row_of,
    split_tokens,
    token_table,
)

# What follows these describes the product, and does not name it.
_AFTERTHOUGHT = r"(?i)(\p{L}{3})\s*(?:[,(]|\s(?:-|with|w/|for|mit|avec|con)\s|\sin\s\D).*"
# Who a product fits, as in nappies of size 3 or formula of stage 2. "Size 12 oz" is an amount.
_GRADE = r"(?i)\b(?:size|stage|step|taille|größe|talla)\s*"
_GRADE += r"(\d\d?|x*[sl]|m)\b(\s*(?:fl|oz|g\b|ml|\.\d))?"
_ANYWHERE, _LAST, _IN_CATEGORY = range(3)  # how often a word is seen
_FOCUSED = 0.25  # a category this uniform holds substitutes whatever their names
_GRANTED = 60  # agreeing pairs, so that a category of up to thirty products counts as uniform


class ProductKind(Scorer[ReplacementQueries, ImpressionHistory], Rule):
    """The word that ends names most often and belongs most to the category is the product's kind.

    `word_overlap` leaves the brand out, so that the same thing from another brand comes before
    another thing from the same brand.

    As a filter it stops filler where there are no approvals to learn from. A candidate needs to
    share the kind, or a category that holds one sort of thing, or a category and another word.
    """

    name = "product-kind"
    pipelines = ("replacement",)
    features = (
        *("same", "named_by_candidate", "named_by_source"),
        *("category_focus", "word_overlap", "other_grade"),
    )
    is_hard = False
    saved = ("active",)
    derived = ("words", "rarities", "kinds", "grades", "counts", "leaves", "leaf_focus", "focus")

    class Options(api.Options):
        below_approvals: int = 150  # with this many the filter steps aside

    def setup(self) -> None:
        self.words = Ragged.empty()
        self.rarities = np.zeros(0, np.float32)  # beside `words.values`
        self.kinds = np.zeros(0, np.int32)  # 0 for a name without words
        self.grades = np.zeros(0, np.int32)  # 0 for none
        self.counts = np.zeros((0, 3), np.int32)  # by a hash's low bits
        self.leaves, self.leaf_focus = np.zeros(0, np.int32), np.zeros(0)
        self.focus = np.zeros(0, np.float32)  # of each product's category
        self.active = True

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        words = _words(products["name"], products["brand"])
        leading = _words(products["name"].str.replace(_AFTERTHOUGHT, "$1"), products["brand"])
        leaves, is_training = self.catalog.leaves[rows], not len(self.counts)
        if is_training:
            self.counts = _count(words, leading, leaves, 1 << (2 * len(words.values)).bit_length())
        added = len(self.rarities) + np.arange(len(words.values))
        rarities = _rarities(words.values, self.counts, len(self.catalog))
        self.words, self.rarities = self.words.put(rows, words), put(self.rarities, added, rarities)
        self.kinds = put(self.kinds, rows, _kinds(words, leading, leaves, self.counts))
        stated = products["name"].str.extract_groups(_GRADE).struct.unnest().rows()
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
        kinds = (self.kinds, self.grades, self.focus, self.catalog.leaves)
        return _compare((self.words, self.rarities), kinds, queries.sources, *candidates)

    def keep(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        if not self.active:
            return np.ones(len(candidates.items), bool)
        features = self.score(queries, candidates)
        enough = np.where(features[:, _COLUMNS.word_overlap] > 0, 0, _FOCUSED)
        return (features[:, _COLUMNS.named_by_candidate] > 0) | (
            features[:, _COLUMNS.category_focus] > enough
        )


_COLUMNS = column_numbers(ProductKind.features)


def _words(names: pl.Series, brands: pl.Series) -> Ragged:
    texts = (normalise_all(column.to_list()) for column in (names, brands))
    return Ragged.from_offsets(*_stems(*texts))


def _focus(leaves: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each category, and the root of the chance that two of its products are of one kind."""
    distinct, groups, sizes = np.unique(leaves, return_inverse=True, return_counts=True)
    pairs, repeats = np.unique(groups << 32 | kinds, return_counts=True)
    agreeing = np.bincount(pairs >> 32, repeats * (repeats - 1.0))
    return distinct, np.sqrt((agreeing + _GRANTED) / (sizes * (sizes - 1.0) + _GRANTED))


@kernel
def _stem(text: np.ndarray, start: int, end: int) -> int:
    """One positive hash for a word and its plural."""
    end -= end - start > 3 and text[end - 1] == ord("s")
    end -= end - start > 3 and text[end - 1] == ord("e")
    state = 0x811C9DC5
    for at in range(start, end):
        state = (state ^ (ord("i") if text[at] == ord("y") else text[at])) * 0x100000001B3
    return mixed(state) | 1 << 30


@kernel
def _stems(names: Ragged, brands: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """Each name's words, without the brand's, numbers, and short words that follow a number."""
    offsets, stems = (
        np.zeros(len(names.starts) + 1, np.int64),
        np.empty(len(names.values), np.int32),
    )
    tokens, brand_tokens, filled = token_table(), token_table(), 0
    for row in range(len(names.starts)):
        name, brand = row_of(names, row), row_of(brands, row)
        brand_count = split_tokens(brand, brand_tokens)
        for at in range(split_tokens(name, tokens)):
            start, end = tokens[at, START], tokens[at, END]
            skip = tokens[at, NUMERIC] or end - start < (4 if at and tokens[at - 1, NUMERIC] else 3)
            stems[filled] = _stem(name, start, end)
            for other in brand_tokens[:brand_count]:
                skip |= _stem(brand, other[START], other[END]) == stems[filled]
            filled += not skip
        offsets[row + 1] = filled
    return offsets, stems[:filled].copy()


@kernel
def _count(words: Ragged, leading: Ragged, leaves: np.ndarray, buckets: int) -> np.ndarray:
    counts, mask = np.zeros((buckets, 3), np.int32), buckets - 1
    for row in range(len(leaves)):
        for word in row_of(words, row):
            counts[word & mask, _ANYWHERE] += 1
            counts[mixed(word + leaves[row]) & mask, _IN_CATEGORY] += 1
        for word in row_of(leading, row)[-1:]:
            counts[word & mask, _LAST] += 1
    return counts


@kernel
def _kinds(words: Ragged, leading: Ragged, leaves: np.ndarray, counts: np.ndarray) -> np.ndarray:
    kinds, mask = np.zeros(len(leaves), np.int32), len(counts) - 1
    for row in range(len(leaves)):
        lead, best = row_of(leading, row), 0.0
        for word in row_of(words, row):
            seen = counts[word & mask, _ANYWHERE] + 2
            here = min(counts[mixed(word + leaves[row]) & mask, _IN_CATEGORY], seen) + 0.5
            worth = (counts[word & mask, _LAST] + 0.3) / seen * np.sqrt(here / seen) * here**0.15
            worth *= 2 if len(lead) and word == lead[-1] else 1
            if worth > best:
                kinds[row], best = word, worth
    return kinds


@kernel
def _rarities(words: np.ndarray, counts: np.ndarray, products: int) -> np.ndarray:
    """Each word's inverse document frequency."""
    rarities = np.empty(len(words), np.float32)
    for at, word in enumerate(words):
        rarities[at] = np.log(2 + products / (1 + counts[word & (len(counts) - 1), _ANYWHERE]))
    return rarities


@kernel
def _compare(
    names: tuple, kinds: tuple, sources: np.ndarray, offsets: np.ndarray, items: np.ndarray
) -> np.ndarray:
    ((starts, ends, words), rarities), (kind, grades, focus, leaves) = names, kinds
    columns = np.zeros((len(items), len(_COLUMNS)), np.float32)
    for query in range(len(sources)):
        source = sources[query]
        wanted = rarities[starts[source] : ends[source]].sum()
        for at in range(offsets[query], offsets[query + 1]):
            item, shared, total = items[at], 0.0, wanted + 1e-9
            for theirs in range(starts[item], ends[item]):
                found = False
                for ours in range(starts[source], ends[source]):
                    found |= words[ours] == words[theirs]
                shared, total = shared + found * rarities[theirs], total + rarities[theirs]
                if found and words[theirs] == kind[source]:
                    columns[at, _COLUMNS.named_by_candidate] = 1
                if found and words[theirs] == kind[item]:
                    columns[at, _COLUMNS.named_by_source] = 1
            columns[at, _COLUMNS.same] = kind[source] == kind[item] != 0
            columns[at, _COLUMNS.category_focus] = (
                focus[source] if leaves[source] == leaves[item] else 0
            )
            columns[at, _COLUMNS.word_overlap] = min(1, 2 * shared / total)
            columns[at, _COLUMNS.other_grade] = 0 != grades[source] != grades[item] != 0
    return columns
