"""What a substitute must keep of its source, and what a shopper is told if it changes.

A word is a trait only of some kinds of product: C is a size of battery, and 2 a formula's stage.
A product's traits are int32 rows. TRAIT is a position in `TraitReader.traits`, CODE is equal for
equal values, and USUAL says that a source which is silent on the trait may get this value.
"""

import re
import tomllib
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import polars as pl

from recsys.compute.arrays import Ragged
from recsys.compute.kernels import kernel
from recsys.facts.allergens import are_eaten
from recsys.facts.normalise import normalise
from recsys.facts.reader import FactReader, Facts
from recsys.facts.statements import FACT, FIRST, IMPLIED, SOURCE, VALUE, WORDS
from recsys.facts.tokens import END, NUMERIC, START, split_tokens, token_table
from recsys.facts.vocabulary import Vocabulary

TRAIT, CODE, USUAL = range(3)

MUST_STAY = (
    *("infant formula", "baby food", "stage", "special kind of formula", "age in months or years"),
    *("medicine", "active ingredient", "dose", "age group"),
    *("nappy size", "pet product", "species", "battery size", "bulb cap", "pod system"),
)
TOLD = ("heat", "life stage", "fat", "wattage", "age", "wearer", "colour", "size")
UNSTATED = 2  # the CODE of a battery that names neither a size nor a model
_MODEL_CODE = re.compile(r"\b[a-z]{1,4}-?\d+")
_SHORTEST_NAME = 4  # letters of an unknown word that may be an active ingredient


class Trait(NamedTuple):
    """One product's value of one trait."""

    name: str
    values: frozenset[int]
    is_usual: bool = False


class _Said:
    """What one product states of each fact. Its name and columns outrank its category."""

    def __init__(
        self, name: str, facts: Sequence[str], statements: np.ndarray, category: int
    ) -> None:
        self.name = name
        self.own: dict[str, set[int]] = defaultdict(set)
        self.shelf: dict[str, set[int]] = defaultdict(set)
        for row in statements.tolist():
            if not row[IMPLIED]:
                where = self.shelf if row[SOURCE] == category else self.own
                where[facts[row[FACT]]].add(row[VALUE])

    def __call__(self, *facts: str) -> frozenset[int]:
        """The values of the first of these facts that it states."""
        stated = (self.own.get(fact) or self.shelf.get(fact) for fact in facts)
        return frozenset(next(filter(None, stated), ()))


