import pytest

import recsys

CATALOG = [
    ("0042", "Kettleby Earl Grey Tea 50 bags", "Kettleby", "0036000291452", None),
    ("42", "Kettleby Mint Tea 20 bags", "Kettleby", None, None),
    ("small", "Bubbla Lemonade 250 ml", "Bubbla", None, None),
    ("large", "Bubbla Lemonade 2 l", "Bubbla", None, None),
    ("twelve", "Bubbla Lemonade 12 x 250 ml", "Bubbla", None, None),
    ("cherry", "Dalby Cherry Yoghurt 150 g", "Dalby", "4006381333931", None),
    ("peach", "Dalby Peach Yoghurt 150 g", "Dalby", "4006381333931", None),
    ("plain", "Dalby Cherry Quark 500 g", "Dalby", None, None),
    ("phone", "Orrin T9 64GB Blue", "Orrin", "5901234123457", None),
    ("pro", "Orrin T9 Pro 64GB Blue", "Orrin", None, None),
    ("saw", "Hakka Circular Saw CS-7150", "Hakka", "9780306406157", "06-0159.7150"),
    ("twin-a", "Wexford Desk Lamp", "Wexford", None, None),
    ("twin-b", "Wexford Desk Lamp", "Wexford", None, None),
    ("kefir", "Простоквашино кефир 930 мл", None, None, None),
    ("tea-jp", "伊藤園 緑茶 500ml", None, None, None),
]
RULES = [
    {"merchant_id": "m1", "sku": "A-7", "product_id": "large"},
    {"merchant_id": "m1", "pattern": r"^refurb\b", "product_id": ""},
    {"pattern": "house lemonade", "product_id": "small"},
]


@pytest.fixture(scope="session")
def products():
    return [
        dict(zip(("product_id", "name", "brand", "gtin", "mpn"), row, strict=True))
        for row in CATALOG
    ]


@pytest.fixture(scope="session")
def small_path(products, tmp_path_factory):
    """Trained on the catalog alone."""
    path = tmp_path_factory.mktemp("matching") / "bundle"
    recsys.train(products, only="matching", config={"matching": {"rules": RULES}}).save(path)
    return path


@pytest.fixture
def small(small_path):
    return recsys.load(small_path)


@pytest.fixture
def ask(small):
    return lambda title, **fields: small.matching.match([recsys.Offer(title, **fields)])[0]
