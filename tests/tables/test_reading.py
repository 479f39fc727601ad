"""The schema that comes back, from each kind of source, and the errors that name a cause."""

import gzip
import subprocess
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from recsys.errors import TableError
from recsys.tables import read_batches, read_table, write_table

PRODUCT = {"product_id": "007", "name": "Tea"}


def test_known_columns_are_typed_and_come_before_the_others():
    row = {"Shelf Life": 12, **PRODUCT, "category": "A>B >  C/D", "tags": "a| b,c", "gtin": " "}
    table = read_table([row], "products")
    assert table.columns[:2] == ["product_id", "name"]
    assert table.columns[-1] == "shelf_life"
    assert table.select("category", "tags", "gtin", "shelf_life").row(0) == (
        "A > B > C/D",
        ["a", "b", "c"],
        None,
        "12",
    )
    assert table.schema["price"] == pl.Float64
    assert table.schema["store_brand"] == pl.Boolean
    assert read_table(table, "products").equals(table)


def test_columns_whose_absence_means_something_are_not_added():
    offer = {"offer_id": 1, "title": None}
    assert "product_id" not in read_table([offer], "offers").columns
    assert read_table([{**offer, "product_id": ""}], "offers")["product_id"].to_list() == [None]
    assert read_table([{"source_id": None}], "requests").rows() == [(None,)]
    journalled = read_table([{"source_id": "a", "journal_position": "7"}], "requests")
    assert journalled.row(0) == ("a", 7)


@pytest.mark.parametrize(
    "ids",
    [
        pl.Series([7, 4006381333931000]),
        pl.Series([7.0, 4006381333931000.0]),
        pl.Series(["7", "4006381333931000"], dtype=pl.Categorical),
        pl.Series(["7", "4006381333931000"]).cast(pl.Decimal(20, 2)),
        pl.Series([b"7", b"4006381333931000"]),
    ],
)
def test_numeric_ids_become_their_digits(ids):
    table = read_table(pl.DataFrame({"source_id": ids}), "requests")
    assert table["source_id"].to_list() == ["7", "4006381333931000"]


def test_an_id_that_a_float_rounded_is_refused():
    with pytest.raises(TableError, match=r"row 1, column 'source_id'.*lost digits"):
        read_table([{"source_id": 1.2345678901234567e18}], "requests")


def test_dicts_may_mix_types_and_keys():
    rows = [
        {"product_id": 1, "name": "A", "price": 2, "tags": ("x", "y,z")},
        {"product_id": "02", "name": "B", "price": np.float32(2.5), "store_brand": np.True_},
        {"product_id": 10**25, "name": "C", "price": "€3,10", "tags": "x|y"},
    ]
    table = read_table(rows, "products")
    assert table.select("product_id", "price", "tags", "store_brand").rows() == [
        ("1", 2.0, ["x", "y,z"], None),
        ("02", 2.5, None, True),
        (str(10**25), 3.1, ["x", "y"], None),
    ]


def test_pandas_frames_with_gaps_zones_and_an_index():
    frame = pd.DataFrame(
        {
            "source_id": ["007", "8"],
            "candidate_id": pd.Categorical([1, 2]),
            "approved": [1, 0],
            "client_id": [12.0, np.nan],
            "event_id": pd.array([2**60 + 1, None], dtype="Int64"),
            "timestamp": pd.to_datetime(["2024-03-01 12:00+02:00", None]),
            "cart_ids": [np.array([3, 4]), None],
        }
    ).set_index("source_id")
    assert read_table(frame, "impressions").rows() == [
        ("007", "1", True, None, "12", str(2**60 + 1), datetime(2024, 3, 1, 10), ["3", "4"]),
        ("8", "2", False, None, None, None, None, None),
    ]


