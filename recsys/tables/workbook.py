"""Excel workbooks. The table is on the sheet whose header fits best."""

import polars as pl

from recsys.tables.files import TableFile
from recsys.tables.header import HEADER_SEARCH_ROWS, Layout
from recsys.tables.problems import Unreadable
from recsys.tables.raw import RawBatch, RawTable, numbered, without_blank_rows


def open_workbook(file: TableFile, layout: Layout) -> RawTable:
    import fastexcel

    try:
        with file.open_bytes() as content:
            workbook = fastexcel.read_excel(content.read())
        sheets = [
            pl.DataFrame(workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string"))
            for name in workbook.sheet_names
        ]
    except fastexcel.FastExcelError as error:
        raise Unreadable(f"it is not a readable workbook: {str(error).splitlines()[0]}") from None

    found = []
    for sheet in sheets:
        if top := sheet.head(HEADER_SEARCH_ROWS).fill_null("").rows():
            index = layout.header_row(top)
            found.append((list(top[index]), index, sheet))
    if not found:
        raise Unreadable("the workbook is empty.")
    header, index, sheet = max(found, key=lambda candidate: layout.likeness(candidate[0]))
    body = sheet.slice(index + 1)
    batch = without_blank_rows(RawBatch(numbered(index + 2, body.height), body.get_columns()))
    return RawTable(header, lambda bad_row: iter([batch]))
