"""The output formats. Each writes a draft file, and may keep scratch files beside it."""

import gzip
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, cast

import polars as pl

from recsys.tables.cells import TAG_SEPARATORS, as_text
from recsys.tables.files import TableFile
from recsys.tables.formulas import guarded
from recsys.tables.problems import Unreadable, quoted
from recsys.tables.times import without_zone

MAX_XLSX_ROWS = 1_048_576  # Excel's own limits
MAX_XLSX_CELL_LENGTH = 32_767
_PARQUET_PART_ROWS = 100_000


class Sink(Protocol):
    """Writes one format to a draft, a frame at a time."""

    def write(self, frame: pl.DataFrame) -> None:
        """Adds rows to the draft."""

    def finish(self) -> None:
        """Completes the draft."""

    def abandon(self) -> None:
        """Releases what is still open. Called last, whether or not the draft is complete."""


def open_sink(file: TableFile, draft: Path, schema: pl.Schema) -> Sink:
    if file.format == "parquet":
        return _ParquetSink(draft, schema)
    if file.format == "xlsx":
        return _WorkbookSink(draft, schema)
    return _TextSink(file, draft, schema)


class _TextSink:
    def __init__(self, file: TableFile, draft: Path, schema: pl.Schema) -> None:
        self._separator = {"csv": ",", "tsv": "\t"}.get(file.format)
        self._file = draft.open("wb")
        self._out = self._file
        if file.gzipped:
            self._out = cast(Any, gzip.GzipFile("", "wb", 6, self._file, mtime=0))
        if self._separator:
            self.write(pl.DataFrame({name: [name] for name in schema}))

    def write(self, frame: pl.DataFrame) -> None:
        for part in frame.iter_slices(50_000):
            if self._separator:
                flat = map(_flat, part)
                part = pl.DataFrame([guarded(c) if c.dtype == pl.String else c for c in flat])
                text = part.write_csv(include_header=False, separator=self._separator)
            else:
                text = part.write_ndjson()
            self._out.write(text.encode())

    def finish(self) -> None:
        self._out.close()
        self._file.close()

    def abandon(self) -> None:
        for stream in (self._out, self._file):
            with suppress(OSError):
                stream.close()


class _ParquetSink:
    """polars cannot append to a Parquet file, so parts go to disk and are streamed into one."""

    def __init__(self, draft: Path, schema: pl.Schema) -> None:
        self._draft = draft
        self._waiting = pl.DataFrame(schema=schema)
        self._parts: list[Path] = []

    def write(self, frame: pl.DataFrame) -> None:
        self._waiting.vstack(frame, in_place=True)
        if self._waiting.height >= _PARQUET_PART_ROWS:
            self._write_part()

    def finish(self) -> None:
        if self._waiting.height or not self._parts:
            self._write_part()
        if len(self._parts) == 1:
            self._parts[0].rename(self._draft)
        else:
            parts = pl.scan_parquet(self._parts, glob=False, hive_partitioning=False)
            parts.sink_parquet(self._draft, row_group_size=_PARQUET_PART_ROWS)

    def abandon(self) -> None:
        self._waiting = self._waiting.clear()

    def _write_part(self) -> None:
        self._parts.append(self._draft.with_name(f"part-{len(self._parts)}"))
        self._waiting.write_parquet(self._parts[-1], row_group_size=_PARQUET_PART_ROWS)
        self._waiting = self._waiting.clear()


class _WorkbookSink:
    def __init__(self, draft: Path, schema: pl.Schema) -> None:
        import xlsxwriter

        options = {
            "constant_memory": True,
            "tmpdir": str(draft.parent),
            "default_date_format": "yyyy-mm-dd hh:mm:ss",
            "nan_inf_to_errors": True,
            "use_zip64": True,
        }
        self._workbook = xlsxwriter.Workbook(draft, options)
        self._sheet = self._workbook.add_worksheet()
        self._sheet.freeze_panes(1, 0)
        self._sheet.set_column(0, max(len(schema) - 1, 0), 20)
        self._rows = 0
        self.write(pl.DataFrame({name: [name] for name in schema}))

    def write(self, frame: pl.DataFrame) -> None:
        if self._rows + frame.height > MAX_XLSX_ROWS:
            raise Unreadable(
                f"a sheet holds at most {MAX_XLSX_ROWS - 1:,} rows below its header. "
                "Write .csv or .parquet instead."
            )
        for row in pl.DataFrame([_flat(column) for column in frame]).iter_rows():
            for column, value in enumerate(row):
                if isinstance(value, str):
                    self._write_text(column, value)
                elif value is not None:
                    self._sheet.write(self._rows, column, value)
            self._rows += 1

    def finish(self) -> None:
        from xlsxwriter.exceptions import XlsxFileError

        try:
            self._workbook.close()
        except XlsxFileError as error:
            raise Unreadable(str(error)) from None

    def abandon(self) -> None:
        with suppress(OSError):
            self._sheet.row_data_fh.close()

    def _write_text(self, column: int, text: str) -> None:
        if len(text) > MAX_XLSX_CELL_LENGTH:
            raise Unreadable(
                f"a cell holds at most {MAX_XLSX_CELL_LENGTH:,} characters, and {quoted(text)} "
                "has more. Write .csv or .parquet instead."
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would copy this into the file as markup. In pieces, it is escaped.
            self._sheet.write_rich_string(self._rows, column, text[:1], text[1:2], text[2:])
        else:
            self._sheet.write_string(self._rows, column, text)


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
