"""What a product is, in one word of its name: the conditioner of a line is not its shampoo."""

import numpy as np
import polars as pl

from recsys import api
from recsys.api import Candidates, Filter, History, Ragged, Scorer, kernel, put, row_of
from recsys.replacement.queries import ReplacementQueries
from recsys.text.normalise import normalise_all
from recsys.text.tokens import END, NUMERIC, START, mixed, split_tokens, token_table

# What follows these describes the product, and does not name it.
_AFTERTHOUGHT = r"(?i)(\p{L}{3})\s*(?:[,(]|\s(?:-|with|w/|for|mit|avec|con)\s|\sin\s\D).*"
_ANYWHERE, _LAST, _IN_CATEGORY = range(3)  # how often a word is seen
_FOCUSED = 0.25  # a category this uniform holds substitutes whatever their names
_SAME, _NAMED_BY_CANDIDATE, _NAMED_BY_SOURCE, _FOCUS = range(4)


class ProductKind(Scorer, Filter):
    """The word that ends names most often and belongs most to the category is the product's kind.

    As a filter it stops filler where there are no approvals to learn from. A candidate needs to
    share the kind, or a category that holds one sort of thing, or a category and another word.
    """

    name = "product-kind"
    pipelines = ("replacement",)
    features = ("same", "named_by_candidate", "named_by_source", "category_focus")
    saved = ("words", "kinds", "counts", "focus", "active")

    class Options(api.Options):
        below_approvals: int = 150  # with this many the filter steps aside

    def setup(self) -> None:
        self.words = Ragged.empty()
        self.kinds = np.zeros(0, np.int32)  # 0 for a name without words
        self.counts = np.zeros((0, 3), np.int32)  # by a hash's low bits
        self.focus = np.zeros(0, np.float32)  # of each product's category
        self.active = True

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        words = _words(products["name"], products["brand"])
        leading = _words(products["name"].str.replace(_AFTERTHOUGHT, "$1"), products["brand"])
        leaves, is_training = self.catalog.leaves[rows], not len(self.counts)
        if is_training:
            self.counts = _count(words, leading, leaves, 1 << (2 * len(words.values)).bit_length())
        self.words = self.words.put(rows, words)
        self.kinds = put(self.kinds, rows, _kinds(words, leading, leaves, self.counts))
        if is_training:
            self.focus = _focus(leaves, self.kinds)
        else:
            self.focus = put(self.focus, rows, self._known_focus(rows, leaves))

    def fit(self, history: History) -> None:
        self.active = int(history.table["approved"].sum()) < self.options.below_approvals

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        products = (self.words, self.kinds, self.focus, self.catalog.leaves)
        return _compare(*products, queries.sources, *candidates)

    def keep(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        if not self.active:
            return np.ones(len(candidates.items), bool)
        features = self.score(queries, candidates)
        return _related(features, self.words, queries.sources, *candidates)

    def _known_focus(self, rows: np.ndarray, leaves: np.ndarray) -> list[float]:
        """That of another product in the category. A new category is taken to be uniform."""
        others = self.catalog.leaves[: len(self.focus)].copy()
        others[rows[rows < len(others)]] = 0
        alike = np.flatnonzero(np.isin(others, leaves))
        known = dict(zip(others[alike].tolist(), self.focus[alike].tolist(), strict=True))
        return [known.get(leaf, 1.0) if leaf else 0.0 for leaf in leaves.tolist()]


def _words(names: pl.Series, brands: pl.Series) -> Ragged:
    texts = (normalise_all(column.to_list()) for column in (names, brands))
    return Ragged.from_offsets(*_stems(*texts))


def _focus(leaves: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """The root of the chance that two products of a category are one kind. Small ones are high."""
    _, groups, sizes = np.unique(leaves, return_inverse=True, return_counts=True)
    pairs, repeats = np.unique(groups << 32 | kinds, return_counts=True)
    agreeing = np.bincount(pairs >> 32, repeats * (repeats - 1.0))
    focus = np.sqrt((agreeing + 60) / (sizes * (sizes - 1.0) + 60))
    return (focus[groups] * (leaves != 0)).astype(np.float32)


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
def _has(words: Ragged, row: int, word: int) -> bool:
    found = False
    for at in range(words.starts[row], words.ends[row]):
        found |= words.values[at] == word
    return found


@kernel
def _compare(
    words: Ragged,
    kinds: np.ndarray,
    focus: np.ndarray,
    leaves: np.ndarray,
    sources: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    columns = np.empty((len(items), 4), np.float32)
    for query in range(len(sources)):
        source = sources[query]
        for at in range(offsets[query], offsets[query + 1]):
            item = items[at]
            columns[at, _SAME] = kinds[source] == kinds[item] != 0
            columns[at, _NAMED_BY_CANDIDATE] = _has(words, item, kinds[source])
            columns[at, _NAMED_BY_SOURCE] = _has(words, source, kinds[item])
            columns[at, _FOCUS] = focus[source] if leaves[source] == leaves[item] else 0
    return columns


@kernel
def _related(
    features: np.ndarray, words: Ragged, sources: np.ndarray, offsets: np.ndarray, items: np.ndarray
) -> np.ndarray:
    related = np.empty(len(items), np.bool_)
    for query in range(len(sources)):
        for at in range(offsets[query], offsets[query + 1]):
            focus = features[at, _FOCUS]
            related[at] = features[at, _NAMED_BY_CANDIDATE] > 0 or focus >= _FOCUSED
            if focus > 0 and not related[at]:
                for word in row_of(words, sources[query]):
                    related[at] |= _has(words, items[at], word)
    return related