class TraitReader:
    """Reads the built-in traits, and a user's own facts and columns as more that must stay."""

    def __init__(self, vocabulary: Vocabulary, more: Sequence[str] = ()) -> None:
        vocabulary = _narrowed(vocabulary, more)
        for name, part in _vocabularies():
            vocabulary = vocabulary.extended(part, name)
        self.columns = [name for name in more if name not in vocabulary.facts]
        by_column = {f"column_{at}": {"columns": [name]} for at, name in enumerate(self.columns)}
        self._more = dict(zip(self.columns, by_column, strict=True))
        self._more = {name: self._more.get(name, name) for name in more}
        self._reader = FactReader(vocabulary.extended(by_column, "replacement.must_stay"))
        self._category = self._reader.columns.index("category") + 1
        self._drug_endings = tuple(vocabulary.lists["drug_endings"])
        self._code = cache(self._reader.code)
        for fact in TOLD:  # now, so that no query has to
            self.values(fact)

        labels = [self._reader.label(it) if it in vocabulary.facts else it for it in self._more]
        self.traits = (*MUST_STAY, *TOLD, *labels)  # their names for people
        keys = (*MUST_STAY, *TOLD, *(f"own {name}" for name in self._more))
        self._places = {key: place for place, key in enumerate(keys)}
        self.must_stay = (1 << len(keys)) - 1 & ~self.mask(*TOLD)

    def mask(self, *traits: str) -> int:
        """The bits of some built-in traits, as in the masks of `compare_traits`."""
        return sum(1 << self._places[name] for name in traits)

    def values(self, trait: str) -> dict[int, str]:
        """The values of one of `TOLD` by their codes, in the vocabulary's order."""
        words = self._reader.facts[trait.replace(" ", "_")].words
        return {self._code(value): value for value in words if "#" not in value}

    def read(self, products: pl.DataFrame) -> Ragged:
        """The traits of each product."""
        wanted = {"brand", *self._reader.columns}.intersection(products.columns)
        columns = {name: products[name].to_list() for name in wanted}
        names = products["name"].to_list()
        facts = self._reader.read(names, columns)
        eaten = are_eaten(products["category"])
        brands = columns["brand"]
        rows: list[tuple[int, int, bool]] = []
        offsets = np.zeros(len(products) + 1, np.int64)
        for row, brand in enumerate(brands):
            statements = facts.statements.row(row)
            if len(statements):
                said = _Said(names[row] or "", self._reader.names, statements, self._category)
                unknown = self._unknown_words(facts, row, brand) if _is_medicine(said) else None
                traits = (it for it in self._traits(said, unknown, eaten[row]) if it.values)
                rows += [(self._places[name], _code_of(its), usual) for name, its, usual in traits]
            offsets[row + 1] = len(rows)
        return Ragged.from_offsets(offsets, np.array(rows, np.int32).reshape(-1, 3))

    def _traits(self, said: _Said, unknown: dict[str, bool] | None, eaten: bool) -> Iterator[Trait]:
        is_for_pets = bool(said("pet") or said.shelf.get("pet_shelf"))
        if is_for_pets:
            yield Trait("pet product", _YES)
            yield Trait("species", said("species"), is_usual=True)
            yield Trait("life stage", said("life_stage"))
            yield Trait("size", said("size"))
        elif eaten and _is_formula(said):
            yield from self._of_formula(said)
            unknown = None
        elif unknown is None and eaten and _is_baby_food(said):
            yield from self._of_baby_food(said)
        if unknown is not None:
            yield from self._of_medicine(said, unknown)
        elif not is_for_pets:
            yield from _of_things_that_fit(said)
            yield Trait("age", frozenset(said.own["age"]))
            for fact in ("heat", "fat") if eaten else ("wearer", "colour", "size"):
                yield Trait(fact, said(fact))
        for name, fact in self._more.items():
            yield Trait(f"own {name}", said(fact), is_usual=True)

    def _of_formula(self, said: _Said) -> Iterator[Trait]:
        stage = said("stage", "stage_number", "stage_name")
        yield Trait("infant formula", _YES)
        yield Trait("stage", stage, is_usual=stage == {self._code("1")})
        yield Trait("special kind of formula", said("formula_kind"))

    def _of_baby_food(self, said: _Said) -> Iterator[Trait]:
        """A source that names no age may be for the youngest, who can choke on later foods."""
        months = _NONE if said("stage") else said("months")
        stage = _NONE if months else said("stage", "stage_name")
        yield Trait("baby food", _YES, is_usual=True)
        yield Trait("stage", stage, is_usual=stage <= set(map(self._code, _FIRST_STAGES)))
        yield Trait("age in months or years", months, months <= set(map(self._code, _FIRST_MONTHS)))

    def _of_medicine(self, said: _Said, unknown: dict[str, bool]) -> Iterator[Trait]:
        """Where no ingredient or purpose is known, the rest of the name has to be the same."""
        likely = {word for word, is_likely in unknown.items() if is_likely}
        active = said("drug") | said("supplement") | _codes(likely)
        identity = (
            active
            or frozenset(said.own["treats"])
            or (_NONE if said("combination") else _codes(unknown))
        )
        yield Trait("medicine", _YES)
        identity |= said("combination") | said("route")
        yield Trait("active ingredient", identity or _codes([normalise(said.name)]))
        is_drug = bool(said("drug", "combination") or said.own["treats"])
        yield Trait("dose", said("dose", "percentage", "strength"), is_usual=not is_drug)
        ages = said("age") if said.own["age"] or len(said("age")) == 1 else _NONE
        ages = ages or (frozenset([self._code("child")]) if said("age") else _NONE)
        yield Trait("age group", ages, is_usual=ages == {self._code("adult")})
        yield Trait("age in months or years", said("months"), is_usual=bool(ages))

    def _unknown_words(self, facts: Facts, row: int, brand: str | None) -> dict[str, bool]:
        """The words that no fact or brand explains, and whether each looks like an ingredient."""
        text, statements, tokens = facts.texts.row(row), facts.statements.row(row), token_table()
        tokens = tokens[: split_tokens(text, tokens)]
        named = statements[statements[:, SOURCE] == 0].tolist()
        known = {at for each in named for at in range(each[FIRST], each[FIRST] + each[WORDS])}
        dose = self._reader.names.index("dose")
        before_dose = {each[FIRST] - 1 for each in named if each[FACT] == dose}
        has_ingredient = any(self._reader.names[each[FACT]] in _INGREDIENTS for each in named)
        of_brand, unknown = normalise(brand).split(), {}
        for at, token in enumerate(tokens.tolist()):
            word = text[token[START] : token[END]].tobytes().decode()
            is_word = not token[NUMERIC] and token[END] - token[START] >= _SHORTEST_NAME
            if is_word and at not in known and word not in of_brand:
                is_dosed = at in before_dose and not has_ingredient
                unknown[word.removesuffix("s")] = is_dosed or word.endswith(self._drug_endings)
        return unknown


