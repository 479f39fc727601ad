"""What labels may change in the decisions, and what unlabelled offers may."""

from itertools import product

import numpy as np
import pytest

import recsys
from recsys import Offer
from recsys.matching.settings import MatchingSettings
from recsys.matching.thresholds import NEVER, Matches, threshold_for, untested_threshold

SETTINGS = MatchingSettings(retrievers=["a"], scorers=["a"], ensembler="a", candidates=1)
NONE = Matches(np.zeros(0), np.zeros(0, bool), np.zeros(0, int))
MAKERS = ["Alder", "Brixham", "Corvid", "Dunmore", "Elkhart", "Fenwick", "Garnet", "Holloway"]
THINGS = ["Lantern", "Hammock", "Rucksack", "Compass", "Tarpaulin", "Flask", "Hatchet", "Stove"]
PRODUCTS = [
    {
        "product_id": f"{maker}-{thing}",
        "name": f"{maker} {thing} Expedition Black",
        "price": 10.0 + number,
        "currency": "EUR",
        "gtin": "4006381333931" if number == 0 else None,
    }
    for number, (maker, thing) in enumerate(product(MAKERS, THINGS))
]


def matches(count, seed, *, overconfidence=1.0):
    """Mostly sure ones, whose errors are `overconfidence` times what they state."""
    random = np.random.default_rng(seed)
    probabilities = 1 - 0.5 * random.random(count) ** 3
    right = random.random(count) >= overconfidence * (1 - probabilities)
    return Matches(probabilities, right, np.arange(count))


@pytest.mark.parametrize("labels", [0, 5, 30, 100, 300, 3000])
def test_any_number_of_labels_keeps_the_precision_and_the_recall_of_none(labels):
    later = matches(100_000, seed=99)
    levels = [threshold_for(matches(labels, seed), NONE, NONE, SETTINGS) for seed in range(20)]
    precisions = [later.right[later.probabilities >= each.level].mean() for each in levels]
    assert np.quantile(precisions, 0.1) >= 0.95
    assert np.quantile([each.level for each in levels], 0.9) <= untested_threshold(SETTINGS)


def test_labels_correct_a_model_that_is_too_sure():
    later = matches(100_000, seed=99, overconfidence=4)
    found = threshold_for(matches(3000, seed=0, overconfidence=4), NONE, NONE, SETTINGS)
    assert later.right[later.probabilities >= untested_threshold(SETTINGS)].mean() < 0.94
    assert later.right[later.probabilities >= found.level].mean() > 0.945


def test_wrong_equal_names_count_against_the_threshold_and_identifiers_never_for_it():
    by_text, sure = matches(2000, seed=0), np.full(1000, 0.99)
    alone = threshold_for(by_text, NONE, NONE, SETTINGS).level
    assert (
        threshold_for(
            by_text, Matches(sure, np.arange(1000) >= 70, np.arange(1000)), NONE, SETTINGS
        ).level
        > alone
    )
    assert (
        threshold_for(by_text, NONE, Matches(sure, sure > 0, np.arange(1000)), SETTINGS).level
        == alone
    )


def test_errors_that_come_in_clusters_show_less():
    apart = matches(2000, seed=0)
    clustered = apart._replace(products=apart.products // 60)
    levels = [threshold_for(each, NONE, NONE, SETTINGS).level for each in (apart, clustered)]
    assert levels[0] < levels[1]


def test_no_threshold_is_low_enough_if_the_surest_matches_are_often_wrong():
    by_text = Matches(np.linspace(0.98, 1, 500), np.arange(500) % 4 < 3, np.arange(500))
    assert threshold_for(by_text, NONE, NONE, SETTINGS).level == NEVER


def test_a_veto_gives_way_where_labels_show_it_wrong_and_no_other_does():
    offers = [
        {
            "offer_id": f"{each['product_id']}-{colour}",
            "title": each["name"].replace("Black", colour),
            "product_id": each["product_id"],
        }
        for each in PRODUCTS[4:]
        for colour in ("Red", "Green")
    ]
    config = {"matching": {"made_up_offers": 0, "folds": 3}}
    model = recsys.train(PRODUCTS, offers=offers, only="matching", config=config)
    blue = "Alder Lantern Expedition Blue"
    asked = [Offer(blue), Offer(blue, condition="refurbished"), Offer(blue, gtin="4006381333931")]
    codes = [match.reason_code for match in model.matching.match(asked)]
    assert codes == ["text", "veto:facts.condition", "veto:variant.colour"]
    assert any("variant.colour gives way" in note for note in model.manifest.notes)


@pytest.fixture(scope="module")
def self_taught():
    """From one merchant that cuts its titles, and one that asks ten times as much, in kronor."""
    listings = [
        listing
        for each in PRODUCTS[4:]
        for listing in (
            {"merchant_id": "cutter", "title": each["name"][:20]},
            {"title": each["name"], "price": 10 * each["price"], "currency": "SEK"},
            {"title": each["name"].replace("Expedition", "Explorer")},
        )
    ]
    offers = [each | {"offer_id": str(n), "product_id": "wrong"} for n, each in enumerate(listings)]
    config = {"matching": {"made_up_offers": 1000, "folds": 2}}
    return recsys.train(PRODUCTS, unlabelled=offers, only="matching", config=config)


def test_unlabelled_offers_teach_merchants_habits(self_taught):
    name = PRODUCTS[0]["name"]
    offers = [
        Offer(name[:20], merchant_id="cutter"),
        Offer(name[:20], merchant_id="another"),
        Offer(name, price=100, currency="SEK"),
        Offer(name, price=200, currency="SEK"),
    ]
    found = self_taught.matching.match(offers, explain=True)
    cut, whole, usual, dear = (match.candidates[0].features for match in found)
    assert (cut["habits.cut"], cut["spelling.stub"], whole["habits.cut"]) == (1, 1, 0)
    assert usual["habits.price_rise"] == pytest.approx(0, abs=0.01)
    assert dear["habits.price_rise"] == pytest.approx(np.log(2), abs=0.01)


def test_unlabelled_offers_verify_nothing_and_clear_no_swap(self_taught):
    assert any("unverified" in note for note in self_taught.manifest.notes)
    assert list(self_taught.manifest.validation["matching"]) == ["threshold"]
    title = PRODUCTS[9]["name"].replace("Expedition", "Explorer")
    [match] = self_taught.matching.match([Offer(title)])
    assert (match.decision, match.reason_code) == ("review", "veto:swaps.word")


def test_no_match_is_for_what_the_catalog_lacks_and_review_for_what_is_unsure(self_taught):
    stranger, vague = self_taught.matching.match([Offer("Oak bookcase"), Offer("Expedition Black")])
    assert (stranger.decision, vague.decision) == ("no_match", "review")
