"""Whether a product is an alcoholic drink, from its plain name and category.

Both mistakes do harm: a missed beer may replace a cola, and a vodka sauce taken for a drink may be
replaced by one. So the category is trusted first, and the name only where it could be a drink's.
"""

import re
from enum import Enum, auto
from functools import cache, lru_cache

from recsys.facts import diet_words
from recsys.facts.diet_phrases import Found, Phrases, any_of

_MOST_IN_ALCOHOL_FREE = 0.5  # per cent by volume
_NUMBER = r"(?<![\d.,])(\d+(?:[.,]\d+)?)"
_STRENGTH = re.compile(
    rf"{_NUMBER} % (?:abv|alc|vol|alcohol|alk)\b|\b(?:abv|alc) (?:and vol )?{_NUMBER}"
)
_ZERO = re.compile(
    r"(?<!\S)(0[.,]00?(?: %)?|0 %)(?!\S)"
    r"(?! %| (?:fat|sugars?|added|carbs?|gluten|artificial|juice|mg|oz|fl|ml|l|g|kg|mm)\b)"
)
_TAG = re.compile(r"(?:^|\| )(?:contains |en )?alcohol(?:ic)?(?: true| yes)?(?:$| \|)")
_SEVERAL = re.compile(" and | , ")
_SOMETIMES_DRINKS = any_of(diet_words.SOMETIMES_DRINKS)
_MIXERS = any_of(diet_words.MIXERS)
_GROCERIES = any_of(diet_words.GROCERIES)
_INGREDIENT_FOLLOWS = frozenset({",", "with", "in", "alla", "al", "au", "mit", "con", "for"})


class Shelf(Enum):
    """What a word names, or what a category holds."""

    STRONG_DRINK = auto()
    DRINK = auto()
    SOFT_DRINK = auto()
    FLAVOUR = auto()
    FOOD = auto()
    GOODS = auto()
    UNKNOWN = auto()


_ALCOHOL = frozenset({Shelf.STRONG_DRINK, Shelf.DRINK})


@cache
def _phrases() -> Phrases[Shelf]:
    return Phrases(
        {
            Shelf.STRONG_DRINK: diet_words.STRONG_DRINKS,
            Shelf.DRINK: diet_words.DRINKS,
            Shelf.SOFT_DRINK: (*diet_words.SOFT_DRINKS, *diet_words.DEFAULT_NEEDS["alcohol-free"]),
            Shelf.FLAVOUR: diet_words.FLAVOURS,
            Shelf.FOOD: diet_words.FOODS,
            Shelf.GOODS: diet_words.GOODS,
        }
    )


@lru_cache(maxsize=65_536)
def shelf_of(category: str) -> Shelf:
    """What the deepest level that says anything says; DRINK for any alcohol."""
    shelf = Shelf.UNKNOWN
    for level in category.split(">"):
        shelf = _within(shelf, level)
    return shelf


def _within(parent: Shelf, level: str) -> Shelf:
    if parent is Shelf.GOODS:
        return parent  # "Books > Wine"
    if parent in (Shelf.FOOD, Shelf.SOFT_DRINK):
        level = _SOMETIMES_DRINKS.sub("", level)
    named = _named(level)
    others = named - _ALCOHOL
    if not named:
        return parent
    if parent is Shelf.DRINK:
        if Shelf.GOODS in named:
            return Shelf.GOODS
        if named & _ALCOHOL:
            return parent
        if Shelf.FOOD in named:
            return Shelf.FOOD
        return Shelf.SOFT_DRINK if _MIXERS.search(level) else parent  # "Wine > Dessert" is wine
    if not others or (others == {Shelf.FLAVOUR} and _names_a_drink(level, Shelf.UNKNOWN)):
        return Shelf.DRINK
    if _SEVERAL.search(level) and (others != named or _GROCERIES.search(level)):
        return Shelf.UNKNOWN  # "Beer & Snacks", "Food & Household"
    if Shelf.GOODS in named:
        return Shelf.GOODS
    if others != named:
        return Shelf.UNKNOWN  # "Wine Vinegar": the name will tell
    return Shelf.SOFT_DRINK if Shelf.SOFT_DRINK in named else Shelf.FOOD


def says_zero_alcohol(name: str, shelf: Shelf) -> bool:
    """Any drink says so by "0.0%"; one that usually has alcohol also by "0.0" or "0%"."""
    if "0" not in name or not (zero := _ZERO.search(name)):
        return False
    if shelf is Shelf.DRINK or _names_a_drink(name, shelf):
        return True
    could_be_a_drink = shelf in (Shelf.SOFT_DRINK, Shelf.UNKNOWN) and Shelf.FOOD not in _named(name)
    return could_be_a_drink and zero[1] != "0 %" and zero[1].endswith("%")


def is_alcoholic(name: str, tags: str, shelf: Shelf, claims_none: bool) -> bool:
    """A stated strength outweighs a claim to have no alcohol, which outweighs the rest."""
    if shelf is Shelf.GOODS:
        return False
    if _strength(f"{name} | {tags}") > _MOST_IN_ALCOHOL_FREE:
        return shelf is Shelf.DRINK or Shelf.GOODS not in _named(name)
    if claims_none:
        return False
    return shelf is Shelf.DRINK or bool(_TAG.search(tags)) or _names_a_drink(name, shelf)


def _strength(text: str) -> float:
    if "%" not in text and "abv" not in text:
        return 0.0
    return max((float((a or b).replace(",", ".")) for a, b in _STRENGTH.findall(text)), default=0.0)


def _named(text: str) -> set[Shelf]:
    return {found.meaning for found in _phrases().find(text.split())}


def _names_a_drink(name: str, shelf: Shelf) -> bool:
    words = name.split()
    found = _phrases().find(words)
    named = {each.meaning for each in found}
    convincing = _ALCOHOL if shelf is Shelf.UNKNOWN else {Shelf.STRONG_DRINK}
    if not named & convincing or named & {Shelf.FOOD, Shelf.GOODS}:
        return False
    head = _head(words, found)
    if shelf is Shelf.FOOD and words[head.end :] and words[head.end].isalpha():
        return False  # among foods, a word that follows is the noun: "Merlot Sorbetto"
    return head.meaning in convincing


def _head(words: list[str], found: list[Found[Shelf]]) -> Found[Shelf]:
    """What the name is of: the last noun before its ingredients. "Truffle with rum" is no rum."""
    head = found[0]
    for following in found[1:]:
        between = words[head.end : following.start]
        mixed_drink = head.meaning in _ALCOHOL and following.meaning is Shelf.SOFT_DRINK
        juice_and_cider = following.meaning is Shelf.DRINK and "and" in between
        if mixed_drink or juice_and_cider or not _INGREDIENT_FOLLOWS.isdisjoint(between):
            break
        head = following
    return head
