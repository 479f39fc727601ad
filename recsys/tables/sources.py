"""Opens any source as a raw table."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import polars as pl

from recsys.tables.delimited import open_delimited
from recsys.tables.feed import open_feed
from recsys.tables.files import TableFile
from recsys.tables.header import Layout
from recsys.tables.json_lines import open_json_lines
from recsys.tables.problems import Unreadable
from recsys.tables.raw import BadRow, RawBatch, RawTable, numbered
from recsys.tables.records import open_dicts, open_pandas
from recsys.tables.schema import TableKind, TableSource
from recsys.tables.workbook import open_workbook

_PARQUET_ROWS = 200_000


def describe(source: TableSource, kind: TableKind) -> tuple[str, str]:
    """What messages call the source, and what they count in it."""
    if not isinstance(source, str | Path):
        return kind, "row"
    name = str(source)
    has_rows = name.lower().removesuffix(".gz").endswith((".parquet", ".xlsx"))
    return name, "row" if has_rows else "line"


def open_source(source: TableSource, layout: Layout) -> RawTable:
    if isinstance(source, str | Path):
        return _open_file(Path(source).expanduser(), layout)
    if isinstance(source, pl.DataFrame):
        batch = RawBatch(numbered(1, source.height), source.get_columns())
        return RawTable(source.columns, lambda bad_row: iter([batch]), has_nulls=True)
    if isinstance(source, Sequence):
        return open_dicts(cast(Sequence[Mapping[str, Any]], source), layout)
    if hasattr(source, "reset_index") and hasattr(source, "columns"):
        return open_pandas(source)
    raise Unreadable(
        "a table is a path, a polars or pandas DataFrame or a list of dicts, "
        f"not {type(source).__name__}."
    )


def _open_file(path: Path, layout: Layout) -> RawTable:
    if not path.exists():
        raise Unreadable("there is no such file.")
    if not path.is_file():
        raise Unreadable("it is a folder or a device, not a file.")
    file = TableFile.named(path)
    if path.stat().st_size == 0:
        raise Unreadable("the file is empty.")
    match file.format:
        case "parquet":
            return _open_parquet(file)
        case "xlsx":
            return open_workbook(file, layout)
        case "jsonl":
            return open_json_lines(file)
        case "xml":
            return open_feed(file, layout)
        case _:
            return open_delimited(file, layout)


def _open_parquet(file: TableFile) -> RawTable:
    if file.gzipped:
        with file.open_bytes() as content:
            scan = pl.scan_parquet(content.read())
    else:
        scan = pl.scan_parquet(file.path.absolute(), glob=False, hive_partitioning=False)

    def batches(bad_row: BadRow) -> Iterator[RawBatch]:
        for start in range(0, scan.select(pl.len()).collect().item(), _PARQUET_ROWS):
            frame = scan.slice(start, _PARQUET_ROWS).collect()
            yield RawBatch(numbered(start + 1, frame.height), frame.get_columns())

    return RawTable(scan.collect_schema().names(), batches, has_nulls=True)