_YES: frozenset[int] = frozenset([1])
_NONE: frozenset[int] = frozenset()
_FIRST_STAGES = ("1", "2")
_FIRST_MONTHS = ("4 months", "5 months", "6 months")
_INGREDIENTS = ("drug", "supplement")


def _is_medicine(said: _Said) -> bool:
    if said("medicine", "drug") or said.shelf.get("medicine_shelf"):
        return True
    if said.shelf["pharmacy"] and (said("dosage_form", "dose") or said.shelf["treats"]):
        return True
    return bool(said("dosage_form") and said("supplement", "dose") and not said("coffee"))


def _is_formula(said: _Said) -> bool:
    """By its name, or by a shelf that holds nothing else."""
    if said.own["formula"]:
        return True
    is_for_babies = bool(said("baby"))
    if said.own["formula_word"]:
        return is_for_babies and not said("medicine", "nappy")
    is_shelved = said.shelf["formula"] or (said.shelf["formula_word"] and is_for_babies)
    return bool(is_shelved and not said("not_formula", "baby_food"))


def _is_baby_food(said: _Said) -> bool:
    return bool(
        said("baby_food") or (said("baby") and said("stage", "months") and not said("nappy"))
    )


def _of_things_that_fit(said: _Said) -> Iterator[Trait]:
    if said("nappy"):
        yield Trait(
            "nappy size", said("nappy_size", "size", "stage_number", "nappy_name"), is_usual=True
        )
    if said("battery", "battery_brand"):
        size = said("battery_size", "voltage")
        if not size and (said("battery_brand") or (said.own["battery"] and said.shelf["battery"])):
            size = _codes(_MODEL_CODE.findall(said.name.lower())) or frozenset([UNSTATED])
        yield Trait("battery size", size)
    if said("bulb"):
        yield Trait("bulb cap", said("bulb_cap"))
        yield Trait("wattage", said("wattage"))
    yield Trait("pod system", said("pod_system") or (said("pod") if said("coffee") else _NONE))


def _codes(words: Iterable[str]) -> frozenset[int]:
    return frozenset(zlib.crc32(word.encode()) >> 1 for word in words)


def _code_of(values: frozenset[int]) -> int:
    """A single value keeps its own code."""
    return sum(values) & 0x7FFFFFFF


def _narrowed(vocabulary: Vocabulary, more: Sequence[str]) -> Vocabulary:
    """Without the facts that no trait reads, since one reader holds only so many."""
    wanted = {*TOLD, *more}.union(*(part for _, part in _vocabularies()))
    wanted |= {vocabulary.facts[name].only_with for name in wanted & vocabulary.facts.keys()}
    facts = {name: fact for name, fact in vocabulary.facts.items() if name in wanted}
    return vocabulary.model_copy(update={"facts": facts})


@cache
def _vocabularies() -> list[tuple[str, dict]]:
    folder = files("recsys.facts") / "vocabularies" / "must_stay"
    paths = sorted(folder.iterdir(), key=lambda path: (path.name != "facts.toml", path.name))
    return [(path.name, tomllib.loads(path.read_text("utf-8"))) for path in paths]


@kernel
def compare_traits(source: np.ndarray, candidate: np.ndarray) -> tuple[int, int, int, int]:
    """Masks of the traits that differ, that only the source has, and that only the candidate has.

    The last two part those of the candidate into the unusual and the usual.
    """
    differing = lost = unusual = usual = 0
    for at in range(len(source)):
        lost |= 1 << source[at, TRAIT]
    stated = lost
    for theirs in range(len(candidate)):
        bit = 1 << candidate[theirs, TRAIT]
        lost &= ~bit
        if not stated & bit:
            usual |= bit if candidate[theirs, USUAL] else 0
            unusual |= 0 if candidate[theirs, USUAL] else bit
        for ours in range(len(source)):
            is_same_trait = source[ours, TRAIT] == candidate[theirs, TRAIT]
            differing |= (
                bit if is_same_trait and source[ours, CODE] != candidate[theirs, CODE] else 0
            )
    return differing, lost, unusual, usual
