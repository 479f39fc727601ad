"""Verdicts on pairs, scoring given pairs, and catalogs with duplicates."""

import polars as pl
import pytest
from typer.testing import CliRunner

import recsys
from recsys import Offer
from recsys.changes import DeleteProduct, MatchFeedback, UpsertProduct
from recsys.cli import app
from recsys.errors import TableError
from recsys.tables import read_table, validate, write_table

TEA = "Kettleby Mint Tea 20 bags"
VERDICTS = [  # a title, its candidate and the verdict
    ("House brew", "42", "Yes"),
    ("House brew", "0042", "yes"),
    ("House brew", "saw", "no"),
    ("Dalby Cherry Quark 500 g", "plain", "no"),
    ("Bubbla Lemonade 2 l", "large", "none"),
    ("Fizzy drink", "large", "small"),
    ("Cutter", None, "hakka circular  saw cs-7150"),
    ("Garden gnome", "phone", None),
]


def rows(verdicts):
    return [
        {"offer_id": title, "title": title, "candidate_id": candidate, "verdict": verdict}
        for title, candidate, verdict in verdicts
    ]


@pytest.fixture(scope="module")
def judged(products, tmp_path_factory):
    """Trained on verdicts, beside a `product_id` that no person filled in."""
    path = tmp_path_factory.mktemp("verdicts") / "verdicts.csv"
    write_table(pl.DataFrame(rows(VERDICTS)).with_columns(product_id="candidate_id"), path)
    assert validate({"products": products, "offers": path}) == []
    config = {"matching": {"made_up_offers": 0}}
    return recsys.train(products, offers=path, only="matching", config=config)


def test_verdicts_decide_their_offers_and_a_row_without_one_is_no_label(judged):
    answers = judged.match(rows(VERDICTS[3:]))
    assert answers["product_id"].to_list() == [None, None, "small", "saw", None]
    assert answers["reason_code"][1:4].to_list() == ["manual_none", "manual", "manual"]
    assert answers["candidate_id"][0] != "plain"
    assert not answers["reason_code"][4].startswith("manual")


def test_several_products_may_be_right_for_one_offer(judged):
    pairs = read_table(rows([*VERDICTS[:3], ("House brew", "phone", None)]), "offers")
    scored = judged.matching.score_table(pairs, pytest.fail)
    assert scored["probability"].to_list() == [1, 1, 0, 0]
    assert scored["reason_code"].to_list() == ["manual", "manual", "rejected", "manual_other"]


@pytest.mark.parametrize(
    ("candidate", "verdict", "message"),
    [
        ("42", "yse", "'yse' is not in the products table"),
        (None, "no", "'no' needs a candidate_id"),
        ("42", "Wexford Desk Lamp", "is the name of 2 products"),
    ],
)
def test_validate_and_train_refuse_the_same_verdicts(products, candidate, verdict, message):
    offers = rows([("Tea", "42", "yes"), ("Lamp", candidate, verdict)])
    [problem] = validate({"products": products, "offers": offers})
    assert (problem.line, problem.column) == (2, "verdict")
    assert message in problem.message
    with pytest.raises(TableError, match=f"offer 'Lamp': .*{message}"):
        recsys.train(products, offers=offers, only="matching")


def test_each_pair_is_judged_in_order_whatever_retrieval_finds(small):
    titles = {"saw": TEA, "42": TEA, "gone": TEA, "phone": "Orrin T9 64GB Red", "pro": None}
    pairs = [{"offer_id": "o", "title": titles[each], "candidate_id": each} for each in titles]
    problems = []
    scored = small.matching.score_table(read_table(pairs, "offers"), problems.append)
    assert scored["candidate_id"].to_list() == list(titles)
    assert scored["decision"][:3].to_list() == ["no_match", "match", "unusable"]
    assert scored["decision"][3] != "match"
    assert scored["reason_code"][4] == "empty"
    assert scored["probability"][0] < 0.05 < 0.95 < scored["probability"][1]
    assert problems == ["offer 'o', candidate_id: the catalog has no product 'gone'"]


def test_a_pair_gets_the_probability_that_matching_gives_it(model, shop):
    offers = shop.offers.head(300).with_columns(title=pl.col("title") + " sale", sku=None)
    matched = model.match(offers).filter(pl.col("reason_code").is_in(["text", "unsure"]))
    scored = model.matching.score_table(read_table(matched, "offers"), pytest.fail)
    assert len(matched) > 50
    assert scored["probability"].to_list() == pytest.approx(matched["probability"], abs=1e-4)


def test_live_verdicts_settle_pairs(small):
    offer = Offer(TEA)
    small.apply([MatchFeedback(offer, "42", confirmed=False)])
    rejected, unknown = small.matching.score([(offer, "42"), (offer, "gone")])
    assert (rejected.decision, rejected.probability) == ("no_match", 0)
    assert (unknown.decision, unknown.error.field) == ("unusable", "candidate_id")


def test_duplicates_do_not_split_the_probability(small, ask):
    title = "Hakka Circular Saw CS-7150, boxed"
    alone = ask(title)
    small.apply([UpsertProduct(small.product("saw") | {"product_id": n}) for n in ("a", "b")])
    assert ask(title).probability == pytest.approx(alone.probability, abs=0.02)
    for scored in small.matching.score([(Offer(title), each) for each in ("saw", "a", "b")]):
        assert scored.probability == pytest.approx(alone.probability, abs=0.02)
    assert ask("Hakka Circular Saw CS-7150").product_id == "saw"
    small.apply([DeleteProduct("saw")])
    assert ask("Hakka Circular Saw CS-7150").product_id == "a"


def test_products_that_share_only_a_name_go_to_review_with_their_probability_whole(ask):
    match = ask("Wexford Desk Lamp")
    assert (match.reason_code, match.candidate_id) == ("shared", "twin-a")
    assert match.probability > 0.95


def test_the_command_scores_a_file_of_offers(small_path, tmp_path):
    pairs, out = tmp_path / "pairs.csv", tmp_path / "judged.csv"
    pairs.write_text(f"offer_id,title,candidate_id\n1,{TEA},saw\n1,{TEA},42\n")
    done = CliRunner().invoke(app, ["score", str(small_path), str(pairs), "--out", str(out)])
    assert done.exit_code == 0, done.output
    assert pl.read_csv(out)["decision"].to_list() == ["no_match", "match"]
