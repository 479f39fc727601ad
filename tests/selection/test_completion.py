import math
import random

import numpy as np
import polars as pl
import pytest

from recsys.api import Candidates, Ragged
from recsys.changes import Availability, DeleteProduct, SetFeedback, UpsertProduct
from recsys.requests import SetRequest


def suggested(model, *arguments, **options):
    [answer] = model.selection.complete([SetRequest(*arguments, **options)])
    assert answer.error is None
    return {each.product_id: each.probability for each in answer.suggestions}


def of_kind(shop, kind):
    products = shop.products.filter(pl.col("category").str.ends_with(f"> {kind}"))
    return products.sort("popularity", descending=True)["product_id"].to_list()


def test_pasta_asks_for_sauce_and_jeans_rule_out_shorts(model, shop):
    assert suggested(model, of_kind(shop, "Pasta")[:1]).keys() & of_kind(shop, "Pasta Sauce")
    with_jeans = suggested(model, of_kind(shop, "Jeans")[:1])
    assert not with_jeans.keys() & {*of_kind(shop, "Shorts"), *of_kind(shop, "Jeans")}


def test_no_answer_holds_what_is_in_the_set_excluded_or_not_stocked(model, shop):
    rng, ids = random.Random(0), shop.products["product_id"].to_list()
    stocked = dict(shop.assortment.group_by("retailer_id").agg("product_id").iter_rows())
    for _ in range(60):
        items, retailer = rng.sample(ids, rng.choice([0, 1, 4, 60])), rng.choice(sorted(stocked))
        excluded, limit = list(suggested(model, items, limit=5)), rng.choice([1, 10, 150, 1000])
        found = suggested(model, items, retailer_id=retailer, excluded_ids=excluded, limit=limit)
        allowed = set(stocked[retailer]) - {*items, *excluded}
        assert found.keys() <= allowed
        assert len(found) == min(limit, len(allowed))
        assert list(found.values()) == sorted(found.values(), reverse=True)
        assert 0 < sum(found.values()) <= 1 + 1e-5


def test_order_repeats_and_the_rest_of_the_batch_change_nothing(model, shop):
    items = shop.sets["product_id"].head(4).to_list()
    alone = suggested(model, items)
    assert suggested(model, items[::-1] + items) == alone
    others = [SetRequest(shop.sets["product_id"].head(size).to_list()) for size in range(20)]
    batch = model.selection.complete([*others, SetRequest(limit=500), SetRequest(items)])
    together = {each.product_id: each.probability for each in batch[-1].suggestions}
    assert together == pytest.approx(alone, rel=1e-3)


def test_unknown_ids_are_listed_and_a_set_of_them_gets_a_labelled_answer(model, shop):
    known = of_kind(shop, "Pasta")[0]
    partly, wholly = model.selection.complete([SetRequest(["x", known]), SetRequest(["x", "y"])])
    assert (partly.unknown_ids, partly.fallback) == (["x"], "")
    assert wholly.unknown_ids == ["x", "y"]
    assert "popularity" in wholly.fallback
    assert len(wholly.suggestions) == 10


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("limit", 0),
        ("limit", 1001),
        ("limit", 2.5),
        ("nudge", -1),
        ("nudge", math.nan),
        ("nudge", math.inf),
        ("keep_probabilities", {"a": math.nan}),
        ("keep_probabilities", {"a": 1.5}),
        ("product_ids", "P001"),
        ("excluded_ids", ["a"] * 5001),
        ("retailer_id", "nobody"),
    ],
)
def test_a_bad_request_names_its_field_and_spares_the_rest(model, field, value):
    bad, good = model.selection.complete([SetRequest(**{field: value}), SetRequest()])
    assert bad.error.field == field
    assert good.suggestions


def test_explanations_name_the_item_that_a_suggestion_goes_with(model, shop):
    pasta = of_kind(shop, "Pasta")[0]
    [answer] = model.selection.complete([SetRequest([pasta])], explain=True)
    best = answer.suggestions[0]
    assert any(model.product(pasta)["name"] in reason for reason in best.reasons)
    assert best.features["item-to-item.sum"] > 0


def test_a_table_gets_the_answers_of_its_requests(model, shop):
    sets = shop.sets.filter(pl.col("set_id") == shop.sets["set_id"][0])
    rows = [*sets.drop("timestamp").to_dicts(), {"set_id": "odd", "product_id": "nothing"}]
    problems = []
    table = model.complete(rows, limit=3, on_problem=problems.append)
    context = {"Season": sets["season"][0].upper()}
    expected = suggested(model, list(sets["product_id"]), sets["client_id"][0], None, context, 3)
    assert table["product_id"].head(3).to_list() == list(expected)
    assert table["rank"].to_list() == [1, 2, 3, 1, 2, 3]
    assert problems == ["set 'odd': skipped unknown products 'nothing'"]
    assert model.complete(sets.clear()).schema == table.schema


def test_affinity_favours_what_goes_with_the_cart_whatever_else_is_offered(model, shop):
    pasta, sauce, boots = (
        model.catalog.row(of_kind(shop, kind)[0]) for kind in ("Pasta", "Pasta Sauce", "Boots")
    )
    carts = Ragged.from_lists([[pasta], [], [pasta]])
    found = model.selection.baskets.affinity(
        carts, Candidates.from_lists([[sauce, boots], [sauce], [sauce]])
    )
    assert found[0] > 0 > found[1]
    assert np.isnan(found[2])
    assert found[3] == pytest.approx(found[0], abs=1e-4)


def test_what_sells_out_or_is_deleted_never_comes_back(live_model, shop):
    items = of_kind(shop, "Pasta")[:1]
    first, second, *_ = suggested(live_model, items)
    live_model.apply([Availability(first, False), DeleteProduct(second)])
    assert not suggested(live_model, items, limit=1000).keys() & {first, second}


def test_a_new_product_is_understood_and_offered_without_retraining(live_model, shop):
    pasta, sauces = of_kind(shop, "Pasta")[0], of_kind(shop, "Pasta Sauce")
    new = {"pasta": live_model.product(pasta), "sauce": live_model.product(sauces[0])}
    live_model.apply([UpsertProduct(each | {"product_id": name}) for name, each in new.items()])
    assert suggested(live_model, ["pasta"]).keys() & sauces
    assert "sauce" in suggested(live_model, [pasta], limit=100)


def test_feedback_teaches_a_clients_habit_and_counts_each_set_once(live_model, shop):
    pasta, rare = of_kind(shop, "Pasta")[0], of_kind(shop, "Pasta Sauce")[-1]
    before = suggested(live_model, [pasta], "newcomer", limit=200)[rare]
    for kept in (None, [rare]):
        live_model.apply([SetFeedback(f"s{n}", [pasta, rare], kept, "newcomer") for n in range(3)])
    assert suggested(live_model, [pasta], "newcomer", limit=200)[rare] > 2 * before
    [answer] = live_model.selection.complete([SetRequest([pasta], "newcomer")], explain=True)
    reasons = {each.product_id: each.reasons for each in answer.suggestions}
    assert "in 3 of this client's recent sets" in reasons[rare]
