import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.facts.alcohol import Alcohol
from recsys.facts.claims import spellings_of
from recsys.facts.diets import Diets
from recsys.simulator import simulate

DIETS = Diets()
SCHEMA = {"name": pl.String, "tags": pl.List(pl.String), "category": pl.String}


def read(name="Thing", tags=(), category=None, diets=DIETS):
    return diets.read(pl.DataFrame([(name, list(tags), category)], schema=SCHEMA, orient="row"))


def names(mask, diets=DIETS):
    return {name for bit, name in enumerate(diets.names) if int(mask[0]) >> bit & 1}


@pytest.mark.parametrize(
    ("name", "needs"),
    [
        ("Honey Rings Gluten Free", "gluten-free"),
        ("GF Penne", "gluten-free"),
        ("Oats, No Added Gluten", "gluten-free"),
        ("GLUTENFREE bread", "gluten-free"),
        ("Gluten FreeBread Mix", "gluten-free"),
        ("Gluten & Dairy Free Pizza", "gluten-free dairy-free"),
        ("Brownie (Gluten/Dairy-Free)", "gluten-free dairy-free"),
        ("Cookies Gluten, Nut and Egg Free", "gluten-free nut-free egg-free"),
        ("Wafers free from gluten, wheat & milk", "gluten-free wheat-free dairy-free"),
        ("Fruit & Nut, Gluten Free", "gluten-free"),
        ("Fruit & Nut Free From Gluten", "gluten-free"),
        ("Milk, Lactose Free", "lactose-free"),
        ("Milk, Lactose & Gluten Free", "lactose-free gluten-free"),
        ("Non-Dairy Creamer", "dairy-free"),
        ("Peanut Free Almond Butter", "peanut-free"),
        ("Cola Zero Sugar", "sugar-free"),
        ("Diet Cola", "sugar-free"),
        ("Decaffeinated Coffee", "decaf"),
        ("Caffeine-Free Tea", "decaf"),
        ("Lager 0.0%", "alcohol-free"),
        ("Brava 0,0% 330 ml", "alcohol-free"),
        ("Alcohol-Free Mouthwash", "alcohol-free"),
        ("Plant-Based Mince", "vegan"),
        ("Kosher Beef Franks", "kosher"),
        ("Kekse gluten- und laktosefrei", "gluten-free lactose-free"),
        ("Pain sans gluten ni lactose", "gluten-free lactose-free"),
        ("Café DÉCAFÉINÉ", "decaf"),
        ("Galletas sin azúcar", "sugar-free"),
        ("Latte senza lattosio", "lactose-free"),
        ("Suikervrij snoep", "sugar-free"),
        ("Vegetarian Pie, not vegan", "vegetarian"),
        ("Non-GMO Vegan Mayo", "vegan"),
        ("Whole Milk Free of Lactose", "lactose-free"),
        ("Bagels, suitable for coeliacs", "gluten-free"),
        ("Bezlepkové sušenky", "gluten-free"),
        ("Gluténmentes tészta", "gluten-free"),
        ("Pâine fără gluten", "gluten-free"),
        ("Barre sans fruits à coque", "tree-nut-free"),
        ("Sesame-Free Falafel", "sesame-free"),
        ("Sugar Free Gum with Added Calcium", "sugar-free"),
    ],
)
def test_claims_in_names(name, needs):
    assert names(read(name).stated) == set(needs.split())


@pytest.mark.parametrize(
    "name",
    [
        "Non-Vegetarian Thali",
        "Jelly, not suitable for vegans or vegetarians",
        "Not Gluten or Dairy Free",
        "Coarse Kosher Salt",
        "Kosher Baby Dill Pickles",
        "Vegetarian Fed Chicken",
        "Jam, No Added Sugar",
        "Jam No Sugar Added",
        "Whole Milk Free Range",
        "Milch frei von Gentechnik",
        "Compote sans sucre ajoutés",
        "Muesli ohne Zucker-Zusatz",
        "Added Sugar Free Jam",
        "Dairy Pure Fat Free Milk",
        "Greek Yogurt 0% Fat",
        "Coconut Free Trade Bar",
        "Merlot 13.0%",
        "Laptop GF63",
        None,
    ],
)
def test_names_that_claim_nothing(name):
    assert read(name).stated[0] == 0


