"""A text's tokens with their punctuation, and the numbers that they spell."""

from typing import NamedTuple

import numpy as np

from recsys.compute.kernels import kernel
from recsys.facts.normalise import DASH, FRACTION, SLASH
from recsys.facts.tokens import END, MAX_TOKENS, NUMERIC, START, number_in, split_tokens

_ROOM = MAX_TOKENS + 8  # so that a reader may look a few tokens past the last


class Line(NamedTuple):
    """One text at a time, with an entry per token."""

    tokens: np.ndarray  # a token table
    marks: np.ndarray  # of the punctuation before and inside each token
    numbers: np.ndarray  # of the number that starts there, or else NaN
    ends: np.ndarray  # the token after that number: 1 3/8 has three


@kernel
def empty_line() -> Line:
    tokens, marks = np.zeros((_ROOM, 4), np.int64), np.zeros(_ROOM, np.int64)
    return Line(tokens, marks, np.full(_ROOM, np.nan), np.zeros(_ROOM, np.int64))


@kernel
def read_line(text: np.ndarray, text_marks: np.ndarray, line: Line) -> int:
    """Fill `line`, and return how many tokens it has."""
    tokens, marks, numbers, ends = line
    count = split_tokens(text, tokens[:MAX_TOKENS])
    for at in range(count + 8):
        marks[at], numbers[at], ends[at] = 0, np.nan, at + 1
        if at >= count:
            tokens[at, START], tokens[at, END], tokens[at, NUMERIC] = -1, -2, 0
            continue
        for position in range(tokens[at, START], tokens[at, END]):
            marks[at] |= text_marks[position]
        if tokens[at, NUMERIC]:
            numbers[at] = number_in(text, tokens[at, START], tokens[at, END])
    for at in range(count):
        if _is_fraction(marks, numbers, at):
            numbers[at], numbers[at + 1] = numbers[at] / numbers[at + 1], np.nan
            marks[at], ends[at] = marks[at] | FRACTION, at + 2
        if at and marks[at] & ~DASH == FRACTION and _is_whole_part(tokens, numbers, at - 1):
            numbers[at - 1], numbers[at] = numbers[at - 1] + numbers[at], np.nan
            ends[at - 1] = ends[at]
    return count


@kernel
def is_joined(tokens: np.ndarray, token: int) -> bool:
    """Whether a token follows the one before it with no space."""
    return token > 0 and tokens[token, START] == tokens[token - 1, END]


@kernel
def _is_fraction(marks: np.ndarray, numbers: np.ndarray, at: int) -> bool:
    """3/8 and 2/3 are fractions. 8/16, 205/55 and 1/2/3 are lists."""
    if marks[at + 1] != SLASH or (marks[at] | marks[at + 2]) & SLASH:
        return False
    top, bottom = numbers[at], numbers[at + 1]
    if bottom == 3:
        return top == 1 or top == 2
    return bottom in (2.0, 4.0, 8.0, 16.0, 32.0, 64.0) and top < bottom and top % 2 == 1


@kernel
def _is_whole_part(tokens: np.ndarray, numbers: np.ndarray, at: int) -> bool:
    in_code = is_joined(tokens, at) and tokens[at - 1, END] - tokens[at - 1, START] > 2
    return numbers[at] % 1 == 0 and numbers[at] < 60 and not in_code
