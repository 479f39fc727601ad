"""What each retailer has now, and at what price: the assortment, then live changes in order."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl

from recsys.catalog.products import Catalog
from recsys.compute.arrays import Ragged, put
from recsys.errors import UnknownIdError

_CACHED_SHELF_BYTES = 64 << 20
Value = TypeVar("Value")


@dataclass(slots=True)
class Shelf:
    """One retailer's view of the catalog, with a row per product."""

    allowed: np.ndarray  # may be offered
    prices: np.ndarray  # NaN is unknown


class Stock:
    """Without an assortment, every retailer stocks everything until it is told otherwise."""

    given = ("retailers", "listed", "listed_prices", "changes")

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.retailers: dict[str, int] = {}  # those in the assortment, and their rows in `listed`
        self.listed = Ragged.empty()  # each retailer's products, sorted
        self.listed_prices = np.zeros(0)  # beside `listed.values`
        # Live changes by retailer, then by product. The retailer None stands for all of them.
        self._available: defaultdict[str | None, dict[int, bool]] = defaultdict(dict)
        self._prices: defaultdict[str | None, dict[int, float]] = defaultdict(dict)
        self._added: defaultdict[str, dict[int, bool]] = defaultdict(dict)
        self._shelves: dict[str | None, Shelf] = {}
        self._building = threading.Lock()

    def list_assortment(self, assortment: pl.DataFrame) -> None:
        """Take the assortment, with catalog rows in `product`. The last of repeated rows counts."""
        names = assortment["retailer_id"].unique(maintain_order=True)
        self.retailers = {name: row for row, name in enumerate(names)}
        table = assortment.unique(["retailer_id", "product"], keep="last").sort("product")
        owners = table["retailer_id"].replace_strict(self.retailers, return_dtype=pl.Int32)
        groups, count = owners.to_numpy(), len(names)
        self.listed = Ragged.from_groups(groups, table["product"].to_numpy(), count)
        self.listed_prices = Ragged.from_groups(groups, table["price"].to_numpy(), count).values
        self._shelves.clear()

    @property
    def changes(self) -> dict[str, list]:
        """The live changes as plain lists, for a bundle."""
        return {
            name: [(retailer, list(values.items())) for retailer, values in overlay.items()]
            for name, overlay in self._overlays().items()
        }

    @changes.setter
    def changes(self, changes: dict[str, list]) -> None:
        for name, overlay in self._overlays().items():
            overlay.clear()
            overlay.update({retailer: dict(values) for retailer, values in changes.get(name, ())})
        self._shelves.clear()

    @property
    def retailer_ids(self) -> list[str]:
        """Every retailer with an assortment; none in a bundle trained without one."""
        return list(self.retailers | self._added) if self.retailers else []

    def shelf(self, retailer_id: str | None = None) -> Shelf:
        """A retailer's shelf, or the whole catalog's when none is named. Do not change it."""
        key = retailer_id or None
        if key is not None and key not in self.retailers and key not in self._added:
            if self.retailers:
                raise UnknownIdError("retailer_id", f"no assortment names {key[:80]!r}")
            key = None
        return self._shelves.get(key) or self._build(key)

    def set_availability(
        self, retailer_id: str | None, row: int, available: bool, price: float | None
    ) -> None:
        """Record a change. Call `refresh` with the changed rows afterwards."""
        key = retailer_id or None
        if key is None:
            _forget(self._available, row)
            if price is not None:
                _forget(self._prices, row)
        else:
            added = self._added[key]  # naming a retailer makes it known
            if available:
                added[row] = True
        self._available[key][row] = available
        if price is not None:
            self._prices[key][row] = price

    def products_replaced(self, rows: Iterable[int | None]) -> None:
        """A product's own new price outranks an earlier one set for all retailers."""
        prices = self._prices[None]
        if ended := list(prices and prices.keys() & rows):
            for row in ended:
                del prices[row]
            self.refresh(np.array(ended, np.int64))

    def refresh(self, rows: np.ndarray) -> None:
        """Bring the cached shelves up to date for products that changed."""
        rows = np.unique(rows)
        for key, shelf in self._shelves.items():
            allowed, prices = self._look_up(key, rows)
            shelf.allowed = put(shelf.allowed, rows, allowed)
            shelf.prices = put(shelf.prices, rows, prices)

    def _overlays(self) -> dict[str, dict]:
        return {"available": self._available, "prices": self._prices, "added": self._added}

    def _build(self, key: str | None) -> Shelf:
        shelf = Shelf(*self._look_up(key, np.arange(len(self.catalog))))
        room = max(4, _CACHED_SHELF_BYTES // (shelf.allowed.nbytes + shelf.prices.nbytes + 1))
        with self._building:
            if len(self._shelves) >= room:
                del self._shelves[next(other for other in self._shelves if other is not None)]
            self._shelves[key] = shelf
        return shelf

    def _look_up(self, key: str | None, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each of some sorted rows may be offered, and its price."""
        stocked = np.full(len(rows), key is None or not self.retailers)
        prices = self.catalog.prices[rows]
        if key in self.retailers:
            retailer = self.retailers[key]
            here, there = _shared(rows, self.listed.row(retailer))
            stocked[here] = True
            own = self.listed_prices[self.listed.starts[retailer] + there]
            prices[here] = np.where(np.isnan(own), prices[here], own)
        if key is not None:
            _overlay(stocked, rows, self._added.get(key, {}))
        available = np.ones(len(rows), bool)
        for level in dict.fromkeys([None, key]):
            _overlay(available, rows, self._available.get(level, {}))
            _overlay(prices, rows, self._prices.get(level, {}))
        return stocked & available & self.catalog.alive[rows], prices


def _forget(changes: dict[str | None, dict[int, Value]], row: int) -> None:
    for by_product in changes.values():
        by_product.pop(row, None)


def _shared(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions in each of two sorted arrays of the values that both have."""
    if len(first) > len(second):
        in_second, in_first = _shared(second, first)
        return in_first, in_second
    places = np.searchsorted(second, first).clip(max=len(second) - 1)
    found = second[places] == first
    return np.flatnonzero(found), places[found]


def _overlay(values: np.ndarray, rows: np.ndarray, changes: dict[int, Value]) -> None:
    if len(rows) <= len(changes):
        changes = {row: changes[row] for row in rows.tolist() if row in changes}
    if changes:
        changed = sorted(changes)
        here, there = _shared(rows, np.array(changed))
        values[here] = [changes[changed[at]] for at in there]
