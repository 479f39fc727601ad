"""What is stored gives the same state as what was applied, in less room."""

import random
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from recsys.archive.coverage import Coverage
from recsys.archive.events import change_of
from recsys.archive.journal_file import ARCHIVE, FILE, JournalReader, snapshot
from recsys.archive.reading import EventLog
from recsys.changes import (
    Availability,
    DeleteProduct,
    MatchFeedback,
    ReplacementFeedback,
    SetFeedback,
    UpsertProduct,
)
from recsys.errors import ArchiveError, JournalError, RequestError, TableError
from recsys.tables import read_table
from recsys_server.errors import JournalBusyError, JournalFullError
from recsys_server.journal import store
from recsys_server.journal.files import back_up
from recsys_server.journal.store import Journal
from tests.journal.hosts import impression, impressions_in


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path, feedback_limit=100_000)) as opened:
        yield opened


def random_change(chance, products, retailers):
    product_id, price = chance.choice(products), chance.choice([None, chance.randint(1, 99) / 4])
    if chance.random() < 0.15:
        return UpsertProduct({"product_id": product_id, "name": f"Tea {price}", "price": price})
    if chance.random() < 0.1:
        return DeleteProduct(product_id)
    return Availability(product_id, chance.random() < 0.5, chance.choice(retailers), price)


def test_every_change_comes_back_unchanged(journal):
    changes = {
        "products": UpsertProduct({"product_id": "a", "name": "Thé\x00\n\u2028", "tags": ["x"]}),
        "assortment": Availability("a", False, "shop", 0.0),
        "impressions": ReplacementFeedback("a", "b", False, "shop", "ann", "e", 0.5, ["c"], "f", 2),
        "offers": MatchFeedback(recsys.Offer(None, gtin="007", price=0.0), None, True),
        "sets": SetFeedback("s", ["a", "b"], [], "ann", {"season": "winter"}, 0.0),
    }
    journal.append(list(changes.values()))
    log = EventLog([journal.folder])
    changes["offers"].timestamp = log.of("offers")[0].time / 1e6
    assert {table: change_of(*log.of(table)) for table in changes} == changes


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 20), st.integers(0, 6))))
@settings(derandomize=True, deadline=None, max_examples=50)
def test_coverage_is_a_set_of_numbers(steps):
    coverage, numbers = Coverage(), set()
    for adds, first, more in steps:
        (coverage.add if adds else coverage.remove)("w", first, first + more, ["sets"])
        (numbers.update if adds else numbers.difference_update)(range(first, first + more + 1))
    for first in range(28):
        assert coverage.covers("w", first, first + 1, "sets") == ({first, first + 1} <= numbers)
        assert coverage.covers("w", first, first, "sets") == (first in numbers)


def test_shelves_agree_however_late_a_change_arrives(new_host, first_bundle, products, tmp_path):
    chance, in_order = random.Random(0), recsys.load(first_bundle)
    hosts = [new_host(name, store=tmp_path / "store") for name in ("first", "second")]
    retailers = [None, *in_order.stock.retailer_ids]
    for _ in range(12):
        for host in chance.sample(hosts, 2):
            changes = [random_change(chance, products[:6], retailers) for _ in range(8)]
            host.write(*changes)
            in_order.apply(changes)
        chance.choice(hosts).sync()
    for host in hosts * 2:
        host.sync()
    models = [host.model for host in hosts]
    hosts[0].restart()
    for model in [*models, hosts[0].model]:
        for retailer in retailers:
            expected, found = in_order.stock.shelf(retailer), model.stock.shelf(retailer)
            np.testing.assert_array_equal(found.allowed, expected.allowed)
            offered = expected.allowed
            np.testing.assert_array_equal(found.prices[offered], expected.prices[offered])


def test_edits_and_stock_take_room_in_proportion_to_the_catalog(journal):
    chance = random.Random(0)
    journal.append([random_change(chance, ["a"], [None, "shop"]) for _ in range(2000)])
    journal.settle()
    assert journal.entries <= 10


def test_an_upsert_that_restores_a_product_within_one_write_counts(host, products):
    original = UpsertProduct(host.model.product(products[0]))
    renamed = UpsertProduct(original.fields | {"name": "Renamed"})
    host.write(renamed, Availability(products[1], True), original)
    assert host.model.product(products[0]) == original.fields
    host.write(DeleteProduct(products[0]), original)
    assert host.has(products[0])
    host.write(UpsertProduct(original.fields | {"shade": "red"}))
    host.write(original)
    assert host.model.product(products[0]).get("shade") is None


