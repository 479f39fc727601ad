"""The one word by which an offer differs from a name: swapped, added or left out.

Texts are token tables, and sets of their tokens are masks. `extra` has the offer's tokens that the
name lacks, and `lacking` the name's that the offer does.
"""

import numpy as np

from recsys.api import END, HASH, NUMERIC, START, kernel, token_mask
from recsys_plugins.shared.wording.pieces import MOST_WORDS, count_of
from recsys_plugins.shared.wording.spellings import is_respelling

NONE, SWAPPED, AMID = range(-1, 2)
_CODE_DIGITS = 3  # one fewer after letters, as in X20
_PART_LENGTH = 6  # letters and digits


@kernel
def without_respellings(
    text: np.ndarray,
    offer: np.ndarray,
    extra: int,
    name_text: np.ndarray,
    name: np.ndarray,
    lacking: int,
) -> tuple[int, int]:
    """`extra` and `lacking` without the words that are each other's misspellings or short forms."""
    for that in range(len(name)):
        for this in range(len(offer) if lacking >> that & 1 and not name[that, NUMERIC] else 0):
            if extra >> this & 1 and text[offer[this, START]] == name_text[name[that, START]]:
                written = text[offer[this, START] : offer[this, END]]
                word = name_text[name[that, START] : name[that, END]]
                if is_respelling(written, word, this == len(offer) - 1):
                    extra, lacking = extra & ~(1 << this), lacking & ~(1 << that)
                    break
    return extra, lacking


@kernel
def model_numbers(tokens: np.ndarray) -> tuple[int, int]:
    """The numbers that may name a model, as 265 does, and those in a part number: TWK8611."""
    numbers = parts = word = 0
    for at in range(len(tokens)):
        if at and tokens[at - 1, END] < tokens[at, START]:
            word = at
        digits = tokens[at, END] - tokens[at, START] if tokens[at, NUMERIC] else 0
        numbers |= (digits + (word < at) >= _CODE_DIGITS) << at
        if word < at and tokens[at, END] - tokens[word, START] >= _PART_LENGTH:
            parts |= token_mask(word, at + 1 - word)
    return numbers, parts & numbers


@kernel
def is_exchange(offer: np.ndarray, extra: int, name: np.ndarray, lacking: int) -> bool:
    """Whether each side has one word of its own, between the same neighbours."""
    if _words_in(offer, extra) != 1 or _words_in(name, lacking) != 1:
        return False
    (start, end), (first, after) = _first_run(extra), _first_run(lacking)
    follows = _token(offer, start - 1) == _token(name, first - 1)
    return follows and _token(offer, end) == _token(name, after)


@kernel
def loose_swap(offer: np.ndarray, extra: int, name: np.ndarray, lacking: int) -> tuple[int, int]:
    """A swap in another order, of two words for one, or among other extra words.

    Returns SWAPPED, AMID or NONE, and the offer's tokens that take the place of those it lacks.
    """
    lost = _words_in(name, lacking)
    first, after = _first_run(lacking)
    if lost == 1 and first > 0 and _words_in(offer, extra) == 1:  # a first word is often a brand
        return SWAPPED, extra
    remaining = extra if lost <= 2 else 0
    while remaining:
        start, end = _first_run(remaining)
        run = token_mask(start, end - start)
        remaining &= ~run
        if _token(offer, start - 1) != _token(name, first - 1):
            continue
        if _token(offer, end) == _token(name, after) and lost + _words_in(offer, run) <= 3:
            return SWAPPED if run == extra else AMID, run
        if lost == 1 and after == len(name) and offer[start, NUMERIC] == name[first, NUMERIC]:
            return AMID, token_mask(start, 1)
    return NONE, 0


@kernel
def inserted_words(tokens: np.ndarray, own: int, filler: int, other: np.ndarray) -> int:
    """How many words, filler aside, a text puts into one gap of the other. 0 if it does not."""
    start, end = _first_run(own)
    while start and filler >> start - 1 & 1:
        start -= 1
    while (own | filler) >> end & 1:
        end += 1
    fits = False
    for gap in range(len(other) + 1 if own >> end == 0 else 0):
        follows = _token(tokens, start - 1) == _token(other, gap - 1)
        fits |= follows and _token(tokens, end) == _token(other, gap)
    words = 0
    for at in range(start, end if fits else start):
        words += own >> at & 1 and (at == start or tokens[at, START] > tokens[at - 1, END])
    return words


@kernel
def is_numeral(text: np.ndarray, tokens: np.ndarray, mask: int) -> bool:
    """Whether some tokens are a lone digit, V or X, or a count such as x2."""
    start, end = _first_run(mask)
    is_short = (
        count_of(mask) == end - start <= 2 and tokens[end - 1, END] - tokens[start, START] <= 3
    )
    stands_alone = start == 0 or tokens[start - 1, END] < tokens[start, START]
    for at in range(start, end if is_short else start):
        is_letter = text[tokens[at, START]] in (ord("v"), ord("x"))
        is_short &= tokens[at, END] - tokens[at, START] == 1 and (
            tokens[at, NUMERIC] == 1 or is_letter
        )
    return is_short and stands_alone


@kernel
def words_hash(tokens: np.ndarray, mask: int) -> int:
    """A hash of the tokens in a mask; 0 for none."""
    total = 0
    for at in range(len(tokens)):
        total += (mask >> at & 1) * tokens[at, HASH]
    return total


@kernel
def _first_run(mask: int) -> tuple[int, int]:
    """The first of a mask's tokens, and the one after those that follow on from it."""
    start = end = count_of((mask & -mask) - 1) if mask else 0
    while mask >> end & 1:
        end += 1
    return start, end


@kernel
def _words_in(tokens: np.ndarray, mask: int) -> int:
    """How many words some tokens in a row make: TD1820 is one. Many, if they are not in a row."""
    start, end = _first_run(mask)
    words = 1 if mask and mask >> end == 0 else MOST_WORDS
    for at in range(start + 1, end):
        words += tokens[at, START] > tokens[at - 1, END]
    return words


@kernel
def _token(tokens: np.ndarray, at: int) -> int:
    return tokens[at, HASH] if 0 <= at < len(tokens) else -1
