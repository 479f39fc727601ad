import polars as pl
import pytest

import recsys
from recsys.simulator import simulate


@pytest.fixture(scope="module")
def unseen(shop):
    """Offers for the same catalog, without identifiers, and with no title that was learned."""
    offers = simulate(offers=6000, events=0, sets=0, seed=0).offers.drop("gtin", "mpn")
    return offers.filter(~pl.col("title").is_in(shop.offers["title"].implode()))


def outcome(model, offers):
    answers = model.match(offers.drop("product_id"))
    matched = answers["decision"] == "match"
    right = (answers["product_id"] == offers["product_id"]).sum()
    return right / matched.sum(), right / offers["product_id"].count()


def test_labels_give_the_target_precision(model, unseen):
    precision, recall = outcome(model, unseen)
    assert precision >= 0.95
    assert recall >= 0.85


def test_a_catalog_alone_is_enough_and_says_so(shop, unseen):
    model = recsys.train(shop.products, only="matching")
    precision, recall = outcome(model, unseen)
    assert precision >= 0.9
    assert recall >= 0.4
    assert any("unverified" in note for note in model.manifest.notes)


def test_it_learns_to_refuse_without_examples_of_none(shop, unseen):
    model = recsys.train(
        shop.products, offers=shop.offers.drop_nulls("product_id"), only="matching"
    )
    strangers = model.match(unseen.filter(pl.col("product_id").is_null()).drop("product_id"))
    assert (strangers["decision"] == "match").mean() < 0.1


def test_labels_that_cannot_reach_the_precision_stop_automatic_matches(shop, unseen):
    noisy = shop.offers.drop("gtin", "mpn").with_columns(
        product_id=pl.when(pl.int_range(pl.len()) % 4 > 0).then("product_id")
    )
    model = recsys.train(shop.products, offers=noisy, only="matching")
    assert "matched by text" not in model.match(unseen.drop("product_id"))["reason"]
    assert any("no threshold" in note for note in model.manifest.notes)


def test_the_triplet_preset_learns_and_survives_a_reload(shop, unseen, tmp_path):
    quick = {"matching": {"options": {"triplet": {"most_steps": 30, "width": 64}}}}
    tables = {"offers": shop.offers, "only": "matching"}
    model = recsys.train(shop.products, **tables, preset="triplet", config=quick)
    model.save(tmp_path / "bundle")
    offers = unseen.drop_nulls("product_id").head(500)
    answers = recsys.load(tmp_path / "bundle").match(offers)
    assert answers["candidate_id"].equals(model.match(offers)["candidate_id"])
    assert (answers["candidate_id"] == offers["product_id"]).mean() > 0.6


def test_one_product_is_a_catalog():
    model = recsys.train([{"product_id": "1", "name": "Tea"}], only="matching")
    answers = model.match([{"offer_id": "a", "title": "tea"}, {"offer_id": "b", "title": "saw"}])
    assert answers["decision"].to_list() == ["match", "no_match"]
