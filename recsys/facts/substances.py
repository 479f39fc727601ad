"""The allergens and meats that a plain text names, as masks."""

from collections.abc import Iterable
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from recsys.facts import diet_words
from recsys.facts.diet_phrases import Found, Phrases, plain_words

# The EU's 14, and wheat, which makes the US's 9.
ALLERGEN_NAMES = (
    *("gluten", "wheat", "milk", "eggs", "soy", "peanuts", "tree-nuts", "sesame"),
    *("fish", "crustaceans", "molluscs", "celery", "mustard", "lupin", "sulphites"),
)
# "barley" stands for rye too. The last three are only evidence about the others, or about diets.
NAMES = (*ALLERGEN_NAMES, "pork", "barley", "oats", "meat")


def substance_mask(*names: str) -> int:
    """The mask of these substances."""
    return sum(1 << NAMES.index(name) for name in set(names))


ALLERGENS = substance_mask(*ALLERGEN_NAMES)
PORK = substance_mask("pork")
FLESH = substance_mask("fish", "crustaceans", "molluscs", "pork", "meat")
ANIMAL = FLESH | substance_mask("milk", "eggs")
_REACH_IN_A_NAME = 2  # words between "turkey" and "sausage"


def substance_names(mask: int) -> list[str]:
    """The allergens and pork in a mask, in words for people."""
    kept = mask & (ALLERGENS | PORK)
    return [name.replace("-", " ") for bit, name in enumerate(NAMES) if kept >> bit & 1]


class Role(Enum):
    """What a phrase does. The first six are tables of the vocabulary."""

    CONTAINS = auto()
    LISTED = auto()
    IMITATED = auto()
    DISHES = auto()
    PERHAPS = auto()
    INSTEAD = auto()
    IMITATION = auto()  # "vegan" in "vegan tuna"
    LOOK_ALIKE = auto()
    ABSENT = auto()
    WARNING = auto()


_TABLES = (Role.CONTAINS, Role.LISTED, Role.IMITATED, Role.DISHES, Role.PERHAPS, Role.INSTEAD)
_Found = Found[tuple[Role, int]]


class Mentions(NamedTuple):
    """The substances of one text, by how surely it shows them."""

    certain: int = 0
    imitable: int = 0  # "cheese", which a vegan product may be called too
    usual: int = 0  # "pesto"
    possible: int = 0  # in a warning of traces, or in "trail mix"
    replaced: int = 0  # those that the text names a stand-in for, anywhere: "coconut"
    is_understood: bool = True  # every word has a known meaning; only for lists


@cache
def _phrases() -> Phrases[tuple[Role, int]]:
    phrases = {
        (role, substance_mask(name)): diet_words.words(role.name.lower(), name)
        for role in _TABLES
        for name in diet_words.keys(role.name.lower())
    }
    # "0%" and "zero" say that something is absent only in a claim.
    absent = [each for each in diet_words.words("grammar", "absent_before") if each[0] != "0"]
    absent += [f"{no} added" for no in ("no", "without")]
    phrases[Role.ABSENT, 0] = absent
    phrases[Role.WARNING, 0] = diet_words.words("grammar", "warnings")
    phrases[Role.IMITATION, ANIMAL] = diet_words.words("labels", "imitations")
    phrases[Role.LOOK_ALIKE, 0] = diet_words.words("look_alikes", "words")
    return Phrases(phrases)


class _Grammar:
    def __init__(self) -> None:
        self.free = tuple(plain_words("grammar", "absent_after"))
        self.free_then = plain_words("grammar", "free_then") - {"for"}
        self.not_after_free = plain_words("grammar", "not_after_free")
        self.joins = plain_words("grammar", "and")
        self.of = plain_words("grammar", "of")
        self.breaks = self.joins | plain_words("grammar", "with") | {",", "|"}
        self.contains = plain_words("grammar", "contains")
        filler = plain_words("declarations", "filler") | self.breaks | self.of | self.contains
        self.filler = {word for phrase in filler for word in phrase.split()}


_grammar = cache(_Grammar)


def mentions(text: str, *, is_list: bool = False) -> Mentions:
    """Read a name or a tag, or a list of ingredients or allergens. `|` ends a sentence."""
    words = text.split()
    found = _phrases().find(words)
    if not found and not is_list:
        return Mentions()
    masks = dict.fromkeys(Role, 0)
    warned_from = absent_at = -1
    for at, each in enumerate(found):
        (role, mask), start, end = each
        if warned_from >= 0 and "|" in words[warned_from:start]:
            warned_from = -1
        if role is Role.WARNING:
            warned_from = end
        elif role is Role.ABSENT:
            absent_at = end
        elif role in (Role.INSTEAD, Role.IMITATION):
            masks[Role.INSTEAD] |= mask
        elif _is_absent(words, each, absent_at):
            absent_at = end if start == absent_at or words[start - 1] in _grammar().joins else -1
        elif role is not Role.LISTED or is_list:
            role = _role_here(words, found, at, is_list)
            is_warned = warned_from >= 0 and role is not Role.LOOK_ALIKE
            masks[Role.PERHAPS if is_warned else role] |= mask
    return Mentions(
        masks[Role.CONTAINS] | masks[Role.LISTED],
        masks[Role.IMITATED],
        masks[Role.DISHES],
        masks[Role.PERHAPS],
        masks[Role.INSTEAD],
        not is_list or _is_understood(words, found),
    )


def _is_absent(words: list[str], found: _Found, absent_at: int) -> bool:
    """As in "no nuts or eggs", "almond free" and "nussfrei". "Milk free of lactose" is milk."""
    grammar, (_, start, end) = _grammar(), found
    is_joined = start == absent_at + 1 and words[start - 1] in grammar.joins
    if absent_at >= 0 and (start == absent_at or is_joined or end == absent_at):
        return True
    following, then = (*words[end : end + 2], "", "")[:2]
    if following in grammar.free:
        return then not in grammar.free_then and then not in grammar.not_after_free
    return words[end - 1].endswith(grammar.free)


def _role_here(words: list[str], found: list[_Found], at: int, is_list: bool) -> Role:
    """A phrase's role among its neighbours: "oat milk" shows no milk, "vegan tuna" no sure fish."""
    role = found[at].meaning[0]
    if role in (Role.IMITATED, Role.DISHES) and _is_led_by(Role.INSTEAD, words, found, at, is_list):
        return Role.LOOK_ALIKE
    if not is_list and _is_led_by(Role.IMITATION, words, found, at, is_list):
        return Role.PERHAPS if role is Role.CONTAINS else Role.LOOK_ALIKE
    return role


def _is_led_by(role: Role, words: list[str], found: list[_Found], at: int, is_list: bool) -> bool:
    """By a word just before it, or after it and "of": "lait de coco"."""
    grammar, ((_, mask), start, end) = _grammar(), found[at]
    reach = 0 if is_list else _REACH_IN_A_NAME
    for other in range(max(at - 12, 0), min(at + 12, len(found))):
        (its_role, its_mask), its_start, its_end = found[other]
        if its_role is not role or not its_mask & mask:
            continue
        if other < at or its_start == start:
            between = words[its_end:start]
            if len(between) <= reach and grammar.breaks.isdisjoint(between):
                return True
        elif its_start == end + 1 and words[end] in grammar.of:
            return True
    return False


def _is_understood(words: list[str], found: Iterable[_Found]) -> bool:
    read = {
        at
        for (role, _), start, end in found
        if role is not Role.INSTEAD
        for at in range(start, end)
    }
    filler = _grammar().filler
    return all(at in read or word in filler for at, word in enumerate(words))
