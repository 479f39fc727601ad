import random

import pytest

import recsys
from recsys.changes import DeleteProduct, ReplacementFeedback, UpsertProduct
from recsys.errors import ConfigError
from recsys.requests import ReplacementRequest

# A shelf, a source, what may replace it, and what may not.
KINDS = [
    ("Baby > Milk", "Lumo First Infant Milk", "Kora Infant Formula Stage 1", "Lumo Follow-on Milk"),
    ("Baby > Milk", "Lumo Infant Formula", "Kora Infant Formula 1", "Lumo Soy Infant Formula"),
    ("Baby > Milk", "Lumo Infant Formula", "Kora Infant Formula", "Lumo Toddler Formula"),
    ("Baby > Formula", "Lumo 2 800 g", "Kora 2 400 g", "Lumo 3 800 g"),
    ("Baby", "Lumo Folgemilch 2", "Kora Folgemilch", "Lumo Anfangsmilch Pre"),
    ("Baby > Baby Food", "Pear Purée 4+ Months", "Apple Purée 4 Months", "Pear Bites 12 Months"),
    ("Baby", "Windeln Größe 4", "Nappies Size 4 - 30 Pack", "Nappies Size 4+"),
    ("Health", "Ibuprofen 200 mg Tablets", "Advil 200mg Caplets", "Ibuprofen 400 mg Tablets"),
    ("Health", "Ibuprofen 200 mg Tablets", "Ibuprofeno 200 mg", "Ibuprofen Tablets"),
    ("Health", "Paracetamol Syrup", "Adult Paracetamol Syrup", "Paracetamol Syrup for Kids"),
    ("Health", "Tylenol Caplets", "Acetaminophen Tablets", "Tylenol PM Caplets"),
    ("Health", "Zorbitol 5 mg Tablets", "Zorbitol 5 mg Capsules", "Quellex 5 mg Tablets"),
    ("Vitamins", "Rhodiola Extract", "Organic Rhodiola Capsules", "Kava Extract"),
    ("Health > Sleep", "Zorb Drops", "Organic Zorb Drops", "Quell Drops"),
    ("Pharmacy > Hair", "Rose Shampoo", "Mint Shampoo", "Biotin Tablets"),
    ("Baby", "Newborn Nappies", "Newborn Diapers", "Nappies Size 5"),
    ("Sweets", "Berry Gummies", "Cherry Gummies", "Berry Melatonin Gummies"),
    ("Home", "Piles LR03", "AAA Batteries", "Piles LR6"),
    ("Home", "Coin Cell CR 2032", "2032 Lithium Battery", "Coin Cell"),
    ("Home", "LED Bulb E27", "Halogen Bulb Edison Screw", "LED Bulb B22"),
    ("Coffee", "Nespresso Lungo", "Capsules for Nespresso", "Nespresso Vertuo Lungo"),
    ("Coffee", "Ground Coffee", "Coffee Beans", "Coffee K-Cups"),
    ("Pets > Cats & Dogs", "Kitten Chunks", "Adult Cat Chunks", "Puppy Chunks"),
    ("Batteries", "Volto KX15 Battery", "Ampo KX15 Battery", "Volto KX22 Battery"),
    (None, "Tuna Chunks", "Tuna Flakes", "Tuna Chunks for Cats"),
    ("Baby > Baby Food", "Plum Purée", "Plum Purée 6 Months", "Plum Purée 10 Months"),
    ("Baby > Baby Food", "Oat Purée", "Oat Purée Stage 1", "Oat Bites for Toddlers"),
    ("Health", "Pain Reliever", "Pain Relief Tablets", "Pain Reliever 500 mg"),
    ("Health", "Infant Vitamin D Drops", "Baby's Vitamin D Drops", "Vitamin D Drops"),
    ("Health", "Stool Softener", "Stool Softener Capsules", "Stimulant Laxative"),
    ("Other", "Antifungal Cream", "Anti-Fungal Ointment", "Vaginal Antifungal Cream"),
    ("Other", "Teething Gel", "Teething Relief Gel", "Hand Gel"),
    ("Health", "Multivitamin Tablets", "Multi Tablets", "Multi-Symptom Tablets"),
    ("Drinks > Beer", "Brava Cola", "Fizz Lemonade", "Brava Especial"),
]


