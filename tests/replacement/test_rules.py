import math
import random
import tomllib
from importlib.resources import files

import polars as pl
import pytest

import recsys
from recsys.changes import Availability, DeleteProduct, UpsertProduct
from recsys.errors import RequestError, UnknownIdError
from recsys.facts.diets import DEFAULT_NEEDS, Diets
from recsys.replacement import shortlists
from recsys.requests import ReplacementRequest
from recsys_plugins.filters.price_cap import PriceCap


def test_the_same_size_comes_first_and_other_departments_never(grocer, offered):
    found = list(offered(grocer, "milk"))
    assert found.index("own-milk") < found.index("big-milk")
    assert not {"milk", "lotion"} & set(found)


def test_the_kind_of_product_outweighs_its_line(grocer, offered):
    assert next(iter(offered(grocer, "rinse"))) == "other-rinse"


@pytest.mark.parametrize(
    "rows",
    [
        [
            ("Cub", "Dry Night Nappies Size 3"),
            ("Lark", "Nappies Size 3"),
            ("Cub", "Dry Night Nappies Size 4"),
        ],
        [("Northfield", "Pea Soup"), ("Town Market", "Pea Soup"), ("Northfield", "Yam Soup")],
    ],
    ids=["the same fit", "the same thing"],
)
def test_what_it_is_outweighs_the_brand(offered, rows):
    products = [
        {"product_id": role, "brand": brand, "name": f"{brand} {name}", "category": "Shop > Shelf"}
        for role, (brand, name) in zip(["source", "good", "worse"], rows, strict=True)
    ]
    assert next(iter(offered(recsys.train(products, only="replacement"), "source"))) == "good"


def test_a_mixed_shelf_gives_no_filler(offered):
    things = [f"{first}{second}o" for first in "bcdfghjk" for second in ("al", "em", "ip", "ut")]
    names = [*things, "Champagne Flute", "Plastic Flutes", "Toothpicks"]
    products = [{"product_id": name, "name": name, "category": "Home > Other"} for name in names]
    model = recsys.train(products, only="replacement")
    assert list(offered(model, "Champagne Flute")) == ["Plastic Flutes"]
    assert not offered(model, "Toothpicks")


def test_needs_are_kept_added_and_waived(grocer, offered):
    assert list(offered(grocer, "almond")) == ["rice"]
    assert list(offered(grocer, "veggie")) == ["vegan"]
    assert not offered(grocer, "vegan")
    assert set(offered(grocer, "milk", needs=["Dairy Free"])) == {"rice"}
    assert "almond" in offered(grocer, "milk", waived_needs=["tree nuts"])
    assert "beef" in offered(grocer, "veggie", waived_needs=["vegetarian"])
    assert "own-milk" in offered(grocer, "eco-milk")  # organic is only a preference


def test_alcohol_is_never_brought_in(grocer, offered):
    assert not offered(grocer, "sober-ale")
    assert not offered(grocer, "sober-ale", waived_needs=["alcohol-free"])
    assert list(offered(grocer, "ale", needs=["alcohol-free"])) == ["sober-ale"]
    assert next(iter(offered(grocer, "ale"))) == "lager"
    assert "own-milk" in offered(grocer, "milk", needs=["alcohol-free"])


def test_the_list_of_needs_is_configurable(groceries, offered):
    config = {"replacement": {"spellings": {"low-fodmap": ["fodmap friendly"]}}}
    model = recsys.train(groceries, only="replacement", config=config)
    assert not offered(model, "rice")
    assert list(offered(model, "milk", needs=["FODMAP friendly"])) == ["rice"]
    config = {"replacement": {"needs": ["halal"]}}
    assert "beef" in offered(recsys.train(groceries, only="replacement", config=config), "vegan")


@pytest.mark.parametrize("most_filtered", [50_000, 100, 5])
def test_a_rare_need_still_gets_a_full_list(offered, monkeypatch, most_filtered):
    monkeypatch.setattr(shortlists, "_MOST_FILTERED", most_filtered)
    plain = [{"product_id": f"p{n}", "name": f"Oat Cookies {n}", "tags": ""} for n in range(1500)]
    rare = [
        {"product_id": f"k{n}", "name": f"Ginger Snap Bakehouse Cookies {n}", "tags": "kosher"}
        for n in range(12)
    ]
    products = pl.DataFrame(plain + rare).with_columns(category=pl.lit("Snacks > Cookies"))
    model = recsys.train(products, only="replacement")
    found = offered(model, "p0", needs=["kosher"])
    assert [product[0] for product in found] == ["k"] * 10
    table = model.replace([{"source_id": "p0", "needs": "kosher"}, {"source_id": "p1"}])
    assert table.filter(source_id="p0")["product_id"].to_list() == list(found)
    assert len(table) == 20


