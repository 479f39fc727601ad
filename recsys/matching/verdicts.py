"""What people have said of particular offers, which no score overrides."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np
import polars as pl

from recsys.catalog.products import Catalog
from recsys.compute.arrays import Ragged, put
from recsys.compute.hash_table import MultiMap
from recsys.compute.hashing import combined, keys_of
from recsys.compute.kernels import kernel
from recsys.engine.batches import Candidates
from recsys.facts.normalise import normalise_all
from recsys.facts.reader import full_name
from recsys.facts.tokens import text_hashes
from recsys.limits import MAX_TEXT_LENGTH
from recsys.matching.queries import OfferColumns, OfferQueries
from recsys.tables.cells import trimmed

NO_PRODUCT = -1  # where a product's row would be
_LISTING, _TITLE = range(2)  # an offer's two keys; 0 where it has too little for one
_FEW_LABELS = 500
_MOST_VERDICTS = 32  # that are read for one key


class Said(NamedTuple):
    """What is known of a batch of offers."""

    confirmations: np.ndarray  # each offer's verdict in force, or -1
    rejected: Ragged


class Verdicts:
    """Confirmed and rejected matches. Those on a listing come before those on its title."""

    saved = ("filed", "products", "confirmed", "catalog_sizes", "times", "from_format_1")

    def __init__(self) -> None:
        self.filed = MultiMap()  # rows of the arrays below
        self.products = np.zeros(0, np.int32)  # or NO_PRODUCT
        self.confirmed = np.zeros(0, bool)
        self.catalog_sizes = np.zeros(0, np.int32)  # how many products there were
        self.times = np.zeros(0)  # seconds; 0 is unknown
        self.from_format_1 = 0  # how many of the first rows are filed under `_format_1_texts`

    def add(
        self,
        queries: OfferQueries,
        products: np.ndarray,
        confirmed: np.ndarray,
        for_titles: np.ndarray | bool = True,
        times: np.ndarray | None = None,
    ) -> None:
        """File verdicts. Without an SKU, one may also stand for other offers of its title.

        The latest counts, in whatever order they come. One whose time is NaN follows the others.
        """
        rows = np.arange(len(products)) + len(self.products)
        times = np.full(len(rows), np.nan) if times is None else times
        if np.isnan(times).any():
            so_far = np.fmax.accumulate(np.fmax(times, self.times.max(initial=0)))
            times = np.where(np.isnan(times), so_far, times)
        self.times = put(self.times, rows, times)
        self.products = put(self.products, rows, products)
        self.confirmed = put(self.confirmed, rows, confirmed)
        self.catalog_sizes = put(self.catalog_sizes, rows, len(queries.shelf.allowed))
        keys = _keys(queries)
        keys[:, _TITLE] *= np.array([not sku for sku in queries.offers["sku"]], bool) & for_titles
        self.filed.add(keys[keys != 0], np.repeat(rows, 2)[keys.ravel() != 0])

    def of(self, queries: OfferQueries) -> Said:
        """What has been said of each offer."""
        if not len(self.filed):
            return Said(np.full(len(queries), -1, np.int32), queries.excluded)
        found = self._found(queries)
        latest, *rejected = _latest(*found, self.products, self.confirmed, queries.shelf.allowed)
        return Said(latest, Ragged.from_offsets(*rejected))

    def rejects(self, queries: OfferQueries, products: np.ndarray) -> np.ndarray:
        """Whether the verdict in force on each offer with its given product is against it."""
        offsets, verdicts = self._found(queries)
        owners = np.repeat(np.arange(len(queries)), np.diff(offsets))
        on_pair = self.products[verdicts] == products[owners]
        offers, firsts = np.unique(owners[on_pair], return_index=True)
        rejected = np.zeros(len(queries), bool)
        rejected[offers] = ~self.confirmed[verdicts[on_pair][firsts]]
        return rejected

    def rules_out(self, verdict: int, row: int, catalog: Catalog) -> bool:
        """Whether a verdict of "no product" holds against a row. It says nothing of later ones."""
        added = catalog.added.get(catalog.ids[row]) if row >= 0 else None
        if added and self.times[verdict]:
            return added <= self.times[verdict]
        return row < self.catalog_sizes[verdict]

    def _found(self, queries: OfferQueries) -> tuple[np.ndarray, np.ndarray]:
        """Offsets and verdicts of each offer: its listing's, then its title's, latest first."""
        keys = _keys(queries)
        if self.from_format_1:
            earlier = _keys(replace(queries, texts=_format_1_texts(queries.offers)), skipped=1)
            keys = np.stack([keys, earlier * (earlier != keys)], axis=2)
        lookups = Ragged.from_offsets(np.arange(keys.size + 1), keys.ravel())
        found = Candidates(*self.filed.find(lookups, _MOST_VERDICTS))
        if self.from_format_1:
            found = found.where((found.owners % 2 == 0) | (found.items < self.from_format_1))
        latest_first = np.lexsort((-self.times[found.items], found.owners))
        return found.offsets[:: prod(keys.shape[1:])].copy(), found.items[latest_first]


def titles_are_telling(queries: OfferQueries, products: np.ndarray, precision: float) -> np.ndarray:
    """Whether each label may stand for the merchant's other offers of that title.

    None may if labels show titles to be too vague for that. Where no merchant is named, the model
    weighs an equal title for itself, if it has enough labels to learn how.
    """
    titles = pl.DataFrame({"key": _keys(queries)[:, _TITLE], "product": products})
    repeats = titles.with_columns(before=pl.col("product").shift().over("key")).drop_nulls()
    agree = (repeats["product"] == repeats["before"]).sum() >= precision * len(repeats) - 1
    return agree & ((queries.merchants != 0) | (len(queries) < _FEW_LABELS))


def _format_1_texts(offers: OfferColumns) -> Ragged:
    """Brand and title alone, with entities as they are spelt.

    Format 1 kept only their hashes, which left out the first byte.
    """
    titles = (title and title[:MAX_TEXT_LENGTH] for title in offers["title"])
    return normalise_all(text.replace("&", "#") for text in map(full_name, titles, offers["brand"]))


def _keys(queries: OfferQueries, skipped: int = 0) -> np.ndarray:
    columns = (queries.offers[name] for name in ("merchant_id", "sku", "offer_id", "gtin", "mpn"))
    fields = keys_of([trimmed(cell or "") for column in columns for cell in column])
    return _combine(fields.reshape(5, -1), queries.texts, text_hashes(queries.texts, skipped))


@kernel
def _combine(fields: np.ndarray, texts: Ragged, titles: np.ndarray) -> np.ndarray:
    keys = np.zeros((len(titles), 2), np.int64)
    for offer in range(len(titles)):
        merchant, sku, offer_id = fields[0, offer], fields[1, offer], fields[2, offer]
        if texts.ends[offer] > texts.starts[offer]:
            codes = combined(fields[3, offer], fields[4, offer])
            title = keys[offer, _TITLE] = combined(combined(merchant, titles[offer]), codes)
            keys[offer, _LISTING] = combined(title, sku or offer_id)  # an id may be used again
        elif fields[3, offer] and offer_id:  # its GTIN may be a placeholder, so that alone won't do
            keys[offer, _LISTING] = combined(combined(merchant, fields[3, offer]), offer_id)
        if merchant and sku:  # which outlives a change of title
            keys[offer, _LISTING] = combined(merchant, sku)
    return keys


@kernel
def _latest(
    offsets: np.ndarray,
    verdicts: np.ndarray,
    products: np.ndarray,
    confirmed: np.ndarray,
    alive: np.ndarray,
) -> tuple[np.ndarray, ...]:
    latest = np.full(len(offsets) - 1, -1, np.int32)
    rejected_offsets, rejected, filled = np.zeros_like(offsets), np.empty_like(verdicts), 0
    for offer in range(len(latest)):
        for verdict in verdicts[offsets[offer] : offsets[offer + 1]]:
            product = products[verdict]
            if not confirmed[verdict]:
                rejected[filled] = product
                filled += product >= 0
                continue
            withdrawn = product >= 0 and not alive[product]
            for later in range(rejected_offsets[offer], filled):
                withdrawn |= rejected[later] == product
            if not withdrawn:
                latest[offer] = verdict
                break
        rejected_offsets[offer + 1] = filled
    return latest, rejected_offsets, rejected[:filled]
