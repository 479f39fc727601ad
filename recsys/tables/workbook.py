"""Excel workbooks. The table is on the sheet whose header fits best."""

import io
import re
import zipfile

import polars as pl

from recsys.tables.files import TableFile
from recsys.tables.header import HEADER_SEARCH_ROWS, Layout
from recsys.tables.names import column_name
from recsys.tables.problems import Unreadable, cause_of, quoted
from recsys.tables.raw import RawBatch, RawTable, numbered, only_data_rows

MAX_WORKBOOK_BYTES = 2_000_000_000  # unpacked
MAX_SHEET_CELLS = 100_000_000
_LAST_CELL = re.compile(rb'dimension ref="\w+:([A-Z]{1,3}\d{1,7})"')


def open_workbook(file: TableFile, layout: Layout) -> RawTable:
    sheets = []
    for name, cells in _load(file):
        top = cells.head(HEADER_SEARCH_ROWS).fill_null("").rows()
        header = list(top[index := layout.header_row(top)])
        rows = cells.slice(index + 1)
        body = only_data_rows(RawBatch(numbered(index + 2, len(rows)), rows.get_columns()), header)
        required, known = layout.likeness(header)
        fit = required, column_name(name) == layout.kind, known, len(body.lines) > 0
        sheets.append((fit, name, header, body))
    if not sheets:
        raise Unreadable("the workbook is empty.")
    (fit, name, header, body), *others = sorted(sheets, key=lambda sheet: sheet[0], reverse=True)
    if others and others[0][0] == fit and fit[0] and len(body.lines):
        both = f"the sheets {quoted(name)} and {quoted(others[0][1])} both look like {layout.kind}."
        raise Unreadable(f"{both} Put the rows on one sheet, and name it {layout.kind!r}.")
    return RawTable(header, lambda bad_row: iter([body]), is_sheet=True)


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
        return [(each.name, pl.DataFrame(each)) for each in sheets if each.width and each.height]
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
