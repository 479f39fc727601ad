"""Sizes, capacities and pack counts, read from normalised text and compared."""

from functools import cache

import numpy as np

from recsys.compute.arrays import Ragged, row_of
from recsys.compute.kernels import kernel
from recsys.facts.normalise import decoded, normalise_all
from recsys.facts.tokens import (
    END,
    HASH,
    NUMERIC,
    START,
    number_in,
    split_tokens,
    terms_of,
    token_table,
)
from recsys.facts.units import DATA, DIMENSIONS, FLUID_OUNCE, LENGTH, MASS, PACK, UNITS, VOLUME

DIMENSION, AMOUNT = range(2)  # the first columns of `quantities_of` and of `sizes_of`
TOKEN = COUNT = 2  # the third column of each
_MAX_QUANTITIES = 12
_TOLERANCE = 0.03  # 12 oz is sold as 340 g, and a 55 inch screen as 139 cm
_TIMES, _FLUID, _OF, _PACK_OF, _SECOND = range(-1, -6, -1)  # words read with their neighbours
_GRAMMAR = {"x х": _TIMES, "fl fluid": _FLUID, "of de": _OF, "set box case lot": _PACK_OF}
_GRAMMAR["s sec"] = _SECOND


def quantities_of(texts: Ragged) -> Ragged:
    """For each text, rows of (dimension, amount in its base unit, the number's token)."""
    return Ragged.from_offsets(*_read_all(texts, *_vocabulary()))


@cache
def _vocabulary() -> tuple[np.ndarray, np.ndarray]:
    """Sorted token hashes, and the (dimension, worth) of each."""
    groups = [(words, role, 0.0) for words, role in _GRAMMAR.items()]
    groups += [(words, kind, worth) for kind in UNITS for words, worth in UNITS[kind].items()]
    texts = normalise_all(words for words, _, _ in groups)
    hashes = terms_of(texts, grams=False).values.astype(np.int64)
    counts = [len(words.split()) for words in decoded(texts)]
    meanings = np.repeat([(kind, worth) for _, kind, worth in groups], counts, axis=0)
    order = np.argsort(hashes)
    return hashes[order], meanings[order]


@kernel
def _read_all(
    texts: Ragged, words: np.ndarray, meanings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(texts.starts) + 1, np.int64)
    found = np.empty((len(texts.starts) * _MAX_QUANTITIES, 3), np.float32)
    tokens = token_table()
    roles, worths = np.zeros(len(tokens) + 3, np.int64), np.zeros(len(tokens) + 3)
    for row in range(len(texts.starts)):
        text = row_of(texts, row)
        count = split_tokens(text, tokens)
        roles[: count + 3] = 0
        for token in range(count):
            if tokens[token, NUMERIC]:
                worths[token] = number_in(text, tokens[token, START], tokens[token, END])
            elif _near_number(tokens[:count], token):
                at = min(np.searchsorted(words, tokens[token, HASH]), len(words) - 1)
                if words[at] == tokens[token, HASH]:
                    roles[token], worths[token] = meanings[at, 0], meanings[at, 1]
        space = found[offsets[row] : offsets[row] + _MAX_QUANTITIES]
        offsets[row + 1] = offsets[row] + _read(tokens[:count], roles, worths, space)
    return offsets, found[: offsets[-1]].copy()


@kernel
def _near_number(tokens: np.ndarray, token: int) -> bool:
    before = _is_number(tokens, token - 1) or _is_number(tokens, token - 2)
    return before or _is_number(tokens, token + 1) or _is_number(tokens, token + 2)


@kernel
def _joined(tokens: np.ndarray, token: int) -> bool:
    """Whether a token follows the one before it with no space."""
    return 0 < token < len(tokens) and tokens[token, START] == tokens[token - 1, END]


@kernel
def _read(tokens: np.ndarray, roles: np.ndarray, worths: np.ndarray, found: np.ndarray) -> int:
    count = 0
    measured_until = -9  # the token after the latest weight or volume
    for token in range(len(tokens)):
        amount = worths[token]
        if not tokens[token, NUMERIC] or not 0 < amount < 1e7 or count == len(found):
            continue
        before = roles[token - 1] if token else 0
        after_times = before == _TIMES and (
            measured_until == token - 1 or _is_number(tokens, token - 2)
        )
        if _joined(tokens, token) and not after_times:
            continue  # inside a model code
        if amount in (0.25, 0.5, 0.75) and _is_number(tokens, token - 1):
            amount += worths[token - 1] if worths[token - 1] < 10 else 0  # 1 1/2 lb
        dimension, worth, end = roles[token + 1], worths[token + 1], token + 2
        if dimension == _FLUID:
            dimension, worth, end = VOLUME, FLUID_OUNCE, token + 3
        if dimension > 0 and _joined(tokens, end) and roles[end] != _TIMES:
            continue  # the start of a model code
        if dimension == DATA and roles[end] == _SECOND:
            continue  # a speed
        if dimension == MASS and worth == 1 and amount <= 5 and _joined(tokens, token + 1):
            continue  # 4G and 5G are networks
        if dimension <= 0:
            worth = 1.0
            times = dimension == _TIMES and _is_number(tokens, token + 2)
            if times and roles[token + 3] in (MASS, VOLUME, _FLUID, PACK):
                dimension = PACK  # 6 x 330 ml
            elif before == _TIMES and measured_until == token - 1:
                dimension = PACK  # 500 g x 4
            elif before == _OF and token > 1 and roles[token - 2] in (PACK, _PACK_OF):
                dimension = PACK  # pack of 6
        if dimension > 0 and (dimension != PACK or amount == int(amount)):
            found[count, DIMENSION], found[count, AMOUNT] = dimension, amount * worth
            found[count, TOKEN] = token
            count += 1
            if dimension in (MASS, VOLUME):
                measured_until = end
    return count


