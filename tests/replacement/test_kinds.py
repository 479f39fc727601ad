import random

import recsys
from recsys.requests import ReplacementRequest


def catalog(rows):
    return [{"product_id": name, "name": name, "category": category} for name, category in rows]


def test_the_kind_is_found_where_names_start_with_it(offered):
    flavours = ["fraise", "vanille", "citron", "poire", "abricot", "cerise"]
    rows = [
        (f"{kind} {each}", "Frais > Yaourts et desserts")
        for kind in ("Yaourt", "Mousse")
        for each in flavours
    ]
    rows += [("Yaourt myrtille sauvage", rows[0][1]), ("Compote myrtille sauvage", rows[0][1])]
    model = recsys.train(catalog(rows), only="replacement")
    found = offered(model, "Yaourt myrtille sauvage", explain=True, limit=20)
    same = {name.split()[0] for name, each in found.items() if each.features["product-kind.same"]}
    assert same == {"Yaourt"}


def test_a_kind_crosses_departments_but_not_from_food_to_other_goods(offered):
    rows = [("Coconut Oil", "Organic > Specials"), ("Rye Bread", "Organic > Specials")]
    rows += [(f"{each} Oil", "Pantry > Oils") for each in ("Pure Coconut", "Olive", "Corn")]
    rows += [(f"{each} Oil", "Beauty > Hair") for each in ("Fine Coconut", "Argan", "Castor")]
    found = list(offered(recsys.train(catalog(rows), only="replacement"), "Coconut Oil"))
    assert found[0] == "Pure Coconut Oil"
    assert "Fine Coconut Oil" not in found


def test_a_plant_milk_gets_no_dairy(offered):
    rows = [(name, "Drinks > Milk") for name in ("Coconut Milk", "Rice Milk", "Strawberry Milk")]
    model = recsys.train(catalog(rows), only="replacement")
    assert list(offered(model, "Coconut Milk")) == ["Rice Milk"]


def test_judged_pairs_teach_which_differences_matter_for_other_products():
    """In a script without spaces, people accept another colour, and refuse the refill."""
    draw = random.Random(0)
    lines = ["".join(draw.sample("山川海空森林花鳥風月星雲雪石竹松梅", 4)) for _ in range(150)]
    names = {f"{line}{end}" for line in lines for end in ("レッド", "ブルー", "レッド詰替")}
    judged = [
        {"source_id": f"{line}レッド", "candidate_id": f"{line}{end}", "approved": end == "ブルー"}
        for line in lines[10:]
        for end in ("ブルー", "レッド詰替")
    ]
    products = catalog((name, None) for name in sorted(names))
    model = recsys.train(products, impressions=judged, only="replacement")
    for line in lines[:10]:
        request = ReplacementRequest(f"{line}レッド")
        colour, refill = model.replacement.score(
            [(request, f"{line}ブルー"), (request, f"{line}レッド詰替")]
        )
        assert colour.substitute.probability > 0.7 > 0.3 > refill.substitute.probability
