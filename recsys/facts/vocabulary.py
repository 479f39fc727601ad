"""The facts that can be read and the words for them: vocabularies/*.toml, then a user's own.

Every file, and the `[facts]` section of a config, has the same form: a table for each fact, and
the tables `units` and `lists`. Later ones add to earlier ones. All languages are read at once.
"""

import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from recsys.errors import ConfigError, choices

MOST_FACTS = 62  # a set of facts is a mask with a bit for each
_FOLDER = files("recsys.facts") / "vocabularies"
_ENDINGS = re.compile(r"\(([^()]*)\)")


def _listed(words: Any) -> Any:
    return (
        [each.strip() for each in words.split(",") if each.strip()]
        if isinstance(words, str)
        else words
    )


Words = Annotated[list[str], BeforeValidator(_listed)]  # a list, or one text with commas


class Fact(BaseModel):
    """Something that a product or an offer may state, such as its colour."""

    model_config = ConfigDict(extra="forbid")

    label: str = ""  # for people, if the fact's name will not do
    columns: Words = []  # whose cell is the value, and outranks the text
    also_in: Words = []  # columns that are searched for the words, as the text is
    words: dict[str, Words] = {}  # each value's phrases. In both, # stands for a number.
    unless: Words = []  # phrases in which those words mean something else
    within: dict[str, str] = {}  # a value's wider one: navy is blue
    default: str | None = None  # the value that silence stands for
    only_with: str | None = None  # a fact without which these words mean something else
    veto: bool = True  # whether matching's `facts` scorer stops a match on a conflict


class Vocabulary(BaseModel):
    """Facts by name, the words for each unit, and plain lists of words."""

    facts: dict[str, Fact] = {}
    units: dict[str, Words] = {}
    lists: dict[str, Words] = {}

    def extended(self, more: Mapping[str, Any], where: str) -> "Vocabulary":
        """A copy with the words and facts of one more file, or of a config's `[facts]`."""
        tables = {name: more[name] for name in ("units", "lists") if name in more}
        facts = {name: table for name, table in more.items() if name not in tables}
        try:
            added = Vocabulary(facts=facts, **tables).model_dump(exclude_unset=True)
        except ValidationError as error:
            first = error.errors()[0]
            path, problem = [part for part in first["loc"] if part != "facts"], first["msg"]
            if first["type"] == "extra_forbidden":
                problem = f"there is no such setting. {choices(str(path[-1]), Fact.model_fields)}"
            raise ConfigError(f"{where}.{'.'.join(map(str, path))}: {problem}") from None
        return Vocabulary(**_joined(self.model_dump(exclude_unset=True), added))

    def check(self) -> None:
        """Refuse what would be ignored without a word."""
        if len(self.facts) > MOST_FACTS:
            raise ConfigError(
                f"facts: there may be at most {MOST_FACTS}, the built-in ones included"
            )
        for name, fact in self.facts.items():
            if not re.fullmatch(r"\w+", name):
                raise ConfigError(f"facts.{name}: a name may have only letters, digits and _")
            if not fact.words and not fact.columns:
                raise ConfigError(f"facts.{name}: a fact needs `words` or `columns`")
            if fact.only_with and fact.only_with not in self.facts:
                problem = f"no fact is named {fact.only_with!r}."
                raise ConfigError(f"facts.{name}: {problem} {choices(fact.only_with, self.facts)}")

    def check_columns(self, products: Sequence[str]) -> None:
        """Refuse a fact that has no words and none of its columns, as no product could state it."""
        for name, fact in self.facts.items():
            if not fact.words and not set(fact.columns) & set(products):
                problem = f"the products have no column {fact.columns[0]!r}."
                raise ConfigError(f"facts.{name}: {problem} {choices(fact.columns[0], products)}")


@cache
def built_in() -> Vocabulary:
    """facts.toml, which defines the facts, and the words of every language."""
    paths = [path for path in _FOLDER.iterdir() if path.name.endswith(".toml")]
    whole: dict[str, Any] = {}
    for path in sorted(paths, key=lambda path: (path.name != "facts.toml", path.name)):
        if path.name != "units.toml":
            part = Vocabulary().extended(tomllib.loads(path.read_text("utf-8")), path.name)
            whole = _joined(whole, part.model_dump(exclude_unset=True))
    return Vocabulary(**whole)


@cache
def unit_sizes() -> dict[str, dict[str, Any]]:
    """units.toml: what each unit is worth."""
    return tomllib.loads((_FOLDER / "units.toml").read_text("utf-8"))


def spellings(phrases: list[str]) -> list[str]:
    """Phrases with their endings written out: "rot(e|er)" is rot, rote and roter."""
    written = []
    for phrase in phrases:
        if endings := _ENDINGS.search(phrase):
            head, tail = phrase[: endings.start()], phrase[endings.end() :]
            written += spellings([head + ending + tail for ending in ("", *endings[1].split("|"))])
        else:
            written.append(phrase)
    return written


def _joined(first: Any, second: Any) -> Any:
    if isinstance(first, dict):
        return first | {key: _joined(first.get(key), value) for key, value in second.items()}
    return first + second if isinstance(first, list) else second
