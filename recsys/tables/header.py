"""Finds a table's header, and tells which of our columns each of its cells names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache

from recsys.errors import TableError, choices
from recsys.tables.problems import Unreadable, quoted
from recsys.tables.schema import Column, Presence, TableKind, known_columns

HEADER_SEARCH_ROWS = 50
MAX_COLUMNS = 20_000  # above a spreadsheet's width, which a stray cell can bring into a file
_SHOWN_COLUMNS = 40
_CURRENCY_NOTE = re.compile(r"\s*[(\[][A-Z]{3}[)\]]\s*$")  # "Price (EUR)"


@lru_cache(maxsize=4096)
def column_name(spelling: str) -> str:
    """The name under which a column is read: "Household Size" is `household_size`."""
    letters = unicodedata.normalize("NFC", spelling).lower()
    spaced = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in letters)
    return "_".join(spaced.split()) or spelling.strip()


def _key(spelling: str) -> str:
    """Equal for all spellings of a name. Google's feeds put `g:` before theirs."""
    bare = _CURRENCY_NOTE.sub("", spelling.strip().removeprefix("g:"))
    return column_name(bare).replace("_", "")


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise Unreadable(f"there are more than {MAX_COLUMNS:,} columns.")


class Layout:
    """The columns that are wanted of one source, with the user's own names for them."""

    def __init__(self, kind: TableKind, renames: Mapping[str, str] | None) -> None:
        self.kind = kind
        self.known = known_columns(kind)
        self._renames = dict(renames or {})
        names = [column.name for column in self.known]
        for ours in self._renames:
            if ours not in names:
                raise TableError(
                    f"A table of {kind} has no column {ours!r}. {choices(ours, names)}"
                )
        self._keys = {name: _key(self._renames.get(name, name)) for name in names}

    @property
    def required_names(self) -> list[str]:
        """The least that a header holds, as the source spells it."""
        required = [column.name for column in self.known if column.required]
        return list(
            dict.fromkeys([*(self._spelling(n) for n in required), *self._renames.values()])
        )

    def likeness(self, cells: Sequence[str]) -> tuple[int, int]:
        """How much a row looks like the header: the required and the known names in it."""
        keys = {_key(cell) for cell in cells[:MAX_COLUMNS] if len(cell) < 200}
        found = [column for column in self.known if self._key_in(column, keys) in keys]
        return sum(column.required for column in found), len(found)

    def header_row(self, rows: Sequence[Sequence[str]]) -> int:
        """The first row with all required names. Failing that, the one to show in the error."""
        needed = sum(column.required for column in self.known)
        ranks = []
        for index, row in enumerate(rows):
            required, known = self.likeness(row)
            if required == needed:
                return index
            ranks.append((required, known, sum(bool(cell.strip()) for cell in row)))
        return ranks.index(max(ranks))

    def locate(self, header: Sequence[str]) -> list[tuple[Column, int | None]]:
        """Each column to give back, and its position in the source if it is there."""
        check_width(len(header))
        keys = [_key(cell) for cell in header]
        located: list[tuple[Column, int | None]] = []
        for column in self.known:
            position = self._position(column, header, keys)
            if position is None and (column.required or column.name in self._renames):
                raise Unreadable(self._missing(column, header))
            if position is not None or column.presence is not Presence.IF_GIVEN:
                located.append((column, position))

        used = {position for _, position in located}
        taken = Counter(column.name for column in self.known)
        for position, cell in enumerate(header):
            if position not in used and cell.strip():
                located.append((Column(_free_name(column_name(cell), taken)), position))
        return located

    def _spelling(self, name: str) -> str:
        return self._renames.get(name, name)

    def _key_in(self, column: Column, keys: set[str] | list[str]) -> str:
        key = self._keys[column.name]
        is_feed_id = key == "offerid" and key not in keys  # Google's feeds call it `id`
        return "id" if is_feed_id else key

    def _position(self, column: Column, header: Sequence[str], keys: list[str]) -> int | None:
        wanted = self._key_in(column, keys)
        positions = [position for position, key in enumerate(keys) if key == wanted]
        if column.name in self._renames:
            exact = [p for p in positions if header[p].strip() == self._renames[column.name]]
            positions = exact or positions
        if len(positions) > 1:
            first, second = (f"{p + 1} ({quoted(header[p])})" for p in positions[:2])
            raise Unreadable(
                f"columns {first} and {second} both name {column.name!r}. Rename or remove one."
            )
        return positions[0] if positions else None

    def _missing(self, column: Column, header: Sequence[str]) -> str:
        wanted = self._spelling(column.name)
        found = [cell.strip() for cell in header if cell.strip()]
        spare = {column_name(cell): cell for cell in found if _key(cell) not in self._keys.values()}
        nearest = get_close_matches(column_name(wanted), spare, n=1)
        hint = f" The nearest name is {quoted(spare[nearest[0]])}." if nearest else ""
        listing = ", ".join(quoted(cell) for cell in found[:_SHOWN_COLUMNS]) or "none"
        return (
            f"the column {wanted!r} is missing.{hint} Columns found: {listing}. "
            f"Rename a column, or map its name to {column.name!r}."
        )


def _free_name(name: str, taken: Counter[str]) -> str:
    """The name itself the first time, then `name_2`, `name_3` and so on."""
    free = name
    while free in taken:
        taken[name] += 1
        free = f"{name}_{taken[name]}"
    taken[free] += 1
    return free
