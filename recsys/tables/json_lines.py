"""JSON Lines: one object on each line."""

from collections.abc import Iterator
from typing import Any

from recsys.tables.files import BYTE_ORDER_MARK, TableFile, read_lines
from recsys.tables.problems import Unreadable
from recsys.tables.raw import BadRow, RawTable
from recsys.tables.records import open_records

_RULE = "Each line must hold one JSON object."


def open_json_lines(file: TableFile) -> RawTable:
    from pydantic_core import from_json

    encoding = file.encoding()

    def records(bad_row: BadRow) -> Iterator[tuple[int, dict[str, Any]]]:
        with file.open_text(encoding) as text:
            for number, line in enumerate(read_lines(text), 1):
                if not (line := line.lstrip(BYTE_ORDER_MARK).strip()):
                    continue
                try:
                    record = from_json(line)
                except ValueError as error:
                    cause = str(error).replace("at line 1 column", "at character")
                    bad_row(number, f"not valid JSON ({cause}). {_RULE}")
                    continue
                if isinstance(record, dict):
                    yield number, record
                else:
                    bad_row(number, f"not an object. {_RULE}")

    table = open_records(records)
    if not table.header:
        for _ in records(_stop):
            pass
        raise Unreadable("the file is empty.")
    return table


def _stop(line: int, message: str) -> None:
    raise Unreadable(message, line)