def test_an_unchanged_product_is_journalled_but_not_indexed_again(host, products, retrain):
    same = [UpsertProduct(host.model.product(each)) for each in products]
    same[1] = UpsertProduct(same[1].fields | {"name": f" {same[1].fields['name']} "})
    host.write(Availability(products[0], True, None, 99.0))
    host.write(*same)
    assert host.model.catalog.edit_count == 0
    assert host.model.stock.shelf().prices[0] == same[0].fields["price"]
    renamed = [change.fields | {"name": "Renamed"} for change in same]
    host.serve(retrain(products=renamed))
    assert host.model.product(products[0])["name"] == same[0].fields["name"]


@pytest.mark.parametrize("price", [1e308, 1e-308])
def test_a_price_that_would_overflow_is_refused(host, products, price):
    product = {"product_id": "dear", "name": "Tea", "price": price}
    for change in (UpsertProduct(product), Availability(products[0], True, None, price)):
        with pytest.raises(RequestError, match="price"):
            host.write(change)
    with pytest.raises(TableError, match="row 1, column 'price'"):
        read_table([product], "products")
    assert host.match(recsys.Offer("Tea", price=price)).error.field == "price"


def test_the_furthest_prices_give_finite_answers(host, products):
    request = recsys.ReplacementRequest(products[0])
    other = host.model.replacement.replace([request])[0].substitutes[0].product_id
    host.write(UpsertProduct(host.model.product(products[0]) | {"price": 1e-9}))
    host.write(UpsertProduct(host.model.product(other) | {"price": 1e15}))
    for source in (products[0], other):
        request = recsys.ReplacementRequest(source, limit=60, quantity=100)
        for each in host.model.replacement.replace([request], explain=True)[0].substitutes:
            assert np.isfinite([each.probability, each.price_difference or 0]).all()
            assert not np.isinf(list(each.features.values())).any()


def test_a_write_that_is_taken_back_leaves_nothing(journal):
    journal.append([impression("ab", "kept")])
    journal.undo(journal.append([impression("ab", "undone")], ["key"]))
    journal.append([impression("ab", "next")])
    assert impressions_in(journal.folder) == {"kept": 1, "next": 1}
    assert (journal.feedback, journal.has_seen("key")) == (2, False)


def test_only_the_latest_keys_are_remembered(journal, monkeypatch):
    monkeypatch.setattr(store, "REMEMBERED_KEYS", 2)
    for key in "abc":
        journal.append([], [key])
    assert [journal.has_seen(key) for key in "abc"] == [False, True, True]


def test_a_locked_journal_is_not_called_a_full_disk(journal):
    journal._db.execute("PRAGMA busy_timeout = 0")
    with closing(sqlite3.connect(journal.folder / FILE)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(JournalBusyError, match="locked by another program"):
            journal.append([impression("ab", "refused")])
    journal._db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(JournalFullError, match="disk is full"):
        journal.append([impression("ab", "long" * 10_000)])
    journal.append([impression("ab", "taken")])
    assert impressions_in(journal.folder) == {"taken": 1}


def test_a_replay_needs_no_temporary_file(journal):
    verdict = MatchFeedback(recsys.Offer("Tea", description="long " * 100), None, True)
    journal.append([verdict] * 9000)
    journal.settle()
    with snapshot(journal.folder) as db:
        verdicts = JournalReader(db, journal.folder).feedback()
        next(verdicts)
        opened = [str(each.resolve()) for each in Path("/proc/self/fd").iterdir()]
        assert [name for name in opened if "etilqs" in name] == []  # how SQLite names them


def test_a_backup_finishes_under_constant_writes(journal, tmp_path):
    journal.append([impression("ab", str(number)) for number in range(3000)])
    done = threading.Event()

    def keep_writing():
        while not done.is_set():
            journal.append([DeleteProduct("a")])

    (tmp_path / "copy").mkdir()
    (writer := threading.Thread(target=keep_writing)).start()
    try:
        back_up(journal.folder, tmp_path / "copy" / FILE)
    finally:
        done.set()
        writer.join()
    assert impressions_in(tmp_path / "copy").total() == 3000
    assert (tmp_path / "copy" / FILE).stat().st_mode & 0o777 == 0o600


def test_a_damaged_segment_stops_training_and_no_sidecar(host, products):
    for product_id in products[5:7]:
        host.write(DeleteProduct(product_id))
        host.sync()
    host.stop()
    (segment,) = (host.state / ARCHIVE).rglob("*-1-1-*.gz")
    segment.write_bytes(segment.read_bytes()[:-3])
    with pytest.raises(ArchiveError, match=f"{segment.name} is damaged"):
        EventLog([host.state])
    (host.state / FILE).unlink()
    host.start()
    assert not host.has(products[6])
    assert len(host.model_host.archiver.unreadable) == 1


def test_a_missing_or_newer_journal_is_named(tmp_path):
    with pytest.raises(ArchiveError, match="has no journal"):
        EventLog([tmp_path])
    with closing(sqlite3.connect(tmp_path / FILE)) as newer:
        newer.execute("PRAGMA user_version = 3")
    with pytest.raises(JournalError, match="newer release"):
        Journal(tmp_path, 1)
