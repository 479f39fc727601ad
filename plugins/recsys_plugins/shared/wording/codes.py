"""Model codes, found in one text and looked for in another, however it spaces them."""

import numpy as np

from recsys.api import POINT, SPACE, is_digit, kernel, word_end

# What `find_codes` reports: of the codes in one text, how well the other has them.
COUNT, MIXED, BEST, WORST, LONGEST, NEAR_MISS, TAIL, HEAD, DIGITS_LEFT = range(9)
FINDINGS = 9
_LONG = 7  # digits, among which a point is punctuation


@kernel
def find_codes(text: np.ndarray, other: np.ndarray, findings: np.ndarray) -> None:
    """BEST and WORST are shares of a code's length, and LONGEST is of those found whole.

    HEAD is the longest start of a code that is found. DIGITS_LEFT counts the digits that follow
    it in the code, and TAIL is how far the word in `other` runs on.
    """
    findings[:] = 0
    findings[WORST], start, end = 1, 0, -1
    while end < len(text):
        has_prefix = 0 < end - start <= 3 and not is_digit(text[end - 1])  # as in TD-1820
        start = end + 1
        end = word_end(text, start)
        digits, letters = _make_up(text, start, end)
        if digits == 0:
            continue
        head, alike, tail = _best_alignment(text[start:end], other)
        share = head / (end - start)
        findings[COUNT] += 1
        findings[MIXED] += letters > 0 or has_prefix
        findings[BEST], findings[WORST] = max(findings[BEST], share), min(findings[WORST], share)
        if head > findings[HEAD]:
            findings[HEAD], findings[TAIL], findings[DIGITS_LEFT] = min(head, 12), min(tail, 4), 0
            for position in range(start + head, min(end, start + head + 3)):
                findings[DIGITS_LEFT] += is_digit(text[position])
        if share == 1:
            findings[LONGEST] = max(findings[LONGEST], min(head, 12))
        elif alike > head:
            findings[NEAR_MISS] = max(findings[NEAR_MISS], alike / (end - start))
    if findings[COUNT] == 0:
        findings[BEST] = findings[WORST] = np.nan


@kernel
def _make_up(text: np.ndarray, start: int, end: int) -> tuple[int, int]:
    """A code's digits and letters. (0, 0) for a word that is no code, such as 128gb or 2.5."""
    digits = points = runs = 0
    for position in range(start, end):
        if text[position] >= 128:
            return 0, 0
        points += text[position] == POINT
        digits += is_digit(text[position])
        runs += position == start or is_digit(text[position]) != is_digit(text[position - 1])
    letters = end - start - digits - points
    if end - start < 4 or (points and digits < _LONG):
        return 0, 0
    if runs == 2 and is_digit(text[start]) and digits <= 4:
        has_unit = digits < 4 or letters > 1 or text[end - 1] in (ord("p"), ord("w"), ord("g"))
        return (0, 0) if has_unit else (digits, letters)
    return digits, letters


@kernel
def _best_alignment(code: np.ndarray, other: np.ndarray) -> tuple[int, int, int]:
    """Where `other` has most of a code: the head in common, all characters alike, and its tail."""
    best_head = best_alike = best_tail = 0
    for start in range(len(other)):
        if other[start] != code[0]:
            continue
        if start and is_digit(code[0]) and is_digit(other[start - 1]):
            continue
        head, alike, position = 0, 0, start
        for at in range(len(code)):
            if position < len(other):
                is_point = other[position] == POINT and len(code) >= _LONG
                position += other[position] == SPACE or is_point
            if code[at] == POINT:
                head, alike = head + (alike == at), alike + 1
                continue
            if position == len(other):
                break
            alike += other[position] == code[at]
            head += alike == at + 1
            position += 1
        if alike + head > best_alike + best_head:
            best_head, best_alike, best_tail = head, alike, word_end(other, position) - position
    return best_head, best_alike, best_tail
