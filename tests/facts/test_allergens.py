import polars as pl
import pytest

from recsys.facts.diets import Diets
from recsys.facts.substances import substance_names
from recsys.tables import read_table

DIETS = Diets()


def read(name="Thing", **columns):
    return DIETS.read(read_table([{"product_id": "p", "name": name, **columns}], "products"))


def shown(facts):
    """Those that it may contain end in a question mark."""
    possible = (f"{name}?" for name in substance_names(int(facts.possible[0])))
    return ", ".join([*substance_names(int(facts.contains[0])), *possible])


@pytest.mark.parametrize(
    ("name", "substances"),
    [
        ("Peanut Butter", "peanuts"),
        ("Almond Milk", "tree nuts"),
        ("Lait de coco", ""),
        ("Erdnussflips", "peanuts"),
        ("Buchweizenmehl mit Muskatnuss", ""),
        ("Butternut Squash, Nutmeg & Water Chestnuts", ""),
        ("Oyster Mushrooms", ""),
        ("Hummus", "sesame"),
        ("Almond-Free Granola", ""),
        ("Granola, may contain cashews", "tree nuts?"),
        ("Granola (not peanut free)", "peanuts?"),
        ("Smoked Ham", "pork"),
        ("Turkey Breakfast Sausage", ""),
        ("Jambon de dinde", ""),
        ("Chicken & Bacon Salad", "pork?"),
        ("Vegan Bacon", ""),
        ("Gluten Free Penne", ""),
        ("Crevettes à l'ail", "crustaceans"),
    ],
)
def test_names(name, substances):
    assert shown(read(name)) == substances


@pytest.mark.parametrize(
    ("columns", "substances"),
    [
        ({"allergens": "en:sesame-seeds|pl:śledź"}, "sesame, fish"),
        ({"allergens": "milk; may contain nuts, soy"}, "milk, soy?, tree nuts?"),
        ({"traces": "coconut, egg"}, "eggs?"),
        ({"tags": "contains egg|peanuts: no"}, "eggs"),
        ({"ingredients": "sugar, cocoa butter, coconut milk"}, ""),
        ({"ingredients": "Zucker, Vollmilchpulver. Kann Sesam enthalten."}, "milk, sesame?"),
        ({"ingredients": "May contain fish. Contains: celery"}, "celery, fish?"),
        ({"ingredients": "farine de _blé_, sans œuf ni lait"}, "gluten, wheat"),
        ({"ingredients": "rice, soybean oil"}, "soy?"),
        ({"description": "Lovely with salmon. Made in a factory that uses nuts."}, "tree nuts?"),
        ({"name": "Loin Chops", "category": "Meat > Fresh Pork"}, "pork"),
        ({"name": "Walnut Table", "category": "Home > Furniture"}, ""),
        ({"name": "Salmon Pâté", "category": "Pets > Cat Food"}, ""),
        ({"name": "Fish Oil", "category": "Personal Care > Vitamins"}, "fish"),
    ],
    ids=str,
)
def test_other_columns(columns, substances):
    assert shown(read(**columns)) == substances


@pytest.mark.parametrize(
    ("need", "columns", "verdict"),
    [
        ("nut-free", {}, "unmet"),
        ("nut-free", {"allergens": "n/a"}, "unmet"),
        ("nut-free", {"ingredients": "oats, sugar"}, "unmet"),
        ("nut-free", {"allergens": "none"}, "verified"),
        ("nut-free", {"allergens": "milk|coconut"}, "verified"),
        ("nut-free", {"allergens": "milk|땅콩"}, "unmet"),
        ("nut-free", {"allergens": "milk and zorbs"}, "unmet"),
        ("nut-free", {"allergens": "none", "traces": "peanuts"}, "unmet"),
        ("nut-free", {"tags": "nut-free", "ingredients": "pecans"}, "unmet"),
        ("nut-free", {"tags": "tree nut free"}, "unmet"),
        ("nut-free", {"tags": "tree nut free|peanut free"}, "verified"),
        ("tree-nut-free", {"tags": "nut free"}, "verified"),
        ("tree-nut-free", {"allergens": "peanuts"}, "verified"),
        ("peanut-free", {"tags": "nut free"}, "unmet"),
        ("crustacean-free", {"tags": "shellfish free"}, "verified"),
        ("wheat-free", {"allergens": "gluten"}, "unmet"),
        ("gluten-free", {"name": "Gluten Free Oats"}, "verified"),
        ("gluten-free", {"name": "Oats", "allergens": "none"}, "unmet"),
        ("gluten-free", {"name": "Bread", "allergens": "sesame"}, "unverified"),
        ("dairy-free", {"tags": "en:no-milk"}, "verified"),
        ("dairy-free", {"name": "Non-Dairy Creamer"}, "unverified"),
        ("dairy-free", {"name": "Vegan Cheese"}, "unverified"),
        ("dairy-free", {"name": "Vegan Cheese", "allergens": "soy"}, "verified"),
        ("dairy-free", {"name": "Non-Dairy Creamer", "ingredients": "caseinate"}, "unmet"),
        ("dairy-free", {"tags": "vegan", "traces": "milk"}, "unmet"),
        ("dairy-free", {"name": "Lactose Free Milk", "category": "Dairy Alternatives"}, "unmet"),
        ("vegan", {"tags": "vegan", "traces": "milk"}, "verified"),
        ("vegan", {"tags": "vegan|contains egg"}, "unmet"),
        ("lactose-free", {"tags": "lactose free", "allergens": "milk"}, "verified"),
        ("pork-free", {"tags": "halal"}, "verified"),
        ("pork-free", {"allergens": "none"}, "unverified"),
        ("pork-free", {"allergens": "none", "name": "Salami"}, "unmet"),
    ],
    ids=str,
)
def test_what_meets_a_need(need, columns, verdict):
    facts, bit = read(**columns), DIETS.bits([need])
    level = bool(int(facts.satisfied[0]) & bit) + bool(int(facts.verified[0]) & bit)
    assert ["unmet", "unverified", "verified"][level] == verdict


def test_a_false_claim_is_still_a_need_but_a_false_shelf_is_not():
    assert DIETS.named(int(read("Non-Dairy Creamer", allergens="milk").stated[0])) == ["dairy-free"]
    shelved = read("Lactose Free Milk", category="Chilled > Dairy Alternatives")
    assert DIETS.named(int(shelved.stated[0])) == ["lactose-free"]


@pytest.mark.parametrize(
    ("ingredients", "slight"),
    [
        ("milk, soy flour", ""),
        ("milk, soy lecithin", "soy"),
        ("milk, contains 2% or less of: eggs", "eggs"),
        ("whole MILK, dried eggs", "eggs"),
    ],
)
def test_slight_ingredients(ingredients, slight):
    assert ", ".join(substance_names(int(read(ingredients=ingredients).slight[0]))) == slight


def test_a_list_in_an_unknown_language_tells_nothing():
    assert [read(ingredients=text).is_legible[0] for text in ("땅콩, 설탕", "rice, salt")] == [0, 1]


def test_columns_may_be_text_or_absent():
    assert (
        shown(DIETS.read(pl.DataFrame({"name": ["Bar"], "allergens": ["milk, soy"]})))
        == "milk, soy"
    )


def test_a_waiver_may_name_the_allergen():
    for name, need in [
        ("Peanuts", "peanut-free"),
        ("en:nuts", "tree-nut-free"),
        ("lait", "dairy-free"),
    ]:
        assert DIETS.waived_bits([name]) == DIETS.bits([need])