def test_a_short_list_does_not_filter_a_large_shelf(offered, monkeypatch):
    monkeypatch.setattr(shortlists, "_MOST_FILTERED", 100)
    monkeypatch.setattr(shortlists, "_WIDE_SEARCH", 200)
    products = [
        {"product_id": f"p{n}", "name": f"Oat Cookies {n}", "price": 1.0 if n else None}
        for n in range(1500)
    ]
    model = recsys.train(products, only="replacement")
    engine, read = model.replacement.engine, []
    monkeypatch.setattr(PriceCap, "eligible", lambda *_: None)  # like a filter with no mask
    passes = engine.passes

    def counted(rule, queries, candidates):
        read.append(len(candidates.items))
        return passes(rule, queries, candidates)

    monkeypatch.setattr(engine, "passes", counted)
    assert not offered(model, "p1", max_price_ratio=0.5)
    assert len(read) <= 4 * len(engine.filters)  # twice to fill it, and twice to say why it is not
    assert max(read) < 400
    read.clear()
    assert not offered(model, "p0", max_price_ratio=0.5)  # with no price, once is enough
    assert len(read) == len(engine.filters)


def test_a_tight_cap_on_a_large_shelf_still_gets_a_full_list(offered, monkeypatch):
    monkeypatch.setattr(shortlists, "_MOST_FILTERED", 100)
    monkeypatch.setattr(shortlists, "_WIDE_SEARCH", 200)
    dear = [(f"p{n}", f"Oat Cookies {n}", 4.0) for n in range(1500)]
    cheap = [(f"c{n}", f"Ginger Snap Bakehouse Cookies {n}", 1.0) for n in range(12)]
    products = pl.DataFrame(dear + cheap, ["product_id", "name", "price"], orient="row")
    model = recsys.train(
        products.with_columns(category=pl.lit("Snacks > Cookies")), only="replacement"
    )
    assert [each[0] for each in offered(model, "p0", max_price_ratio=0.25)] == ["c"] * 10


def test_a_short_list_is_refilled_from_products_as_they_are_now(grocer, offered):
    assert not offered(grocer, "milk", needs=["kosher"])
    fields = grocer.product("own-milk") | {"product_id": "new", "tags": ["kosher"]}
    grocer.apply([UpsertProduct(fields)])
    assert list(offered(grocer, "milk", needs=["kosher"])) == ["new"]


@pytest.mark.parametrize("preset", ["default", "siamese"])
def test_presets_list_the_default_needs(preset):
    text = (files("recsys_plugins") / f"presets/replacement/{preset}.toml").read_text()
    assert tomllib.loads(text)["needs"] == list(DEFAULT_NEEDS)


def test_prices_and_quantities(grocer, offered):
    found = offered(grocer, "milk")
    assert (found["own-milk"].price_difference, found["own-milk"].costs_more) == (-0.2, False)
    half = found["half-milk"]
    assert (half.quantity, half.price_difference, half.costs_more) == (2, -0.4, True)
    assert found["free-milk"].price_difference is None
    assert offered(grocer, "milk", retailer_id="kiosk")["own-milk"].price_difference == 0.3
    five = offered(grocer, "milk", quantity=5)
    assert [five[each].quantity for each in ("own-milk", "half-milk", "big-milk")] == [5, 10, 1]
    assert not five["big-milk"].costs_more


def test_a_price_cap_holds_for_the_suggested_quantity(grocer, ask, offered):
    assert list(offered(grocer, "milk", max_price_ratio=1.0)) == ["own-milk"]
    assert "half-milk" in offered(grocer, "milk", max_price_ratio=1.4)
    unpriced = ask(grocer, "free-milk", max_price_ratio=2)
    assert not unpriced.substitutes
    assert "no price" in unpriced.fallback


def test_stock_comes_from_the_assortment_and_live_changes(grocer, offered):
    assert set(offered(grocer, "milk", retailer_id="kiosk")) == {"own-milk"}
    fields = {"product_id": "new", "name": "Farm Whole Milk", "category": "Dairy > Milk"}
    grocer.apply([UpsertProduct(fields), Availability("new", True, "kiosk")])
    grocer.apply([Availability("own-milk", False, "kiosk"), DeleteProduct("almond")])
    assert list(offered(grocer, "milk", retailer_id="kiosk")) == ["new"]
    assert "own-milk" in offered(grocer, "new", retailer_id="hall")
    grocer.apply([UpsertProduct(fields | {"tags": ["vegan"]})])
    assert list(offered(grocer, "new", retailer_id="hall")) == ["rice"]


