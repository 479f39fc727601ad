import math
import random
from collections import Counter
from itertools import combinations, count

import polars as pl
import pytest

from recsys.changes import Availability, UpsertProduct
from recsys.errors import RequestError
from recsys.requests import PrefillRequest, SetRequest
from recsys.selection.constraints import Limits
from recsys.tables import read_table


def members(filled):
    return [*filled.locked_ids, *(each.product_id for each in filled.added)]


def fill(model, locked, size, **limits):
    return model.selection.prefill(PrefillRequest(SetRequest(locked), size, **limits)).sets


def stock_only(model, ids):
    model.apply([Availability(each, each in ids) for each in model.catalog.ids])


@pytest.fixture
def jeans(shop):
    return shop.products.filter(pl.col("category").str.ends_with("Jeans"))["product_id"][0]


def test_an_outfit_has_one_of_each_part(model, jeans):
    [outfit] = fill(model, [jeans], 3)
    paths = [model.product(each)["category"].split(" > ") for each in members(outfit)]
    assert {path[0] for path in paths} == {"Clothing"}
    assert len({path[1] for path in paths}) == 3


def test_no_limit_is_ever_broken_and_a_short_set_says_why(model, shop):
    rng, ids = random.Random(0), shop.products["product_id"].to_list()
    short = 0
    for seed in range(60):
        limits = {name: rng.randint(0, 2) for name in rng.sample(["Fresh", "Pantry > Sauces"], 1)}
        size, budget = rng.randint(1, 8), rng.choice([None, 0, 2, 6, 20, 200])
        start = SetRequest(excluded_ids=rng.sample(ids, 100))
        request = PrefillRequest(start, size, limits, 1, budget, 2, rng.choice([0, 1]), seed)
        for filled in model.selection.prefill(request).sets:
            products = [model.product(each) for each in members(filled)]
            categories = Counter(product["category"] for product in products)
            assert set(categories.values()) <= {1}
            for name, most in limits.items():
                assert sum(path.startswith(name) for path in categories) <= most
            assert filled.total_price == pytest.approx(sum(each["price"] for each in products))
            assert budget is None or filled.total_price <= budget
            assert not set(members(filled)) & set(start.excluded_ids)
            assert bool(filled.unmet) == (len(products) < size)
            short += len(products) < size
    assert short


def test_a_budget_that_only_the_cheapest_set_meets_is_met(model, shop):
    cheapest = shop.products.group_by("category").agg(pl.col("price").min())["price"].sort()
    budget = cheapest.head(5).sum()
    [filled] = fill(model, [], 5, budget=budget, max_per_category=1)
    assert (len(filled.added), filled.unmet) == (5, [])
    [filled] = fill(model, [], 5, budget=budget - 0.01, max_per_category=1)
    assert len(filled.added) == 4
    assert filled.unmet[0].startswith("budget: only 4 of 5")


def test_a_tight_budget_searches_the_shelf_once_and_not_for_each_candidate(model, monkeypatch):
    searched, cheapest = [], Limits.cheapest

    def counted(limits, chosen, by_price):
        searched.append(len(by_price))
        return cheapest(limits, chosen, by_price)

    monkeypatch.setattr(Limits, "cheapest", counted)
    [filled] = fill(model, [], 100, budget=100, max_per_category=2)
    assert 10 < len(filled.added) < 100
    assert sum(searched) < 2 * len(model.catalog) + 100 * len(filled.added)


def test_writes_go_on_between_items_and_a_set_keeps_to_its_first_prices(live_model, jeans):
    request = PrefillRequest(SetRequest([jeans]), 6, max_per_category=1, budget=500)
    [undisturbed] = live_model.selection.prefill(request).sets
    numbers = count()

    def write():
        new = UpsertProduct({"product_id": f"new-{next(numbers)}", "name": "Belt", "price": 1})
        live_model.apply([new, Availability(jeans, True, price=499)])

    [filled] = live_model.selection.prefill(request, pause=write).sets
    assert next(numbers) == len(filled.added) == len(undisturbed.added) == 5
    prices = [live_model.product(each)["price"] for each in members(filled)]
    assert filled.total_price == pytest.approx(sum(prices))
    assert not [each for each in members(filled) if each.startswith("new-")]


def test_locked_items_that_break_a_limit_stay_and_are_reported(model, jeans):
    [filled] = fill(model, [jeans], 3, budget=1)
    assert members(filled) == [jeans]
    assert "the locked items alone cost" in filled.unmet[0]
    [filled] = fill(model, [jeans], 3, category_limits={"bottoms": 0})
    assert len(filled.added) == 2
    assert filled.unmet == ["category_limits: 1 locked items are in 'bottoms'"]


