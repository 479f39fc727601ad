"""Matching's vetoes, each on a trade of its own, with no labels unless a test gives some."""

import pytest

import recsys
from recsys import Offer
from recsys.changes import MatchFeedback, UpsertProduct
from recsys.errors import ConfigError

GTIN = "4009900382250"
PRODUCTS = {
    "watch": {"name": "Tempo Runner 265 Black", "brand": "Tempo", "price": 400},
    "ink": {"name": "Inka 603 Cyan Ink"},
    "book": {"name": "Tidewater by Ana Reyes Paperback"},
    "game": {"name": "Hollow Keep 2 Nintendo Switch"},
    "tyre": {"name": "Rolla Touring 225/45 R17 91W"},
    "boot-44": {"name": "Ridge Hiking Boot", "size": "44", "color": "Moss", "gender": "male"},
    "boot-45": {"name": "Ridge Hiking Boot", "size": "45", "color": "Moss", "gender": "male"},
    "scent": {"name": "Maison Lune Eau de Parfum 50 ml"},
    "strings": {"name": "Harmo Guitar Strings Phosphor Heavy"},
    "bass": {"name": "Harmo Bass Set Phosphor Flatwound"},
    "crisps": {"name": "Krunch Stacked Crisps Original"},
    "disk": {"name": "Zeta SSD 500 GB", "gtin": GTIN, "price": 50},
    "disc": {"name": "Abra Sanding Disc", "grit": "P80"},
}
CONFIG = {"facts": {"grit": {"columns": ["grit"], "words": {"P#": ["p#", "# grit"]}}}}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("vetoes") / "bundle"
    products = [{"product_id": key, **columns} for key, columns in PRODUCTS.items()]
    recsys.train(products, only="matching", config=CONFIG).save(path)
    return path


@pytest.fixture(scope="module")
def matching(path):
    return recsys.load(path).matching


def stopping(matching, offer, product):
    """The vetoes that stand between an offer and a product, which must not be matched."""
    [match] = matching.match([offer], explain=True)
    assert match.decision != "match"
    [candidate] = [each for each in match.candidates if each.product_id == product]
    return [name for name in matching.decider.vetoes if candidate.features.get(name)]


@pytest.mark.parametrize(
    ("title", "fields", "product", "veto"),
    [
        ("Tempo Runner 265 Black odnowiony", {}, "watch", "facts.condition"),
        ("Tempo Runner 265 Black", {"condition": "Grade Z"}, "watch", "facts.condition"),
        ("Tempo Runner 265 Valkoinen", {}, "watch", "variant.colour"),
        ("Tempo Runner 265 Black", {"color": "Aqua"}, "watch", "variant.colour"),
        ("Tempo Runner 265 Black + chest belt", {}, "watch", "facts.bundle"),
        ("Tempo Runner 265 Black", {"is_bundle": True}, "watch", "facts.bundle"),
        ("Tempo Runner 265 Black", {"multipack": 2}, "watch", "facts.pack"),
        ("Tempo Runner 265 Black", {"category": "Screen protectors"}, "watch", "variant.accessory"),
        ("Tempo Runner 265 Black", {"price": 20}, "watch", "offer-fields.far_price"),
        ("Tempo Runner 265 Black", {"sale_price": 20}, "watch", "offer-fields.far_price"),
        ("Tempo Runner 265 Music Black", {}, "watch", "swaps.added"),
        ("Tusz zamiennik Inka 603 Cyan", {}, "ink", "facts.origin"),
        ("Ink for Inka 603 Cyan", {}, "ink", "variant.accessory"),
        ("Inka 603 Cyan Ink confezione da 2", {}, "ink", "facts.pack"),
        ("Tidewater by Ana Reyes Hörbuch", {}, "book", "facts.format"),
        ("Tidewater III by Ana Reyes Paperback", {}, "book", "facts.series"),
        ("Hollow Keep 2 Season Pass Nintendo Switch", {}, "game", "facts.form"),
        ("2x Hollow Keep 2 Nintendo Switch", {}, "game", "facts.pack"),
        ("Hollow Keep 2 Xbox One", {}, "game", "facts.platform"),
        ("Hollow Keep Nintendo Switch", {}, "game", "swaps.added"),
        ("Rolla Touring 225/45 R17 91Y", {}, "tyre", "swaps.word"),
        ("Ridge Hiking Boot", {"size": "46"}, "boot-45", "facts.size"),
        ("Ridge Hiking Boot", {"size": "45", "gender": "female"}, "boot-45", "facts.wearer"),
        ("Maison Lune EDT 50 ml", {}, "scent", "facts.concentration"),
        ("Harmo Guitar Strings Nickel Heavy", {}, "strings", "swaps.word"),
        ("Nickel Guitar Strings Heavy by Harmo", {}, "strings", "swaps.word"),
        ("Harmo Guitar Strings Nickel Heavy, made in Spain", {}, "strings", "swaps.amid"),
        ("Krunch Stacked Crisps Paprika", {}, "crisps", "swaps.word"),
        ("Zeta SSD 512 GB", {"gtin": GTIN}, "disk", "codes.other_quantity"),
        ("Zeta SSD 500 GB", {"gtin": GTIN, "condition": "used"}, "disk", "facts.condition"),
        ("Garden Trowel", {"gtin": GTIN, "price": 19}, "disk", "offer-fields.unrelated"),
        ("Abra Sanding Disc 120 grit", {}, "disc", "facts.grit"),
        ("Abra Sanding Disc", {"attributes": {"grit": "P120"}}, "disc", "facts.grit"),
    ],
)
def test_a_conflict_stops_the_match(matching, title, fields, product, veto):
    assert veto in stopping(matching, Offer(title, **fields), product)


