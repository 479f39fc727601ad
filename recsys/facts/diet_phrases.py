"""Finding the phrases of `diet_words` in product text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Generic, NamedTuple, TypeVar

import polars as pl

from recsys.facts import diet_words

Meaning = TypeVar("Meaning")

_UNACCENTED = {"ß": "ss", "ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "ı": "i"}
_REMEMBERED_WORDS = 1 << 16


def plain(text: pl.Expr) -> pl.Expr:
    """Lower-case words, numbers and the marks `%,|>`, one space apart. `&+/` become "and"."""
    return (
        text.fill_null("")
        .str.replace_all("[™®©]", " ")
        .str.normalize("NFKD")
        .str.replace_all(r"(\p{Ll})(\p{Lu}\p{Ll})", "$1 $2")  # words that ran together
        .str.to_lowercase()
        .str.replace_all(r"[\u0300-\u036f\u00ad]", "")
        .str.replace_many(_UNACCENTED)
        .str.replace_all(r"\bw/o\b", "without")
        .str.replace_all("[&+/]", " and ")
        .str.replace_all(r"[;()\[\]、،]| [-–—] ", " , ")
        .str.extract_all(r"[0-9]+(?:[.,][0-9]+)?|\p{L}[\p{L}\p{M}0-9]*|[%,|>]")
        .list.join(" ")
    )


def plain_texts(texts: Iterable[str]) -> list[str]:
    frame = pl.DataFrame({"text": list(texts)}, schema={"text": pl.String})
    return frame.select(plain(pl.col("text"))).to_series().to_list()


@cache
def plain_words(table: str, key: str) -> frozenset[str]:
    """A list of the vocabulary, spelt as `plain` text is."""
    return frozenset(plain_texts(diet_words.words(table, key)))


def either(phrases: Iterable[str]) -> str:
    """A pattern for phrases that are already plain, the longest first."""
    return f"(?:{'|'.join(sorted(phrases, key=lambda phrase: (-len(phrase), phrase)))})"


@cache
def any_of(table: str, key: str) -> re.Pattern[str]:
    """A pattern for a list of the vocabulary, as whole words."""
    return re.compile(rf"(?<!\S){either(plain_words(table, key))}(?!\S)")


class Found(NamedTuple, Generic[Meaning]):
    """A phrase at `words[start:end]`."""

    meaning: Meaning
    start: int
    end: int


class _Stem(NamedTuple, Generic[Meaning]):
    letters: str
    may_follow: bool  # other letters of the word
    may_lead: bool
    meaning: Meaning


class Phrases(Generic[Meaning]):
    """Matches from the left, longest phrase first: "root beer" hides "beer".

    A word that is no phrase is searched for stems in the same way: "buchweizen" hides "weizen".
    """

    def __init__(self, phrases: Mapping[Meaning, Sequence[str]]) -> None:
        given = [(spelling, meaning) for meaning, each in phrases.items() for spelling in each]
        self._by_first_word: dict[str, list[tuple[list[str], Meaning]]] = {}
        self._stems: dict[str, list[_Stem[Meaning]]] = {}  # by their first letter
        spellings = plain_texts(written for written, _ in given)
        for (written, meaning), spelling in zip(given, spellings, strict=True):
            if "*" in written and spelling and " " not in spelling:
                stem = _Stem(spelling, written[0] == "*", written[-1] == "*", meaning)
                self._stems.setdefault(spelling[0], []).append(stem)
                continue
            for form in filter(None, dict.fromkeys([spelling, spelling.replace(" ", "")])):
                words = form.split()
                self._by_first_word.setdefault(words[0], []).append((words, meaning))
        for options in self._by_first_word.values():
            options.sort(key=lambda option: -len(option[0]))
        for stems in self._stems.values():
            stems.sort(key=lambda stem: -len(stem.letters))
        self._in_word = lru_cache(_REMEMBERED_WORDS)(self._search_word)

    def find(self, words: list[str]) -> list[Found[Meaning]]:
        """A phrase that was given several meanings is found once for each."""
        found: list[Found[Meaning]] = []
        resume = 0
        for start, word in enumerate(words):
            if start < resume:
                continue
            for phrase, meaning in self._by_first_word.get(word, ()):
                end = start + len(phrase)
                if end < resume:
                    break
                if words[start:end] == phrase:
                    found.append(Found(meaning, start, end))
                    resume = end
            if resume <= start + 1 and self._stems and (meanings := self._in_word(word)):
                found += [Found(meaning, start, start + 1) for meaning in meanings]
        return found

    def _search_word(self, word: str) -> tuple[Meaning, ...]:
        """A word that is listed whole gains only the meanings of a stem that is all of it."""
        is_listed = any(len(phrase) == 1 for phrase, _ in self._by_first_word.get(word, ()))
        meanings, resume = [], len(word) if is_listed else 0
        for start, letter in enumerate(word):
            if start < resume and start:
                continue
            for letters, may_follow, may_lead, meaning in self._stems.get(letter, ()):
                end = start + len(letters)
                fits = (may_follow or not start) and (may_lead or end == len(word))
                if fits and end >= resume and word.startswith(letters, start):
                    meanings.append(meaning)
                    resume = end
        return tuple(meanings)
