"""Excel workbooks. The table is on the sheet whose header fits best."""

import io
import zipfile
from dataclasses import dataclass

import polars as pl

from recsys.tables.files import TableFile
from recsys.tables.header import HEADER_SEARCH_ROWS, Layout, column_name
from recsys.tables.problems import Unreadable, cause_of, quoted
from recsys.tables.raw import RawBatch, RawTable, numbered, only_data_rows

MAX_WORKBOOK_BYTES = 2_000_000_000  # unpacked


@dataclass(slots=True)
class _Sheet:
    name: str
    header: list[str]
    body: RawBatch


def open_workbook(file: TableFile, layout: Layout) -> RawTable:
    sheets = [_sheet(name, cells, layout) for name, cells in _load(file) if cells.height]
    if not sheets:
        raise Unreadable("the workbook is empty.")

    def fit(sheet: _Sheet) -> tuple[int, bool, int, bool]:
        required, known = layout.likeness(sheet.header)
        return required, column_name(sheet.name) == layout.kind, known, len(sheet.body.lines) > 0

    best, *others = sorted(sheets, key=fit, reverse=True)
    if others and fit(others[0]) == fit(best) and fit(best)[0] and len(best.body.lines):
        raise Unreadable(
            f"the sheets {quoted(best.name)} and {quoted(others[0].name)} both look like "
            f"{layout.kind}. Put the rows on one sheet, and name it {layout.kind!r}."
        )
    return RawTable(best.header, lambda bad_row: iter([best.body]))


def _load(file: TableFile) -> list[tuple[str, pl.DataFrame]]:
    """Every sheet's cells as text, from its first row on."""
    import fastexcel

    with file.open_bytes() as stream:
        content = stream.read(MAX_WORKBOOK_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise Unreadable(f"it unpacks to over {MAX_WORKBOOK_BYTES:,} bytes. Use CSV.")
        workbook = fastexcel.read_excel(content)
        sheets = (
            workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in workbook.sheet_names
        )
        return [(sheet.name, pl.DataFrame(sheet)) for sheet in sheets if sheet.width]
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        cause = cause_of(error)
        raise Unreadable(f"it is not an xlsx workbook, or has a password ({cause}).") from None


def _sheet(name: str, cells: pl.DataFrame, layout: Layout) -> _Sheet:
    top = cells.head(HEADER_SEARCH_ROWS).fill_null("").rows()
    index = layout.header_row(top)
    body = cells.slice(index + 1)
    batch = RawBatch(numbered(index + 2, body.height), body.get_columns())
    return _Sheet(name, list(top[index]), only_data_rows(batch, top[index]))
