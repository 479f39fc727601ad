"""From a review sheet or an output to labels: only what a person wrote is one."""

import re
import zipfile
from pathlib import Path

import polars as pl
import pytest

import recsys
from recsys.changes import MatchFeedback
from recsys.errors import TableError
from recsys.tables import read_table, write_table

QUICK = {"only": "matching", "config": {"matching": {"made_up_offers": 200, "folds": 2}}}


@pytest.fixture(scope="module")
def offers(shop):
    """Unknown to the session's bundle, which remembers its labels."""
    offers = shop.offers.head(400).drop("gtin", "mpn", "sku", strict=False)
    return offers.with_columns(
        offer_id="new-" + pl.col("offer_id"), title=pl.col("title") + " sale"
    )


@pytest.fixture(scope="module")
def output(model, offers):
    return model.match(offers.head(40))


def test_a_sheet_has_an_audit_and_doubtful_offers_and_no_truth(model, offers):
    sheet, matches = recsys.review(model, offers, 50), model.match(offers)
    assert sheet["offer_id"].n_unique() == len(sheet) == 50
    assert "product_id" not in sheet.columns
    assert sheet["verdict"].count() == 0
    audit = matches.join(sheet.filter(picked_for="audit"), on="offer_id", how="semi")
    assert audit["decision"].to_list() == ["match"] * 10
    mixed = pl.concat([offers, offers.with_columns(pl.col("title").str.head(12) + " lot")])
    chances = model.match(mixed)["probability"], recsys.review(model, mixed, 100)["probability"]
    usual, asked = (each.is_between(0.01, 0.97).mean() for each in chances)
    assert asked > 1.2 * usual
    assert recsys.review(model, offers, 50).equals(sheet)
    assert not recsys.review(model, offers, 50, seed=1).equals(sheet)


def test_settled_and_unusable_offers_are_not_asked_about(live_model):
    offers = [
        {"offer_id": str(at), "title": title}
        for at, title in enumerate(["a riddle", "", "oat drink"])
    ]
    live_model.apply([MatchFeedback(recsys.Offer("a riddle"), None, True)])
    assert recsys.review(live_model, offers)["offer_id"].to_list() == ["2"]
    assert recsys.review(live_model, offers[:2]).is_empty()


def test_a_filled_workbook_trains_beside_other_labels(run, bundle_path, shop, offers):
    offers.write_csv("offers.csv")
    shop.products.write_parquet("products.parquet")
    asking = ["review", bundle_path, "offers.csv", "--count", "40", "--out", "review.xlsx"]
    assert run(*asking)[0] == 0
    with zipfile.ZipFile("review.xlsx") as workbook:
        cells = workbook.read("xl/worksheets/sheet1.xml").decode()
    assert "<autoFilter" in cells
    assert re.search(r'type="list".*sqref="C2:C41"><formula1>\$G2:\$K2<', cells)

    sheet = read_table("review.xlsx", "offers")
    rows = sheet.filter(pl.col("picked_for") == "audit", pl.col("runner_up_1").is_not_null())
    rows = rows.to_dicts()[:5]
    for row, verdict in zip(rows, ["Yes", "no", "none", rows[3]["runner_up_1"], None], strict=True):
        row |= {"verdict": verdict, "gtin": "0000000000000"}
    write_table(pl.DataFrame(rows, sheet.schema), "review.xlsx")
    assert "holds verdicts" in run(*asking)[1]

    plain = {"offer_id": "p", "title": "a riddle", "product_id": shop.products["product_id"][0]}
    pl.DataFrame([plain]).write_csv("labels.csv")
    tables = ["--products", "products.parquet", "--offers", "labels.csv", "--offers", "review.xlsx"]
    assert run("validate", *tables)[0] == 0
    Path("quick.toml").write_text("[matching]\nmade_up_offers = 200\nfolds = 2")
    code, said = run("train", *tables, "--only", "matching", "--config", "quick.toml", "--out", "b")
    assert code == 0
    assert "the audit found 1 of 4 automatic matches right" in said
    assert re.search(r"about \d+0 more labels", said)
    yes, no, none, other, blank, riddle = recsys.load("b").match([*rows, plain]).to_dicts()
    assert (yes["product_id"], yes["reason_code"]) == (rows[0]["candidate_id"], "manual")
    assert no["candidate_id"] != rows[1]["candidate_id"]
    assert none["reason_code"] == "manual_none"
    assert rows[3]["runner_up_1"].endswith(f"[{other['product_id']}]")
    assert not blank["reason_code"].startswith("manual")
    assert riddle["product_id"] == plain["product_id"]


def test_an_output_teaches_only_its_verdicts(model, shop, offers):
    exported = offers.head(40).with_columns(
        journal_id=pl.lit("a"), journal_position=1, verdict=pl.lit("yes")
    )
    output = model.match(exported)
    first = (output["decision"] == "match").arg_true()[0]
    output = output.with_columns(output["verdict"].scatter(first, "yes"))
    trained = recsys.train(shop.products, offers=output, **QUICK)
    is_manual = trained.match(offers.head(40))["reason_code"].str.starts_with("manual")
    assert is_manual.arg_true().to_list() == [first]
    with pytest.raises(TableError, match="cannot judge itself"):
        recsys.evaluate(model, offers=output)


OLD_KIND = pl.exclude("verdict", "fingerprint", "reason_code", "candidate_name")


@pytest.mark.parametrize(
    ("edit", "advice"),
    [
        (lambda rows: rows.select(OLD_KIND), "Add a column `verdict`"),
        (lambda rows: rows.select(OLD_KIND).drop("reason"), "Add a column `verdict`"),
        (lambda rows: rows.select(OLD_KIND).drop("reason", "decision"), "Add a column `verdict`"),
        (lambda rows: rows.with_columns(decision=pl.lit("review")), "under `verdict`"),
        (lambda rows: rows.with_columns(decision=pl.lit("rejected")), "under `verdict`"),
        (lambda rows: rows.with_columns(pl.col("candidate_id").shift()), "under `verdict`"),
        (lambda rows: rows.with_columns(product_id=None), "under `verdict`"),
        (lambda rows: rows.with_columns(verdict=pl.lit("yse")), "A verdict is yes, no"),
        (
            lambda rows: rows.select("offer_id", "title", "product_id", decision=pl.lit("rejcted")),
            "Did you mean 'rejected'",
        ),
    ],
)
def test_train_and_validate_refuse_what_they_would_misread(run, shop, output, edit, advice):
    shop.products.write_parquet("products.parquet")
    write_table(edit(output), "edited.csv")
    tables = ["--products", "products.parquet", "--offers", "edited.csv"]
    for code, said in (run("validate", *tables), run("train", *tables, "--out", "bundle")):
        assert code == 1
        assert advice in said
