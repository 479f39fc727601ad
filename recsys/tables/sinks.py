"""The output formats. Each writes a draft file, and may keep scratch files beside it."""

import gzip
import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import polars as pl

from recsys.tables.cells import TAG_SEPARATORS, as_text
from recsys.tables.files import TableFile
from recsys.tables.formulas import guarded
from recsys.tables.problems import Unreadable, quoted
from recsys.tables.times import without_zone

Sink = Callable[[pl.DataFrame], None]  # adds rows to the draft
Style = Callable[[Any, Any], None]  # given XlsxWriter's workbook and sheet, before any row

MAX_XLSX_ROWS = 1_048_576  # Excel's own limits
MAX_XLSX_CELL_LENGTH = 32_767
_PARQUET_PART_ROWS = 100_000


def open_sink(
    file: TableFile, draft: Path, schema: pl.Schema, style: Style | None
) -> AbstractContextManager[Sink]:
    """The draft is complete once the `with` block ends without an error."""
    if file.format == "parquet":
        return _parquet(draft, schema)
    header = pl.DataFrame({name: [name] for name in schema})
    return _workbook(draft, header, style) if file.format == "xlsx" else _text(file, draft, header)


@contextmanager
def _text(file: TableFile, draft: Path, header: pl.DataFrame) -> Iterator[Sink]:
    separator = {"csv": ",", "tsv": "\t"}.get(file.format)

    def write(frame: pl.DataFrame) -> None:
        for part in frame.iter_slices(50_000):
            if separator:
                flat = [guarded(c) if c.dtype == pl.String else c for c in map(_flat, part)]
                text = pl.DataFrame(flat).write_csv(include_header=False, separator=separator)
            out.write((text if separator else part.write_ndjson()).encode())

    with (
        draft.open("wb") as plain,
        gzip.GzipFile("", "wb", 6, plain, mtime=0) if file.gzipped else nullcontext(plain) as out,
    ):
        if separator:
            write(header)
        yield write


@contextmanager
def _parquet(draft: Path, schema: pl.Schema) -> Iterator[Sink]:
    """polars cannot append to a Parquet file, so parts go to disk and are streamed into one."""
    waiting, parts = [pl.DataFrame(schema=schema)], list[Path]()

    def write(frame: pl.DataFrame, last: bool = False) -> None:
        waiting.append(frame)
        if last or sum(map(len, waiting)) >= _PARQUET_PART_ROWS:
            parts.append(draft.with_name(f"part-{len(parts)}"))
            pl.concat(waiting).write_parquet(parts[-1], row_group_size=_PARQUET_PART_ROWS)
            del waiting[1:]

    yield write
    if len(waiting) > 1 or not parts:
        write(waiting[0], last=True)
    if len(parts) == 1:
        parts[0].rename(draft)
    else:
        whole = pl.scan_parquet(parts, glob=False, hive_partitioning=False)
        whole.sink_parquet(draft, row_group_size=_PARQUET_PART_ROWS)


@contextmanager
def _workbook(draft: Path, header: pl.DataFrame, style: Style | None) -> Iterator[Sink]:
    import xlsxwriter

    options = dict.fromkeys(["constant_memory", "nan_inf_to_errors", "use_zip64"], True)
    formats = {"tmpdir": str(draft.parent), "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    workbook = xlsxwriter.Workbook(draft, options | formats)
    sheet = workbook.add_worksheet()
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, max(header.width - 1, 0), 20)
    sheet.add_write_handler(str, write_text)
    if style:
        style(workbook, sheet)
    rows = 0

    def write(frame: pl.DataFrame) -> None:
        nonlocal rows
        if rows + frame.height > MAX_XLSX_ROWS:
            limit = f"a sheet holds at most {MAX_XLSX_ROWS - 1:,} rows below its header."
            raise Unreadable(f"{limit} Write .csv or .parquet instead.")
        for row in pl.DataFrame([_flat(column) for column in frame]).iter_rows():
            sheet.write_row(rows, 0, row)
            rows += 1

    try:
        write(header)
        yield write
        workbook.close()
    except xlsxwriter.exceptions.XlsxFileError as error:
        raise Unreadable(str(error)) from None
    finally:
        sheet.row_data_fh.close()


def write_text(sheet: Any, row: int, column: int, text: str, *style: object) -> int:
    """An XlsxWriter handler that keeps text from becoming a formula, a link or markup."""
    if len(text) > MAX_XLSX_CELL_LENGTH:
        limit = f"a cell holds at most {MAX_XLSX_CELL_LENGTH:,} characters, and {quoted(text)}"
        raise Unreadable(f"{limit} has more. Write .csv or .parquet instead.")
    if text.startswith("<r>") and text.endswith("</r>"):  # in pieces, it is escaped
        return sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    return sheet.write_string(row, column, text, *style)


def _flat(column: pl.Series) -> pl.Series:
    """In a type that a cell can hold."""
    dtype = column.dtype
    if isinstance(dtype, pl.List) and not dtype.inner.is_nested():
        return _joined(column.cast(pl.List(pl.String)))
    if dtype.is_nested() or dtype in (pl.Categorical, pl.Enum, pl.Object, pl.Binary, pl.Duration):
        return as_text(column).alias(column.name)
    return without_zone(column)


def _joined(lists: pl.Series) -> pl.Series:
    """Items joined by "|", or a JSON array where an item would be mistaken for several."""
    joined = lists.list.join("|")
    unsafe = lists.list.join("").str.contains(rf"[{TAG_SEPARATORS}\[]").arg_true()
    if unsafe.is_empty():
        return joined
    arrays = [json.dumps(items, ensure_ascii=False) for items in lists.gather(unsafe).to_list()]
    return joined.scatter(unsafe, arrays)