@pytest.mark.parametrize(
    "tag", ["gluten-free", "Gluten Free", "gluten_free", "GF", "glutenFree", "en:no-gluten"]
)
def test_a_tag_in_any_spelling(tag):
    assert names(read(tags=["new", tag]).stated) == {"gluten-free"}


def test_tags_do_not_run_into_each_other():
    assert read(tags=["nut", "free"]).stated[0] == 0
    assert names(read(tags=["vegan: no", "halal"]).stated) == {"halal"}


def test_a_denial_outweighs_the_shelf():
    assert read("Quiche (not vegan)", category="Chilled > Vegan").satisfied[0] == 0


@pytest.mark.parametrize(
    ("category", "needs"),
    [
        ("Free From > Gluten Free > Bread", "gluten-free"),
        ("Gluten Free Bread & Rolls", "gluten-free"),
        ("Frozen > Vegan & Vegetarian", "vegetarian"),
        ("frozen vegan vegetarian", "vegetarian"),
        ("Halal & Kosher", ""),
        ("Milk & Dairy Alternatives", ""),
        ("Decaf & Herbal Tea", ""),
        ("Beer > Low & No Alcohol", ""),
    ],
)
def test_a_category_claims_what_is_true_of_all_that_it_holds(category, needs):
    assert names(read(category=category).stated) == set(needs.split())


def test_needs_imply_others_in_one_direction():
    vegan = read(tags=["vegan"])
    assert names(vegan.stated) == {"vegan"}
    implied = {"vegetarian", "dairy-free", "lactose-free", "pork-free"}
    assert names(vegan.satisfied) == {"vegan", *implied}
    assert "dairy-free" not in names(vegan.verified)
    assert names(read(tags=["lactose free"]).satisfied) == {"lactose-free"}


@pytest.mark.parametrize(
    ("name", "category"),
    [
        ("Brava Especial", "Drinks > Beer"),
        ("Old Reserve", "Beer, Wine & Spirits > Dessert"),
        ("Fiery Ginger Beer", "Alcohol > Ginger Beer"),
        ("Orchard Gold", "Cider > Apple Cider"),
        ("Brava Especial", "Food & Household > Beer"),
        ("Brava Lager", "Snacks & Drinks"),
        ("Low Alcohol Cider", "Beer > Low & No Alcohol"),
        ("Cider 0% Sugar", "Drinks > Cider"),
        ("Hard Root Beer", "Drinks > Soft Drinks"),
        ("Ginger Beer 4% ABV", "Drinks > Soft Drinks"),
        ("Rye Whiskey", "Pantry > Marinades"),
        ("Chocolate Stout", None),
        ("Old Reserve", "Drinks > Dessert Wine"),
        ("Gin & Tonic 250 ml", None),
        ("Vodka Soda", "Beverages"),
        ("Rotwein trocken", None),
        ("Apple Cider 4.5% 1 l", "Drinks > Apple"),
        ("Ginger Beer 4% 500 ml", None),
        ("Bière blonde", "Boissons"),
    ],
)
def test_alcoholic(name, category):
    assert read(name, category=category).alcohol[0]


@pytest.mark.parametrize(
    ("name", "category"),
    [
        ("Root Beer", None),
        ("Ginger Ale", "Drinks"),
        ("Red Wine Vinegar", None),
        ("Cider Vinegar 5%", None),
        ("Beer Battered Cod", None),
        ("Rum Raisin", None),
        ("Rum Cake", None),
        ("Merlot Granita", "Frozen"),
        ("Penne alla Vodka", None),
        ("Chocolate with Irish Whiskey", None),
        ("Wine Glasses", None),
        ("Crystal Set", "Wine > Wine Glasses"),
        ("The Story of Rioja", "Books > Wine"),
        ("Rubbing Alcohol 70% vol", None),
        ("Cognac Leather Boots", None),
        ("Farm Cider", "Produce > Cider"),
        ("Tonic", "Beer, Wine & Spirits > Mixers"),
        ("Brava Lager Alcohol Free", "Drinks > Beer"),
        ("Brava 0.0", "Drinks > Beer"),
        ("Brava Especial", "Drinks > Non-Alcoholic Beer"),
        ("Alkoholfreies Bier 0,5% vol", None),
    ],
)
def test_not_alcoholic(name, category):
    assert not read(name, category=category).alcohol[0]


def test_a_tag_or_a_strength_makes_a_product_alcoholic():
    assert read(tags=["chilled", "Contains Alcohol"]).alcohol[0]
    mislabelled = read("Lager 5% ABV", tags=["alcohol-free"])
    assert mislabelled.alcohol[0]
    assert mislabelled.satisfied[0] == 0


