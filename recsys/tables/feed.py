"""Product feeds in XML, as Google Merchant Center takes them: RSS items or Atom entries."""

from collections.abc import Iterator
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from recsys.tables.files import TableFile
from recsys.tables.problems import Unreadable

MAX_FEED_DEPTH = 50
_ATOM_NAMES = {"summary": "description"}


def feed_items(file: TableFile) -> Iterator[tuple[int, dict[str, str]]]:
    """Each item's line and cells. expat fetches nothing, and entities are refused."""
    parser, tree = expat.ParserCreate(), TreeBuilder()
    opened: list[tuple[int, Element]] = []
    items: list[tuple[int, dict[str, str]]] = []

    def refuse(message: str) -> NoReturn:
        raise Unreadable(message, parser.CurrentLineNumber)

    def refuse_entity(name: str, *details: object) -> None:
        refuse(f"the entity &{name[:60]}; is not expanded. Write its text in its place.")

    def start(tag: str, attributes: dict[str, str]) -> None:
        if not opened and _local(tag) not in ("rss", "feed", "RDF"):
            refuse(f"a feed starts with <rss> or <feed>, not <{tag[:60]}>.")
        if len(opened) == MAX_FEED_DEPTH:
            refuse(f"elements are nested more than {MAX_FEED_DEPTH} deep.")
        opened.append((parser.CurrentLineNumber, tree.start(tag, attributes)))

    def end(tag: str) -> None:
        tree.end(tag)
        line, element = opened.pop()
        if _is_item(element) and not any(_is_item(outer) for _, outer in opened):
            items.append((line, _cells(element)))
            opened[-1][1].remove(element)

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = tree.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    with file.open_text() as text:
        try:
            while block := text.read(1 << 20):
                parser.Parse(block)
                yield from items
                items.clear()
            parser.Parse("", True)
        except expat.ExpatError as error:
            refuse(f"not well-formed XML: {expat.ErrorString(error.code)}.")
    yield from items


def _cells(item: Element) -> dict[str, str]:
    """A repeated element is joined by "|", and `g:id` wins over the feed's own `id`."""
    texts: dict[str, list[str]] = {}
    for child in sorted(item, key=lambda child: ":" in child.tag):
        content = next((part for part in child if _local(part.tag) == "content"), child)
        if text := (child.get("href", "") + " ".join(content.itertext())).strip():
            texts.setdefault(child.tag, []).append(text)
    return {_ATOM_NAMES.get(tag, _local(tag)): "|".join(each) for tag, each in texts.items()}


def _is_item(element: Element) -> bool:
    return _local(element.tag) in ("item", "entry")


def _local(tag: str) -> str:
    return tag.rpartition(":")[2]
