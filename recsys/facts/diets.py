"""What a product claims about diet, read from its tags, its name and its category."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from operator import and_, or_

import numpy as np
import polars as pl

from recsys.errors import ConfigError, choices
from recsys.facts import diet_words
from recsys.facts.alcohol import Shelf, is_alcoholic, says_zero_alcohol, shelf_of
from recsys.facts.diet_phrases import Phrases, any_of, plain, plain_texts
from recsys.facts.diet_words import DEFAULT_IMPLICATIONS, DEFAULT_NEEDS

__all__ = ["DEFAULT_IMPLICATIONS", "DEFAULT_NEEDS", "DietFacts", "Diets", "NeedError"]

MAX_NEEDS = 64
_NEED_BITS = (1 << MAX_NEEDS) - 1
# Read along with the needs, whichever of those are configured.
_ORGANIC = 1 << MAX_NEEDS
_NO_ALCOHOL = 2 << MAX_NEEDS

_ALLERGEN = "|".join(diet_words.ALLERGENS)
_ITEM = "|".join(diet_words.ALLERGENS + diet_words.INGREDIENTS)
_AND = r" (?:, )?(?:and|or|und|en|et|ni|y|e) "
# "Milk, Lactose Free" is milk: only a word that is never the product opens a list by a comma.
_LIST_THEN_FREE = re.compile(
    rf"((?:\b(?:{_ALLERGEN}) (?:, )?(?:(?:{_ITEM}) , )*)?"
    rf"(?:\b(?:{_ITEM}){_AND})*\b(?:{_ITEM})) ?(free|frei|vrij)\b"
)
_FREE_THEN_LIST = re.compile(
    rf"\b(free from|free of|without|frei von|ohne|sans|sin|senza|zonder)"
    rf" ((?:{_ITEM})(?:(?:{_AND}| , )(?:{_ITEM}))+)\b"
)
_FALSE_FREE = re.compile(rf"\bfree (?:{'|'.join(diet_words.NOT_AFTER_FREE)})\b")
_FLAVOUR_THEN_FREE_FROM = re.compile(rf"\b({'|'.join(diet_words.INGREDIENTS)}) (?=free from\b)")
_PICKLE_STYLE = re.compile(r"\bkosher(?=(?: \w+){0,2} (?:dills?|pickles?)\b)")
_MAY_HOLD_A_LIST = re.compile("fre[ei]|vrij|without|ohne|sans|sin|senza|zonder")
_DENIED_TAG = re.compile(rf"(.+?) (?:{'|'.join(diet_words.DENIALS)})")
_FIZZY = any_of(diet_words.FIZZY_DRINKS)
_DIET_DRINK = re.compile(r"\bdiet\b|\bzero\b(?! caffeine)")


class NeedError(ConfigError, ValueError):
    """A dietary need is unknown, or the list of them is wrong."""


@dataclass(frozen=True)
class DietFacts:
    """One entry per product. Bit `i` of a mask stands for `Diets.names[i]`."""

    stated: np.ndarray  # uint64: the needs that it claims, which a substitute must satisfy
    satisfied: np.ndarray  # uint64: those, and the ones that they imply
    alcoholic: np.ndarray
    organic: np.ndarray


class Diets:
    """A list of dietary needs. A need's name is always one of its spellings."""

    def __init__(
        self,
        needs: Mapping[str, Sequence[str]] = DEFAULT_NEEDS,
        implications: Mapping[str, Sequence[str]] = DEFAULT_IMPLICATIONS,
    ) -> None:
        if len(needs) > MAX_NEEDS:
            raise NeedError(f"There are {len(needs)} dietary needs; the most is {MAX_NEEDS}.")
        self.names = tuple(needs)
        spellings = {1 << bit: (name, *needs[name]) for bit, name in enumerate(needs)}
        self._bit_of_name = dict(zip(needs, spellings, strict=True))
        self._phrases = Phrases(
            {
                **spellings,
                _ORGANIC: diet_words.ORGANIC,
                _NO_ALCOHOL: DEFAULT_NEEDS["alcohol-free"],
                0: diet_words.NOT_CLAIMS,
            }
        )
        self._implications = [
            (self._configured([need]), self._configured(implied))
            for need, implied in implications.items()
        ]

    def bits(self, names: Iterable[str]) -> int:
        """The mask of these needs, in any of their spellings."""
        return reduce(or_, (self._bit_of_name.get(name) or self._spelt(name) for name in names), 0)

    def read(self, products: pl.DataFrame) -> DietFacts:
        """Read `name`, and `tags` (a list) and `category` (`A > B`) where the frame has them."""
        absent = [column for column in ("tags", "category") if column not in products.columns]
        texts = products.with_columns(pl.lit(None).alias(column) for column in absent).select(
            plain(pl.col("name").cast(pl.String)),
            plain(pl.col("tags").cast(pl.List(pl.String)).list.join("|")),
            plain(pl.col("category").cast(pl.String)),
        )
        # Products share their tags and categories, so each of those is read once.
        in_tags, in_category = cache(self._in_tags), cache(self._in_category)
        satisfied_by = cache(self._satisfied)
        rows = []
        for name, tags, category in texts.iter_rows():
            shelf = shelf_of(category)
            named, denied = self._in_name(name, category, shelf)
            tagged, denied_by_tag = in_tags(tags)
            denied |= denied_by_tag
            stated = (named | tagged | in_category(category)) & ~denied
            alcoholic = is_alcoholic(name, tags, shelf, bool(stated & _NO_ALCOHOL))
            needs = stated & _NEED_BITS
            satisfied = satisfied_by(needs) & ~denied
            if alcoholic:
                satisfied &= ~self._bit_of_name.get("alcohol-free", 0)
            rows.append((needs & satisfied, satisfied, alcoholic, stated & _ORGANIC != 0))
        columns = np.array(rows, dtype=np.uint64).reshape(-1, 4).T.copy()
        return DietFacts(columns[0], columns[1], columns[2] != 0, columns[3] != 0)

    def _spelt(self, name: str) -> int:
        words = plain_texts([name])[0].split()
        whole = (each for each in self._phrases.find(words) if each.end - each.start == len(words))
        if bits := reduce(or_, (each.meaning for each in whole), 0) & _NEED_BITS:
            return bits
        raise NeedError(f"Unknown dietary need {name!r}. {choices(name, self.names)}")

    def _configured(self, names: Iterable[str]) -> int:
        """The default implications still hold for a list that leaves out some default needs."""
        return self.bits(name for name in names if name in self.names or name not in DEFAULT_NEEDS)

    def _satisfied(self, stated: int) -> int:
        wider = reduce(or_, (more for need, more in self._implications if stated & need), stated)
        return stated if wider == stated else self._satisfied(wider)

    def _in_text(self, text: str) -> tuple[int, int]:
        """The claims that plain text makes, and those that it denies."""
        words = _spell_out(text).split()
        made = denied = 0
        negated_at: set[int] = set()  # a negation carries on: "not vegan or vegetarian"
        for bit, start, end in self._phrases.find(words):
            if start in negated_at or _is_negated(words[:start]):
                denied |= bit
                if words[end : end + 1] in (["or"], ["nor"]):
                    negated_at.add(end + 1)
            else:
                made |= bit
        return made, denied

    def _in_name(self, name: str, category: str, shelf: Shelf) -> tuple[int, int]:
        name = _PICKLE_STYLE.sub("", name)
        if shelf is Shelf.GOODS:
            name = _without_codes(name)
        elif says_zero_alcohol(name, shelf):
            name += " , alcohol free"
        elif ("diet" in name or "zero" in name) and _is_diet_soda(name, category, shelf):
            name += " , sugar free"
        return self._in_text(name)

    def _in_tags(self, tags: str) -> tuple[int, int]:
        made = denied = 0
        for tag in map(str.strip, tags.split("|")):
            if refusal := _DENIED_TAG.fullmatch(tag):
                denied |= self._in_text(refusal[1])[0]
            else:
                claim = "alcohol free" if says_zero_alcohol(tag, Shelf.UNKNOWN) else tag
                claims, denials = self._in_text(claim)
                made, denied = made | claims, denied | denials
        return made, denied

    def _in_category(self, category: str) -> int:
        if shelf_of(category) is Shelf.GOODS:
            category = _without_codes(category)
        return reduce(or_, map(self._in_level, category.split(">")))

    def _in_level(self, level: str) -> int:
        """A shelf of several kinds ("Vegan & Vegetarian") claims only what is true of them all."""
        parts = [part.split() for part in re.split(f"{_AND}| , ", level)]
        first = self._phrases.find(parts[0])
        describes_a_noun = bool(first) and first[-1].end < len(parts[0])  # Vegan Pies & Pasties
        if not describes_a_noun and not all(map(self._phrases.find, parts[1:] + parts[:1])):
            return 0
        made = self._in_text(level)[0]
        kinds = [1 << bit for bit in range(len(self.names)) if made >> bit & 1]
        return made & (reduce(and_, map(self._satisfied, kinds), _NEED_BITS) | ~_NEED_BITS)


