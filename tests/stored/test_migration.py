"""A bundle of format 1 keeps what it was given and what it learned, whatever features change."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import recsys
from recsys.changes import UpsertProduct
from tests.stored.make import answers

FIGURES = {
    "matching": ("top1", "f1", "precision"),
    "replacement": ("mrr_at_10", "hit_at_5", "auc"),
    "selection": ("hit_at_10", "mrr_at_10"),
}


def unpacked(name, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"{name}.tar.xz"), folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """2,000 simulated products, later rows to ask about, and the figures that format 1 had."""
    return unpacked("format-1-large", tmp_path_factory.mktemp("large"))


@pytest.fixture(scope="module")
def migrated(large):
    recsys.load(large / "bundle").save(large / "saved")
    return recsys.load(large / "saved")


def test_accuracy_stays_within_two_points(large, migrated):
    tables = {kind: large / f"{kind}.parquet" for kind in ("offers", "impressions", "sets")}
    now = recsys.evaluate(migrated, **tables)
    before = json.loads((large / "figures.json").read_text())
    for pipeline, names in FIGURES.items():
        for name in names:
            assert now[pipeline].figures[name] > before[pipeline][name] - 0.02, (pipeline, name)


def test_matching_is_as_good_on_offers_that_are_hard(large, migrated):
    offers = pl.read_parquet(large / "offers.parquet")
    cut_off = offers.with_columns(pl.col("title").str.slice(0, 24), price=None, brand=None)
    figures = recsys.evaluate(migrated, offers=cut_off)["matching"].figures
    assert figures["top1"] > 0.606 - 0.02  # as format 1's release measured them
    assert figures["f1"] > 0.592 - 0.02


def test_clients_are_still_known_but_not_by_name(large, migrated):
    source, client = pl.read_parquet(large / "impressions.parquet")["source_id", "client_id"].row(0)
    (replaced,) = migrated.replacement.replace(
        [recsys.ReplacementRequest(source, client_id=client)], explain=True
    )
    (completed,) = migrated.selection.complete([recsys.SetRequest([source], client)], explain=True)
    assert replaced.substitutes[0].features["client-approvals.approvals"] > 0
    assert completed.suggestions[0].features["client-history.sets"] > 0
    assert not any(f'"{client}"' in file.read_text() for file in (large / "saved").rglob("*.json"))


def test_an_old_bundle_has_the_new_hard_rules(large, migrated):
    names = {"aa": "AA Batteries", "aaa": "AAA Batteries", "bar": "Bar", "nutty": "Peanut Bar"}
    model = recsys.load(large / "saved")
    model.apply([UpsertProduct({"product_id": key, "name": name}) for key, name in names.items()])
    pairs = [(recsys.ReplacementRequest("aa"), "aaa"), (recsys.ReplacementRequest("bar"), "nutty")]
    reasons = [each.substitute.reason for each in model.replacement.score(pairs)]
    assert reasons == ["it has another battery size", "it adds peanuts"]


def test_the_other_presets_answer_as_they_did_and_take_new_products(tmp_path):
    folder = unpacked("format-1-presets", tmp_path)
    expected = json.loads((folder / "expected.json").read_text())
    model = recsys.load(folder / "bundle")
    assert answers(model, expected["source"]) == expected["answers"]
    twin = model.product(expected["source"]) | {"product_id": "twin"}
    model.apply([UpsertProduct(twin)])
    (answer,) = model.replacement.replace([recsys.ReplacementRequest("twin")])
    assert expected["source"] in [each.product_id for each in answer.substitutes]


def test_manual_matches_hold_though_more_of_an_offer_is_read(tmp_path):
    """Made by training format 1 on these two offers, labelled with the products a and b."""
    model = recsys.load(unpacked("format-1-verdicts", tmp_path) / "bundle")
    offers = [
        {"offer_id": "1", "merchant_id": "m", "title": "the usual", "color": "red", "size": "L"},
        {"offer_id": "2", "merchant_id": "m", "title": "salt &amp; pepper caf&eacute;"},
    ]
    assert model.match(offers)["product_id", "reason_code"].rows() == [
        ("a", "manual"),
        ("b", "manual"),
    ]