def test_without_an_assortment_any_retailer_is_answered(groceries, ask):
    answer = ask(recsys.train(groceries, only="replacement"), "milk", retailer_id="anywhere")
    assert answer.substitutes
    assert not answer.calibrated


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("source_id", ""),
        ("source_id", "nothing"),
        ("retailer_id", "nowhere"),
        ("client_id", "c" * 3000),
        ("limit", 0),
        ("limit", 1001),
        ("quantity", -1),
        ("quantity", math.nan),
        ("max_price_ratio", math.nan),
        ("max_price_ratio", -1.0),
        ("min_probability", 1.5),
        ("min_probability", math.nan),
        ("needs", ["vegann"]),
        ("needs", ["peanuts"]),
        ("waived_needs", ["dose"]),
        ("waived_needs", "vegan"),
        ("cart_ids", ["milk"] * 5001),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_bad_request_fails_alone(grocer, field, value):
    bad = ReplacementRequest(**{"source_id": "milk", field: value})
    failed, answered = grocer.replacement.replace([bad, ReplacementRequest("milk")])
    assert isinstance(failed.error, RequestError)
    assert isinstance(failed.error, UnknownIdError) == (value in ("nothing", "nowhere"))
    assert failed.error.field == field
    assert answered.substitutes


def test_a_rule_that_the_bundle_cannot_apply_is_refused(groceries, ask):
    config = {"replacement": {"filters": [], "safety_filters": []}}
    model = recsys.train(groceries, only="replacement", config=config)
    assert ask(model, "milk", needs=["vegan"]).error.field == "needs"
    assert ask(model, "milk", max_price_ratio=1).error.field == "max_price_ratio"


def test_explanations_are_for_shoppers(grocer, offered):
    found = offered(grocer, "milk", explain=True)
    wanted = {"same brand", "500 ml against 1 l, so 2 for 1", "0.40 less each"}
    assert wanted <= set(found["half-milk"].reasons)
    assert found["half-milk"].features["attributes.same_brand"] == 1
    assert "vegan" in offered(grocer, "almond", explain=True)["rice"].reasons
    assert not offered(grocer, "milk")["half-milk"].reasons


def test_no_answer_breaks_a_hard_rule(learned, town):
    shop, draw = town[0], random.Random(0)
    ids, diets = shop.products["product_id"].to_list(), Diets()
    facts, rows = diets.read(shop.products), {product: row for row, product in enumerate(ids)}
    prices = {(retailer, product): price for retailer, product, price in shop.assortment.rows()}
    gone = set(draw.sample(sorted(prices), 100))
    learned.apply([Availability(product, False, retailer) for retailer, product in gone])
    requests = [
        ReplacementRequest(
            source,
            retailer,
            limit=draw.choice([1, 10, 300]),
            unavailable_ids=draw.sample(ids, 30),
            cart_ids=draw.sample(ids, draw.randrange(4)),
            max_price_ratio=draw.choice([None, None, 0.9, 1.5]),
            needs=draw.sample(diets.names, draw.choice([0, 0, 0, 1])),
            waived_needs=draw.sample(diets.names, draw.choice([0, 3])),
        )
        for retailer, source in draw.choices(sorted(prices), k=600)
    ]
    checked = 0
    for request, answer in zip(requests, learned.replacement.replace(requests), strict=True):
        source, retailer = rows[request.source_id], request.retailer_id
        needed = int(facts.stated[source]) & ~diets.bits(request.waived_needs)
        needed |= diets.bits(set(request.needs) - {"alcohol-free"})
        may_drink = facts.alcohol[source] and "alcohol-free" not in request.needs
        cap = prices[retailer, request.source_id] * (request.max_price_ratio or math.inf)
        found = [each.product_id for each in answer.substitutes]
        assert len(found) == len(set(found)) <= request.limit
        for product in found:
            assert product not in (request.source_id, *request.unavailable_ids)
            assert (retailer, product) not in gone
            assert prices[retailer, product] <= cap + 1e-6
            assert not needed & ~int(facts.satisfied[rows[product]])
            assert may_drink or not facts.alcohol[rows[product]]
        checked += len(found)
    assert checked > 5000
