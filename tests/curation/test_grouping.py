"""Offers of products that the catalog lacks, and products that it lists twice."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from recsys.changes import DeleteProduct, UpsertProduct
from recsys.curation.linkage import FORBIDDEN, Pairs, average_linkage

GTIN = "4006381333931"


def offers_of(*listings):
    rows = (each if isinstance(each, dict) else {"title": each} for each in listings)
    return [{"offer_id": str(at)} | row for at, row in enumerate(rows)]


def groups_of(model, *listings):
    return recsys.group(model, offers_of(*listings))["group_id"].to_list()


def test_offers_of_missing_products_are_grouped(bundle_path, shop):
    kept = shop.products.gather_every(2)
    model = recsys.update(bundle_path, kept)
    orphans = shop.offers.drop_nulls("product_id").join(kept, on="product_id", how="anti")
    groups = recsys.group(model, orphans)
    assert groups["offer_id"].equals(orphans["offer_id"])

    def pairs(*keys):
        sizes = groups.group_by(keys).len()["len"]
        return (sizes * (sizes - 1)).sum()

    assert pairs("group_id", "product_id") > 0.85 * pairs("group_id")
    assert pairs("group_id", "product_id") > 0.6 * pairs("product_id")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Vantor Trail Flask 500 ml", "Vantor Trail Flask 750 ml"),
        ("Vantor Trail Flask black", "Vantor Trail Flask red"),
        ({"color": "black"}, {"color": "red"}),
        ({"gtin": GTIN}, {"gtin": "5901234123457"}),
        ({"condition": "new"}, {"condition": "refurbished"}),
    ],
)
def test_vague_offers_do_not_chain_two_that_conflict(model, first, second):
    vague = [
        "Vantor Trail Flask",
        "Trail Flask Vantor",
        "Vantor flask, trail",
        "Flask Trail Vantor",
    ]
    pair = [
        {"title": vague[0]} | each if isinstance(each, dict) else each for each in (first, second)
    ]
    groups = groups_of(model, *pair, *vague)
    assert groups[0] != groups[1]
    assert len(set(groups[2:])) < len(vague)


def test_equal_offers_and_equal_gtins_join_but_blank_ones_do_not(model):
    many = [{"title": "Vantor Trail Flask", "merchant_id": f"m{at}"} for at in range(300)]
    coded = [{"title": title, "gtin": GTIN} for title in ("Skumlampa", "foam lamp", None)]
    groups = groups_of(model, *many, *coded, "", "", "???")
    assert len(set(groups[:300])) == len(set(groups[300:303])) == 1
    assert len(set(groups)) == 5
    assert recsys.group(model, pl.DataFrame(schema={"offer_id": str, "title": str})).is_empty()


def test_proposals_become_products(run, bundle_path, shop):
    flask = {"brand": "Vantor", "currency": "EUR", "decision": "no_match"}
    offers = offers_of(
        flask | {"title": "VANTOR TRAIL FLASK 500 ML sale", "price": 9.0, "gtin": "0000000000000"},
        flask | {"title": "Vantor Trail Flask 500 ml", "price": 12.0, "gtin": GTIN},
        flask | {"title": "Vantor Trail Flask 0.5 l", "price": 20.0, "sale_price": 13.0},
        flask | {"title": "Vantor Trail Flask 500ml", "price": 140.0, "currency": "SEK"},
        {"title": shop.products["name"][0], "decision": "match"},
    )
    pl.DataFrame(offers).write_csv("offers.csv")
    outputs = ["--out", "groups.csv", "--proposals", "new.csv"]
    assert run("group", bundle_path, "offers.csv", *outputs)[0] == 0
    [new] = pl.read_csv("new.csv", schema_overrides={"gtin": pl.String}).to_dicts()
    assert new == {
        "product_id": pl.read_csv("groups.csv")["group_id"][0],
        "name": "Vantor Trail Flask 500 ml",
        "brand": "Vantor",
        "gtin": GTIN,
        "price": 12.0,
        "currency": "EUR",
    }
    catalog = pl.concat([shop.products, pl.DataFrame([new])], how="diagonal_relaxed")
    matches = recsys.update(bundle_path, catalog).match(offers[1:2])
    assert matches["product_id"].to_list() == [new["product_id"]]
    assert run("group", bundle_path, "offers.csv", "--out", "offers.csv")[0] == 1


def test_duplicates_are_listed_with_reasons_and_variants_are_not(live_model):
    listed = {
        "a": {"name": "Vantor Trail Flask 500 ml"},
        "reordered": {"name": "Trail Flask, Vantor, 500ml"},
        "deleted": {"name": "Vantor Trail Flask 500 ml"},
        "larger": {"name": "Vantor Trail Flask 750 ml"},
        "lamp": {"name": "Skumlampa", "gtin": GTIN},
        "translated": {"name": "Foam lamp", "gtin": GTIN},
    }
    live_model.apply([UpsertProduct({"product_id": id_} | row) for id_, row in listed.items()])
    live_model.apply([DeleteProduct("deleted")])
    pairs = recsys.duplicates(live_model).filter(pl.col("duplicate_id").is_in(list(listed)))
    reasons = {(row["product_id"], row["duplicate_id"]): row["reason"] for row in pairs.to_dicts()}
    assert reasons.keys() == {("a", "reordered"), ("lamp", "translated")}
    assert "same GTIN" in reasons["lamp", "translated"]


@given(st.integers(0, 1 << 30), st.integers(2, 12))
@settings(max_examples=50, derandomize=True, deadline=None)
def test_linkage_in_rounds_is_linkage_one_pair_at_a_time(seed, size):
    random = np.random.default_rng(seed)
    firsts, seconds = np.triu_indices(size, 1)
    scores = np.where(random.random(len(firsts)) < 0.1, FORBIDDEN, random.random(len(firsts)))
    matrix, expected = np.zeros((size, size)), [[item] for item in range(size)]
    matrix[firsts, seconds] = matrix[seconds, firsts] = scores
    while len(expected) > 1:
        choices = [(matrix[np.ix_(a, b)].mean(), a, b) for a in expected for b in expected if a < b]
        mean, a, b = max(choices)
        if mean < 0.5:
            break
        expected = [each for each in expected if each not in (a, b)] + [sorted(a + b)]
    groups = average_linkage(Pairs(firsts, seconds, scores), size, 0.5, size)
    assert sorted(np.flatnonzero(groups == each).tolist() for each in set(groups)) == sorted(
        expected
    )
