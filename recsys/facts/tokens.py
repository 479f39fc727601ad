"""Hashed pieces of normalised text.

A token is a run of letters or a number, so "128gb" and "128 gb" have the same two. A gram is four
bytes of the text without its spaces.
"""

from typing import Any

import numpy as np

from recsys.compute.arrays import Ragged, row_of
from recsys.compute.kernels import kernel
from recsys.facts.normalise import POINT, SPACE, is_digit

MAX_TOKENS = 256  # later tokens of a text are ignored
START, END, HASH, NUMERIC = range(4)  # the columns of a token table
HASH_START = 0x811C9DC5


@kernel
def token_table() -> np.ndarray:
    return np.empty((MAX_TOKENS, 4), np.int64)


@kernel
def hashed_byte(state: Any, byte: Any) -> Any:
    """One step of an FNV hash. It is unsigned, since the compiler may drop a signed overflow."""
    return np.int64((np.uint64(state) ^ np.uint64(byte)) * np.uint64(0x100000001B3))


@kernel
def mixed(value: Any) -> Any:
    """Spread a value's bits over a non-negative int32."""
    return np.int64((np.uint64(value) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(33))


@kernel
def split_tokens(text: np.ndarray, table: np.ndarray) -> int:
    """Fill a token table, and return how many tokens there are."""
    count = position = 0
    while position < len(text) and count < len(table):
        if text[position] == SPACE:
            position += 1
            continue
        start, numeric, state = position, is_digit(text[position]), HASH_START
        while position < len(text):
            byte = text[position]
            if byte == SPACE or (is_digit(byte) or byte == POINT) != numeric:
                break
            state = hashed_byte(state, byte)
            position += 1
        table[count, START], table[count, END] = start, position
        table[count, HASH], table[count, NUMERIC] = mixed(state), numeric
        count += 1
    return count


@kernel
def span_hash(text: np.ndarray, start: int, end: int) -> int:
    """The hash of some tokens run together. For a single token it is that token's own."""
    state = HASH_START
    for position in range(start, end):
        if text[position] != SPACE:
            state = hashed_byte(state, text[position])
    return mixed(state)


@kernel
def word_end(text: np.ndarray, position: int) -> int:
    """Where the first space from `position` on is, or else the end of the text."""
    while position < len(text) and text[position] != SPACE:
        position += 1
    return position


@kernel
def number_in(text: np.ndarray, start: int, end: int) -> float:
    """The value of a numeric token; NaN for one such as 1.2.3."""
    value, scale, points = 0.0, 1.0, 0
    for position in range(start, end):
        if text[position] == POINT:
            points += 1
        else:
            value = value * 10 + (text[position] - 48)
            scale *= 10 if points else 1
    return value / scale if points < 2 else np.nan


def terms_of(texts: Ragged, *, grams: bool = True) -> Ragged:
    """Each text's distinct token hashes, and gram hashes too unless they are turned off."""
    return Ragged.from_offsets(*_terms(texts, grams))


@kernel
def _terms(texts: Ragged, grams: bool) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(texts.starts) + 1, np.int64)
    terms = np.empty((texts.ends - texts.starts).sum() * (2 if grams else 1), np.int32)
    tokens = token_table()
    latest = np.full(1024, -1, np.int64)  # where a term with these low bits was last written
    filled = 0
    for row in range(len(texts.starts)):
        text = row_of(texts, row)
        for token in range(split_tokens(text, tokens)):
            filled = _add_new(tokens[token, HASH], terms, offsets[row], filled, latest)
        window = 0
        for position in range(len(text) if grams else 0):
            if text[position] != SPACE:
                window = ((window << 8) | text[position]) & 0xFFFFFFFF
                if window >> 24:
                    filled = _add_new(mixed(window), terms, offsets[row], filled, latest)
        offsets[row + 1] = filled
    return offsets, terms[:filled].copy()


@kernel
def _add_new(term: int, terms: np.ndarray, first: int, filled: int, latest: np.ndarray) -> int:
    slot = term & (len(latest) - 1)
    if latest[slot] >= first:
        for earlier in range(latest[slot], first - 1, -1):
            if terms[earlier] == term:
                return filled
    latest[slot], terms[filled] = filled, term
    return filled + 1


@kernel
def text_hashes(texts: Ragged, skipped: int = 0) -> np.ndarray:
    """An int64 per text that ignores `skipped` first bytes, and spaces except between numbers."""
    hashes = np.zeros(len(texts.starts), np.int64)
    for row in range(len(hashes)):
        text, state = row_of(texts, row), HASH_START
        for at in range(skipped, len(text)):
            if text[at] != SPACE or (is_digit(text[at - 1]) and is_digit(text[at + 1])):
                state = hashed_byte(state, text[at])
        hashes[row] = state
    return hashes
