"""What a plain text claims about diet: "gluten and dairy free", "not suitable for vegans"."""

import re
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from recsys.facts import diet_words
from recsys.facts.diet_phrases import Phrases, either, plain_texts, plain_words


class Claims(NamedTuple):
    """Masks of needs."""

    made: int = 0
    verified: int = 0  # those of `made` whose words can be relied on
    denied: int = 0

    def __or__(self, other: "Claims") -> "Claims":
        return Claims(
            self.made | other.made, self.verified | other.verified, self.denied | other.denied
        )


class _Says(Enum):
    CLAIM = auto()
    UNVERIFIED = auto()
    DENIAL = auto()
    NOTHING = auto()


def spellings_of(need: str) -> list[str]:
    """Every phrase that claims a need outright."""
    spellings = diet_words.words("claims", need)
    for language in diet_words.languages():
        for absent in language.words("free_of", need):
            spellings += [f"{it} {absent}" for it in language.words("grammar", "absent_before")]
            spellings += [f"{absent} {it}" for it in language.words("grammar", "absent_after")]
    return spellings


def _denials_of(need: str) -> list[str]:
    return [
        f"{contains} {thing}"
        for language in diet_words.languages()
        for contains in language.words("grammar", "contains")[:1]
        for thing in language.words("free_of", need)
    ]


class ClaimReader:
    """Finds claims, and tells which of them a text makes and which it denies."""

    def __init__(self, spellings: Mapping[int, Sequence[str]], needs: Mapping[str, int]) -> None:
        """`spellings` are by bit. `needs` gives the bits of those that the vocabulary may know."""
        phrases = {(_Says.CLAIM, bit): each for bit, each in spellings.items()}
        for need, bit in needs.items():
            phrases[_Says.UNVERIFIED, bit] = diet_words.words("unverified_claims", need)
            if need in ("lactose-free", "decaf", "sugar-free"):  # no allergen shows these
                phrases[_Says.DENIAL, bit] = _denials_of(need)
        phrases[_Says.NOTHING, 0] = diet_words.words("labels", "not_claims")
        self.phrases = Phrases(phrases)
        self._added = plain_words("grammar", "added")
        self._negations = plain_words("grammar", "negations")
        self._after_negation = plain_words("grammar", "after_negation")

    def read(self, text: str) -> Claims:
        """What one name, tag or category level says."""
        words = spell_out(text).split()
        made = verified = denied = 0
        negated_at: set[int] = set()  # a negation carries on: "not vegan or vegetarian"
        for (says, bit), start, end in self.phrases.find(words):
            if says is _Says.DENIAL:
                is_absent = self._is_negated(words[:start]) or words[end : end + 1] == ["free"]
                denied |= 0 if is_absent else bit
            elif self._is_only_not_added(words, start, end):
                continue
            elif start in negated_at or self._is_negated(words[:start]):
                denied |= bit
                if words[end : end + 1] in (["or"], ["nor"]):
                    negated_at.add(end + 1)
            else:
                made |= bit
                verified |= bit if says is _Says.CLAIM else 0
        return Claims(made, verified, denied)

    def spelt(self, name: str) -> int:
        """The needs that `name`, as a whole, is a spelling of."""
        words, bits = plain_texts([name])[0].split(), 0
        for (says, bit), start, end in self.phrases.find(words):
            if end - start == len(words) and says is not _Says.DENIAL:
                bits |= bit
        return bits

    def _is_only_not_added(self, words: list[str], start: int, end: int) -> bool:
        """As in "no sugar added" and "added sugar free". "Sugar free, added fibre" is a claim."""
        after = words[end : end + 1] if "free" not in words[start:end] else []
        is_free_of = words[start] in _lists().absent_words
        before = words[start - 1 : start] if start and not is_free_of else []
        return bool(self._added.intersection(before + after if is_free_of else before))

    def _is_negated(self, before: list[str]) -> bool:
        for word in reversed(before):
            if word not in self._after_negation:
                return word in self._negations
        return False


class _Lists:
    """Patterns for a "free" that several things share, and for one that belongs elsewhere."""

    def __init__(self) -> None:
        def grammar(key: str) -> frozenset[str]:
            return plain_words("grammar", key)

        things = plain_words("labels", "also_absent").union(
            *(plain_words("free_of", need) for need in diet_words.keys("free_of"))
        )
        never_the_product = plain_words("labels", "never_the_product")
        item, free = either(things), either(grammar("absent_after"))
        joined = rf" (?:, )?{either(grammar('and'))} "
        self.item = re.compile(rf"\b{item}\b")
        self.absent_words = {phrase.split()[0] for phrase in grammar("absent_before")}
        self.may_apply = re.compile(rf"{free}\b|\b{either(grammar('opens_list'))}\b")
        self.false_free = re.compile(rf"\bfree {either(grammar('not_after_free'))}\b")
        self.product_then_free_of = re.compile(
            rf"\b({either(things - never_the_product)}) (?={either(_free_of_phrases())}\b)"
        )
        self.list_then_free = re.compile(
            rf"\b((?:{either(never_the_product)} (?:, )?(?:{item} , ){{0,12}})?"
            rf"(?:{item}{joined}){{0,12}}{item}) ?({free})\b"
        )
        self.free_then_list = re.compile(
            rf"\b({either(grammar('opens_list'))}) ({item}(?:(?:{joined}| , ){item})+)\b"
            rf"(?! {either(grammar('added'))}\b)"
        )


@cache
def _lists() -> _Lists:
    return _Lists()


def _free_of_phrases() -> Iterable[str]:
    return plain_texts(
        f"{free} {of}"
        for language in diet_words.languages()
        for free in language.words("grammar", "absent_after")
        for of in language.words("grammar", "free_then")
    )


def spell_out(text: str) -> str:
    """Repeat what a list shares: "gluten and dairy free" is "gluten free or dairy free"."""
    lists = _lists()
    if not lists.may_apply.search(text):
        return text

    def each(items: str, form: str) -> str:
        found = lists.item.findall(items)
        return " or ".join(map(form.format, found))

    text = lists.false_free.sub(",", text)
    text = lists.product_then_free_of.sub(r"\1 , ", text)
    text = lists.list_then_free.sub(lambda found: each(found[1], f"{{}} {found[2]}"), text)
    return lists.free_then_list.sub(lambda found: each(found[2], f"{found[1]} {{}}"), text)
