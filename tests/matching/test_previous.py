"""A run keeps the decisions of the one before, unless something bears on them."""

import polars as pl
import pytest

import recsys
from recsys.changes import DeleteProduct, MatchFeedback, UpsertProduct
from recsys.matching.thresholds import NEVER

TITLES = {
    "tea": "Earl Grey Tea Kettleby 50 bags",
    "lemonade": "Lemonade Bubbla 2 l",
    "saw": "Circular Saw Hakka CS-7150",
    "flask": "Vantor Trail Flask",
    "lamp": "Wexford Desk Lamp",
}
OFFERS = pl.DataFrame({"offer_id": list(TITLES), "title": TITLES.values(), "merchant_id": "m2"})


@pytest.fixture
def before(small):
    """Made at another threshold, so that a decision which is made again shows."""
    small.matching.decider.threshold = 0.6
    matches = small.match(OFFERS)
    small.matching.decider.threshold = NEVER
    assert matches["reason_code"].to_list()[:3] == ["text"] * 3
    return matches


def redone(model, before, offers=OFFERS):
    now = model.match(offers, previous=before)
    again = model.match(offers, previous=now)
    assert again.equals(now)
    is_other = now["decision"].ne(before["decision"]) | now["product_id"].ne_missing(
        before["product_id"]
    )
    return now.filter(is_other)["offer_id"].to_list()


def test_an_offer_is_decided_again_only_if_it_changed(small, before):
    assert (
        small.match(OFFERS.with_columns(seen=pl.lit("today")), previous=before)
        .drop("seen")
        .equals(before)
    )
    repriced = OFFERS.with_columns(price=pl.Series([None, 2.0, None, None, None]))
    assert redone(small, before, repriced) == ["lemonade"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (UpsertProduct({"product_id": "new", "name": "Quillon Oat Drink"}), []),
        (UpsertProduct({"product_id": "new", "name": TITLES["flask"]}), ["flask"]),
        (UpsertProduct({"product_id": "new", "name": TITLES["tea"]}), ["tea"]),
        (UpsertProduct({"product_id": "large", "name": "Bubbla Lemonade 1.5 l"}), ["lemonade"]),
        (DeleteProduct("saw"), ["saw"]),
        (DeleteProduct("twin-b"), ["lamp"]),
        (MatchFeedback(recsys.Offer(TITLES["tea"], merchant_id="m2"), "0042", False), ["tea"]),
        (MatchFeedback(recsys.Offer(TITLES["flask"], merchant_id="m2"), "saw", True), ["flask"]),
    ],
)
def test_a_change_reopens_just_the_offers_that_it_bears_on(small, before, change, expected):
    small.apply([change])
    assert redone(small, before) == expected


def test_a_new_rule_or_setting_counts(small, before):
    small.manifest.config["matching"]["rules"] = [{"pattern": "saw", "product_id": ""}]
    assert redone(small.rebuilt(), before) == ["saw"]
    small.manifest.config["matching"]["precision"] = 0.99
    assert redone(small.rebuilt(), before) == ["tea", "lemonade", "saw"]


def test_an_edited_decision_is_not_kept(small, before):
    edited = before.with_columns(pl.col("candidate_id", "product_id").replace("saw", "phone"))
    assert small.match(OFFERS, previous=edited)["candidate_id"].equals(before["candidate_id"])


def test_a_kept_decision_is_explained(small, before):
    now = small.match(OFFERS, previous=before, explain=True)
    assert now.drop("explanation").equals(before)
    assert now["candidate_name"][2] == "Hakka Circular Saw CS-7150"
    assert "same model code" in now["explanation"][2]


@pytest.mark.parametrize("name", ["matches.csv", "matches.xlsx"])
def test_the_command_keeps_decisions_and_says_what_changed(run, small, before, name):
    recsys.tables.write_table(before, name)
    small.save("bundle")
    today = OFFERS.head(4).with_columns(pl.col("title").replace(TITLES["saw"], "a riddle"))
    today.write_csv("offers.csv")
    code, said = run("match", "bundle", "offers.csv", "--previous", name, "--out", name)
    assert code == 0
    assert "match 2 (50.0%)" in said
    assert "1 decisions changed (25.0%), 0 offers are new and 1 are gone" in said
    assert "m2" in said
    code, said = run("match", "bundle", "offers.csv", "--previous", "offers.csv", "--out", name)
    assert (code, "Give an output of `match`" in said) == (1, True)
