"""An offer's brand and price beside a product's."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from recsys.api import (
    Candidates,
    FactReader,
    OfferQueries,
    Scorer,
    column_numbers,
    decoded,
    kernel,
    label_code,
    normalise_all,
    put,
    row_of,
    span_hash,
    word_end,
)
from recsys_plugins.shared.wording.alignments import LOOSE, aligned

_BRAND_WORDS = 4
_FAR = 4.0  # times the price, or that part of it
_OFF = 2.0  # the same, for a title that shares nothing with the name


class OfferFields(Scorer[OfferQueries]):
    """Whether the offer names this brand or another, and how near its price is."""

    name = "offer-fields"
    pipelines = ("matching",)
    features = (
        "same_brand",
        "other_brand",
        "price_nearness",
        "price_ratio",
        "far_price",
        "unrelated",
    )
    derived = ("brands", "all_brands", "currencies", "all_currencies")

    def setup(self) -> None:
        self.brands = np.zeros(0, np.int32)  # each product's, as `span_hash` gives it; 0 for none
        self.all_brands = np.zeros(0, np.int32)  # sorted
        self.currencies = np.zeros(0, np.int32)
        self.all_currencies = np.zeros(0, np.int32)

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        brands = self._brand_hashes(products["brand"].to_list())
        self.brands = put(self.brands, rows, brands)
        if not np.isin(brands, self.all_brands).all():
            self.all_brands = np.union1d(self.all_brands, brands)
        currencies = _codes(products["currency"].to_list())
        self.currencies = put(self.currencies, rows, currencies)
        self.all_currencies = np.union1d(self.all_currencies, currencies[currencies != 0])

    def score(self, queries: OfferQueries, candidates: Candidates) -> np.ndarray:
        stated = self._brand_hashes(queries.offers["brand"])
        offers = (queries.texts, stated, queries.prices, _codes(queries.offers["currency"]))
        products = (
            self.catalog.texts,
            self.catalog.prices,
            self.currencies,
            len(self.all_currencies),
        )
        shared = aligned(queries, candidates, self.catalog).masks
        return _score(*candidates, offers, products, self.brands, self.all_brands, shared)

    def explain(
        self, queries: OfferQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        reasons = {"same_brand": "same brand", "other_brand": "another brand"}
        reasons["far_price"] = "a price far from the product's"
        return [reason for name, reason in reasons.items() if features.get(name)]

    def _brand_hashes(self, brands: Sequence[str | None]) -> np.ndarray:
        reader = self.catalog.reader
        return np.array([_brand_hash(each, reader) if each else 0 for each in brands], np.int32)


_COLUMNS = column_numbers(OfferFields.features)


def _codes(labels: Sequence[str | None]) -> np.ndarray:
    return np.fromiter(map(label_code, labels), np.int32, len(labels))


@lru_cache(maxsize=1 << 16)
def _brand_hash(brand: str, reader: FactReader) -> int:
    text = normalise_all([brand]).values
    return 0 if text.tobytes().decode() in _no_brands(reader) else span_hash(text, 0, len(text))


@lru_cache(maxsize=8)
def _no_brands(reader: FactReader) -> frozenset[str]:
    return frozenset(decoded(normalise_all(["", *reader.vocabulary.lists["no_brand"]])))


@kernel
def _score(
    offsets: np.ndarray,
    items: np.ndarray,
    offers: tuple,
    products: tuple,
    brands: np.ndarray,
    all_brands: np.ndarray,
    shared: np.ndarray,
) -> np.ndarray:
    texts, stated_brands, prices, currencies = offers
    names, product_prices, product_currencies, currency_count = products
    features = np.full((len(items), len(_COLUMNS)), np.nan, np.float32)
    for query in range(len(offsets) - 1):
        text = row_of(texts, query)
        brand = stated_brands[query] or _leading_brand(text, all_brands)
        for position in range(offsets[query], offsets[query + 1]):
            item, apart = items[position], 1.0
            if brands[item]:
                same = brand == brands[item] or _names(text, brands[item])
                other = not same and brand != 0 and not _names(row_of(names, item), brand)
                features[position, _COLUMNS.same_brand] = same
                features[position, _COLUMNS.other_brand] = other
            currency = product_currencies[item]
            comparable = currency == currencies[query] or not currency or not currencies[query]
            if comparable and prices[query] > 0 and product_prices[item] > 0:
                ratio = prices[query] / product_prices[item]
                features[position, _COLUMNS.price_nearness] = min(ratio, 1 / ratio)
                features[position, _COLUMNS.price_ratio] = min(max(np.log(ratio), -2), 2)
                if currency_count < 2 or currency == currencies[query] != 0:  # surely the same
                    apart = max(ratio, 1 / ratio)
            features[position, _COLUMNS.far_price] = apart > _FAR
            is_titled = len(text) > 0 and shared[position, LOOSE] == 0
            features[position, _COLUMNS.unrelated] = is_titled and apart > _OFF
    return features


@kernel
def _leading_brand(text: np.ndarray, all_brands: np.ndarray) -> int:
    """The shortest of the catalog's brands that a text starts with, or 0."""
    end = -1
    for _ in range(_BRAND_WORDS):
        end = min(word_end(text, end + 1), len(text))
        brand = span_hash(text, 0, end)
        at = np.searchsorted(all_brands, brand)
        if at < len(all_brands) and all_brands[at] == brand:
            return brand
    return 0


@kernel
def _names(text: np.ndarray, brand: int) -> bool:
    start = 0
    while start < len(text):
        end = start - 1
        for _ in range(_BRAND_WORDS):
            end = min(word_end(text, end + 1), len(text))
            if span_hash(text, start, end) == brand:
                return True
        start = word_end(text, start) + 1
    return False
