"""Bundles and journals that were written in format 1 must always open."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import recsys
from recsys.archive.export import Export
from recsys.errors import JournalError, TableError
from recsys_api.v1.matching_pb2 import MatchOffersRequest
from tests.journal.hosts import Host
from tests.server.helpers import approval, fails, serving
from tests.stored.make import answers


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.tar.xz"), tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def test_the_bundle_gives_the_answers_that_it_gave(folder, expected):
    assert answers(recsys.load(folder / "bundle"), expected["source"]) == expected["answers"]


def test_the_bundle_has_the_later_vetoes(folder):
    model = recsys.load(folder / "bundle")
    offer = recsys.Offer(model.catalog.product(0)["name"], condition="used")
    assert model.matching.match([offer])[0].reason == "uncertain: the condition differs"


def test_the_journal_is_served(folder, expected):
    with serving(folder / "bundle", folder) as sidecar:
        assert sidecar.product("007").tags == ["vegan"]
        with fails("NOT_FOUND"):
            sidecar.product(expected["deleted"])
        matched = sidecar.client.match_offers(
            MatchOffersRequest(offers=[{"title": "the smoky one"}])
        )
        assert matched.results[0].product_id == "007"
        assert sidecar.record(approval("007", "007", key="stored")).duplicate_count == 1


def test_the_journal_is_exported(folder, expected):
    tables = Export([folder / "state"]).tables
    rows = {kind: len(table) for kind, table in tables.items()}
    assert rows == {"products": 1, "assortment": 1, "impressions": 1, "offers": 2, "sets": 2}
    assert tables["assortment"].rows() == [(expected["retailer"], "007", 2.5)]


def change_journal(folder, script):
    with closing(sqlite3.connect(folder / "state" / "journal.sqlite")) as db:
        db.executescript(script)


def test_an_exported_table_is_neither_repeated_nor_overwritten(folder, expected):
    """The journal dropped two impressions once a bundle had them, so only a table has them."""
    change_journal(folder, "INSERT INTO pruned VALUES ('impressions', 2)")
    (row,) = Export([folder / "state"]).tables["impressions"].to_dicts()
    table = folder / "impressions.csv"
    rows = [f"a,b,true,{row['journal_id']},{at}" for at in (1, 2, row["journal_position"])]
    table.write_text(
        "\n".join(["source_id,candidate_id,approved,journal_id,journal_position", *rows])
    )
    for _ in ("in format 1", "upgraded"):
        alone = Export([folder / "state"])
        assert "--impressions" in "".join(alone.notes)
        with pytest.raises(TableError, match="holds rows or changes that this export lacks"):
            alone.write(folder, "csv")
        assert len(Export([folder / "state"], {"impressions": table}).tables["impressions"]) == 3
        host = Host(folder, folder / "bundle")
        host.stop()


def test_a_journal_with_values_that_are_now_refused_is_served(folder):
    add = "INSERT INTO entries (kind, product_id, body) VALUES ('product', '{0}', '{1}');"
    marked = {"product_id": "\ufeff007", "name": "Marked"}
    plain = {"product_id": "007", "name": "Plain", "price": 1e308, "multipack": "a few"}
    rows = [add.format(each["product_id"], json.dumps(each)) for each in (marked, plain)]
    change_journal(folder, "".join(rows))
    host = Host(folder, folder / "bundle")
    product = host.model.product("007")
    host.stop()
    assert (product["name"], product["price"]) == ("Plain", None)


def test_a_damaged_entry_is_named_and_the_journal_left_as_it_was(folder):
    change_journal(folder, "UPDATE entries SET body = '{' WHERE position = 4")
    with pytest.raises(JournalError, match="is damaged: entry 4"):
        Host(folder, folder / "bundle")
    change_journal(folder, "DELETE FROM entries WHERE position = 4")
    assert len(Export([folder / "state"]).tables["offers"]) == 2
