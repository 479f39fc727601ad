"""Finds a table's header, and tells which of our columns each of its cells names."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from statistics import median_low

from recsys.errors import TableError, choices
from recsys.tables.mapping import FileMapping, built_in_mappings, load_mapping
from recsys.tables.names import OTHER_NAMES, column_name, name_key
from recsys.tables.problems import Notes, Unreadable, quoted
from recsys.tables.schema import Column, Presence, TableKind, known_columns

Located = list[tuple[Column, int | None]]

HEADER_SEARCH_ROWS = 50
MAX_COLUMNS = 20_000  # above a spreadsheet's width, which a stray cell can bring into a file
_SHOWN_COLUMNS = 40


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise Unreadable(f"there are more than {MAX_COLUMNS:,} columns.")


class Layout:
    """The columns that are wanted of one source, and what the user says of it."""

    def __init__(self, kind: TableKind, columns: Mapping[str, str] | None) -> None:
        self.kind, self.known, self.notes = kind, known_columns(kind), Notes()
        self.renames = dict(columns or {})
        named = self.renames.pop("mapping", None)
        self._mapping = load_mapping(named, kind) if named else None
        self.encoding = self.renames.pop("encoding", self._mapping and self._mapping.encoding)
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "ascii")
        except LookupError:
            raise TableError(f"No encoding is named {self.encoding!r}. One is cp1250.") from None
        names = [column.name for column in self.known]
        for ours in self.renames.keys() - names:
            raise TableError(f"A table of {kind} has no column {ours!r}. {choices(ours, names)}")
        self._keys = {name: name_key(self.renames.get(name, name)) for name in names}
        self.required = [column.name for column in self.known if column.required]
        self.least_header = [*({name: name for name in self.required} | self.renames).values()]

    def mapping_for(self, header: Sequence[str]) -> FileMapping | None:
        """The one that the user named or, if our own id is missing, one that knows the header."""
        if self._mapping or name_key(self.required[0]) in map(name_key, header):
            return self._mapping
        fitting = (each for each in built_in_mappings().values() if self.kind in each.tables)
        return next((each for each in fitting if each.recognises(header)), None)

    def likeness(self, cells: Sequence[str]) -> tuple[int, int]:
        """How much a row looks like the header: the required and the recognisable names in it."""
        cells = [cell for cell in cells[:MAX_COLUMNS] if len(cell) < 200]
        mapping = self.mapping_for(cells)
        keys = set(map(name_key, cells))
        found = {name for name, key in self._keys.items() if key in keys}
        found.update(mapping.sources(cells, self.kind) if mapping else ())
        others = sum(bool(keys & OTHER_NAMES.get(name, set())) for name in self._keys)
        return len(found.intersection(self.required)), len(found) + others

    def header_row(self, rows: Sequence[Sequence[str]]) -> int:
        """The first row with all required names. Failing that, the one to show in the error."""
        width = median_low([len(row) for row in rows if len(row) > 1] or [1])
        ranks = []
        for index, row in enumerate(rows):
            required, known = self.likeness(row)
            if required == len(self.required):
                return index
            is_full = sum(bool(cell.strip()) for cell in row) > width / 2
            ranks.append((required, is_full, known))
        return ranks.index(max(ranks))

    def has_basket_per_line(self, rows: Sequence[Sequence[str]]) -> bool:
        """Whether the first rows name no columns, and differ as baskets do."""
        if self._mapping or self.renames or self.kind != "sets":
            return bool(self._mapping and self._mapping.basket_per_line)
        first, *others = [row for row in rows if any(row)] or [[]]
        recurs = any(set(first) & set(row) - {""} for row in others if row != first)
        is_ragged = len({len(row) for row in (first, *others)}) > 2
        if (recurs or is_ragged) and not any(self.likeness(row)[1] for row in rows):
            self.notes.add("it has no header, so each line was read as a basket.")
            return True
        return False

    def locate(self, header: Sequence[str], as_saved: Sequence[str]) -> Located:
        """Each column to give back, and its position. A mapping may have made the header."""
        check_width(len(header))
        keys = [name_key(cell) for cell in header]
        located: Located = []
        for column in self.known:
            position = self._position(column.name, header, keys)
            if position is None and (column.required or column.name in self.renames):
                raise Unreadable(self._missing(column.name, as_saved))
            if position is not None or column.presence is not Presence.IF_GIVEN:
                located.append((column, position))

        used = {position: column.name for column, position in located if position is not None}
        absent = [name for name in self._keys if name not in used.values()]
        taken = Counter(list(self._keys))
        for position, cell in enumerate(map(str.strip, header)):
            if position not in used and cell:
                located.append((Column(_free_name(column_name(cell), taken)), position))
                for name in (n for n in absent if keys[position] in OTHER_NAMES.get(n, ())):
                    option = quoted(f"{self.kind}.{name}={cell}")
                    hint = f"If it is the {name}, add --column {option}."
                    self.notes.add(f"the column {quoted(cell)} was not used. {hint}")
        return located

    def _position(self, name: str, header: Sequence[str], keys: list[str]) -> int | None:
        places = [place for place, key in enumerate(keys) if key == self._keys[name]]
        places = [at for at in places if header[at].strip() == self.renames.get(name)] or places
        if len(places) > 1:
            both = " and ".join(f"{place + 1} ({quoted(header[place])})" for place in places[:2])
            raise Unreadable(f"columns {both} both name {name!r}. Rename or remove one.")
        return places[0] if places else None

    def _missing(self, name: str, header: Sequence[str]) -> str:
        wanted, found = self.renames.get(name, name), [*filter(None, map(str.strip, header))]
        spare = {column_name(c): c for c in found if name_key(c) not in self._keys.values()}
        nearest = [each for each in spare if name_key(each) in OTHER_NAMES.get(wanted, ())]
        nearest += get_close_matches(column_name(wanted), spare, n=1)
        hint = f" The nearest name is {quoted(spare[nearest[0]])}." if nearest else ""
        listing = ", ".join(map(quoted, found[:_SHOWN_COLUMNS])) or "none"
        advice = f"Rename a column, or map its name to {name!r}."
        return f"the column {wanted!r} is missing.{hint} Columns found: {listing}. {advice}"


def _free_name(name: str, taken: Counter[str]) -> str:
    """The name itself the first time, then `name_2`, `name_3` and so on."""
    free = name
    while free in taken:
        taken[name] += 1
        free = f"{name}_{taken[name]}"
    taken[free] += 1
    return free
