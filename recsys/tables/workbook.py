"""Excel workbooks. The table is on the sheet whose header fits best."""

import io
import re
import zipfile
from dataclasses import dataclass

import polars as pl

from recsys.tables.files import TableFile
from recsys.tables.header import HEADER_SEARCH_ROWS, Layout
from recsys.tables.names import column_name
from recsys.tables.problems import Unreadable, cause_of, quoted
from recsys.tables.raw import RawBatch, RawTable, numbered, only_data_rows

MAX_WORKBOOK_BYTES = 2_000_000_000  # unpacked
MAX_SHEET_CELLS = 100_000_000
_LAST_CELL = re.compile(rb'dimension ref="\w+:([A-Z]{1,3}\d{1,7})"')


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
    return RawTable(best.header, lambda bad_row: iter([best.body]), is_sheet=True)


def _load(file: TableFile) -> list[tuple[str, pl.DataFrame]]:
    """Every sheet's cells as text, from its first row on."""
    import fastexcel

    with file.open_bytes() as stream:
        content = stream.read(MAX_WORKBOOK_BYTES)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_size(archive)
        workbook = fastexcel.read_excel(content)
        sheets = (
            workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in workbook.sheet_names
        )
        return [(sheet.name, pl.DataFrame(sheet)) for sheet in sheets if sheet.width]
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        cause = cause_of(error)
        raise Unreadable(f"it is not an xlsx workbook, or has a password ({cause}).") from None


def _check_size(archive: zipfile.ZipFile) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell far away could exhaust memory."""
    from xlsxwriter.utility import xl_cell_to_rowcol

    if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
        raise Unreadable(f"it unpacks to more than {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")
    for name in archive.namelist():
        with archive.open(name) as part:
            extent = _LAST_CELL.search(part.read(4096))
        if extent:
            row, column = xl_cell_to_rowcol(last_cell := extent[1].decode())
            if row * column > MAX_SHEET_CELLS:
                raise Unreadable(
                    f"a sheet reaches cell {last_cell}, which makes more than "
                    f"{MAX_SHEET_CELLS:,} cells. Delete the rows and columns beyond the table."
                )


def _sheet(name: str, cells: pl.DataFrame, layout: Layout) -> _Sheet:
    top = cells.head(HEADER_SEARCH_ROWS).fill_null("").rows()
    index = layout.header_row(top)
    body = cells.slice(index + 1)
    batch = RawBatch(numbered(index + 2, body.height), body.get_columns())
    return _Sheet(name, list(top[index]), only_data_rows(batch, top[index]))
