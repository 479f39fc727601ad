import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from recsys import Offer
from recsys.changes import DeleteProduct, MatchFeedback, UpsertProduct
from recsys.errors import ConfigError


@pytest.mark.parametrize(
    ("title", "fields", "product", "reason"),
    [
        ("Hot drink", {"gtin": "36000291452"}, "0042", "GTIN"),
        (None, {"gtin": "00036000291452"}, "0042", "GTIN"),
        ("Power tool", {"gtin": "0-306-40615-2"}, "saw", "GTIN"),
        ("Power tool", {"brand": "HAKKA", "mpn": "0601597150"}, "saw", "brand and part number"),
        ("Dalby peach yoghurt pot", {"gtin": "4006381333931"}, "peach", "GTIN"),
        ("KETTLEBY mint-tea, 20 bags", {}, "42", "an equal name"),
        ("ПРОСТОКВАШИНО Кефир 930мл", {}, "kefir", "an equal name"),
    ],
)
def test_identifiers_match_first(ask, title, fields, product, reason):
    match = ask(title, **fields)
    assert (match.decision, match.product_id) == ("match", product)
    assert match.reason == f"matched by {reason}"
    assert match.candidates[0].product_id == product


@pytest.mark.parametrize(
    ("title", "gtin", "reason"),
    [
        ("Orrin T9 128GB Blue", "5901234123457", "the size or count differs"),
        ("Orrin T8 64GB Blue", "5901234123457", "the model number differs"),
        ("Orrin T9 64GB Red", "5901234123457", "the colour differs"),
        ("Orrin T9 Max 64GB Blue", "5901234123457", "the edition differs"),
        ("Leather case for Orrin T9", "5901234123457", "one is an accessory"),
        ("Wexford phone", "5901234123457", "the brand differs"),
        ("Hakka Circular Saw XR2200", "9780306406157", "the model code differs"),
        ("Yoghurt", "4006381333931", "several products fit its identifier or name"),
        ("Wexford Desk Lamp", None, "several products fit its identifier or name"),
        ("Orrin T9 64GB Blue", "73513537", "the GTIN differs"),
    ],
)
def test_a_conflict_sends_even_an_identifier_to_review(ask, title, gtin, reason):
    match = ask(title, gtin=gtin)
    assert (match.decision, match.product_id) == ("review", None)
    assert match.reason == f"uncertain: {reason}"
    assert match.candidate_id


@pytest.mark.parametrize(
    "title",
    [
        "Bubbla Lemonade 6 x 250 ml",
        "Bubbla Lemonade 1 l",
        "Dalby Peach Quark 500 g",
        "Orrin T9 64GB Blue screen protector",
        "Garden gnome",
    ],
)
def test_another_variant_is_never_matched(ask, title):
    assert ask(title).decision in ("review", "no_match")


@pytest.mark.parametrize(
    ("title", "product"),
    [
        ("Bubbla Lemonade 0.25 l", "small"),
        ("Lemonade Bubbla 2000ml", "large"),
        ("Bubbla lemonade 250ml pack of 12", "twelve"),
        ("Orrin T9 Pro 64 GB blue, unlocked", "pro"),
        ("Hakka CS7150 saw", "saw"),
        ("Hakka 06 0159 7150", "saw"),
        ("緑茶 伊藤園 500 ml", "tea-jp"),
    ],
)
def test_other_spellings_find_the_product_with_no_conflict(ask, title, product):
    match = ask(title)
    assert match.candidate_id == product
    assert match.decision == "match" or "below the probability" in match.reason


def test_rules_and_manual_matches_overrule_in_that_order(small, ask):
    name = "Kettleby Mint Tea 20 bags"
    assert ask(name, merchant_id="m1", sku="A-7").product_id == "large"
    assert ask(name, merchant_id="m2", sku="A-7").product_id == "42"
    assert ask(f"Refurb {name}", merchant_id="m1").reason == "no product: a merchant's rule says so"
    assert ask("Our HOUSE lemonade", merchant_id="m2").product_id == "small"
    small.apply([MatchFeedback(Offer(name, merchant_id="m1", sku="A-7"), "saw", confirmed=True)])
    match = ask("A new title", merchant_id="m1", sku="A-7")
    assert (match.product_id, match.probability) == ("saw", 1)


def test_the_latest_verdict_counts(small, ask):
    offer = Offer("Kettleby Mint Tea 20 bags")
    for product, confirmed, expected in [
        ("42", False, None),
        ("saw", True, "saw"),
        (None, True, None),
        ("42", True, "42"),
        ("42", False, None),
    ]:
        small.apply([MatchFeedback(offer, product, confirmed)])
        assert ask(offer.title).product_id == expected


