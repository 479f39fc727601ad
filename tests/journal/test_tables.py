"""Events as training tables."""

from contextlib import ExitStack, closing

import polars as pl
import pytest

import recsys
from recsys.archive.export import Export
from recsys.archive.stamps import last_numbers
from recsys.catalog.cleaning import cleaned
from recsys.changes import (
    Availability,
    DeleteProduct,
    MatchFeedback,
    ReplacementFeedback,
    SetFeedback,
    UpsertProduct,
)
from recsys.tables import read_table
from recsys_server.journal.store import Journal
from tests.journal.hosts import impression, known_of

TEA = recsys.Offer("Tea", gtin="007", price=0.0)


@pytest.fixture
def run(tmp_path):
    """Writes changes as one run of a sidecar, so as a new writer."""

    def write(*changes):
        with ExitStack() as opened:
            opened.enter_context(closing(Journal(tmp_path, 1000))).append(changes)
        return [tmp_path]

    return write


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet", "xlsx"])
def test_feedback_is_exported_as_training_tables(run, tmp_path, extension):
    state = run(
        ReplacementFeedback("a", "b", False, "shop", "ann", "e1", 86_400.5, ["c"], "f00d", 2),
        MatchFeedback(TEA, "a", confirmed=False),
        MatchFeedback(TEA, "b", confirmed=True),
        MatchFeedback(recsys.Offer(None, "o2", sku="9"), None, confirmed=True),
        SetFeedback("s1", ["a", "b"], ["b"], "ann", {"season": "winter"}, 0.0),
        SetFeedback("s2", ["a"]),
    )
    files = Export(state).write(tmp_path / "out", extension)
    tables = {kind: read_table(path, kind) for kind, path in files.items()}
    row = tables["impressions"].row(0, named=True)
    assert (row["approved"], row["cart_ids"]) == (False, ["c"])
    assert (row["bundle_id"], row["rank"]) == ("f00d", "2")
    assert row["timestamp"].isoformat() == "1970-01-02T00:00:00.500000"
    assert tables["offers"]["gtin", "product_id", "decision", "candidate_id"].rows() == [
        ("007", None, "rejected", "a"),
        ("007", "b", None, None),
        (None, None, None, None),
    ]
    assert tables["offers"]["journal_time"].diff().to_list() == [None, 1, 1]
    assert tables["sets"]["set_id", "product_id", "kept", "season"].rows() == [
        ("s1", "a", False, "winter"),
        ("s1", "b", True, "winter"),
        ("s2", "a", None, None),
    ]
    again = Export(state, files).tables
    assert all(again[kind].equals(table) for kind, table in tables.items())


def test_edits_are_merged_into_earlier_tables(run):
    products = [{"product_id": name, "name": name, "shade": "red"} for name in "abc"]
    assortment = [{"retailer_id": "shop", "product_id": "a", "price": 1.0}]
    state = run(
        DeleteProduct("b"),
        UpsertProduct({"product_id": "c", "name": "New", "tags": ["vegan"]}),
        Availability("a", False, "shop"),
        Availability("b", False, "shop", 5.0),
        Availability("c", True, "shop", 2.0),
    )
    tables = Export(state, {"products": products, "assortment": assortment}).tables
    assert tables["products"]["name", "shade"].rows() == [("a", "red"), ("New", None)]
    assert tables["assortment"].rows() == [("shop", "a", 1.0), ("shop", "c", 2.0)]
    assert not last_numbers(Export(state).tables["products"])
    corrected = tables["products"].with_columns(name=pl.lit("Corrected"))
    assert set(Export(state, {"products": corrected}).tables["products"]["name"]) == {"Corrected"}


def test_a_table_names_more_writers_than_it_has_rows(run):
    for name in "abcd":
        state = run(DeleteProduct(name))
    products = [{"product_id": name, "name": name} for name in "abcde"]
    table = Export(state, {"products": products}).tables["products"]
    assert (len(table), len(last_numbers(table))) == (1, 4)


@pytest.mark.parametrize("exported_between", [False, True])
@pytest.mark.parametrize("outcomes", [(["b"], None), (None, ["b"]), (["a"], ["b"])])
def test_a_set_keeps_its_last_outcome_and_names_every_report(run, outcomes, exported_between):
    state = run(SetFeedback("s", ["a", "b"], outcomes[0]))
    earlier = Export(state).tables if exported_between else {}
    run(SetFeedback("s", ["a", "b"], outcomes[1]))
    sets = Export(state, Export(state, earlier).tables).tables["sets"]
    assert sets["product_id", "kept"].rows() == [("a", False), ("b", True)]
    assert len(last_numbers(sets)) == 2


def test_training_counts_an_event_once_however_often_it_is_given(host, products, retrain):
    host.write(impression(products, "once", "ann"), SetFeedback("s", products[:2], None, "ann"))
    host.sync()
    twice = {kind: pl.concat([table] * 2) for kind, table in Export([host.state]).tables.items()}
    sources = (host.state, host.state / "archive")
    host.serve(retrain(*sources, only=["replacement", "selection"], **twice))
    assert known_of(host.model, "ann", products[0]) == (1, 1)
    assert host.journal.feedback == 0


def test_verdicts_from_a_sidecar_join_a_table_of_verdicts(host, products, retrain):
    host.write(MatchFeedback(TEA, products[0], True))
    reviewed = {"offer_id": "o", "title": "Pot", "candidate_id": products[1], "verdict": "yes"}
    model = recsys.load(retrain(host.state, only="matching", offers=[reviewed]))
    matches = model.matching.match([TEA, recsys.Offer("Pot", "o")])
    assert [match.product_id for match in matches] == products[:2]


def test_events_alone_train_even_if_their_products_are_gone(host, products, retrain):
    host.write(impression(products, "gone"), MatchFeedback(TEA, products[0], True))
    host.write(SetFeedback("s", products[:1]), DeleteProduct(products[0]))
    model = recsys.load(retrain(host.state, only=()))
    assert len(model.catalog) == len(products) - 1


def test_a_placeholder_is_no_client_in_a_change_or_in_the_journal(run):
    change = SetFeedback("s", ["a", "b"], client_id="Guest")
    assert cleaned(change).client_id is None
    assert Export(run(change)).tables["sets"]["client_id"].to_list() == [None, None]
