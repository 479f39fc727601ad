"""Products that have the offer's GTIN, part number or very name."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from recsys.api import (
    Candidates,
    MultiMap,
    OfferQueries,
    Ragged,
    Retriever,
    Scorer,
    column_numbers,
    gtin_keys,
    is_digit,
    kernel,
    keys_of,
    mpn_key,
    normalise_all,
    row_of,
    span_hash,
    text_hashes,
    word_end,
)

_GTIN, _MPN, _NAME, _PART = range(4)  # a key's kind is in its two lowest bits
_REASONS = {
    "gtin": "same GTIN",
    "mpn": "same brand and part number",
    "name": "same name",
    "part": "has its part number",
    "other_gtin": "another GTIN",
}
_SHORTEST_PART = 5
_MOST_WORDS = 32  # of a title, that are searched for part numbers


class Identifiers(Retriever[OfferQueries], Scorer[OfferQueries]):
    """GTINs and ISBNs, a brand with a part number, a part number in the title, an equal name."""

    name = "identifiers"
    pipelines = ("matching",)
    features = tuple(_REASONS)
    derived = ("keys", "table", "has_parts")

    def setup(self) -> None:
        self.keys = Ragged.empty(dtype=np.int64)  # each product's
        self.table = MultiMap()
        self.has_parts = False

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        columns = {name: products[name].to_list() for name in ("gtin", "brand", "mpn")}
        self.has_parts |= any(columns["mpn"])
        names = normalise_all(products["name"].to_list())
        keys = _keys(columns, self.catalog.texts.take(rows), names, search_text=False)
        owners = np.repeat(rows, keys.lengths)
        is_new = _are_new(keys.values, owners, self.keys)
        self.table.add(keys.values[is_new], owners[is_new])
        self.keys = self.keys.put(rows, keys)

    def retrieve(self, queries: OfferQueries, count: int) -> Candidates:
        found = Candidates(*self.table.find(queries.once(self, self._offer_keys), count))
        if not len(found.items):
            return found
        shared = self.score(queries, found)[:, _COLUMN_OF_KIND]
        return found.where(shared.sum(axis=1) > 0)  # an edit may have dropped the key

    def score(self, queries: OfferQueries, candidates: Candidates) -> np.ndarray:
        return _shared(*candidates, queries.once(self, self._offer_keys), self.keys)

    def identified(self, queries: OfferQueries, candidates: Candidates) -> np.ndarray:
        """Whether each candidate has the offer's GTIN, or its brand and part number."""
        shared = self.score(queries, candidates)
        return (shared[:, _COLUMNS.gtin] > 0) | (shared[:, _COLUMNS.mpn] > 0)

    def explain(
        self, queries: OfferQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        return [reason for name, reason in _REASONS.items() if features[name]]

    def _offer_keys(self, queries: OfferQueries) -> Ragged:
        offers = queries.offers
        titles = normalise_all(offers["title"]) if any(offers["brand"]) else queries.texts
        return _keys(offers, queries.texts, titles, search_text=self.has_parts)


_COLUMNS = column_numbers(Identifiers.features)
_COLUMN_OF_KIND = (_COLUMNS.gtin, _COLUMNS.mpn, _COLUMNS.name, _COLUMNS.part)


def _keys(
    columns: Mapping[str, Sequence[Any]], texts: Ragged, names: Ragged, *, search_text: bool
) -> Ragged:
    """Each row's keys, the surest first. `names` are its `texts` without the brand."""
    size = texts.size
    gtins, makers, parts = Ragged.empty(size, np.int64), np.zeros(size, np.int64), None
    if any(columns["gtin"]):
        gtins = Ragged.from_lists([gtin_keys(cell) for cell in columns["gtin"]], np.int64)
    if any(columns["mpn"]):
        pairs = zip(columns["brand"], columns["mpn"], strict=True)
        makers = keys_of([mpn_key(brand, mpn) or "" for brand, mpn in pairs])
        parts = normalise_all(columns["mpn"])
    parts = parts or Ragged.empty(size, np.uint8)
    return Ragged.from_offsets(*_joined(gtins, makers, parts, texts, names, search_text))


@kernel
def _joined(
    gtins: Ragged,
    makers: np.ndarray,
    parts: Ragged,
    texts: Ragged,
    names: Ragged,
    search_text: bool,
) -> tuple[np.ndarray, np.ndarray]:
    room = len(gtins.values) + len(makers) * (4 + 3 * _MOST_WORDS * search_text)
    offsets, keys, filled = np.zeros(len(makers) + 1, np.int64), np.empty(room, np.int64), 0
    full_names, bare_names = text_hashes(texts), text_hashes(names)
    for row in range(len(makers)):
        text, part = row_of(texts, row), row_of(parts, row)
        for gtin in row_of(gtins, row):
            filled = _add(keys, filled, gtin, _GTIN, True)
        filled = _add(keys, filled, makers[row], _MPN, makers[row] != 0)
        filled = _add(keys, filled, full_names[row], _NAME, len(text) > 0)
        is_other = len(row_of(names, row)) > 0 and bare_names[row] != full_names[row]
        filled = _add(keys, filled, bare_names[row], _NAME, is_other)
        filled = _add_part(keys, filled, part, 0, len(part))
        start = 0
        for _ in range(_MOST_WORDS * search_text):
            end = start - 1
            for _ in range(3):  # dashes split a part number into words
                if end + 1 < len(text):
                    end = word_end(text, end + 1)
                    filled = _add_part(keys, filled, text, start, end)
            start = word_end(text, start) + 1
        offsets[row + 1] = filled
    return offsets, keys[:filled].copy()


@kernel
def _are_new(keys: np.ndarray, owners: np.ndarray, earlier: Ragged) -> np.ndarray:
    is_new = np.ones(len(keys), np.bool_)
    for at, owner in enumerate(owners):
        if owner < len(earlier.starts):
            for key in row_of(earlier, owner):
                is_new[at] &= key != keys[at]
    return is_new


@kernel
def _add(keys: np.ndarray, filled: int, key: int, kind: int, wanted: bool) -> int:
    if wanted:
        keys[filled] = key << 2 | kind
    return filled + wanted


@kernel
def _add_part(keys: np.ndarray, filled: int, text: np.ndarray, start: int, end: int) -> int:
    has_digit = False
    for position in range(start, end):
        has_digit |= is_digit(text[position])
    if not has_digit or end - start < _SHORTEST_PART:
        return filled
    # The last byte widens the hash, so that millions of part numbers seldom collide.
    return _add(keys, filled, span_hash(text, start, end) << 8 | text[end - 1], _PART, True)


@kernel
def _shared(offsets: np.ndarray, items: np.ndarray, asked: Ragged, keys: Ragged) -> np.ndarray:
    features = np.zeros((len(items), len(_COLUMNS)), np.float32)
    for query in range(len(offsets) - 1):
        for position in range(offsets[query], offsets[query + 1]):
            both_have_gtins = False
            for key in row_of(keys, items[position]):
                for wanted in row_of(asked, query):
                    both_have_gtins |= key & 3 == _GTIN and wanted & 3 == _GTIN
                    if key == wanted:
                        features[position, _COLUMN_OF_KIND[key & 3]] = 1
            features[position, _COLUMNS.other_gtin] = (
                both_have_gtins and not features[position, _COLUMNS.gtin]
            )
    return features
