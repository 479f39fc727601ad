"""A mapping: a TOML file that says how a shop's own export gives our columns."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from itertools import chain
from pathlib import Path

import polars as pl

from recsys.errors import TableError, choices
from recsys.tables.names import name_key
from recsys.tables.problems import cause_of
from recsys.tables.schema import TableKind, known_columns

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("mappings/*.toml"))}
_AS_OFFERS = {"product_id": "offer_id", "name": "title"}


@dataclass
class Source:
    """Cells of the file, and what is done to them, in this order."""

    column: str  # a name, in which * is any text, or a template such as "{Brand} {Model}"
    html: bool = False
    replace: dict[str, str] = field(default_factory=dict)  # by regular expression
    deepest: str = ""  # what separates category paths, of which the deepest is taken


@dataclass
class FileMapping:
    """See docs/mappings.md for each key."""

    __pydantic_config__ = {"extra": "forbid"}

    tables: list[TableKind]
    recognised_by: list[list[str]] = field(default_factory=list)
    columns: dict[str, str | Source | list[str | Source]] = field(default_factory=dict)
    other_columns: bool = True
    skip: dict[str, str] = field(default_factory=dict)
    parent: str = ""
    known_as: list[str] = field(default_factory=list)
    inherit: list[str] = field(default_factory=list)
    options: tuple[str, str] | None = None
    no_option: str = ""
    basket_per_line: bool = False
    encoding: str | None = None

    def recognises(self, header: Sequence[str]) -> bool:
        """Whether the header has all the names of one list in `recognised_by`."""
        return any(all(positions(name, header) for name in each) for each in self.recognised_by)

    def sources(self, header: Sequence[str], kind: TableKind) -> dict[str, list[Source]]:
        """For each of our columns that the header can give, where from. The first filled counts."""
        names = _AS_OFFERS if kind == "offers" and "offer_id" not in self.columns else {}
        known, found = {column.name for column in known_columns(kind)}, {}
        for ours in self.columns:
            given = [each for each in self.listed(ours) if positions(each.column, header)]
            if given and names.get(ours, ours) in known:
                found[names.get(ours, ours)] = given
        return found

    def listed(self, ours: str) -> list[Source]:
        """A column's sources, however briefly they are written."""
        sources = given if isinstance(given := self.columns[ours], list) else [given]
        return [Source(each) if isinstance(each, str) else each for each in sources]


def positions(template: str, header: Sequence[str]) -> list[int]:
    """Where a name, or each name in a template, is in a header, however it is spelled there."""
    names, keys = re.findall(r"\{(.*?)\}", template) or [template], list(map(name_key, header))
    patterns = ["*".join(map(name_key, name.split("*"))) for name in names]
    return [at for pattern in patterns for at, key in enumerate(keys) if fnmatchcase(key, pattern)]


@cache
def built_in_mappings() -> dict[str, FileMapping]:
    """By name. Those that ask most of a header come first."""
    found = {name: load_mapping(name) for name in BUILT_IN}
    return dict(sorted(found.items(), key=lambda each: -sum(map(len, each[1].recognised_by[:1]))))


def load_mapping(name: str | Path, kind: TableKind | None = None) -> FileMapping:
    """A built-in mapping by its name, or one from a file."""
    from pydantic import TypeAdapter, ValidationError

    path = BUILT_IN.get(str(name), Path(name).expanduser())
    if not path.is_file():
        raise TableError(f"The mapping {name} is no file. {choices(str(name), BUILT_IN)}")
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
        mapping = TypeAdapter(FileMapping).validate_python(content)
    except ValidationError as error:
        fault = max(error.errors(), key=lambda fault: len(fault["loc"]))
        raise TableError(f"{name}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
    except (OSError, ValueError) as error:
        raise TableError(f"{name} is not TOML in UTF-8: {cause_of(error)}") from None
    known = {column.name for table in mapping.tables for column in known_columns(table)}
    for ours in mapping.columns.keys() - known:
        raise TableError(f"{name}: there is no column {ours!r}. {choices(ours, known)}")
    sources = (source for ours in mapping.columns for source in mapping.listed(ours))
    for pattern in chain(mapping.skip.values(), *(source.replace for source in sources)):
        if pl.select(pl.lit("").str.contains(pattern, strict=False)).item() is None:
            raise TableError(f"{name}: {pattern!r} is not a regular expression that polars takes.")
    if kind and kind not in mapping.tables:
        raise TableError(f"The mapping {name} is for {' and '.join(mapping.tables)}, not {kind}.")
    return mapping
