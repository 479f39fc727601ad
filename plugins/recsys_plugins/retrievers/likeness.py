"""How like a set's items a product is. This needs no history, so it serves new products."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from pydantic import PositiveInt

from recsys import api
from recsys.api import (
    Candidates,
    Ragged,
    Retriever,
    Scorer,
    SetHistory,
    SetQueries,
    column_numbers,
    expected_counts,
    kernel,
    put,
    row_of,
    terms_of,
)
from recsys_plugins.shared.sparse_scores import slots, spread, strongest


class Likeness(Retriever[SetQueries, SetHistory], Scorer[SetQueries, SetHistory]):
    """Shared words, brand and category, and a similar price."""

    name = "likeness"
    pipelines = ("selection",)
    features = (
        "nearest",  # the cosine of its name and the most alike item's
        "names",  # the sum of those cosines
        "nearest_elsewhere",  # among items of other categories
        "same_brand",
        "same_category",
        "same_parent",
        "price_gap",
        "price",
    )
    saved = ("appeal",)
    derived = ("words", "rarity", "norms", "holders", "weights")

    class Options(api.Options):
        depth: PositiveInt = 100  # the products that are proposed for each word

    def setup(self) -> None:
        self.words = Ragged.empty()  # of each product
        self.rarity = np.zeros(0, np.float32)  # squared inverse document frequency, by bucket
        self.appeal = np.zeros(0, np.float32)  # of each trained product, by how often it is chosen
        self.norms = np.zeros(0, np.float32)  # what makes a product's vector of unit length
        self.holders, self.weights = Ragged.empty(), np.zeros(0, np.float32)  # of each word
        self._replaced = 0

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        words = terms_of(self.catalog.texts.take(rows), grams=False)
        buckets = len(self.rarity) or 1 << int(np.clip(np.log2(len(words.values) + 1) + 4, 14, 18))
        words = words._replace(values=words.values % buckets)
        if not self.words.size:
            frequencies = np.bincount(words.values, minlength=buckets)
            self.rarity = (np.log((len(rows) + 2) / (frequencies + 1)) ** 2).astype(np.float32)
        owners = np.repeat(np.arange(len(rows)), words.lengths)
        squares = np.bincount(owners, self.rarity[words.values], len(rows))
        self.words = self.words.put(rows, words)
        self.norms = put(self.norms, rows, (squares + 1e-9) ** -0.5)
        if self.holders.size:
            self._file(words.values, rows[owners])

    def fit(self, history: SetHistory) -> None:
        expected = expected_counts(np.bincount(history.items.values, minlength=len(self.catalog)))
        self.appeal = (expected / (expected + 1)) ** 0.25
        self._list_holders()

    def rebuild(self) -> None:
        super().rebuild()
        self._list_holders()

    def retrieve(self, queries: SetQueries, count: int) -> Candidates:
        offsets, words, strengths = _words_of(queries.items, self.words, self.rarity, self.norms)
        sources = Ragged(offsets[:-1], offsets[1:], words)
        scores = spread(sources, strengths, self.holders, self.weights, len(self.catalog))
        return scores.best(queries, count)

    def score(self, queries: SetQueries, candidates: Candidates) -> np.ndarray:
        catalog = self.catalog
        traits = (catalog.brands, catalog.leaves, catalog.categories, queries.shelf.prices)
        names = (self.words, self.rarity, self.norms, slots(len(self.rarity)))
        return _features(candidates.offsets, candidates.items, queries.items, *names, *traits)

    def explain(
        self, queries: SetQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        if features["same_brand"] > 0:
            return ["the same brand as an item in the set"]
        return ["named like an item in the set"] if features["nearest"] > 0.4 else ()

    def _list_holders(self) -> None:
        appeal = np.r_[self.appeal, np.ones(len(self.norms) - len(self.appeal), np.float32)]
        words, merits = self.words.packed(), self.norms * appeal
        products = np.repeat(np.arange(words.size), words.lengths)
        holders = Ragged.from_groups(words.values, products, len(self.rarity))
        self.holders, self.weights = strongest(
            np.append(0, holders.ends), holders.values, merits[holders.values], self.options.depth
        )

    def _file(self, words: np.ndarray, products: np.ndarray) -> None:
        """List live products under their words, ahead of those that were there."""
        changed, groups = np.unique(words, return_inverse=True)
        earlier = self.holders.take(changed)
        groups = np.concatenate([groups, np.repeat(np.arange(len(changed)), earlier.lengths)])
        holders = np.concatenate([products.astype(np.int32), earlier.packed().values])
        weights = earlier._replace(values=self.weights).packed().values
        weights = np.concatenate([self.norms[products], weights])
        _, once = np.unique(groups << 32 | holders, return_index=True)
        once.sort()
        lists = Ragged.from_groups(groups[once], once, len(changed))
        kept = lists._replace(ends=np.minimum(lists.ends, lists.starts + 2 * self.options.depth))
        kept = kept.packed()
        places = len(self.weights) + np.arange(len(kept.values))
        self.weights = put(self.weights, places, weights[kept.values])
        self.holders = self.holders.put(changed, kept._replace(values=holders[kept.values]))
        self._replaced += len(kept.values)
        if self._replaced > len(self.weights) // 2 + len(self.rarity):  # old lists stay as waste
            self.weights = self.holders._replace(values=self.weights).packed().values
            self.holders, self._replaced = self.holders.packed(), 0


_COLUMNS = column_numbers(Likeness.features)


@kernel
def _words_of(
    items: Ragged, words: Ragged, rarity: np.ndarray, norms: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    room = 0
    for query in range(len(items.starts)):
        for item in row_of(items, query):
            room += words.ends[item] - words.starts[item]
    offsets, filled = np.zeros(len(items.starts) + 1, np.int64), 0
    found, strengths = np.empty(room, np.int32), np.empty(room, np.float32)
    for query in range(len(items.starts)):
        for item in row_of(items, query):
            for word in row_of(words, item):
                found[filled], strengths[filled] = word, rarity[word] * norms[item]
                filled += 1
        offsets[query + 1] = filled
    return offsets, found, strengths


@kernel
def _features(
    offsets: np.ndarray,
    candidates: np.ndarray,
    items: Ragged,
    words: Ragged,
    rarity: np.ndarray,
    norms: np.ndarray,
    slots: np.ndarray,
    brands: np.ndarray,
    leaves: np.ndarray,
    categories: np.ndarray,
    prices: np.ndarray,
) -> np.ndarray:
    features = np.zeros((len(candidates), len(_COLUMNS)), np.float32)
    starts, ends, values = words
    for query in range(len(offsets) - 1):
        own, room, level, priced = row_of(items, query), 1, 0.0, 0
        for item in own:
            room += ends[item] - starts[item]
            if prices[item] > 0:
                level, priced = level + np.log(prices[item]), priced + 1
        # Each word's slot starts a chain through the set's items that have it.
        holders, chain, filled = np.empty(room, np.int32), np.empty(room, np.int32), 1
        for place in range(len(own)):
            for at in range(starts[own[place]], ends[own[place]]):
                holders[filled], chain[filled] = place, slots[values[at]]
                slots[values[at]] = filled
                filled += 1
        dots = np.zeros(len(own), np.float32)
        for row in range(offsets[query], offsets[query + 1]):
            product = candidates[row]
            for at in range(starts[product], ends[product]):
                link = slots[values[at]]
                while link:
                    dots[holders[link]] += rarity[values[at]]
                    link = chain[link]
            brand, leaf, parent = brands[product], leaves[product], categories[product, 1]
            nearest = total = elsewhere = np.float32(0)
            same_brand = same_leaf = same_parent = 0
            for place in range(len(own)):
                item = own[place]
                cosine, dots[place] = dots[place] * norms[item] * norms[product], 0
                nearest, total = max(nearest, cosine), total + cosine
                elsewhere = max(elsewhere, cosine * np.float32(leaves[item] != leaf))
                same_brand += brands[item] == brand
                same_leaf += leaves[item] == leaf
                same_parent += categories[item, 1] == parent
            features[row, _COLUMNS.nearest] = np.sqrt(nearest)
            features[row, _COLUMNS.nearest_elsewhere] = np.sqrt(elsewhere)
            features[row, _COLUMNS.names] = np.sqrt(total)
            features[row, _COLUMNS.same_brand] = (
                same_brand / len(own) if brand and same_brand else 0
            )
            features[row, _COLUMNS.same_category] = np.sqrt(same_leaf) if leaf else 0
            features[row, _COLUMNS.same_parent] = np.sqrt(same_parent) if parent else 0
            price = np.log(prices[product]) if prices[product] > 0 else np.nan
            features[row, _COLUMNS.price_gap] = abs(price - level / priced) if priced else np.nan
            features[row, _COLUMNS.price] = price
        for item in own:
            for at in range(starts[item], ends[item]):
                slots[values[at]] = 0
    return features
