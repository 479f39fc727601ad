"""Bundles and journals that were written in format 1 must always open."""

import json
import shutil
from pathlib import Path

import pytest

import recsys
from recsys.archive.export import Export
from recsys_api.v1.matching_pb2 import MatchOffersRequest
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
