"""CSV and TSV. Regular stretches go to polars; the rest is split row by row."""

import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import IO

import polars as pl

from recsys.tables.files import BYTE_ORDER_MARK, TableFile, read_lines
from recsys.tables.formulas import unguarded
from recsys.tables.header import HEADER_SEARCH_ROWS, Layout
from recsys.tables.problems import Unreadable
from recsys.tables.raw import BadRow, RawBatch, RawTable, numbered, only_data_rows
from recsys.tables.splitting import Lines, Splitter

_SEPARATORS = ",\t;|"
_MAX_REGULAR_WIDTH = 500  # wider, the pattern for a row grows too large to compile


def open_delimited(file: TableFile, layout: Layout) -> RawTable:
    encoding = file.encoding()
    with file.open_text(encoding) as text:
        top = list(islice(read_lines(text), HEADER_SEARCH_ROWS))
    top[:1] = [line.lstrip(BYTE_ORDER_MARK) for line in top[:1]]
    if not "".join(top).strip():
        raise Unreadable("the file is empty.")
    separator, lines_above, usual_width = _find_header(
        top, layout, "\t" if file.format == "tsv" else ","
    )
    splitter = Splitter(separator)

    def body(text: IO[str]) -> tuple[list[str], Lines]:
        lines = Lines(text)
        for _ in range(lines_above):
            lines.take()
        return splitter.row(lines, lines.take().lstrip(BYTE_ORDER_MARK)), lines

    with file.open_text(encoding) as text:
        header, _ = body(text)

    def batches(bad_row: BadRow) -> Iterator[RawBatch]:
        with file.open_text(encoding) as text:
            _, lines = body(text)
            while block := lines.peek_block():
                batch = _regular_block(lines, block, splitter, len(header)) or _irregular_block(
                    lines, splitter, len(header), usual_width, bad_row
                )
                batch.columns = [unguarded(column) for column in batch.columns]
                yield only_data_rows(batch, header)

    return RawTable(header, batches, separator=separator)


def _find_header(top: list[str], layout: Layout, usual: str) -> tuple[str, int, int]:
    """The separator and row that give the most known names.

    Returns the separator, the lines above the header, and the usual width of the rows below it:
    some exports end every row but the header with a separator.
    """
    found = []
    for separator in dict.fromkeys(usual + _SEPARATORS):
        starts, rows = zip(*_first_rows(top, Splitter(separator)), strict=True)
        index = layout.header_row(rows)
        widths = Counter(len(row) for row in rows[index + 1 :] if "".join(row).strip())
        width = min(widths, key=lambda width: (-widths[width], width), default=0)
        fit = layout.likeness(rows[index]), len(rows[index])
        found.append((fit, (separator, starts[index], width)))
    return max(found, key=lambda candidate: candidate[0])[1]


def _first_rows(top: list[str], splitter: Splitter) -> Iterator[tuple[int, list[str]]]:
    lines = Lines(io.StringIO("".join(top), newline=""))
    while line := lines.take():
        above = lines.taken - 1
        try:
            yield above, splitter.row(lines, line)
        except Unreadable:  # a stray quote in a title, or a cell that goes on past these lines
            yield above, splitter.cells(line)


def _regular_block(
    lines: Lines, block: list[str], splitter: Splitter, width: int
) -> RawBatch | None:
    if (
        width > _MAX_REGULAR_WIDTH
        or not pl.Series(block).str.contains(splitter.regular_row(width)).all()
    ):
        return None
    names = [str(position) for position in range(width)]
    text = splitter.separator.join(names) + "\n" + "".join(block)
    frame = pl.read_csv(text.encode(), separator=splitter.separator, infer_schema=False)
    if frame.height != len(block):
        return None
    batch = RawBatch(numbered(lines.taken + 1, len(block)), frame.get_columns())
    lines.skip_block()
    return batch


def _irregular_block(
    lines: Lines, splitter: Splitter, width: int, usual_width: int, bad_row: BadRow
) -> RawBatch:
    starts, rows = [], []
    end = lines.block_end
    while lines.taken < end and (line := lines.take()):
        start = lines.taken
        try:
            cells = splitter.row(lines, line)
        except Unreadable as error:
            bad_row(start, error.message)
            continue
        # An unquoted separator shifts the later cells, even when the last one is empty.
        surplus = cells[width:] if len(cells) == usual_width else cells
        if len(cells) > width and "".join(surplus).strip():
            bad_row(start, _too_wide(len(cells), width, splitter.separator))
            continue
        starts.append(start)
        rows.append(cells if len(cells) == width else (cells + [""] * width)[:width])
    columns = zip(*rows, strict=True) if rows else [()] * width
    return RawBatch(
        pl.Series(starts, dtype=pl.Int64), [pl.Series(cells, dtype=pl.String) for cells in columns]
    )


def _too_wide(cells: int, width: int, separator: str) -> str:
    return (
        f"the row has {cells} cells, but the header has {width}. "
        f"Put quotes around a cell that holds {separator!r}."
    )
