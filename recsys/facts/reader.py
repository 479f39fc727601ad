"""The one reader: from products or offers to their facts, columns first and text second."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from recsys.compute.arrays import Ragged
from recsys.errors import ConfigError
from recsys.facts.measures import measure_phrases
from recsys.facts.normalise import normalise, normalise_marked
from recsys.facts.phrases import NOTHING, Phrase, Phrases
from recsys.facts.reading import Grammar, read_rows, value_codes
from recsys.facts.statements import FACT, FIRST, IMPLIED, SOURCE, WORDS
from recsys.facts.tokens import END, START, split_tokens, token_table
from recsys.facts.vocabulary import Fact, Vocabulary, built_in, spellings

Columns = Mapping[str, Sequence[Any]]  # a list of cells under each name
_LONGEST_CELL = 400  # characters that are read


class Facts(NamedTuple):
    """What some products or offers say, with a row for each."""

    texts: Ragged  # brand, name, colour and size, normalised
    statements: Ragged  # see `statements`
    quantities: Ragged  # see `quantities`
    sizes: np.ndarray  # rows of `size_of`


class FactReader:
    """Reads the facts of a vocabulary. `FactReader.of` gives one for a config's `[facts]`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        vocabulary.check()
        self.vocabulary = vocabulary
        self.facts = vocabulary.facts
        self.names = tuple(self.facts)
        wanted = (column for fact in self.facts.values() for column in fact.columns + fact.also_in)
        self.columns = tuple(dict.fromkeys(["size", "multipack", *wanted]))  # all that it reads
        self.defaults = self.mask(*(name for name, fact in self.facts.items() if fact.default))
        self._blanks = frozenset(vocabulary.lists["blank"])
        self._grammar = self._compiled()

    @staticmethod
    def of(additions: Mapping[str, Any] | None = None) -> "FactReader":
        """The built-in vocabulary with a user's additions. Equal additions share one reader."""
        return _reader(json.dumps(additions or {}, default=str))

    def mask(self, *names: str) -> int:
        """The bits of some facts, as in the masks of `compare_facts`."""
        return sum(1 << self.position(name) for name in names)

    def position(self, name: str) -> int:
        """The FACT of a statement of this fact."""
        return self.names.index(name)

    def code(self, value: str) -> int:
        """The VALUE of a statement of this value, as the vocabulary names it."""
        return int(value_codes(*normalise_marked([value]))[0])

    def label(self, name: str) -> str:
        """A fact's name for people."""
        return self.facts[name].label or name.replace("_", " ")

    def read(self, names: Sequence[str | None], columns: Columns) -> Facts:
        """The facts of rows with these names or titles. Any column may be missing."""
        given = {
            name: columns[name] for name in ("brand", *self.columns) if any(columns.get(name, ()))
        }
        given = {name: [self._written(cell) for cell in cells] for name, cells in given.items()}
        texts = list(names)
        if given.keys() & {"brand", "size", "color"}:
            parts = (given.get(name, [None] * len(names)) for name in ("brand", "size", "color"))
            texts = list(map(full_name, names, *parts))
        # Cells repeat, so each distinct one is spelt once. They follow the texts.
        cells = np.full((len(names), len(self.columns)), -1, np.int32)
        distinct: dict[str, int] = {}
        for at, name in enumerate(self.columns):
            if name in given:
                cells[:, at] = [
                    distinct.setdefault(cell, len(names) + len(distinct)) if cell else -1
                    for cell in given[name]
                ]
        spelt, marks = normalise_marked([*texts, *distinct])
        statements, quantities, sizes = read_rows(spelt, marks, cells, self._grammar)
        own = spelt.take(slice(len(names))) if distinct else spelt
        return Facts(own, Ragged.from_offsets(*statements), Ragged.from_offsets(*quantities), sizes)

    def wording(
        self, name: str, statements: np.ndarray, text: np.ndarray, row: Mapping[str, Any]
    ) -> str:
        """What one row says of a fact, in its own words. `row` has its columns."""
        tokens, words = token_table(), []
        split_tokens(text, tokens)
        for each in statements[statements[:, FACT] == self.position(name)]:
            if each[SOURCE]:
                words.append(self._written(row.get(self.columns[each[SOURCE] - 1])))
            elif not each[IMPLIED]:
                start, end = tokens[each[FIRST], START], tokens[each[FIRST] + each[WORDS] - 1, END]
                words.append(text[start:end].tobytes().decode())
        distinct = {normalise(each): each for each in words if each}
        return ", ".join(distinct.values()) or self.facts[name].default or ""

    def _written(self, cell: Any) -> str | None:
        """A cell as text; None if it says nothing."""
        if not cell:
            return None
        text = ", ".join(cell) if isinstance(cell, list) else str(cell)
        return None if text.lower() in self._blanks else text[:_LONGEST_CELL]

    def _compiled(self) -> Grammar:
        phrases, roles = measure_phrases(self.vocabulary.units)
        facts = list(self.facts.values())
        for group, (name, fact) in enumerate(self.facts.items()):
            phrases += _phrases(name, fact, group)

        def masks(setting: str) -> np.ndarray:
            owners = (
                [name for name, fact in self.facts.items() if column in getattr(fact, setting)]
                for column in self.columns
            )
            return np.array([self.mask(*names) for names in owners], np.int64)

        defaults = [self.code(fact.default) if fact.default else NOTHING for fact in facts]
        needs = [self.mask(fact.only_with) if fact.only_with else 0 for fact in facts]
        tables = (masks("columns"), masks("also_in"), np.array(defaults), np.array(needs))
        return Grammar(Phrases.of(phrases), roles, *tables)


@lru_cache(maxsize=8)
def _reader(additions: str) -> FactReader:
    return FactReader(built_in().extended(json.loads(additions), "facts"))


def _phrases(name: str, fact: Fact, group: int) -> Iterator[Phrase]:
    values = [*fact.words, *fact.within.values()]
    codes = dict(zip(values, value_codes(*normalise_marked(values)).tolist(), strict=True))
    for value, given in fact.words.items():
        for words in spellings(given):
            if "#" in value and words.count("#") != value.count("#"):
                raise ConfigError(f"facts.{name}: {words!r} must have as many # as {value!r}")
            if not any(map(str.isalnum, words)) and words != "+" and not normalise(words):
                raise ConfigError(f"facts.{name}: {words!r} has no letter or digit")
            yield Phrase(words, group, codes[value], "#" in value)
            if wider := fact.within.get(value):
                yield Phrase(words, group, codes[wider], "#" in wider, implied=True)
    yield from (Phrase(words, group, NOTHING) for words in spellings(fact.unless))


def full_name(
    name: str | None, brand: str | None, size: str | None = None, colour: str | None = None
) -> str:
    """A name with the brand before it and the colour and size after it, unless it has them."""
    if not name or not any(map(str.isalnum, name)):
        return ""  # a brand alone says nothing of which product is meant
    if brand and brand.lower() not in name.lower():
        name = f"{brand} {name}"
    for detail in (colour, size):
        if detail and not _has(name.lower(), detail.lower()):
            name = f"{name} {detail}"
    return name


def _has(name: str, detail: str) -> bool:
    if detail.isalpha() or detail.isdigit():  # M is in most names, and 4 in 42
        return detail in name and detail in name.replace(",", " ").split()
    return detail.replace(" ", "") in name.replace(" ", "")
