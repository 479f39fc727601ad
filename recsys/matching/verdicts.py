"""What people have said of particular offers, which no score overrides."""

import numpy as np
import polars as pl

from recsys.arrays import Ragged
from recsys.kernels import kernel
from recsys.keys import KeyTable, combined, keys_of
from recsys.matching.queries import OfferQueries
from recsys.text.tokens import text_hashes

NO_PRODUCT, NO_VERDICT = -1, -2  # where a product's row would be
_LISTING, _TITLE = range(2)  # an offer's two keys
_FEW_LABELS = 500
_MOST_REJECTIONS = 32  # that count against one offer


class Verdicts:
    """Confirmed and rejected matches, by a merchant's listing and by its title. The latest wins."""

    saved = ("said",)

    def __init__(self) -> None:
        self.said = KeyTable()  # a row, NO_PRODUCT, or a rejected row counted down from NO_VERDICT

    def learn(
        self, queries: OfferQueries, products: np.ndarray, confirmed: np.ndarray, precision: float
    ) -> None:
        """`add`, for training labels.

        A label also stands for the merchant's other offers of that title, unless labels show that
        titles are too vague for that. Where no merchant is named, the model weighs an equal title
        for itself, if it has enough labels to learn how.
        """
        keys, values = _keys(queries), _values(products, confirmed)
        titles = pl.DataFrame({"key": keys[:, _TITLE], "product": products}).filter(confirmed)
        titles = titles.with_columns(before=pl.col("product").shift().over("key"))
        repeats = titles.drop_nulls()
        if (repeats["product"] == repeats["before"]).sum() >= precision * len(repeats) - 1:
            trusted = (queries.merchants != 0) | (len(queries) < _FEW_LABELS)
            self.said.add(keys[trusted, _TITLE], values[trusted])
        self.said.add(keys[:, _LISTING], values)

    def add(self, queries: OfferQueries, products: np.ndarray, confirmed: np.ndarray) -> None:
        """Take in each offer's product, or NO_PRODUCT, as confirmed or rejected."""
        self.said.add(_keys(queries).ravel(), np.repeat(_values(products, confirmed), 2))

    def of(self, queries: OfferQueries) -> tuple[np.ndarray, Ragged]:
        """Each offer's confirmed product or NO_VERDICT, and the products rejected for it."""
        if not len(self.said):
            return np.full(len(queries), NO_VERDICT, np.int32), queries.excluded
        keys = Ragged.from_offsets(np.arange(0, 2 * len(queries) + 1, 2), _keys(queries).ravel())
        said = self.said.find(keys, _MOST_REJECTIONS)
        confirmed, offsets, rejected = _latest(*said, queries.shelf.allowed)
        return confirmed, Ragged.from_offsets(offsets, rejected)


def _values(products: np.ndarray, confirmed: np.ndarray) -> np.ndarray:
    return np.where(confirmed, products, NO_VERDICT - 1 - products)


def _keys(queries: OfferQueries) -> np.ndarray:
    columns = (queries.offers[name] for name in ("merchant_id", "sku", "offer_id", "gtin", "mpn"))
    fields = keys_of([cell or "" for column in columns for cell in column])
    return _combine(fields.reshape(5, -1), text_hashes(queries.texts))


@kernel
def _combine(fields: np.ndarray, titles: np.ndarray) -> np.ndarray:
    keys = np.empty((len(titles), 2), np.int64)
    for offer in range(len(titles)):
        merchant, sku, offer_id = fields[0, offer], fields[1, offer], fields[2, offer]
        codes = combined(fields[3, offer], fields[4, offer])
        title = keys[offer, _TITLE] = combined(combined(merchant, titles[offer]), codes)
        # An SKU outlives a change of title. An offer's id may be a row number, used again.
        listing = combined(merchant, sku) if merchant and sku else combined(title, sku or offer_id)
        keys[offer, _LISTING] = listing
    return keys


@kernel
def _latest(offsets: np.ndarray, said: np.ndarray, alive: np.ndarray) -> tuple[np.ndarray, ...]:
    confirmed = np.full(len(offsets) - 1, NO_VERDICT, np.int32)
    rejected_offsets, rejected, filled = np.zeros_like(offsets), np.empty_like(said), 0
    for offer in range(len(confirmed)):
        for value in said[offsets[offer] : offsets[offer + 1]]:
            if value < NO_VERDICT:
                rejected[filled] = NO_VERDICT - 1 - value
                filled += 1
                continue
            withdrawn = value >= 0 and not alive[value]
            for earlier in range(rejected_offsets[offer], filled):
                withdrawn |= rejected[earlier] == value
            if not withdrawn:
                confirmed[offer] = value
                break
        rejected_offsets[offer + 1] = filled
    return confirmed, rejected_offsets, rejected[:filled]
