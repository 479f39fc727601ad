"""What is stored gives the same state as what was applied, in less room."""

import random
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest

import recsys
from recsys.catalog.references import journal_positions
from recsys.changes import (
    Availability,
    DeleteProduct,
    MatchFeedback,
    ReplacementFeedback,
    SetFeedback,
    UpsertProduct,
)
from recsys.tables import read_table, write_table
from recsys_server.errors import JournalError
from recsys_server.journal import store
from recsys_server.journal.export import export
from recsys_server.journal.replay import replay
from recsys_server.journal.store import FILE, Journal, snapshot

KINDS = ("product", "deletion", "stock", "impression", "confirmation", "rejection", "set")
TEA = recsys.Offer("Tea", gtin="007", price=0.0)
FEEDBACK = [
    ReplacementFeedback("a", "b", False, "shop", "ann", "e1", 86_400.5, ["c"]),
    MatchFeedback(TEA, "a", confirmed=False),
    MatchFeedback(TEA, "b", confirmed=True),
    MatchFeedback(recsys.Offer(None, "o2", sku="9"), None, confirmed=True),
    SetFeedback("s1", ["a", "b"], ["b"], "ann", {"season": "winter"}, 0.0),
    SetFeedback("s2", ["a"]),
]


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path, feedback_limit=1000)) as opened:
        yield opened


def stored(journal):
    with snapshot(journal.folder) as view:
        return list(view.changes(dict.fromkeys(KINDS, 0)))


def random_change(chance, products, retailers):
    product_id, price = chance.choice(products), chance.choice([None, chance.randint(1, 99) / 4])
    if chance.random() < 0.15:
        return UpsertProduct({"product_id": product_id, "name": f"Tea {price}", "price": price})
    if chance.random() < 0.1:
        return DeleteProduct(product_id)
    return Availability(product_id, chance.random() < 0.5, chance.choice(retailers), price)


def test_every_change_comes_back_unchanged(journal):
    changes = [
        UpsertProduct({"product_id": "a", "name": "Thé\x00", "tags": ["vegan"]}),
        DeleteProduct("a"),
        Availability("a", False, "shop", 0.0),
        *FEEDBACK[:-1],
    ]
    journal.append(changes)
    assert [change for _, change in stored(journal)] == changes


@pytest.mark.parametrize("seed", range(3))
def test_replay_gives_the_shelves_that_the_changes_gave(journal, bundle_path, shop, seed):
    chance, live, replayed = random.Random(seed), *(recsys.load(bundle_path) for _ in range(2))
    products = shop.products["product_id"].head(25).to_list()
    retailers = [None, *live.stock.retailer_ids[:2], "opened today"]
    changes = [Availability(products[0], True, "opened today")]
    changes += [random_change(chance, products, retailers) for _ in range(300)]
    live.apply(changes)
    journal.append(changes)
    with snapshot(journal.folder) as view:
        replay(view, replayed)
    for retailer in retailers:
        expected, found = live.stock.shelf(retailer), replayed.stock.shelf(retailer)
        np.testing.assert_array_equal(found.allowed, expected.allowed)
        np.testing.assert_array_equal(found.prices, expected.prices)
    assert journal.entries == len(stored(journal)) < len(changes)


def test_edits_and_stock_take_room_in_proportion_to_the_catalog(journal):
    chance = random.Random(0)
    journal.append([random_change(chance, ["a"], [None, "shop"]) for _ in range(2000)])
    assert journal.entries <= 10


def test_undo_restores_what_a_write_displaced(journal):
    chance = random.Random(0)
    changes = [random_change(chance, ["a", "b"], [None, "shop"]) for _ in range(400)]
    for start in range(0, len(changes), 8):
        batch, before = changes[start : start + 8], stored(journal)
        journal.undo(journal.append(batch, ["key"]))
        assert stored(journal) == before
        assert not journal.has_seen("key")
        journal.append(batch)


def test_only_the_latest_keys_are_remembered(journal, monkeypatch):
    monkeypatch.setattr(store, "REMEMBERED_KEYS", 2)
    for key in "abc":
        journal.append([], [key])
    assert [journal.has_seen(key) for key in "abc"] == [False, True, True]


def test_replay_skips_what_the_bundle_was_trained_on(journal, live_model, shop):
    first, second = shop.products["product_id"].head(2)
    journal.append([DeleteProduct(first), DeleteProduct(second)])
    live_model.manifest.journal_positions = {journal.id: {"products": 1}, "other": {"products": 2}}
    with snapshot(journal.folder) as view:
        replay(view, live_model)
    assert live_model.catalog.split_known([first, second])[1] == [second]


