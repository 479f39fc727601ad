"""Applying live changes to a model in memory."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, Protocol

import numpy as np
import polars as pl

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
from recsys.limits import amount, short_text
from recsys.tables import read_table

_LEARNER: dict[type, str] = {
    MatchFeedback: "matching",
    ReplacementFeedback: "replacement",
    SetFeedback: "selection",
}
_log = logging.getLogger(__name__)


class Pipeline(Protocol):
    """What live changes ask of each task."""

    def index(self, rows: np.ndarray, products: pl.DataFrame) -> None: ...

    def observe(self, feedback: Sequence[Any]) -> None: ...

    def forget(self, client_ids: Sequence[str]) -> None: ...

    def fold(self) -> None: ...


class LiveChanges:
    """Changes take effect at once. Indexes fold them in later, on a background thread."""

    def __init__(
        self, catalog: Catalog, stock: Stock, tasks: Mapping[str, Pipeline], lock: ReadWriteLock
    ) -> None:
        self.catalog, self.stock, self.tasks, self.lock = catalog, stock, tasks, lock
        self.applied = 0
        self._folding = threading.Lock()
        self._unfolded = threading.Event()

    def check(self, changes: Sequence[Change]) -> None:
        self._prepared(changes)
        self._check_references(changes)

    def apply(self, changes: Sequence[Change], *, check: bool) -> None:
        runs = self._prepared(changes)  # the slow part, before queries are held up
        if check:
            self._check_references(changes)
        with self.lock.writing():
            for kind, run in runs:
                if kind is UpsertProduct:
                    self._upsert(run)
                elif kind in (DeleteProduct, Availability):
                    self._restock(run)
                elif kind is ForgetClient:
                    for task in self.tasks.values():
                        task.forget([change.client_id for change in run])
                elif _LEARNER[kind] in self.tasks:
                    self.tasks[_LEARNER[kind]].observe(run)
            self.applied += len(changes)
        self._unfolded.set()
        if self._folding.acquire(blocking=False):
            threading.Thread(target=self._fold, name="recsys-fold").start()

    def _prepared(self, changes: Sequence[Change]) -> list[tuple[type, Any]]:
        """Runs of one kind of change, with products read into tables."""
        runs: list[tuple[type, Any]] = []
        for kind, group in groupby(changes, type):
            run: list[Any] = list(group)
            runs.append((kind, self._products(run) if kind is UpsertProduct else run))
        return runs

    def _products(self, upserts: Sequence[UpsertProduct]) -> pl.DataFrame:
        """With every column that the catalog was trained on, which a plugin may read."""
        latest = {str(each.fields.get("product_id")).strip(): dict(each.fields) for each in upserts}
        try:
            products = read_table(list(latest.values()), "products")
        except TableError as error:
            raise RequestError("products", str(error)) from None
        return pl.concat([self.catalog.table.clear(), products], how="diagonal", rechunk=True)

    def _check_references(self, changes: Sequence[Change]) -> None:
        added, retailers = set(), set(self.stock.retailer_ids)
        for change in changes:
            if isinstance(change, UpsertProduct):
                added.add(str(change.fields.get("product_id")).strip())
            if isinstance(change, Availability):
                self._check_stock(change, retailers)
            for field, product_id in _references(change):
                if product_id not in added and self.catalog.find(product_id, deleted=True) is None:
                    self.catalog.row(product_id, field)

    @staticmethod
    def _check_stock(change: Availability, retailers: set[str]) -> None:
        """Only stocking a product opens a retailer, which then joins `retailers`."""
        if change.price is not None:
            amount("price", change.price)
        retailer = short_text("retailer_id", change.retailer_id)
        if retailer and retailers:  # without an assortment, any name will do
            if not change.available and retailer not in retailers:
                raise UnknownIdError("retailer_id", f"no assortment names {retailer[:80]!r}")
            retailers.add(retailer)

    def _upsert(self, products: pl.DataFrame) -> None:
        rows = self.catalog.upsert(products)
        for row in rows.tolist():
            self.stock.product_replaced(row)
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
