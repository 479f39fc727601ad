"""Bringing a model up to date with events that its bundle lacks.

A product's events are always applied together, so that one which arrives late takes its place
among the others, and a replay gives what the live changes gave.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from recsys.archive.coverage import Coverage
from recsys.archive.erasures import Erasures
from recsys.archive.events import CATALOG_TABLES, FEEDBACK_TABLES, MICROSECONDS, Event, change_of
from recsys.archive.journal_file import JournalReader
from recsys.archive.products import ProductHistory, product_histories
from recsys.changes import Change, ClientDigest, ForgetClient, UpsertProduct
from recsys.model import Model
from recsys_server.journal.store import Journal

_BATCH = 5_000
_BATCH_COLUMNS = 200  # products with attributes of their own would make one huge, empty table


class Replay:
    """Applies events to one model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.trained = Coverage(model.manifest.journal_positions)

    def everything(self, snapshot: JournalReader) -> None:
        """A journal's whole index, onto a model that has just been loaded."""
        self._forget(snapshot.events("removals"))
        product_ids = snapshot.product_ids()
        for start in range(0, len(product_ids), _BATCH):
            self._catalog(snapshot.of_products(product_ids[start : start + _BATCH]))
        self._feedback(snapshot.feedback())

    def catch_up(self, journal: Journal, events: Sequence[Event]) -> None:
        """Events that the journal has and the model has not. The caller holds its lock."""
        self._forget(events)
        if changed := {e.change["product_id"] for e in events if e.table in CATALOG_TABLES}:
            recent = [e for e in journal.recent_events() if e.table in CATALOG_TABLES]
            recent = [event for event in recent if event.change["product_id"] in changed]
            self._catalog(journal.indexed_events(list(changed)) + recent)
        feedback = (event for event in events if event.table in FEEDBACK_TABLES)
        self._feedback(sorted(Erasures(events).spared(feedback), key=lambda event: event[:3]))

    def restock(self, journal: Journal, events: Sequence[Event]) -> None:
        """Give products that were just added their stock from before the bundle dropped them."""
        added = {event.change["product_id"]: event for event in events if event.kind == "addition"}
        if not added:
            return
        earlier = journal.indexed_events(list(added))
        stocked = {event.change["product_id"] for event in earlier if event.kind == "stock"}
        self.catch_up(journal, [added[product_id] for product_id in stocked])

    def _forget(self, events: Iterable[Event]) -> None:
        unseen = [each for each in events if each.kind == "erasure" and each not in self.trained]
        self._apply(ForgetClient(ClientDigest(event.change["digest"])) for event in unseen)

    def _feedback(self, events: Iterable[Event]) -> None:
        """Each pipeline's in order, in long runs, which are far quicker than turns."""
        unseen = (event for event in events if event not in self.trained)
        while batch := list(islice(unseen, _BATCH)):
            self._apply(map(change_of, sorted(batch, key=lambda event: event.kind)))

    def _catalog(self, events: Iterable[Event]) -> None:
        histories = product_histories(events)
        self._apply(self._upserts(histories.values()))
        self._apply(change_of(event) for each in histories.values() for event in each.stock)
        self._apply(self._own_prices(histories))
        deletions = [each.deletion for each in histories.values() if each.deletion]
        self._apply(change_of(event) for event in deletions if event not in self.trained)

    def _upserts(self, histories: Iterable[ProductHistory]) -> Iterator[Change]:
        for each in histories:
            if each.upsert is None or each.upsert in self.trained:
                continue
            if each.deletion is None or each.deletion not in self.trained:
                added = each.addition.time / MICROSECONDS if each.addition else None
                yield UpsertProduct(each.upsert.change, added)

    def _own_prices(self, histories: dict[str, ProductHistory]) -> Iterator[Change]:
        """Upserts that change nothing but end an earlier price that was set for all retailers."""
        for product_id, each in histories.items():
            general = [e for e in each.stock if "price" in e.change]
            general = [e for e in general if "retailer_id" not in e.change]
            ended = general and each.upsert and general[-1][:3] < each.upsert[:3]
            if ended and self.model.catalog.find(product_id) is not None:
                yield UpsertProduct(self.model.product(product_id))

    def _apply(self, changes: Iterable[Change]) -> None:
        batch: list[Change] = []
        columns: set[str] = set()
        for change in changes:
            batch.append(change)
            if isinstance(change, UpsertProduct):
                columns.update(change.fields)
            if len(batch) == _BATCH or len(columns) > _BATCH_COLUMNS:
                self.model.apply(batch, check=False)
                batch, columns = [], set()
        if batch:
            self.model.apply(batch, check=False)