@kernel
def _is_number(tokens: np.ndarray, token: int) -> bool:
    return 0 <= token < len(tokens) and tokens[token, NUMERIC] == 1


@kernel
def _close(first: float, second: float) -> bool:
    return abs(first - second) <= _TOLERANCE * max(first, second)


@kernel
def size_of(quantities: np.ndarray) -> tuple[int, float, float]:
    """What a package holds: (dimension, amount in each piece, pieces). Dimension 0 is unknown."""
    dimension, amount, pieces = 0, 1.0, 1.0
    for at in range(len(quantities)):
        if quantities[at, DIMENSION] == PACK:
            pieces *= 1 if quantities[at, AMOUNT] == pieces else quantities[at, AMOUNT]
            dimension = dimension or PACK
    for at in range(len(quantities)):
        kind, stated = int(quantities[at, DIMENSION]), quantities[at, AMOUNT]
        if kind in (MASS, VOLUME) and dimension not in (MASS, VOLUME):
            dimension, amount = kind, stated
        elif kind == dimension and kind != PACK and _close(stated * pieces, amount):
            amount = stated  # the first was the total, as in "2 kg (4 x 500 g)"
    return dimension, amount, pieces


@kernel
def sizes_of(quantities: Ragged) -> np.ndarray:
    """`size_of` for every text, as rows."""
    sizes = np.empty((len(quantities.starts), 3), np.float32)
    for row in range(len(sizes)):
        dimension, amount, pieces = size_of(row_of(quantities, row))
        sizes[row, DIMENSION], sizes[row, AMOUNT], sizes[row, COUNT] = dimension, amount, pieces
    return sizes


@kernel
def are_equal(these: np.ndarray, this: int, those: np.ndarray, that: int) -> bool:
    """Whether two rows of `quantities_of` state the same amount."""
    first, second = these[this, AMOUNT], those[that, AMOUNT]
    if these[this, DIMENSION] != those[that, DIMENSION]:
        return False
    return first == second if these[this, DIMENSION] == PACK else _close(first, second)


@kernel
def _unmatched(these: np.ndarray, those: np.ndarray) -> tuple[int, int]:
    """Bit masks of the dimensions that `these` state, and state with an amount `those` lack."""
    stated = lacking = 0
    for this in range(len(these)):
        dimension, matched = int(these[this, DIMENSION]), False
        for that in range(len(those)):
            matched |= are_equal(these, this, those, that)
        stated |= 1 << dimension
        lacking |= 0 if matched else 1 << dimension
    return stated, lacking


@kernel
def compare_quantities(first: np.ndarray, second: np.ndarray) -> tuple[int, int]:
    """How many dimensions two texts agree on, and how many they contradict each other on."""
    if len(first) == 0 or len(second) == 0:
        return 0, 0
    first_stated, first_lacking = _unmatched(first, second)
    second_stated, second_lacking = _unmatched(second, first)
    shared, conflicting = first_stated & second_stated, first_lacking & second_lacking
    first_kind, first_amount, first_pieces = size_of(first)
    second_kind, second_amount, second_pieces = size_of(second)
    if first_kind == second_kind and first_kind in (MASS, VOLUME):
        same_total = _close(first_amount * first_pieces, second_amount * second_pieces)
        if first_pieces != second_pieces and same_total and min(first_pieces, second_pieces) == 1:
            conflicting &= ~(1 << first_kind)  # one side states only the total
        elif first_pieces != second_pieces:
            shared, conflicting = shared | 1 << PACK, conflicting | 1 << PACK
    if conflicting & 1 << LENGTH and _lengths_in(first) != _lengths_in(second):
        shared, conflicting = shared & ~(1 << LENGTH), conflicting & ~(1 << LENGTH)
    agreements = conflicts = 0
    for dimension in range(DIMENSIONS):
        conflicts += conflicting >> dimension & 1
        agreements += (shared & ~conflicting) >> dimension & 1
    return agreements, conflicts


@kernel
def _lengths_in(quantities: np.ndarray) -> int:
    """A thing has many lengths, so two texts that list different numbers may both be right."""
    count = 0
    for at in range(len(quantities)):
        count += quantities[at, DIMENSION] == LENGTH
    return count
