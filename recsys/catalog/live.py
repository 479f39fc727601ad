"""Applying live changes to a model in memory."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress, groupby
from typing import Any, Protocol

import numpy as np
import polars as pl

from recsys.catalog.cleaning import cleaned, read_accepted
from recsys.catalog.lock import ReadWriteLock
from recsys.catalog.products import Catalog
from recsys.catalog.stock import Stock
from recsys.changes import (
    Availability,
    Change,
    DeleteProduct,
    ForgetClient,
    MatchFeedback,
    ReplacementFeedback,
    SetFeedback,
    UpsertProduct,
)
from recsys.errors import RequestError, TableError, UnknownIdError
from recsys.limits import short_text
from recsys.tables import read_table

_LEARNER: dict[type, str] = {
    MatchFeedback: "matching",
    ReplacementFeedback: "replacement",
    SetFeedback: "selection",
}
_Reader = Callable[[Sequence[Mapping[str, Any]]], pl.DataFrame]
_log = logging.getLogger(__name__)


class Pipeline(Protocol):
    """What live changes ask of each task."""

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None:
        """See `Task.index`."""

    def observe(self, feedback: Sequence[Any]) -> None:
        """See `Task.observe`."""

    def forget(self, client_ids: Sequence[str]) -> None:
        """See `Task.forget`."""

    def fold(self) -> None:
        """See `Task.fold`."""


class Checked(list[Change]):
    """Changes as they will be applied. Applying these reads no product a second time."""

    runs: list[
        tuple[type, list[Any], pl.DataFrame | None]
    ]  # of one kind, with the products that change


class LiveChanges:
    """Changes take effect at once. Indexes fold them in later, on a background thread."""

    def __init__(
        self, catalog: Catalog, stock: Stock, tasks: Mapping[str, Pipeline], lock: ReadWriteLock
    ) -> None:
        self.catalog, self.stock, self.tasks, self.lock = catalog, stock, tasks, lock
        self._applying = threading.Lock()
        self._folding = threading.Lock()
        self._unfolded = threading.Event()

    def check(self, changes: Sequence[Change]) -> Checked:
        """The changes, cleaned as a table's cells are. Raises if one would be refused."""
        checked = self._prepared([cleaned(change) for change in changes], _read_products)
        self._check_references(checked)
        return checked

    def apply(self, changes: Sequence[Change], *, check: bool) -> None:
        """Without `check`, the changes must be clean, and what cannot be applied is skipped."""
        # The slow part comes before queries are held up.
        if check:
            changes = self.check(changes)
        elif not isinstance(changes, Checked):
            changes = self._prepared(changes, read_accepted)
        with self._applying, self.lock.writing():
            for kind, run, products in changes.runs:
                if kind is UpsertProduct:
                    self._upsert(run, products)
                elif kind in (DeleteProduct, Availability):
                    self._restock(run)
                elif kind is ForgetClient:
                    for task in self.tasks.values():
                        task.forget([change.client_id for change in run])
                elif _LEARNER[kind] in self.tasks:
                    self.tasks[_LEARNER[kind]].observe(run)
        self._unfolded.set()
        if self._folding.acquire(blocking=False):
            threading.Thread(target=self._fold, name="recsys-fold").start()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Fold in every change so far, and hold up further ones. Queries go on."""
        with self._applying, self._folding:
            for task in self.tasks.values():
                task.fold()
            with self.lock.writing():
                self.catalog.merge_edits()
            yield

    def _prepared(self, changes: Sequence[Change], read: _Reader) -> Checked:
        prepared = Checked(changes)
        prepared.runs = []
        touched: set[str] = set()  # by the changes so far, so the catalog does not show it yet
        for kind, group in groupby(changes, type):
            run: list[Any] = list(group)
            products = self._changed(run, touched, read) if kind is UpsertProduct else None
            if kind is DeleteProduct:
                touched.update(each.product_id for each in run)
            prepared.runs.append((kind, run, products))
        return prepared

    def _changed(
        self, upserts: Sequence[UpsertProduct], touched: set[str], read: _Reader
    ) -> pl.DataFrame | None:
        """The products that differ from the catalog's. Indexing the others would cost memory."""
        latest: dict[Any, Any] = {each.fields.get("product_id"): each.fields for each in upserts}

        def differ(products: Sequence[Mapping[str, Any]]) -> list[bool]:
            with self.lock:
                held = zip(products, self.catalog.holds(products), strict=True)
            return [not same or each["product_id"] in touched for each, same in held]

        # Most are equal as they were sent, and need not be read. Others are once they are read.
        given = list(latest.values())
        if not (given := list(compress(given, differ(given)))):
            return None
        products = read(given)
        products = products.filter(differ(products.to_dicts()))
        touched.update(products["product_id"])
        # With every column that the catalog was trained on, which a plugin may read.
        return pl.concat([self.catalog.table.clear(), products], how="diagonal", rechunk=True)

    def _check_references(self, changes: Sequence[Change]) -> None:
        added, retailers = set(), set(self.stock.retailer_ids)
        for change in changes:
            if isinstance(change, UpsertProduct):
                added.add(change.fields.get("product_id"))
                continue
            if isinstance(change, Availability):
                self._check_stock(change, retailers)
            for field, product_id in _references(change):
                if product_id not in added and self.catalog.find(product_id, deleted=True) is None:
                    self.catalog.row(product_id, field)

    @staticmethod
    def _check_stock(change: Availability, retailers: set[str]) -> None:
        """Only stocking a product opens a retailer, which then joins `retailers`."""
        retailer = short_text("retailer_id", change.retailer_id)
        if retailer and retailers:  # without an assortment, any name will do
            if not change.available and retailer not in retailers:
                raise UnknownIdError("retailer_id", f"no assortment names {retailer[:80]!r}")
            retailers.add(retailer)

    def _upsert(self, upserts: Sequence[UpsertProduct], changed: pl.DataFrame | None) -> None:
        self.catalog.added |= {e.fields["product_id"]: e.added for e in upserts if e.added}
        find = self.catalog.find
        self.stock.products_replaced(find(e.fields["product_id"], deleted=True) for e in upserts)
        if changed is not None and len(changed):
            self._index(changed)

    def _index(self, products: pl.DataFrame) -> None:
        rows = self.catalog.upsert(products)
        self.stock.refresh(rows)
        try:
            for task in self.tasks.values():
                task.index(rows, products)
        except Exception:
            # Some plugins may have no row for these, and kernels do not check bounds.
            self.catalog.alive[rows] = False
            self.stock.refresh(rows)
            raise

    def _restock(self, changes: Sequence[DeleteProduct | Availability]) -> None:
        rows = []
        for change in changes:
            row = self.catalog.find(change.product_id, deleted=True)
            if row is None:
                continue
            rows.append(row)
            if isinstance(change, DeleteProduct):
                self.catalog.alive[row] = False
            else:
                self.stock.set_availability(change.retailer_id, row, change.available, change.price)
        self.stock.refresh(np.array(rows, np.int64))

    def _fold(self) -> None:
        """Started with `_folding` held."""
        again = True
        while again:
            self._unfolded.clear()
            try:
                for task in self.tasks.values():
                    task.fold()
            except Exception:
                _log.exception("live changes stay unfolded, which only slows queries")
            finally:
                self._folding.release()
            # Asked after the release: a change that came before it could not start a thread.
            again = self._unfolded.is_set() and self._folding.acquire(blocking=False)


def _read_products(products: Sequence[Mapping[str, Any]]) -> pl.DataFrame:
    try:
        return read_table(products, "products")
    except TableError as error:
        raise RequestError("products", str(error)) from None


def _references(change: Change) -> Iterator[tuple[str, str]]:
    """The products that a change names, which must exist or have existed, by field."""
    match change:
        case DeleteProduct() | Availability():
            yield "product_id", change.product_id
        case ReplacementFeedback():
            yield "source_id", change.source_id
            yield "candidate_id", change.candidate_id
        case MatchFeedback() if change.product_id or not change.confirmed:
            yield "product_id", change.product_id or ""
        case SetFeedback():
            yield from (("product_ids", product_id) for product_id in change.product_ids)
