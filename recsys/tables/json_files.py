"""JSON: an array of objects, or one object on each line."""

from collections.abc import Iterator
from typing import Any

from recsys.tables.files import TableFile, read_lines
from recsys.tables.problems import Unreadable
from recsys.tables.raw import BadRow

_RULE = "Each line must hold one JSON object."


def json_lines(file: TableFile, bad_row: BadRow) -> Iterator[tuple[int, dict[str, Any]]]:
    from pydantic_core import from_json

    with file.open_text() as text:
        for number, line in enumerate(read_lines(text), 1):
            try:
                record = from_json(line.strip() or "{}")
            except ValueError as error:
                cause = str(error).replace("at line 1 column", "at character")
                bad_row(number, f"not valid JSON ({cause}). {_RULE}")
                continue
            if not isinstance(record, dict):
                bad_row(number, f"not an object. {_RULE}")
            elif line.strip():
                yield number, record


def json_array(file: TableFile) -> list[Any]:
    """The array that the file holds, alone or as the only one in an object."""
    from pydantic_core import from_json

    try:
        with file.open_text() as text:
            content = from_json(text.read().lstrip("\ufeff"))
    except ValueError as error:
        raise Unreadable(f"not valid JSON ({error}). JSON Lines must be named .jsonl.") from None
    parts = content.values() if isinstance(content, dict) else [content]
    arrays = [part for part in parts if isinstance(part, list)]
    if len(arrays) != 1:
        raise Unreadable("it must hold one array, with an object for each row.")
    return arrays[0]
