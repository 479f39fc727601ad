"""Opens any source as a raw table."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import polars as pl

from recsys.tables.delimited import open_delimited
from recsys.tables.feed import feed_items
from recsys.tables.files import TableFile
from recsys.tables.header import Layout
from recsys.tables.json_files import json_array, json_lines
from recsys.tables.problems import Unreadable, stop
from recsys.tables.raw import BadRow, RawBatch, RawTable, numbered
from recsys.tables.records import open_dicts, open_pandas, open_records
from recsys.tables.schema import TableKind, TableSource
from recsys.tables.workbook import open_workbook

_PARQUET_ROWS = 200_000


def describe(source: TableSource, kind: TableKind) -> tuple[str, str]:
    """What messages call the source, and what they count in it."""
    if not isinstance(source, str | Path):
        return kind, "row"
    name = str(source)
    has_rows = name.lower().removesuffix(".gz").endswith((".parquet", ".xlsx", ".json"))
    return name, "row" if has_rows else "line"


def open_source(source: TableSource, layout: Layout) -> RawTable:
    if isinstance(source, str | Path):
        return _open_file(Path(source).expanduser(), layout)
    if isinstance(source, pl.DataFrame):
        return RawTable.of(source.columns, source.get_columns(), has_nulls=True)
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
    if file.format in ("parquet", "xlsx"):
        return _open_parquet(file) if file.format == "parquet" else open_workbook(file, layout)
    file.encoding = layout.encoding or file.detect_encoding()
    if not (layout.encoding or file.encoding.startswith(("ascii", "utf"))):
        layout.notes.add(f"read as {file.encoding}. If its letters look wrong, give --encoding.")
    if file.format == "json":
        return open_dicts(json_array(file), layout)
    if file.format == "xml":
        return open_records(lambda bad_row: feed_items(file)) or open_dicts([], layout)
    if file.format != "jsonl":
        return open_delimited(file, layout)
    if table := open_records(partial(json_lines, file)):
        return table
    list(json_lines(file, stop))
    raise Unreadable("the file is empty.")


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