def test_a_soft_drink_on_a_shelf_of_alcohol_is_in_doubt():
    shelved = [
        read(name, category="Drinks > Beer").alcohol[0] for name in ("Cola", "Hard Peach Cola")
    ]
    assert shelved == [Alcohol.PERHAPS, Alcohol.SURELY]
    assert read("Hard Cola Candy").alcohol[0] == Alcohol.NO


def test_organic_is_no_need():
    assert read("Bio Vollmilch").organic[0]
    assert read(tags=["Organic"]).organic[0]
    assert read(tags=["Organic"]).stated[0] == 0
    assert not read("Non-Organic Apples").organic[0]
    assert not read("Bio Liquid", category="Household > Laundry").organic[0]


def test_needs_are_named_in_any_spelling():
    assert DIETS.bits(["Gluten Free", "GF", "decaffeinated"]) == DIETS.bits(
        ["gluten-free", "decaf"]
    )
    assert DIETS.bits([]) == 0
    for wrong in ["glutten", "not vegan", "organic", ""]:
        with pytest.raises(ValueError, match=r"Choose from: alcohol-free, .*vegetarian"):
            DIETS.bits([wrong])


def test_every_listed_spelling_is_read():
    for need in DIETS.names:
        spellings = [each.strip("*") for each in spellings_of(need)]
        facts = DIETS.read(pl.DataFrame({"name": [f"Acme {each} 1 kg" for each in spellings]}))
        missed = np.array(spellings)[facts.stated != DIETS.bits([need])]
        assert not missed.tolist()


def test_the_list_is_configurable():
    diets = Diets(
        {"keto": ["ketogenic"], "low-carb": [], "light": []},
        {"low-carb": ["light"], "keto": ["low carb"]},
    )
    assert names(read("Ketogenic Vegan Bar", diets=diets).satisfied, diets) == {
        "keto",
        "low-carb",
        "light",
    }
    assert not read("Alcohol Free Lager", diets=diets).alcohol[0]
    only_vegan = Diets({"vegan": []})
    assert names(read("Vegan Bar", diets=only_vegan).satisfied, only_vegan) >= {
        "vegan",
        "dairy-free",
    }
    assert "halal" not in only_vegan.names
    with pytest.raises(ValueError, match="Did you mean 'vegan'"):
        Diets(implications={"vegn": ["halal"]})


def test_the_last_of_64_needs_fits_and_a_65th_is_refused():
    diets = Diets({f"need{number}": [] for number in range(46)})  # and 18 about allergens
    assert names(read("need0 pork free", diets=diets).stated, diets) == {"need0", diets.names[63]}
    with pytest.raises(ValueError, match="the most is 64"):
        Diets({f"need{number}": [] for number in range(47)})


def test_the_simulated_shop_is_read_right():
    products = simulate(products=3000, offers=0, events=0, sets=0).products
    facts = DIETS.read(products)
    on_the_shelf = products["category"].str.contains("Beer & Cider|Wine")
    assert (facts.alcohol != Alcohol.NO).tolist() == list(
        on_the_shelf & ~products["name"].str.contains("Free")
    )
    tagged = np.array([DIETS.bits(set(tags) - {"organic"}) for tags in products["tags"]], np.uint64)
    assert (facts.stated & tagged == tagged).all()
    assert (facts.stated != tagged).sum() > 20


def test_no_products():
    assert len(DIETS.read(pl.DataFrame(schema=SCHEMA)).stated) == 0


WORDS = "gluten dairy nut free from not vegan & , > | 0.0% 5% abv beer alcohol no sauce é"
texts = st.none() | st.text() | st.lists(st.sampled_from(WORDS.split())).map(" ".join)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(texts, st.none() | st.lists(texts, max_size=3), texts), max_size=4))
def test_any_rows_are_read_consistently_and_independently(rows):
    products = pl.DataFrame(rows, schema=SCHEMA, orient="row")
    facts = DIETS.read(products)
    assert not (facts.verified & ~facts.satisfied).any()
    assert not (facts.contains & facts.possible).any()
    assert not (
        facts.satisfied[facts.alcohol == Alcohol.SURELY] & DIETS.bits(["alcohol-free"])
    ).any()
    assert (DIETS.read(products.reverse()).satisfied[::-1] == facts.satisfied).all()