def _spell_out(text: str) -> str:
    """Repeat what a list shares: "gluten and dairy free" is "gluten free, dairy free"."""
    if not _MAY_HOLD_A_LIST.search(text):
        return text
    text = _FALSE_FREE.sub(",", text)
    text = _FLAVOUR_THEN_FREE_FROM.sub(r"\1 , ", text)
    text = _LIST_THEN_FREE.sub(lambda found: _each(found[1], f"{{}} {found[2]}"), text)
    return _FREE_THEN_LIST.sub(lambda found: _each(found[2], f"{found[1]} {{}}"), text)


@lru_cache(maxsize=4096)
def _each(items: str, form: str) -> str:
    return " or ".join(map(form.format, re.findall(rf"\b(?:{_ITEM})\b", items)))


def _is_negated(before: list[str]) -> bool:
    for word in reversed(before):
        if word not in diet_words.AFTER_NEGATION:
            return word in diet_words.NEGATIONS
    return False


def _is_diet_soda(name: str, category: str, shelf: Shelf) -> bool:
    """On a fizzy drink, "diet" and "zero" are how sugar-free is spelt."""
    if shelf not in (Shelf.SOFT_DRINK, Shelf.UNKNOWN):
        return False
    return bool(_DIET_DRINK.search(name) and _FIZZY.search(f"{name} {category}"))


def _without_codes(text: str) -> str:
    """On a camera or a detergent, "GF" and "bio" say nothing of diet."""
    return re.sub(r"\b(?:gf|bio)\b", "", text)