def test_feedback_is_exported_as_training_tables(journal, tmp_path):
    journal.append(FEEDBACK)
    tables = {}
    for kind, table in export(journal.folder, {}).tables.items():
        write_table(table, tmp_path / f"{kind}.csv")
        tables[kind] = read_table(tmp_path / f"{kind}.csv", kind)
    impression = tables["impressions"].row(0, named=True)
    assert (impression["approved"], impression["cart_ids"]) == (False, ["c"])
    assert impression["timestamp"].isoformat() == "1970-01-02T00:00:00.500000"
    assert tables["offers"]["gtin", "product_id", "decision", "candidate_id"].rows() == [
        ("007", None, "rejected", "a"),
        ("007", "b", None, None),
        (None, None, None, None),
    ]
    assert tables["sets"]["set_id", "product_id", "kept", "season"].rows() == [
        ("s1", "a", False, "winter"),
        ("s1", "b", True, "winter"),
        ("s2", "a", None, None),
    ]
    assert journal_positions(tables) == {journal.id: {"impressions": 1, "offers": 4, "sets": 6}}


def test_edits_are_merged_into_earlier_tables(journal):
    products = [{"product_id": name, "name": name, "colour": "red"} for name in "abc"]
    assortment = [{"retailer_id": "shop", "product_id": "a", "price": 1.0}]
    journal.append(
        [
            DeleteProduct("b"),
            UpsertProduct({"product_id": "c", "name": "New", "tags": ["vegan"]}),
            Availability("a", False, "shop"),
            Availability("b", False, "shop", 5.0),
            Availability("c", True, "shop", 2.0),
        ]
    )
    tables = export(journal.folder, {"products": products, "assortment": assortment}).tables
    assert tables["products"]["name", "colour"].rows() == [("a", "red"), ("New", None)]
    assert tables["assortment"].rows() == [("shop", "a", 1.0), ("shop", "c", 2.0)]
    assert journal_positions(tables) == {journal.id: {"products": 5}}
    assert journal_positions(export(journal.folder, {}).tables) == {}


def test_products_remember_every_journal_exported_onto_them(journal, tmp_path):
    tables = {"products": [{"product_id": name, "name": name} for name in "abcd"]}
    (tmp_path / "other").mkdir()
    with closing(Journal(tmp_path / "other", feedback_limit=1)) as other:
        journal.append([DeleteProduct("a")])
        other.append([DeleteProduct("b"), UpsertProduct({"product_id": "c", "name": "New"})])
        for each in (journal, other, journal):
            tables = export(each.folder, tables).tables
    assert tables["products"]["name"].to_list() == ["d", "New"]
    assert journal_positions(tables) == {journal.id: {"products": 1}, other.id: {"products": 2}}


@pytest.mark.parametrize("exported_between", [False, True])
def test_a_late_report_without_an_outcome_keeps_the_outcome(journal, exported_between):
    journal.append([SetFeedback("s", ["a", "b"], ["b"])])
    earlier = export(journal.folder, {}).tables if exported_between else {}
    journal.append([SetFeedback("s", ["a", "b"])])
    tables = export(journal.folder, earlier).tables
    assert tables["sets"]["product_id", "kept"].rows() == [("a", False), ("b", True)]
    assert journal_positions(tables) == {journal.id: {"sets": 2}}


def test_manual_verdicts_outlive_export_and_training(journal, shop):
    (refused, name), (chosen, _) = shop.products["product_id", "name"].head(2).rows()
    wrong, odd = recsys.Offer(name), recsys.Offer("zorbix quantum thing")
    journal.append([MatchFeedback(wrong, refused, False), MatchFeedback(odd, chosen, True)])
    offers = export(journal.folder, {"offers": shop.offers.head(600)}).tables["offers"]
    model = recsys.train(shop.products, offers=offers, only="matching")
    rejected, confirmed = model.matching.match([wrong, odd])
    assert refused not in [each.product_id for each in rejected.candidates]
    assert (confirmed.product_id, confirmed.reason) == (chosen, "matched by a manual match")


def test_an_export_says_when_it_lacks_pruned_events(journal):
    journal.append(FEEDBACK[:1] * 2)
    first = export(journal.folder, {}).tables
    journal.prune(journal_positions(first)[journal.id])
    journal.append(FEEDBACK[:1])
    assert journal.entries == 1
    assert "--impressions" in export(journal.folder, {}).notes[0]
    whole = export(journal.folder, first)
    assert not whole.notes
    assert whole.tables["impressions"]["journal_position"].equals(pl.Series([1, 2, 3]))


def test_a_missing_damaged_or_newer_journal_is_named(tmp_path):
    with pytest.raises(JournalError, match="has no journal"):
        export(tmp_path, {})
    with closing(sqlite3.connect(tmp_path / FILE)) as newer:
        newer.execute("PRAGMA user_version = 2")
    with pytest.raises(JournalError, match="newer release"):
        Journal(tmp_path, 1)
    (tmp_path / FILE).write_text("not a database" * 100)
    with pytest.raises(JournalError, match=FILE):
        Journal(tmp_path, 1)
