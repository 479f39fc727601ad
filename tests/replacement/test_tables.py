import polars as pl
import pytest

from recsys.batch.jobs import ReplaceJob, run_job, score_job
from recsys.changes import Availability
from recsys.errors import RequestError, TableError
from recsys.requests import ReplacementRequest

ANSWER = ["rank", "product_id", "probability", "price_difference", "costs_more", "quantity"]


def test_a_table_agrees_with_single_requests(learned, town):
    columns = ["source_id", "retailer_id", "client_id", "cart_ids"]
    asked = town[2].unique("event_id", maintain_order=True).select(columns).head(150)
    table = learned.replace(asked, limit=3)
    singles = [
        learned.replacement.replace([ReplacementRequest(**row, limit=3)])[0]
        for row in asked.to_dicts()
    ]
    assert table.filter(pl.col("rank").fill_null(1) == 1)["decision"].to_list() == [
        answer.decision for answer in singles
    ]
    table = table.drop_nulls("product_id")
    substitutes = [each for answer in singles for each in answer.substitutes]
    assert table["product_id"].to_list() == [each.product_id for each in substitutes]
    probabilities = [each.probability for each in substitutes]
    assert table["probability"].to_list() == pytest.approx(probabilities, abs=1e-4)
    assert table["calibrated"].all()


def test_a_table_keeps_its_columns_and_reports_bad_rows(grocer):
    problems = []
    asked = pl.DataFrame(
        {"order": list("abcd"), "source_id": ["milk", "nothing", None, "ale"], "quantity": 2}
    )
    table = grocer.replace(asked, limit=2, on_problem=problems.append)
    assert table.columns[3:] == [*ANSWER, "calibrated", "decision", "reason", "changes"]
    ranks = [("a", 1), ("a", 2), ("b", None), ("c", None), ("d", 1)]
    assert table.select("order", "rank").rows() == ranks
    assert set(table["requested_quantity"]) == {2}
    assert table["reason"][2] == "source_id: the catalog has no product 'nothing'"
    assert len(problems) == 2
    assert "'nothing'" in problems[0]


def test_an_empty_table_has_the_same_columns(grocer):
    asked = pl.DataFrame({"source_id": ["milk"]})
    empty, full = (grocer.replacement.replace_table(each, 5, print) for each in (asked[:0], asked))
    assert empty.is_empty()
    assert empty.schema == full.schema
    with pytest.raises(RequestError, match="limit"):
        grocer.replace(asked, limit=0)


def test_the_whole_table_covers_each_assortment(grocer, tmp_path):
    grocer.apply([Availability("milk", False, "kiosk")])
    run_job(ReplaceJob(5), grocer, None, tmp_path / "all.parquet", {}, pytest.fail)
    table = pl.read_parquet(tmp_path / "all.parquet")
    kiosk = table.filter(retailer_id="kiosk").select("source_id", "product_id").rows()
    assert set(kiosk) == {("milk", "own-milk"), ("almond", None), ("own-milk", None)}
    assert table.filter(retailer_id="hall")["source_id"].n_unique() > 10


@pytest.mark.parametrize("column", ["Allergens", "diet", "need", "gluten_free", "Vegan", "waive"])
def test_a_column_that_looks_like_a_need_is_an_error(grocer, column):
    with pytest.raises(TableError, match="'needs'"):
        grocer.replace([{"source_id": "milk", column: "peanuts"}])


def test_each_pair_of_a_file_is_judged_in_order(grocer, tmp_path):
    pairs, out = tmp_path / "pairs.csv", tmp_path / "judged.csv"
    pairs.write_text(
        "source_id,candidate_id\nmilk,almond\nmilk,nothing\nmilk,own-milk\nmilk,lotion\n"
    )
    problems = []
    run_job(score_job(pairs, {}), grocer, pairs, out, {}, problems.append)
    judged = pl.read_csv(out)
    assert judged["allowed"].to_list() == [False, False, True, True]
    assert judged["reason"][0] == "it adds tree nuts"
    assert judged["probability"][:2].to_list() == [0, None]
    assert judged["probability"][2] > judged["probability"][3] > 0
    assert len(problems) == 1
    with pytest.raises(TableError, match="candidate_id"):
        grocer.replacement.score_table(pl.DataFrame({"source_id": ["milk"]}), print)