@pytest.mark.parametrize(
    ("title", "fields", "product"),
    [
        ("Tempo Runner 265 Black", {"price": 240, "condition": "new", "multipack": 1}, "watch"),
        ("Genuine Inka 603 Cyan Ink", {}, "ink"),
        ("Ana Reyes - Tidewater (Paperback)", {}, "book"),
        ("Ridge Hiking Boot", {"size": "EU 45", "color": "MOSS"}, "boot-45"),
        ("Solid state drive", {"gtin": GTIN, "price": 45}, "disk"),
        ("Zeta Festplatte 500 GB", {"gtin": GTIN}, "disk"),
        ("Abra Sanding Disc", {"attributes": {"grit": "80 grit"}}, "disc"),
    ],
)
def test_the_same_facts_in_other_words_match(matching, title, fields, product):
    assert matching.match([Offer(title, **fields)])[0].product_id == product


def test_misspellings_are_no_swap(matching):
    """With two words in five misspelt, a model without labels may still ask for review."""
    [match] = matching.match([Offer("Harmo Gutiar Strngs Phosphor Heavy")])
    assert match.candidate_id == "strings"
    assert match.reason_code in ("text", "unsure")


def test_the_reason_names_the_conflict_and_explain_its_values(path):
    model = recsys.load(path)
    model.apply(
        [UpsertProduct({"product_id": "belt", "name": "Abra Linishing Belt", "grit": "P60"})]
    )
    answers = model.match([{"offer_id": "1", "title": "Abra Linishing Belt", "grit": "P40"}])
    assert answers["reason"].to_list() == ["uncertain: the grit differs"]
    [match] = model.matching.match([Offer("Tempo Runner 265 Black, gebraucht")], explain=True)
    assert "condition: gebraucht against new" in match.candidates[0].reasons


def test_labels_clear_a_swap_and_no_other(path):
    model = recsys.load(path)
    asked = Offer("Harmo Guitar Strings Bronze Heavy")
    for title, product in [
        ("Harmo Bass Set Bronze Flatwound", "bass"),
        ("Bronze Flatwound Bass Set, Harmo", "bass"),
    ]:
        assert "swaps.word" in stopping(model.matching, asked, "strings")
        model.apply([MatchFeedback(Offer(title), product, confirmed=True)])
    [match] = model.matching.match([asked], explain=True)
    assert (match.candidate_id, match.candidates[0].features["swaps.word"]) == ("strings", 0)
    other = Offer("Harmo Guitar Strings Nickel Heavy")
    assert "swaps.word" in stopping(model.matching, other, "strings")


def test_a_fact_that_no_product_could_state_is_refused():
    products = [{"product_id": "1", "name": "Sanding Disc", "grit": "P80"}]
    with pytest.raises(ConfigError, match="the products have no column 'girt'"):
        recsys.train(products, only="matching", config={"facts": {"grit": {"columns": "girt"}}})
