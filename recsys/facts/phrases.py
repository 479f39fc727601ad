"""Finding a vocabulary's phrases among a text's tokens, all in one pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recsys.compute.arrays import Ragged, row_of
from recsys.compute.hashing import key_of
from recsys.compute.kernels import kernel
from recsys.facts.normalise import DASH, PLUS, normalise_all
from recsys.facts.numbers import Line, is_joined
from recsys.facts.tokens import (
    END,
    HASH,
    NUMERIC,
    START,
    mixed,
    number_in,
    split_tokens,
    token_table,
)
from recsys.facts.vocabulary import MOST_FACTS

MEASURES = MOST_FACTS  # the group of units and their grammar. Each fact is a group too.
NOTHING = -1  # the value of a phrase that only keeps shorter ones from being read
GROUP, VALUE, TOKEN, LENGTH, IMPLIED = range(5)  # the columns of what `find_phrases` finds
_WILD, _NUMBERS, _COUNTED = 2, 3, 5  # those of `meanings`, besides GROUP, VALUE and IMPLIED
_ANY_NUMBER = 987654321  # what # is spelt as, so that it survives normalisation
_PLUS_KEY = 1
_LONGEST = 8  # tokens
_FILTER = 1 << 17  # most words start no phrase, which one look at a table of this size shows
_CODE = 0x7FFFFFFF


class Phrase(NamedTuple):
    """Some words, and what they mean."""

    words: str
    group: int
    value: int
    counted: bool = False  # whether the numbers that stand for its # go into the value
    implied: bool = False  # whether it is the wider value of what the words say


class Phrases(NamedTuple):
    """Phrases and their beginnings, sorted by a key in which all numbers are alike."""

    keys: np.ndarray
    meanings: np.ndarray  # a row per key. A mere beginning has the group -1.
    seen: np.ndarray  # whether any key has these low bits

    @classmethod
    def of(cls, phrases: Sequence[Phrase]) -> "Phrases":
        """The table of some phrases."""
        texts = normalise_all(each.words.replace("#", f" {_ANY_NUMBER} ") for each in phrases)
        given = [(each.group, each.value, 0, 0, each.implied, each.counted) for each in phrases]
        is_plus = np.array([each.words == "+" for each in phrases])
        rows = np.unique(_rows(texts, np.array(given, np.int64), is_plus), axis=0)
        seen = np.zeros(_FILTER, np.bool_)
        seen[rows[:, 0] & (_FILTER - 1)] = True
        return cls(rows[:, 0].copy(), rows[:, 1:].copy(), seen)


@kernel
def _rows(texts: Ragged, given: np.ndarray, is_plus: np.ndarray) -> np.ndarray:
    rows, filled = np.zeros((len(given) * _LONGEST, 1 + given.shape[1]), np.int64), 0
    tokens = token_table()[:_LONGEST]
    for phrase in range(len(given)):
        text = row_of(texts, phrase)
        count = split_tokens(text, tokens)
        key = wild = numbers = 0
        for at in range(count):
            key = _next_key(key, tokens, at)
            rows[filled, 0], rows[filled, 1 + GROUP] = key, -1
            filled += 1
            if tokens[at, NUMERIC]:
                number = number_in(text, tokens[at, START], tokens[at, END])
                wild |= (number == _ANY_NUMBER) << at
                numbers += 0 if number == _ANY_NUMBER else number_code(number, at)
        if is_plus[phrase]:
            rows[filled, 0], filled = _PLUS_KEY, filled + 1
        elif count == 0:
            continue
        for column in range(given.shape[1]):
            rows[filled - 1, 1 + column] = given[phrase, column]
        rows[filled - 1, 1 + _WILD], rows[filled - 1, 1 + _NUMBERS] = wild, numbers
    return rows[:filled]


@kernel
def _next_key(key: int, tokens: np.ndarray, at: int) -> int:
    return key_of(key, 0 if tokens[at, NUMERIC] else tokens[at, HASH]) >> 8


@kernel
def number_code(number: float, place: int) -> int:
    """A number's part in a value's code. With place 0, it is the code of that number alone."""
    return mixed(key_of(place + 1, int(number * 1000 + 0.5) if number < 1e12 else -1))


@kernel
def value_code(line: Line, count: int) -> int:
    """The code of the value that a whole text names: its words in any order, and its numbers."""
    code = place = 0
    for at in range(count):
        if not line.tokens[at, NUMERIC]:
            code += line.tokens[at, HASH]
        elif line.numbers[at] >= 0:
            code, place = code + number_code(line.numbers[at], place), place + 1
    return code & _CODE


@kernel
def find_phrases(
    line: Line, count: int, phrases: Phrases, until: np.ndarray, found: np.ndarray
) -> int:
    """Fill `found`, and return its length. In each group the longest of the leftmost wins.

    `until` is room for a number per group.
    """
    (keys, meanings, seen), tokens = phrases, line.tokens
    until[:] = 0
    filled = 0
    for start in range(count):
        if line.marks[start] & PLUS:
            entry = int(np.searchsorted(keys, _PLUS_KEY))
            while entry < len(keys) and keys[entry] == _PLUS_KEY:
                filled = _add(found, filled, meanings[entry], meanings[entry, VALUE], start, start)
                entry += 1
        first, key, end = filled, 0, start
        while end < count:
            key, end = _next_key(key, tokens, end), line.ends[end]
            entry = int(np.searchsorted(keys, key)) if seen[key & (_FILTER - 1)] else len(keys)
            if entry == len(keys) or keys[entry] != key:
                break
            while entry < len(keys) and keys[entry] == key:
                group = meanings[entry, GROUP]
                is_free = group >= 0 and until[group] <= start
                is_anywhere = group == MEASURES or meanings[entry, VALUE] == NOTHING
                if is_free and (is_anywhere or _stands_apart(tokens, start, end)):
                    fits, value = _value(line, start, end, meanings[entry])
                    if fits:
                        filled = _add(found, filled, meanings[entry], value, start, end)
                entry += 1
        if filled > first:
            filled = _keep_longest(found, first, filled, until)
    return filled


@kernel
def _stands_apart(tokens: np.ndarray, start: int, end: int) -> bool:
    """Whether a phrase is no part of a model code. A word may end one, as in 304XL."""
    is_suffix = end == start + 1 and tokens[start, END] - tokens[start, START] > 1
    return not is_joined(tokens, end) and (is_suffix or not is_joined(tokens, start))


@kernel
def _value(line: Line, start: int, end: int, meaning: np.ndarray) -> tuple[bool, int]:
    """Whether the text has a phrase's own numbers, and the value with those that stand for #."""
    literal = counted = place = position = 0
    at = start
    while at < end:
        if meaning[_WILD] >> position & 1:
            counted, place = counted + number_code(line.numbers[at], place), place + 1
        elif line.tokens[at, NUMERIC]:
            literal += number_code(line.numbers[at], position)
        at, position = line.ends[at], position + 1
    is_range = line.marks[end] == DASH and line.numbers[end - 1] < line.numbers[end] < 100
    if place and is_range:  # volume 1-3
        counted += number_code(line.numbers[end], place)
    value = (meaning[VALUE] + counted) & _CODE if meaning[_COUNTED] else meaning[VALUE]
    return literal == meaning[_NUMBERS], value


@kernel
def _add(found: np.ndarray, row: int, meaning: np.ndarray, value: int, start: int, end: int) -> int:
    if row == len(found):
        return row
    found[row, GROUP], found[row, VALUE] = meaning[GROUP], value
    found[row, TOKEN], found[row, LENGTH] = start, end - start
    found[row, IMPLIED] = meaning[IMPLIED]
    return row + 1


@kernel
def _keep_longest(found: np.ndarray, first: int, filled: int, until: np.ndarray) -> int:
    """Of the phrases that start at one token, keep each group's longest."""
    for row in range(first, filled):
        until[found[row, GROUP]] = found[row, TOKEN] + found[row, LENGTH]
    kept, silenced = first, 0
    for row in range(first, filled):
        group = found[row, GROUP]
        if found[row, TOKEN] + found[row, LENGTH] < until[group]:
            continue
        silenced |= (found[row, VALUE] == NOTHING) << group  # NOTHING sorts first
        if not silenced >> group & 1:
            for column in range(found.shape[1]):
                found[kept, column] = found[row, column]
            kept += 1
    return kept
