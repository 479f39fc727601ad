"""Whether a product is an alcoholic drink, from its plain name and category.

Both mistakes do harm: a missed beer may replace a cola, and a vodka sauce taken for a drink may be
replaced by one. So a name counts where it could be a drink's, and a shelf where the name is mute.
"""

import re
from enum import Enum, IntEnum, auto
from functools import cache, lru_cache

from recsys.facts import diet_words
from recsys.facts.claims import spellings_of
from recsys.facts.diet_phrases import Found, Phrases, any_of, plain_words

_MOST_IN_ALCOHOL_FREE = 0.5  # per cent by volume
_MOST_FLAVOUR_WORDS = 3
_NUMBER = r"(?<![\d.,])(\d+(?:[.,]\d+)?)"
_STRENGTH = re.compile(
    rf"{_NUMBER} % (?:abv|alc|vol|alcohol|alk)\b|\b(?:abv|alc) (?:and vol )?{_NUMBER}"
)
_ZERO = re.compile(
    r"(?<!\S)(0[.,]00?(?: %)?|0 %)(?!\S)"
    r"(?! %| (?:fat|sugars?|added|carbs?|gluten|artificial|juice|mg|oz|fl|ml|l|g|kg|mm)\b)"
)
_BARE_STRENGTH = re.compile(r"(?<!\S)[1-9](?:[.,]\d)? %(?! (?:juice|fruit))")
_TAG = re.compile(r"(?:^|\| )(?:contains |en )?alcohol(?:ic)?(?: true| yes)?(?:$| \|)")
_SEVERAL = re.compile(" and | , ")


class Alcohol(IntEnum):
    """Whether a product is an alcoholic drink. A substitute's level is at most its source's."""

    NO = 0
    PERHAPS = 1  # a soft drink's name on a shelf of alcohol: a ginger beer there may be a hard one
    SURELY = 2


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
    def drinks(key: str) -> list[str]:
        return diet_words.words("drinks", key)

    return Phrases(
        {
            Shelf.STRONG_DRINK: drinks("strong"),
            Shelf.DRINK: drinks("alcohol"),
            Shelf.SOFT_DRINK: drinks("soft") + drinks("mixers") + spellings_of("alcohol-free"),
            Shelf.FLAVOUR: drinks("flavours"),
            Shelf.FOOD: drinks("foods"),
            Shelf.GOODS: drinks("goods"),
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
        level = any_of("drinks", "sometimes").sub("", level)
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
        is_soft = any_of("drinks", "mixers").search(level)
        return Shelf.SOFT_DRINK if is_soft else parent  # "Wine > Dessert" is wine
    if not others or (others == {Shelf.FLAVOUR} and _names_a_drink(level, Shelf.UNKNOWN)):
        return Shelf.DRINK
    if _SEVERAL.search(level) and (others != named or any_of("drinks", "groceries").search(level)):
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


def alcohol_in(name: str, tags: str, shelf: Shelf, claims_none: bool) -> Alcohol:
    """A stated strength outweighs a claim to have no alcohol, which outweighs the rest."""
    if shelf is Shelf.GOODS:
        return Alcohol.NO
    if _strength(f"{name} | {tags}") > _MOST_IN_ALCOHOL_FREE:
        is_drunk = shelf is Shelf.DRINK or Shelf.GOODS not in _named(name)
        return Alcohol.SURELY if is_drunk else Alcohol.NO
    if claims_none:
        return Alcohol.NO
    if _TAG.search(tags) or _is_hardened(name) or _names_a_drink(name, shelf):
        return Alcohol.SURELY
    if _BARE_STRENGTH.search(name) and _could_be_brewed(name):
        return Alcohol.SURELY
    if shelf is not Shelf.DRINK:
        return Alcohol.NO
    named = _named(name)
    is_soft = Shelf.SOFT_DRINK in named and not named & _ALCOHOL and not _BARE_STRENGTH.search(name)
    return Alcohol.PERHAPS if is_soft else Alcohol.SURELY


def _could_be_brewed(name: str) -> bool:
    """As an apple cider or a ginger beer may be, and a cider vinegar is not."""
    has_the_word = any_of("drinks", "alcohol").search(name)
    return bool(has_the_word) and not _named(name) & {Shelf.FOOD, Shelf.GOODS}


def _is_hardened(name: str) -> bool:
    """As in "Hard Cloudy Lemonade". Hard lemonade candy is no drink."""
    if not (hard := any_of("drinks", "hard").search(name)):
        return False
    named = _phrases().find(name[hard.end() :].split())
    is_soft = [each.meaning is Shelf.SOFT_DRINK for each in named]
    return bool(named) and is_soft[-1] and named[-1].start <= _MOST_FLAVOUR_WORDS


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
        ingredient_follows = "," in between or plain_words("grammar", "with").intersection(between)
        if mixed_drink or juice_and_cider or ingredient_follows:
            break
        head = following
    return head