def test_short_stock_and_missing_prices_are_reported(live_model, jeans):
    live_model.apply([UpsertProduct({"product_id": "free", "name": "Belt", "category": "Belts"})])
    stock_only(live_model, {jeans, "free"})
    [filled] = fill(live_model, [], 3)
    assert filled.total_price is None
    assert filled.unmet[0].startswith("stock: only 2 of 3")
    assert members(fill(live_model, [], 2, budget=1e6)[0]) == [jeans]
    assert "no price" in fill(live_model, ["free"], 2, budget=1e6)[0].unmet[0]
    [filled] = fill(live_model, [], 2, category_limits={"Belts": 0})
    assert filled.unmet[0].startswith("category_limits: only 1 of 2")


@pytest.mark.parametrize("temperature", [0, 1])
def test_several_sets_are_distinct_and_repeat_with_their_seed(model, jeans, temperature):
    def built(seed):
        sets = fill(model, [jeans], 4, count=4, temperature=temperature, seed=seed)
        return [frozenset(members(each)) for each in sets]

    assert len(set(built(1))) == 4
    assert built(1) == built(1)
    assert (built(1) == built(2)) == (temperature == 0)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("size", 0),
        ("size", 1),
        ("size", 101),
        ("count", 21),
        ("budget", math.nan),
        ("budget", -1),
        ("temperature", -1),
        ("seed", -1),
        ("max_per_category", -1),
        ("category_limits", {"Shoes": -1}),
        ("category_limits", {"Shose": 1}),
    ],
)
def test_a_bad_prefill_names_its_field(model, field, value):
    request = PrefillRequest(SetRequest(model.catalog.ids[:2]), **{"size": 3, field: value})
    with pytest.raises(RequestError) as refusal:
        model.selection.prefill(request)
    assert refusal.value.field == field


def test_a_table_is_filled_and_a_set_that_cannot_be_is_reported(model, jeans):
    rows = [{"set_id": "big", "product_id": each} for each in model.catalog.ids[:4]]
    sets = read_table([*rows, {"set_id": "a", "product_id": jeans}], "sets")
    problems, template = [], PrefillRequest(SetRequest(), 3, count=2)
    table = model.selection.prefill_table(sets, template, problems.append)
    assert table["option"].to_list() == [1, 1, 1, 2, 2, 2]
    assert table.filter("locked")["product_id"].to_list() == [jeans, jeans]
    assert problems == ["set 'big': size: is less than the 4 locked items"]
    assert model.selection.prefill_table(sets.clear(), template, print).schema == table.schema


def test_the_chances_of_all_sets_of_a_size_sum_to_one(live_model):
    ids = live_model.catalog.ids[:6]
    stock_only(live_model, ids)
    scores = [live_model.selection.score(SetRequest(each)) for each in combinations(ids, 3)]
    assert sum(math.exp(score.log_likelihood) for score in scores) == pytest.approx(1, abs=1e-3)


def test_an_intruder_lowers_the_score_and_is_named_whatever_the_order(model, shop, jeans):
    clothes = shop.products.filter(pl.col("category").str.starts_with("Clothing"))["product_id"]
    sets = shop.sets.group_by("set_id", maintain_order=True).agg("product_id")["product_id"]
    baskets = [each for each in sets.head(200).to_list() if not set(each) & set(clothes)]
    baskets = [each for each in baskets if len(each) >= 4][:40]
    named = lowered = 0
    for basket in baskets:
        odd = model.selection.score(SetRequest([jeans, *basket[1:]]))
        turned = model.selection.score(SetRequest([*basket[:0:-1], jeans, "unknown"]))
        assert (turned.log_likelihood, turned.unknown_ids) == (odd.log_likelihood, ["unknown"])
        named += odd.least_fitting_id == jeans
        lowered += odd.log_likelihood < model.selection.score(SetRequest(basket)).log_likelihood
    assert min(named, lowered) >= 0.85 * len(baskets) > 0


def test_scoring_nothing_one_item_or_too_many(model, jeans):
    assert model.selection.score(SetRequest(["unknown"])).least_fitting_id is None
    single = model.selection.score(SetRequest([jeans]))
    assert math.exp(single.log_likelihood) == pytest.approx(single.items[0].probability)
    with pytest.raises(RequestError, match="at most 100"):
        model.selection.score(SetRequest(model.catalog.ids[:101]))
