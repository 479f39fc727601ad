"""What one client, or one retailer's customers, approve of, whatever is being replaced."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import polars as pl

from recsys.api import (
    Candidates,
    History,
    ReplacementQueries,
    Scorer,
    kernel,
    party_codes,
    recency,
    settings_of,
    size_ratio,
)
from recsys_plugins.shared.indexes.keyed_sums import KeyedSums, key_of, slot_of

# Surprise is approvals less those expected. A product is wanted when it is the source.
_APPROVALS, _ATTEMPTS, _SURPRISE, _WANTED = range(4)
_PRODUCT, _BRAND, _LABEL, _PRICE_STEP, _TOTAL = range(5)  # what a party has a taste for
_PRIOR_ATTEMPTS = 4.0


class _Tastes(Scorer):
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
        self.tastes = KeyedSums(4)
        self.base_rates = np.full(2, 0.5)  # across categories, and within one

    def parties(self, queries: ReplacementQueries) -> np.ndarray:
        return queries.clients if self.column == "client_id" else queries.retailers

    def fit(self, history: History) -> None:
        self.setup()
        table = history.table
        alike, approved = self._alike(table), table["approved"].to_numpy()
        self.base_rates = (np.bincount(alike, approved, 2) + 1) / (np.bincount(alike, None, 2) + 2)
        self._add(table, recency(table, settings_of(self.context).half_life_days))

    def observe(self, history: History) -> None:
        self._add(history.table, np.ones(len(history.table)))

    def score(self, queries: ReplacementQueries, candidates: Candidates) -> np.ndarray:
        asked = (self.parties(queries), queries.sources, *candidates)
        return _tastes(self.tastes.keys, self.tastes.sums, self._traits(), *asked)

    def _traits(self) -> tuple[np.ndarray, ...]:
        catalog = self.catalog
        return catalog.brands, catalog.store_brand, catalog.prices, catalog.sizes

    def _alike(self, table: pl.DataFrame) -> np.ndarray:
        leaves = self.catalog.leaves
        alike = leaves[table["source"].to_numpy()] == leaves[table["candidate"].to_numpy()]
        return alike.astype(np.int64)

    def _add(self, table: pl.DataFrame, weights: np.ndarray) -> None:
        approved = table["approved"].to_numpy()
        surprise = approved - self.base_rates[self._alike(table)]
        amounts = np.zeros((len(table), 4))
        amounts[:, :_WANTED] = np.column_stack([approved, np.ones(len(table)), surprise])
        parties = party_codes(table[self.column])
        sources, items = (table[name].to_numpy().astype(int) for name in ("source", "candidate"))
        for keys in _keys(self._traits(), parties, sources, items):
            self.tastes.add(keys, amounts * weights[:, None])
        amounts[:, :_WANTED], amounts[:, _WANTED] = 0, weights * approved
        self.tastes.add(_keys(self._traits(), parties, sources, sources)[_PRODUCT], amounts)


class ClientApprovals(_Tastes):
    """The client's own earlier approvals and refusals."""

    name = "client-approvals"
    column = "client_id"

    def explain(
        self, queries: ReplacementQueries, query: int, item: int, features: Mapping[str, float]
    ) -> Sequence[str]:
        if features["product_lift"] < 0:
            return ["you have refused it before"]
        if features["product_approvals"] > 0:
            return ["you have approved it before"]
        return ["a brand that you have approved"] if features["brand_lift"] > 0.1 else []


class RetailerTaste(_Tastes):
    """What this retailer's customers approve and refuse."""

    name = "retailer-taste"
    column = "retailer_id"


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
    columns, values = np.zeros((len(items), 11), np.float32), np.empty(4, np.int64)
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
            columns[at, 8] = evidence
            for trait in range(4):
                slot = slot_of(keys, key_of(key_of(party, trait), values[trait]))
                if keys[slot]:
                    approvals, attempts = sums[slot, _APPROVALS], sums[slot, _ATTEMPTS]
                    columns[at, 2 * trait] = sums[slot, _SURPRISE] / (attempts + _PRIOR_ATTEMPTS)
                    share = approvals if trait == _PRODUCT else approvals / (total + 2)
                    columns[at, 2 * trait + 1] = np.sqrt(share)
                    if trait == _PRODUCT:
                        columns[at, 9] = np.sqrt(attempts)
                        columns[at, 10] = np.sqrt(sums[slot, _WANTED])
    return columns