def trained(names, config=None, **columns):
    """Each product's id is its name."""
    products = [
        {"product_id": name, "name": name} | {key: cells[at] for key, cells in columns.items()}
        for at, name in enumerate(names)
    ]
    return recsys.train(products, only="replacement", config={"replacement": config or {}})


def judged(model, source, item, **fields):
    return model.replacement.score([(ReplacementRequest(source, **fields), item)])[0]


@pytest.fixture(scope="module")
def shop():
    """With a list of filters that names no safety rule."""
    products = [
        {"product_id": f"{at} {name}", "name": name, "category": category}
        for at, (category, *names) in enumerate(KINDS)
        for name in names
    ]
    return recsys.train(products, only="replacement", config={"replacement": {"filters": []}})


@pytest.mark.parametrize("at", range(len(KINDS)), ids=[kind[-1] for kind in KINDS])
def test_what_must_stay(shop, at):
    source, allowed, refused = (f"{at} {name}" for name in KINDS[at][1:])
    assert judged(shop, source, allowed).allowed
    refusal = judged(shop, source, refused)
    assert (refusal.allowed, refusal.waived_needs) == (False, ())
    assert (refusal.substitute.decision, refusal.substitute.probability) == ("refund", 0)


def test_a_users_own_columns_and_facts_must_stay():
    names = ["Hose Bayonet", "Pipe Bayonet", "Hose Thread", "Long Hose Bayonet", "Old Hose Bayonet"]
    coupling = {"words": {"bayonet": "bayonet", "thread": "thread"}}
    products = [
        {"product_id": name, "name": name, "Bore": bore}
        for name, bore in zip(names, ["12 mm", "12mm", "12 mm", "19 mm", None], strict=True)
    ]
    config = {"facts": {"coupling": coupling}, "replacement": {"must_stay": ["bore", "coupling"]}}
    model = recsys.train(products, only="replacement", config=config)
    assert judged(model, names[0], names[1]).allowed
    assert [judged(model, names[0], item).substitute.reason for item in names[2:]] == [
        "it has another coupling",
        "it has another bore",
        "it does not state the source's bore",
    ]
    with pytest.raises(ConfigError, match="Did you mean 'bore'"):
        trained(names, {"must_stay": ["boer"]}, bore="abcde")


def test_a_substitute_says_what_changes():
    pairs = [
        ("Mild Salsa", "Hot Salsa", ["hotter"]),
        ("Extra Hot Curry", "Spicy Curry", ["milder"]),
        ("Kitten Food", "Adult Cat Food", ["kitten to adult"]),
        ("Organic Skimmed Milk", "Whole Milk", ["not labelled organic", "fat-free to full-fat"]),
        ("Tea", "Decaf Tea", ["labelled decaf"]),
    ]
    model = trained([name for pair in pairs for name in pair[:2]])
    for source, item, changes in pairs:
        assert list(judged(model, source, item).substitute.changes) == changes


def test_an_empty_list_says_why_and_what_a_waiver_would_give(grocer, ask):
    empty = ask(grocer, "vegan")
    assert (empty.decision, empty.substitutes) == ("refund", [])
    assert "is not known to be vegan" in empty.reason
    waived = ask(grocer, "vegan", waived_needs=empty.waiver.waived_needs)
    assert waived.substitutes[0].product_id == empty.waiver.product_id
    assert "not labelled vegan" in waived.substitutes[0].changes
    requested = ask(grocer, "milk", needs=["sesame-free"])
    assert "sesame-free" in requested.reason
    assert requested.waiver is None
    assert "price cap" in ask(grocer, "milk", max_price_ratio=0.1).reason
    assert grocer.replace([{"source_id": "vegan"}])["reason"].to_list() == [empty.reason]


def test_only_a_calibrated_likely_and_verified_substitute_goes_unasked(learned, grocer, ask):
    assert ask(grocer, "milk", min_probability=0).decision == "ask"
    names = ["Rice", "Long Rice", "Aspirin", "Aspirin Tablets", "Baby Food", "Pear Baby Food"]
    names += ["Dairy Free Creamer", "Non-Dairy Creamer"]
    learned.apply([UpsertProduct({"product_id": name, "name": name}) for name in names])

    def decision(source, item, least=0.0):
        return judged(learned, source, item, min_probability=least).substitute.decision

    decisions = [decision(*names[at : at + 2]) for at in range(0, len(names), 2)]
    assert decisions == ["substitute", "ask", "ask", "ask"]
    assert decision("Rice", "Long Rice", 1.0) == "ask"


