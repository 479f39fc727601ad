"""The review sheet as a workbook, for someone who is no engineer."""

from pathlib import Path
from typing import Any

import polars as pl

from recsys.curation.reviewing import RUNNERS_UP
from recsys.tables import TableWriter, write_table
from recsys.tables.verdicts import NO, NONE, YES

_WORDS = {f"choice_{word}": word for word in (YES, NO, NONE)}
_WIDTHS = {"title": 45, "candidate_name": 45, "verdict": 22, "explanation": 45}
_WIDTHS |= dict.fromkeys(RUNNERS_UP, 40)
_HELP = (
    "yes: the offer is this candidate.\nno: it is not.\nnone: the catalog has no such product.\n"
    "Or pick a runner-up, or type the right product's id or name.\nLeave it empty if unsure."
)


def write_sheet(sheet: pl.DataFrame, path: str | Path) -> None:
    """Save what `review` returns. An .xlsx has a filter, and a dropdown for each verdict."""
    if Path(path).suffix.lower() != ".xlsx":
        write_table(sheet, path)
        return
    # A dropdown lists cells that lie side by side. In the same row, they survive sorting.
    for name, word in _WORDS.items():
        sheet = sheet.with_columns(pl.lit(word).alias(name))
    names = [name for name in sheet.columns if name not in _WORDS]
    at = names.index(RUNNERS_UP[0])
    sheet = sheet.select(*names[:at], *_WORDS, *names[at:])
    with TableWriter(path, sheet.schema, style=lambda *book: _style(sheet, *book)) as writer:
        writer.write(sheet)


def _style(sheet: pl.DataFrame, workbook: Any, worksheet: Any) -> None:
    from xlsxwriter.utility import xl_rowcol_to_cell

    names, last = sheet.columns, max(len(sheet), 1)
    for at, name in enumerate(names):
        look: dict[str, Any] = {"valign": "top", "text_wrap": name in _WIDTHS}
        if sheet.schema[name] == pl.String:
            look["num_format"] = "@"  # so that an id such as 007 stays as it is typed
        if name == "verdict":
            look |= {"bg_color": "#FFF2CC", "border": 1, "border_color": "#BFBFBF"}
        width, options = _WIDTHS.get(name, len(name) + 5), {"hidden": name in _WORDS}
        worksheet.set_column(at, at, width, workbook.add_format(look), options)
    worksheet.set_row(0, None, workbook.add_format({"bold": True, "bottom": 1}))
    worksheet.autofilter(0, 0, last, len(names) - 1)
    ends = (names.index(next(iter(_WORDS))), names.index(RUNNERS_UP[-1]))
    choices = ":".join(xl_rowcol_to_cell(1, column, col_abs=True) for column in ends)
    dropdown = {"validate": "list", "source": f"={choices}", "show_error": False}
    dropdown |= {"input_title": "Is the offer this candidate?", "input_message": _HELP}
    worksheet.data_validation(1, names.index("verdict"), last, names.index("verdict"), dropdown)
