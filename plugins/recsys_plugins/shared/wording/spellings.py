"""Whether two words are one, misspelt or cut short."""

import numpy as np

from recsys.api import kernel

_VOWELS = np.frombuffer(b"aeiou", np.uint8)
_LONGEST = 40  # letters that are compared


@kernel
def is_respelling(written: np.ndarray, word: np.ndarray, is_last: bool) -> bool:
    """Whether an offer's word stands for a name's. A title's last word may be cut anywhere."""
    written, word = _letters(written), _letters(word)
    short, long = (written, word) if len(written) <= len(word) else (word, written)
    head = tail = 0
    while head < len(short) and short[head] == long[head]:
        head += 1
    while head + tail < len(short) and short[-1 - tail] == long[-1 - tail]:
        tail += 1
    spare, rest = len(long) - len(short), len(short) - head - tail
    if head == len(short):
        if len(written) < len(word):  # choc, but AA is not AAA
            return (len(word) > 4 and (head > 2 or is_last)) or _is_plural(short, long)
        return _is_plural(short, long) or (head > 3 and spare <= 2)  # grape is not grapefruit
    if _is_contraction(short, long):
        return True
    if head == 0 or len(long) < 5:
        return False
    if spare == 0 and rest == 2:  # two letters exchanged
        return short[head] == long[head + 1] and short[head + 1] == long[head]
    return (spare == 1 and rest == 0) or (spare == 0 and rest == 1 and len(long) > 5)


@kernel
def _letters(word: np.ndarray) -> np.ndarray:
    """A number for each character of UTF-8."""
    letters, count = np.zeros(_LONGEST + 1, np.int64), 0
    for byte in word:
        count = min(count + (byte & 0xC0 != 0x80), _LONGEST)
        letters[count] = letters[count] << 8 | byte
    return letters[1 : count + 1]


@kernel
def _is_plural(short: np.ndarray, long: np.ndarray) -> bool:
    return len(short) > 2 and len(long) == len(short) + 1 and long[-1] == ord("s")


@kernel
def _is_contraction(short: np.ndarray, long: np.ndarray) -> bool:
    """Whether a word is some of another's consonants, in order, as stnlss is."""
    if len(short) < 2 or len(long) < 4 or short[0] != long[0] or short[0] > 127:
        return False
    at = 1
    for position in range(1, len(long)):
        at += at < len(short) and short[at] == long[position]
    for letter in short[1:]:
        for vowel in _VOWELS:
            if letter == vowel:
                return False
    return at == len(short)