WORDS = {
    "milk": ["milk", "whey powder", "Vollmilchpulver"],
    "eggs": ["eggs", "œufs", "huevo"],
    "peanuts": ["peanuts", "Erdnüsse", "cacahuètes"],
    "tree nuts": ["hazelnuts", "amandes", "nocciole"],
    "sesame": ["sesame", "Sesam", "sezam"],
    "crustaceans": ["shrimp", "crevettes", "Garnelen"],
}
NEEDS = dict(
    zip(WORDS, ["dairy", "egg", "peanut", "tree-nut", "sesame", "crustacean"], strict=True)
)


def generated(draw, product_id):
    """A product's row, and the truth that it was written from."""
    contains = set(draw.sample(sorted(WORDS), draw.choice([0, 0, 1, 2])))
    traces = set(draw.sample(sorted(WORDS), draw.choice([0, 0, 0, 1]))) - contains
    claims = set(draw.sample(sorted(WORDS), draw.choice([0, 0, 0, 1])))  # perhaps false
    where = draw.choice(["name", "tags", "allergens", "ingredients"])
    kind, fit = draw.choice(
        [("Snack", ""), ("Snack", ""), ("Infant Formula Stage", draw.choice("12"))]
    )

    def written(allergens):
        return ", ".join(draw.choice(WORDS[each]) for each in sorted(allergens))

    row = {"product_id": product_id, "name": f"{kind} {fit}", "traces": written(traces)}
    row["tags"] = [f"{NEEDS[each]}-free" for each in claims]
    if where == "name":
        contains -= {"milk"} & claims  # a dairy-free product may be called milk
        row["name"] += f" with {written(contains)}"
    elif where == "tags":
        row["tags"] += [f"contains {written([each])}" for each in sorted(contains)]
    else:
        row[where] = written(contains) or {"allergens": "none", "ingredients": "rice"}[where]
    return row, {"contains": contains, "traces": traces, "claims": claims, "in": where, "fit": fit}


def check(source, item, need, waived):
    watched = set(WORDS) - waived
    if source["in"] in ("name", "tags"):
        watched -= {"milk", "eggs"}
    assert item["contains"] & watched <= source["contains"]
    assert item["traces"] & watched <= source["contains"] | source["traces"]
    assert item["fit"] == source["fit"]
    for each in (source["claims"] - waived) | need:
        assert each not in item["contains"] | item["traces"]
        assert each in item["claims"] or item["in"] == "allergens"


@pytest.mark.parametrize("seed", range(3))
def test_no_answer_on_a_generated_catalog_breaks_a_hard_rule(seed):
    draw, truth, checked = random.Random(seed), {}, 0

    def product(number):
        row, truth[f"p{number}"] = generated(draw, f"p{number}")
        return row

    model = recsys.train([product(number) for number in range(120)], only="replacement")
    for _ in range(4):
        needs, waivers = (
            [set(draw.sample(sorted(WORDS), draw.randrange(2))) for _ in truth] for _ in "nw"
        )
        requests = [
            ReplacementRequest(
                source, needs=[f"{NEEDS[it]}-free" for it in need], waived_needs=list(waived)
            )
            for source, need, waived in zip(truth, needs, waivers, strict=True)
        ]
        answers = model.replacement.replace(requests)
        for source, need, waived, answer in zip(truth, needs, waivers, answers, strict=True):
            assert answer.error is None
            assert answer.substitutes or answer.reason
            for each in answer.substitutes:
                check(truth[source], truth[each.product_id], need, waived)
                checked += 1
        approvals = [ReplacementFeedback(*draw.sample(sorted(truth), 2), True) for _ in range(300)]
        edits = [UpsertProduct(product(number)) for number in draw.sample(range(140), 40)]
        gone = draw.choice(sorted(truth))
        model.apply([*approvals, *edits, DeleteProduct(gone)])
        del truth[gone]
    assert checked > 2000
