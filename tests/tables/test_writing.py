"""Outputs are whole or absent, safe to open, and come back unchanged."""

import csv
import zipfile
from datetime import datetime

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recsys.errors import TableError
from recsys.tables import TableWriter, read_table, write_table

FORMATS = ["csv", "tsv", "jsonl", "parquet", "xlsx", "csv.gz", "jsonl.gz"]
AWKWARD = [
    *("007", "12E3", "1.0", "-5", "+44", "-", "N/A", "null", "true", "2024-01-02", "'007", "ข้าว"),
    *("=SUM(A1)", "'=SUM(A1)", "@x", "-2+3", '="007"', "{=A1}", "<script>", "<r><t>x</t></r>"),
    *("a,b", "a|b", "a;b", "[1]", '"', '55" TV', "a\tb", "a\r\nb", "a\x01b", "_x000D_", "a  b"),
    "https://shop.example/a",
]


def requests(texts):
    return pl.DataFrame(
        {"source_id": texts, "cart_ids": [[text, "x"] for text in texts], "note": texts}
    )


@pytest.mark.parametrize("extension", FORMATS)
def test_awkward_text_comes_back_unchanged(tmp_path, extension):
    path = tmp_path / f"out.{extension}"
    write_table(requests(AWKWARD), path)
    assert read_table(path, "requests").rows() == requests(AWKWARD).rows()


@settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(
    texts=st.lists(
        st.text("aé1 '\"=+-@,;|[]\t\n\\<&_", min_size=1).map(str.strip).filter(bool),
        min_size=1,
        max_size=4,
    ),
    extension=st.sampled_from(["csv", "tsv", "jsonl", "xlsx"]),
)
def test_any_text_comes_back_unchanged(tmp_path, texts, extension):
    path = tmp_path / f"out.{extension}"
    write_table(requests(texts), path)
    assert read_table(path, "requests").rows() == requests(texts).rows()


@pytest.mark.parametrize("extension", FORMATS)
def test_typed_columns_come_back_across_writes(tmp_path, extension):
    moment = datetime(2024, 2, 1, 9, 30, 15)
    rows = [
        {"source_id": "a", "candidate_id": "b", "approved": True, "timestamp": moment},
        {"source_id": "a", "candidate_id": "c", "approved": False, "cart_ids": ["1", "2"]},
    ]
    table = read_table(rows, "impressions")
    path = tmp_path / f"out.{extension}"
    with TableWriter(path, table.schema) as writer:
        for part in (table[:1], table[:0], table[1:].select(reversed(table.columns))):
            writer.write(part)
    assert read_table(path, "impressions").equals(table)
    assert list(tmp_path.iterdir()) == [path]


def test_a_long_parquet_file_keeps_its_order(tmp_path):
    table = pl.select(n=pl.int_range(1_250_000))
    with TableWriter(tmp_path / "out.parquet", table.schema) as writer:
        for part in table.iter_slices(50_000):
            writer.write(part)
    assert pl.read_parquet(tmp_path / "out.parquet").equals(table)


@pytest.mark.parametrize("extension", ["csv", "tsv.gz", "parquet", "xlsx"])
def test_no_rows_still_give_a_header(tmp_path, extension):
    path = tmp_path / f"out.{extension}"
    with TableWriter(path, {"source_id": pl.String, "note": pl.String}):
        pass
    assert read_table(path, "requests").shape == (0, 2)


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    table = pl.DataFrame(
        {"=name": ["=SUM(A1)", " @x"], "tags": [["+a"], []], "change": [-0.5, 1]}, strict=False
    )
    write_table(table, tmp_path / "out.csv")
    assert list(csv.reader((tmp_path / "out.csv").read_text().splitlines())) == [
        ["'=name", "tags", "change"],
        ["'=SUM(A1)", "'+a", "-0.5"],
        ["' @x", "", "1.0"],
    ]
    write_table(table, tmp_path / "out.xlsx")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as archive:
        sheet = archive.read("xl/worksheets/sheet1.xml").decode()
    assert "<f>" not in sheet
    assert "<t>=SUM(A1)</t>" in sheet
    assert "<v>-0.5</v>" in sheet


@pytest.mark.parametrize("extension", FORMATS)
def test_a_failure_leaves_the_earlier_file_and_nothing_else(saved, extension):
    path = saved("earlier", f"out.{extension}")
    with pytest.raises(KeyboardInterrupt), TableWriter(path, {"a": pl.String}) as writer:
        writer.write(pl.DataFrame({"a": ["x"]}))
        raise KeyboardInterrupt
    assert path.read_text() == "earlier"
    assert list(path.parent.iterdir()) == [path]


def test_a_private_file_stays_private(saved):
    path = saved("earlier")
    path.chmod(0o600)
    write_table(pl.DataFrame({"a": [1]}), path)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("a\n1\n", 0o600)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("out.cvs", "the extension '.cvs' is unknown"),
        ("out", "no extension"),
        ("out.xml", "XML is only read"),
        ("out.xlsx.gz", "already compressed"),
        ("missing/out.csv", "missing does not exist"),
    ],
)
def test_a_bad_target_fails_before_any_work(tmp_path, name, message):
    with pytest.raises(TableError, match=message):
        TableWriter(tmp_path / name, {"a": pl.String})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pl.select(a=pl.int_range(1_048_576)), "at most 1,048,575 rows"),
        (pl.DataFrame({"a": ["x" * 32_768]}), "at most 32,767 characters"),
    ],
)
def test_what_excel_would_cut_off_is_refused(tmp_path, table, message):
    with pytest.raises(TableError, match=message):
        write_table(table, tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_frame_with_other_columns_is_refused(tmp_path):
    writer = TableWriter(tmp_path / "out.csv", {"a": pl.String})
    with pytest.raises(TableError, match="not the table's"), writer:
        writer.write(pl.DataFrame({"b": ["x"]}))
