"""Product feeds in XML, as Google Merchant Center takes them: RSS items or Atom entries."""

from collections.abc import Iterator
from typing import NoReturn
from xml.parsers import expat

from recsys.tables.files import TableFile
from recsys.tables.header import Layout
from recsys.tables.problems import Unreadable
from recsys.tables.raw import BadRow, RawTable
from recsys.tables.records import open_dicts, open_records

MAX_FEED_DEPTH = 50
_ROOTS = ("rss", "feed", "RDF")
_ITEMS = ("item", "entry")
_ATOM_NAMES = {"summary": "description"}


def open_feed(file: TableFile, layout: Layout) -> RawTable:
    def records(bad_row: BadRow) -> Iterator[tuple[int, dict[str, str]]]:
        parser = _FeedParser()
        with file.open_bytes() as content:
            while block := content.read(1 << 20):
                yield from parser.items_in(block)
            yield from parser.items_in(b"")

    table = open_records(records)
    return table if table.header else open_dicts([], layout)


class _FeedParser:
    """Each child of an item is a cell. expat fetches nothing, and entities are refused."""

    def __init__(self) -> None:
        self._expat = expat.ParserCreate()
        self._expat.buffer_text = True
        self._expat.StartElementHandler = self._start
        self._expat.EndElementHandler = self._end
        self._expat.CharacterDataHandler = self._characters
        self._expat.EntityDeclHandler = self._refuse_entity
        self._expat.SkippedEntityHandler = self._refuse_entity
        self._depth = 0
        self._item_depth: int | None = None
        self._item_line = 0
        self._fields: dict[str, list[str]] = {}
        self._text: list[str] = []
        self._items: list[tuple[int, dict[str, str]]] = []

    def items_in(self, block: bytes) -> list[tuple[int, dict[str, str]]]:
        """The items that end in this block, with their lines. An empty block ends the feed."""
        try:
            self._expat.Parse(block, not block)
        except expat.ExpatError as error:
            message = f"not well-formed XML: {expat.ErrorString(error.code)}."
            raise Unreadable(message, error.lineno) from None
        except (ValueError, LookupError):
            raise Unreadable("its declared encoding is not supported. Save it as UTF-8.") from None
        items, self._items = self._items, []
        return items

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth == 1 and _local(tag) not in _ROOTS:
            self._refuse(f"a feed starts with <rss> or <feed>, not <{tag[:60]}>.")
        if self._depth > MAX_FEED_DEPTH:
            self._refuse(f"elements are nested more than {MAX_FEED_DEPTH} deep.")
        if self._item_depth is None:
            if _local(tag) in _ITEMS:
                self._item_depth, self._item_line = self._depth, self._expat.CurrentLineNumber
        elif self._depth == self._item_depth + 1:
            self._text = [attributes.get("href", "")]

    def _characters(self, text: str) -> None:
        if self._item_depth is not None and self._depth > self._item_depth:
            self._text.append(text)

    def _end(self, tag: str) -> None:
        if self._depth == self._item_depth:
            self._items.append((self._item_line, self._cells()))
            self._item_depth, self._fields = None, {}
        elif self._depth - 1 == self._item_depth:
            if text := "".join(self._text).strip():
                self._fields.setdefault(tag, []).append(text)
        elif self._item_depth is not None:
            self._text.append(" ")
        self._depth -= 1

    def _cells(self) -> dict[str, str]:
        """A repeated element is joined by "|", and `g:id` wins over the feed's own `id`."""
        tags = sorted(self._fields, key=lambda tag: ":" in tag)
        return {_ATOM_NAMES.get(tag, _local(tag)): "|".join(self._fields[tag]) for tag in tags}

    def _refuse_entity(self, name: str, *details: object) -> None:
        self._refuse(f"the entity &{name[:60]}; is not expanded. Write its text in its place.")

    def _refuse(self, message: str) -> NoReturn:
        raise Unreadable(message, self._expat.CurrentLineNumber)


def _local(tag: str) -> str:
    return tag.rpartition(":")[2]