def test_products_come_and_go(small, ask):
    small.apply([DeleteProduct("0042"), DeleteProduct("large")])
    assert ask("Hot drink", gtin="36000291452").decision == "no_match"
    assert ask("Thing", merchant_id="m1", sku="A-7").decision == "no_match"
    small.apply([UpsertProduct({"product_id": "saw", "name": "Garden gnome", "gtin": "73513537"})])
    assert ask("Ornament", gtin="73513537").product_id == "saw"
    assert ask("Power tool", gtin="9780306406157").decision == "no_match"


def test_offers_without_text_are_unusable_and_keep_their_place(small):
    titles = ["***", "Kettleby Mint Tea 20 bags", None, "x" * 2001]
    offers = [{"offer_id": str(n), "title": t, "brand": "Kettleby"} for n, t in enumerate(titles)]
    answers = small.match(offers)
    assert answers["decision"].to_list() == ["unusable", "match", "unusable", "unusable"]
    assert answers["offer_id"].to_list() == ["0", "1", "2", "3"]


@pytest.mark.parametrize(
    ("offer", "field"),
    [(Offer("a", price=float("nan")), "price"), (Offer("a", brand="b" * 2001), "brand")],
)
def test_a_bad_offer_is_named(small, offer, field):
    good, bad = small.matching.match([Offer("tea"), offer])
    assert good.error is None
    assert (bad.decision, bad.reason_code, bad.error.field) == ("unusable", "invalid", field)


def test_explanations_say_what_differs(small):
    [match] = small.matching.match([Offer("Orrin T9 64GB Red")], explain=True)
    assert {"another colour", "the offer adds red"} <= set(match.candidates[0].reasons)
    assert match.candidates[0].features["variant.colour"] == 1


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"rules": [{"sku": "1", "product_id": "nope"}]}, "no product 'nope'"),
        ({"rules": [{"pattern": "(", "product_id": ""}]}, "not a regular expression"),
        ({"rules": [{"merchant_id": "m", "product_id": ""}]}, "either a sku or a pattern"),
        ({"vetoes": {"variant.color": "differs"}}, "Did you mean 'variant.colour'"),
    ],
)
def test_wrong_settings_are_named(products, setting, message):
    with pytest.raises(ConfigError, match=message):
        recsys.train(products, only="matching", config={"matching": setting})


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=300) | st.text("ab1 .x-", max_size=600), min_size=1, max_size=5))
def test_any_text_gets_the_same_answer_alone_and_in_a_batch(model, titles):
    offers = [Offer(title, description=title, mpn=title[:9]) for title in titles]
    for offer, together in zip(offers, model.matching.match(offers), strict=True):
        [alone] = model.matching.match([offer])
        assert (alone.decision, alone.reason) == (together.decision, together.reason)
        assert alone.probability == pytest.approx(together.probability, abs=1e-4)
        assert 0 <= alone.probability <= 1


def test_a_verdict_covers_only_its_own_listing(small, ask):
    blank, vague = Offer(None, merchant_id="m", sku="A"), Offer("Item", merchant_id="m", sku="B")
    small.apply([MatchFeedback(blank, "saw", True), MatchFeedback(vague, "saw", True)])
    assert ask(None, merchant_id="m", sku="A").product_id == "saw"
    assert ask("???", merchant_id="m").decision == "unusable"
    assert ask(None, merchant_id="m", sku="C").decision == "unusable"
    assert ask("Item", merchant_id="m", sku="C").product_id is None


def test_no_product_holds_until_the_product_arrives(small, ask):
    nothing = MatchFeedback(Offer("Garden gnome"), None, confirmed=True)
    small.apply([nothing, UpsertProduct({"product_id": "gnome", "name": "Garden gnome"})])
    assert ask("Garden gnome").product_id == "gnome"
    small.apply([nothing])
    assert ask("Garden gnome").decision == "no_match"


def test_editing_a_product_again_and_again_changes_no_answer(small, products, ask):
    questions = [("Yoghurt", "4006381333931"), ("Dalby yoghurt with cherries", None)]
    before = [ask(title, gtin=gtin) for title, gtin in questions]
    for _ in range(30):
        small.apply([UpsertProduct(products[5])])
    for (title, gtin), earlier in zip(questions, before, strict=True):
        now = ask(title, gtin=gtin)
        assert now.reason == earlier.reason
        assert now.probability == pytest.approx(earlier.probability, abs=1e-4)
