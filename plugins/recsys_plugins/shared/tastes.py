"""What one client, or one retailer's customers, approve of, whatever is being replaced."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from recsys.api import (
    Candidates,
    HashTable,
    ImpressionHistory,
    ReplacementQueries,
    Scorer,
    column_numbers,
    kernel,
    key_of,
    size_ratio,
    slot_of,
)

# Surprise is approvals less those expected. A product is wanted when it is the source.
_APPROVALS, _ATTEMPTS, _SURPRISE, _WANTED = range(4)
_PRODUCT, _BRAND, _LABEL, _PRICE_STEP, _TOTAL = range(5)  # what a party has a taste for
_PRICE_STEPS = 6
_PRIOR_ATTEMPTS = 4.0


class Tastes(Scorer[ReplacementQueries, ImpressionHistory]):
    """By product, brand, store or national label, and step in price: how much more often than
    expected the party approved, and how much of what it approved was like this.
    """

    pipelines = ("replacement",)
    saved = ("tastes", "base_rates")
    features = (
        *("product_lift", "product_approvals", "brand_lift", "brand_share"),
        *("label_lift", "label_share", "price_lift", "price_share"),
        *("approvals", "product_attempts", "product_wanted"),
    )
    column: ClassVar[str]

    def setup(self) -> None:
        self.tastes = HashTable(4)
        self.base_rates = np.full(2, 0.5)  # across categories, and within one

    @abstractmethod
    def parties(self, queries: ReplacementQueries) -> np.ndarray:
        """The code of whoever's tastes count for each query."""

    def fit(self, history: ImpressionHistory) -> None:
        self.setup()
        alike, approved = self._alike(history), history.approved
        self.base_rates = (np.bincount(alike, approved, 2) + 1) / (np.bincount(alike, None, 2) + 2)
        self.observe(history)

    def observe(self, history: ImpressionHistory) -> None:
        approved, weights, sources = history.approved, history.weights(), history.sources
        amounts = np.zeros((len(approved), 4))
        amounts[:, _APPROVALS], amounts[:, _ATTEMPTS] = approved, 1
        amounts[:, _SURPRISE] = approved - self.base_rates[self._alike(history)]
        parties = history.names.codes(history.table[self.column])
        for keys in _keys(self._traits(), parties, sources, history.candidates):
            self.tastes.add(keys, amounts * weights[:, None])
        amounts[:], amounts[:, _WANTED] = 0, weights * approved
        self.tastes.add(_keys(self._traits(), parties, sources, sources)[_PRODUCT], amounts)

    def erase(self, parties: np.ndarray) -> None:
        """Remove all that is held of some parties."""
        values = np.union1d(np.arange(max(len(self.catalog), _PRICE_STEPS)), self.catalog.brands)
        held = [_held_keys(self.tastes.keys, party, values) for party in parties.tolist()]
        self.tastes.remove(np.concatenate(held))

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        asked = (self.parties(queries), queries.sources, *candidates)
        return _tastes(self.tastes.keys, self.tastes.rows, self._traits(), *asked)

    def _traits(self) -> tuple[np.ndarray, ...]:
        catalog = self.catalog
        return catalog.brands, catalog.store_brand, catalog.prices, catalog.sizes

    def _alike(self, history: ImpressionHistory) -> np.ndarray:
        leaves = self.catalog.leaves
        return (leaves[history.sources] == leaves[history.candidates]).astype(np.int64)


_COLUMNS = column_numbers(Tastes.features)
# For each of what a party has a taste for, up to _TOTAL.
_LIFTS = (_COLUMNS.product_lift, _COLUMNS.brand_lift, _COLUMNS.label_lift, _COLUMNS.price_lift)
_SHARES = (
    *(_COLUMNS.product_approvals, _COLUMNS.brand_share),
    *(_COLUMNS.label_share, _COLUMNS.price_share),
)


@kernel
def _held_keys(keys: np.ndarray, party: int, values: np.ndarray) -> np.ndarray:
    """The party's keys that are in the table, of those for any trait with any of `values`."""
    held = [key_of(party, _TOTAL)]
    for trait in range(_TOTAL if keys[slot_of(keys, held[0])] else 0):
        for value in values:
            key = key_of(key_of(party, trait), value)
            if keys[slot_of(keys, key)]:
                held.append(key)
    return np.array(held)


@kernel
def _price_step(prices: np.ndarray, sizes: np.ndarray, source: int, item: int) -> int:
    """0 for much cheaper by the unit, up to 4 for much dearer; 5 if unknown."""
    held = size_ratio(sizes, source, item)
    ratio = prices[item] / prices[source] / (held if held > 0 else 1)
    if not ratio > 0:
        return 5
    return int(ratio > 0.65) + int(ratio > 0.87) + int(ratio > 1.15) + int(ratio > 1.55)


@kernel
def _keys(traits: tuple, parties: np.ndarray, sources: np.ndarray, items: np.ndarray) -> np.ndarray:
    brands, store_brand, prices, sizes = traits
    keys = np.zeros((5, len(items)), np.int64)
    for row in range(len(items)):
        party, item = parties[row], items[row]
        if party:
            step = _price_step(prices, sizes, sources[row], item)
            keys[_PRODUCT, row] = key_of(key_of(party, _PRODUCT), item)
            keys[_BRAND, row] = key_of(key_of(party, _BRAND), brands[item]) if brands[item] else 0
            keys[_LABEL, row] = key_of(key_of(party, _LABEL), int(store_brand[item]))
            keys[_PRICE_STEP, row] = key_of(key_of(party, _PRICE_STEP), step)
            keys[_TOTAL, row] = key_of(party, _TOTAL)
    return keys


@kernel
def _tastes(
    keys: np.ndarray,
    sums: np.ndarray,
    traits: tuple,
    parties: np.ndarray,
    sources: np.ndarray,
    offsets: np.ndarray,
    items: np.ndarray,
) -> np.ndarray:
    brands, store_brand, prices, sizes = traits
    columns, values = np.zeros((len(items), len(_COLUMNS)), np.float32), np.empty(4, np.int64)
    for query in range(len(sources)):
        party = parties[query]
        overall = slot_of(keys, key_of(party, _TOTAL))
        if keys[overall] == 0:
            continue
        total = sums[overall, _APPROVALS]
        evidence = np.log1p(total)
        for at in range(offsets[query], offsets[query + 1]):
            item = items[at]
            values[_PRODUCT], values[_BRAND], values[_LABEL] = item, brands[item], store_brand[item]
            values[_PRICE_STEP] = _price_step(prices, sizes, sources[query], item)
            columns[at, _COLUMNS.approvals] = evidence
            for trait in range(4):
                slot = slot_of(keys, key_of(key_of(party, trait), values[trait]))
                if keys[slot]:
                    approvals, attempts = sums[slot, _APPROVALS], sums[slot, _ATTEMPTS]
                    columns[at, _LIFTS[trait]] = sums[slot, _SURPRISE] / (
                        attempts + _PRIOR_ATTEMPTS
                    )
                    share = approvals if trait == _PRODUCT else approvals / (total + 2)
                    columns[at, _SHARES[trait]] = np.sqrt(share)
                    if trait == _PRODUCT:
                        columns[at, _COLUMNS.product_attempts] = np.sqrt(attempts)
                        columns[at, _COLUMNS.product_wanted] = np.sqrt(sums[slot, _WANTED])
    return columns
