"""Finding the phrases of `diet_words` in product text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

import polars as pl

Meaning = TypeVar("Meaning")


def plain(text: pl.Expr) -> pl.Expr:
    """Lower-case words, numbers and the marks `%,|>`, one space apart. `&+/` become "and"."""
    return (
        text.fill_null("")
        .str.replace_all("[™®©]", " ")
        .str.normalize("NFKD")
        .str.replace_all(r"(\p{Ll})(\p{Lu}\p{Ll})", "$1 $2")  # words that ran together
        .str.to_lowercase()
        .str.replace_all(r"[\u0300-\u036f\u00ad]", "")
        .str.replace_all("ß", "ss", literal=True)
        .str.replace_all(r"\bw/o\b", "without")
        .str.replace_all("[&+/]", " and ")
        .str.replace_all(r"[;()\[\]]| [-–—] ", " , ")
        .str.extract_all(r"[0-9]+(?:[.,][0-9]+)?|\p{L}[\p{L}\p{M}0-9]*|[%,|>]")
        .list.join(" ")
    )


def plain_texts(texts: Iterable[str]) -> list[str]:
    frame = pl.DataFrame({"text": list(texts)}, schema={"text": pl.String})
    return frame.select(plain(pl.col("text"))).to_series().to_list()


def any_of(phrases: Iterable[str]) -> re.Pattern[str]:
    """A pattern for phrases that are already plain."""
    return re.compile(rf"\b(?:{'|'.join(phrases)})\b")


class Found(NamedTuple, Generic[Meaning]):
    meaning: Meaning
    start: int
    end: int


class Phrases(Generic[Meaning]):
    """Matches whole words from the left, longest phrase first: "root beer" hides "beer"."""

    def __init__(self, phrases: Mapping[Meaning, Sequence[str]]) -> None:
        meanings = [meaning for meaning, spellings in phrases.items() for _ in spellings]
        spellings = plain_texts(spelling for each in phrases.values() for spelling in each)
        self._by_first_word: dict[str, list[tuple[list[str], Meaning]]] = {}
        for meaning, spelling in zip(meanings, spellings, strict=True):
            for form in filter(None, dict.fromkeys([spelling, spelling.replace(" ", "")])):
                words = form.split()
                self._by_first_word.setdefault(words[0], []).append((words, meaning))
        for options in self._by_first_word.values():
            options.sort(key=lambda option: -len(option[0]))

    def find(self, words: list[str]) -> list[Found[Meaning]]:
        """A phrase that was given several meanings is found once for each."""
        found: list[Found[Meaning]] = []
        if self._by_first_word.keys().isdisjoint(words):
            return found
        resume = 0
        for start, word in enumerate(words):
            if start < resume:
                continue
            for phrase, meaning in self._by_first_word.get(word, ()):
                end = start + len(phrase)
                if end >= resume and words[start:end] == phrase:
                    found.append(Found(meaning, start, end))
                    resume = end
        return found
