"""Sizes, capacities and pack counts, compared.

A text's quantities are float32 rows. AMOUNT is in the dimension's base unit, and OTHER is a second
reading of it, as a pint has. TOKEN and SPAN say where the text has it; a column's has a SPAN of 0.
"""

import numpy as np

from recsys.compute.kernels import kernel
from recsys.facts.units import DIMENSIONS, LENGTH, MASS, PACK, VOLUME

DIMENSION, AMOUNT, TOKEN, SPAN, OTHER, FORM = range(6)
QUANTITY_WIDTH = 6
COUNT = 2  # a size is a row of DIMENSION, AMOUNT and this
IMPERIAL, CONTENTS = 1, 2  # the bits of FORM. CONTENTS counts what is in one pack: 80 tea bags.
_CONVERTED = 0.03  # 12 oz is sold as 340 g, and a 55 inch screen as 139 cm
_ROUNDING = 0.0005


@kernel
def _close(first: float, second: float, tolerance: float) -> bool:
    return abs(first - second) <= tolerance * max(first, second)


@kernel
def pieces_of(quantities: np.ndarray) -> float:
    """The counts multiplied together. One that is repeated, or is the others' total, is not."""
    pieces = most = 1.0
    for at in range(len(quantities)):
        count = quantities[at, AMOUNT]
        if quantities[at, DIMENSION] == PACK and count != pieces and count != most:
            pieces, most = pieces * count, max(most, count)
    return most if pieces == most * most else pieces


@kernel
def size_of(quantities: np.ndarray) -> tuple[int, float, float]:
    """What a package holds: (dimension, amount in each piece, pieces). Dimension 0 is unknown."""
    dimension, amount, pieces = 0, 1.0, pieces_of(quantities)
    for at in range(len(quantities)):
        kind, stated = int(quantities[at, DIMENSION]), quantities[at, AMOUNT]
        if kind == PACK:
            dimension = dimension or PACK
        elif kind in (MASS, VOLUME) and dimension not in (MASS, VOLUME):
            dimension, amount = kind, stated
        elif kind == dimension and pieces > 1 and _close(stated * pieces, amount, _CONVERTED):
            amount = stated  # the first was the total, as in "2 kg (4 x 500 g)"
    return dimension, amount, pieces


@kernel
def _is_converted(these: np.ndarray, this: int, those: np.ndarray, that: int) -> bool:
    return (int(these[this, FORM]) ^ int(those[that, FORM])) & IMPERIAL != 0


@kernel
def are_equal(these: np.ndarray, this: int, those: np.ndarray, that: int) -> bool:
    """Whether two quantities state one amount. Only converted units may be a little apart."""
    if these[this, DIMENSION] != those[that, DIMENSION]:
        return False
    tolerance = _CONVERTED if _is_converted(these, this, those, that) else _ROUNDING
    first, second = these[this, AMOUNT], those[that, AMOUNT]
    return (
        _close(first, second, tolerance)
        or _close(these[this, OTHER], second, tolerance)
        or _close(first, those[that, OTHER], tolerance)
        or _close(these[this, OTHER], those[that, OTHER], tolerance)
    )


@kernel
def is_among(these: np.ndarray, this: int, those: np.ndarray) -> bool:
    """Whether `those` have a quantity. A conversion counts only for want of the same units."""
    converted = same_units = False
    for that in range(len(those)):
        if these[this, DIMENSION] == those[that, DIMENSION]:
            if _is_converted(these, this, those, that):
                converted |= are_equal(these, this, those, that)
            elif are_equal(these, this, those, that):
                return True
            else:
                same_units |= _close(these[this, AMOUNT], those[that, AMOUNT], 2 * _CONVERTED)
    return converted and not same_units


@kernel
def _unmatched(these: np.ndarray, those: np.ndarray) -> tuple[int, int]:
    """Bit masks of the dimensions that `these` state, and state with an amount `those` lack."""
    stated = lacking = 0
    for this in range(len(these)):
        dimension = int(these[this, DIMENSION])
        stated |= 1 << dimension
        lacking |= 0 if is_among(these, this, those) else 1 << dimension
    return stated, lacking


@kernel
def packs_of(quantities: np.ndarray) -> float:
    """How many packs are sold together: the counts that are not of one pack's contents."""
    packs = 1.0
    for at in range(len(quantities)):
        if quantities[at, DIMENSION] == PACK and not int(quantities[at, FORM]) & CONTENTS:
            packs = max(packs, quantities[at, AMOUNT])
    return packs


@kernel
def quantity_masks(first: np.ndarray, second: np.ndarray) -> tuple[int, int]:
    """Bit masks of the dimensions that two texts agree on, and contradict each other on."""
    if len(first) == 0 or len(second) == 0:
        return 0, 0
    first_stated, first_lacking = _unmatched(first, second)
    second_stated, second_lacking = _unmatched(second, first)
    shared, conflicting = first_stated & second_stated, first_lacking & second_lacking
    if (first_stated | second_stated) & 1 << PACK:
        shared, conflicting = _with_packs(first, second, shared, conflicting & ~(1 << PACK))
    if conflicting & 1 << LENGTH and _lengths_in(first) != _lengths_in(second):
        shared, conflicting = shared & ~(1 << LENGTH), conflicting & ~(1 << LENGTH)
    return shared & ~conflicting, conflicting


@kernel
def _with_packs(
    first: np.ndarray, second: np.ndarray, shared: int, conflicting: int
) -> tuple[int, int]:
    first_kind, first_amount, first_pieces = size_of(first)
    second_kind, second_amount, second_pieces = size_of(second)
    if first_pieces == second_pieces:
        return shared, conflicting
    both_measured = first_kind == second_kind and first_kind in (MASS, VOLUME)
    if min(first_pieces, second_pieces) > 1 or (shared & 1 << PACK and not both_measured):
        return shared, conflicting | 1 << PACK
    if both_measured:
        if _close(first_amount * first_pieces, second_amount * second_pieces, _CONVERTED):
            return shared, conflicting & ~(1 << first_kind)  # one side states only the total
        if packs_of(first) != packs_of(second):
            return shared, conflicting | 1 << PACK
    return shared & ~(1 << PACK), conflicting


@kernel
def compare_quantities(first: np.ndarray, second: np.ndarray) -> tuple[int, int]:
    """How many dimensions two texts agree on, and how many they contradict each other on."""
    agreeing, conflicting = quantity_masks(first, second)
    agreements = conflicts = 0
    for dimension in range(DIMENSIONS):
        agreements += agreeing >> dimension & 1
        conflicts += conflicting >> dimension & 1
    return agreements, conflicts


@kernel
def _lengths_in(quantities: np.ndarray) -> int:
    """A thing has many lengths, so two texts that list different numbers may both be right."""
    count = 0
    for at in range(len(quantities)):
        if quantities[at, DIMENSION] == LENGTH:
            is_new = True
            for earlier in range(at):
                is_new &= not are_equal(quantities, at, quantities, earlier)
            count += is_new
    return count