def test_importing_loads_no_optional_library():
    script = (
        "import sys, recsys.tables\n"
        "print({'pandas', 'pyarrow', 'chardet', 'fastexcel', 'xlsxwriter'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_mapped_names_win_and_the_displaced_column_is_kept(saved):
    path = saved("Art.-Nr.,Label,name\n007,Tea,internal\n")
    table = read_table(path, "products", {"product_id": "art nr", "name": "Label"})
    assert table.select("product_id", "name", "name_2").row(0) == ("007", "Tea", "internal")
    with pytest.raises(TableError, match="Did you mean 'name'"):
        read_table(path, "products", {"nam": "Label"})
    with pytest.raises(TableError, match="'Maker' is missing"):
        read_table([PRODUCT], "products", {"brand": "Maker"})


def test_repeated_products_must_be_identical(saved):
    assert read_table([PRODUCT, PRODUCT], "products").height == 1
    with pytest.raises(TableError, match=r"line 4, column 'product_id': '1' .* line 2"):
        read_table(saved("product_id,name\n1,Tea\n2,Jam\n1,Coffee\n"), "products")


def test_a_name_is_required_but_a_frame_may_state_an_empty_one():
    nameless = [{"product_id": "1", "name": ""}]
    assert read_table(pl.DataFrame(nameless), "products")["name"].to_list() == [""]
    for source in (nameless, pl.DataFrame([{"product_id": "1", "name": None}])):
        with pytest.raises(TableError, match="products, row 1, column 'name': a value is required"):
            read_table(source, "products")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "t.csv: the file is empty"),
        ("t.csv", "\ufeff\r\n\r\n", "the file is empty"),
        ("t.jsonl", "\n", "the file is empty"),
        ("t.csv.gz", gzip.compress(b""), "the file is empty"),
        ("t.jsnl", "[]", "extension '.jsnl' is unknown. Did you mean '.jsonl'"),
        ("t.csv", "product_id,nmae\n1,a\n", "'name' is missing. The nearest name is 'nmae'"),
        ("t.csv", "a;b\n1;2\n", "Columns found: 'a', 'b'"),
        ("t.csv", "product_id,name,Name\n1,a,b\n", "both name 'name'"),
        ("t.csv", 'product_id,name\n1,"a\nb"\n\n,c\n', "line 5, column 'product_id'"),
        ("t.csv", "product_id,name\n1," + "a" * 2001, "line 2.*longer than 2,000"),
        ("t.jsonl", '{"product_id": 1, "name": "a"}\n\n{"product_id', "line 3: not valid JSON"),
        ("t.jsonl", '[{"product_id": 1, "name": "a"}]', "line 1: not an object"),
        ("t.jsonl", "[" * 100_000, "line 1: not valid JSON"),
        ("t.csv.gz", gzip.compress(b"product_id,name\n1,a\n")[:-9], "cannot be read"),
        ("t.csv", gzip.compress(str(list(range(999))).encode(), mtime=0), "is not text"),
        ("t.parquet", "product_id,name\n", "cannot be read"),
        ("t.xlsx", "product_id,name\n", "not an xlsx workbook"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_name_their_cause(saved, name, content, message):
    with pytest.raises(TableError, match=message):
        read_table(saved(content, name), "products")


def test_a_source_that_is_no_table(tmp_path):
    for source, message in [
        (tmp_path / "none.csv", "none.csv: there is no such file"),
        (tmp_path, "a folder"),
        (PRODUCT, "not dict"),
        ([("1", "Tea")], "row 1: a row must be a dict"),
    ]:
        with pytest.raises(TableError, match=message):
            read_table(source, "products")


def test_no_rows_still_give_the_schema(saved):
    schema = read_table([PRODUCT], "products").schema
    for source in (saved("product_id,name"), [], pl.DataFrame(schema=["product_id", "name"])):
        [batch] = read_batches(source, "products")
        assert (batch.height, batch.schema) == (0, schema)


@pytest.mark.parametrize("extension", ["csv", "tsv.gz", "jsonl.gz", "parquet"])
def test_batches_add_up_to_the_table(tmp_path, extension):
    rows = 210_000 if extension == "parquet" else 45_000  # more than one read of each format
    number = pl.int_range(rows)
    frame = pl.select(offer_id=number, title=pl.format("{} " + "x" * 60, number), price=number / 4)
    path = tmp_path / f"offers [1].{extension}"
    write_table(frame, path)
    batches = list(read_batches(path, "offers", batch_rows=15_000))
    assert [batch.height for batch in batches] == [15_000] * (rows // 15_000)
    assert pl.concat(batches).equals(read_table(frame, "offers"))


def test_a_key_that_first_appears_late_is_in_every_batch(saved):
    path = saved('{"source_id": 1}\n' * 20_001 + '{"source_id": 2, "quantity": 3}\n', "t.jsonl")
    first, last = read_batches(path, "requests")
    assert first.schema == last.schema
    assert last.row(-1) == ("2", 3)


def test_an_unreadable_optional_cell_can_be_reported_instead(saved):
    path = saved("offer_id,title,price\n1,Tea,ask\n2,Jam,2.5\n")
    problems = []
    [batch] = read_batches(path, "offers", on_problem=problems.append)
    assert batch["price"].to_list() == [None, 2.5]
    assert [str(problem) for problem in problems] == [
        f"{path}, line 2, column 'price': 'ask' is not a number."
    ]
    with pytest.raises(TableError, match="not a number"):
        list(read_batches(path, "offers"))
    with pytest.raises(TableError, match="a value is required"):
        list(read_batches(saved("offer_id,title\n,Tea\n"), "offers", on_problem=problems.append))


def test_the_callers_own_error_is_not_blamed_on_the_file(saved):
    def fail(problem):
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        list(read_batches(saved("offer_id,title,price\n1,Tea,ask\n"), "offers", on_problem=fail))
