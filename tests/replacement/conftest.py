import polars as pl
import pytest

import recsys
from recsys.requests import ReplacementRequest
from recsys.simulator import simulate

GROCER = [
    ("milk", "Hillside Whole Milk", "Hillside", "Dairy > Milk", "1 l", 1.20, ""),
    ("own-milk", "Budget Whole Milk", "Budget", "Dairy > Milk", "1000 ml", 1.00, ""),
    ("half-milk", "Hillside Whole Milk", "Hillside", "Dairy > Milk", "500 ml", 0.80, ""),
    ("big-milk", "Hillside Whole Milk", "Hillside", "Dairy > Milk", "5 l", 4.50, ""),
    ("eco-milk", "Clover Organic Whole Milk", "Clover", "Dairy > Milk", "1 l", 1.90, ""),
    ("free-milk", "Clover Semi Skimmed Milk", "Clover", "Dairy > Milk", "1 l", None, ""),
    ("almond", "Grove Almond Milk", "Grove", "Dairy > Milk", "1 l", 2.00, "Vegan"),
    ("rice", "Grove Rice Milk", "Grove", "Dairy > Milk", "1 l", 2.10, "plant-based|low fodmap"),
    ("lotion", "Hillside Whole Milk Lotion", "Hillside", "Beauty > Skin", "1 l", 1.20, ""),
    ("ale", "Anchor Pale Ale", "Anchor", "Drinks > Beer", "330 ml", 1.50, ""),
    ("lager", "Anchor Lager", "Anchor", "Drinks > Beer", "330 ml", 1.40, ""),
    ("sober-ale", "Anchor Pale Ale 0.0%", "Anchor", "Drinks > Beer", "330 ml", 1.30, ""),
    ("veggie", "Field Burger", "Field", "Frozen > Burgers", "200 g", 3.00, "vegetarian"),
    ("vegan", "Sprout Vegan Burger", "Sprout", "Frozen > Burgers", "200 g", 3.10, ""),
    ("beef", "Field Beef Burger", "Field", "Frozen > Burgers", "200 g", 2.90, ""),
    ("shampoo", "Silk Coconut Repair Shampoo", "Silk", "Beauty > Hair", "300 ml", 3.00, ""),
    ("rinse", "Silk Coconut Repair Conditioner", "Silk", "Beauty > Hair", "300 ml", 3.00, ""),
    ("other-rinse", "Mane Repair Conditioner", "Mane", "Beauty > Hair", "300 ml", 3.00, ""),
]


@pytest.fixture(scope="session")
def groceries():
    names = ["product_id", "name", "brand", "category", "size", "price", "tags"]
    return pl.DataFrame(GROCER, names, orient="row")


@pytest.fixture
def grocer(groceries):
    """Trained with no labels. The kiosk sells three milks, one of them at its own price."""
    assortment = [{"retailer_id": "hall", "product_id": row[0], "price": None} for row in GROCER]
    assortment += [
        {"retailer_id": "kiosk", "product_id": product, "price": price}
        for product, price in [("milk", None), ("own-milk", 1.5), ("almond", None)]
    ]
    return recsys.train(groceries, assortment=assortment, only="replacement")


@pytest.fixture(scope="session")
def ask():
    def ask(model, source, *, explain=False, **fields):
        return model.replacement.replace([ReplacementRequest(source, **fields)], explain=explain)[0]

    return ask


@pytest.fixture(scope="session")
def offered(ask):
    def offered(model, source, **fields):
        answer = ask(model, source, **fields)
        assert answer.error is None
        return {each.product_id: each for each in answer.substitutes}

    return offered


@pytest.fixture(scope="session")
def town():
    """A simulated shop, the impressions to train on, and the later ones."""
    shop = simulate(products=300, offers=0, events=10_000, sets=3000, clients=100, seed=1)
    earlier = pl.col("timestamp") <= pl.col("timestamp").quantile(0.85)
    return shop, shop.impressions.filter(earlier), shop.impressions.filter(~earlier)


@pytest.fixture(scope="session")
def town_bundle(town, tmp_path_factory):
    shop, earlier, _ = town
    path = tmp_path_factory.mktemp("town") / "bundle"
    tables = {"impressions": earlier, "assortment": shop.assortment, "sets": shop.sets}
    recsys.train(shop.products, **tables, only=["selection", "replacement"]).save(path)
    return path


@pytest.fixture
def learned(town_bundle):
    return recsys.load(town_bundle)
