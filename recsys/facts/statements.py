"""What a product or an offer states of each fact, compared.

Its statements are int32 rows. FACT is a position in `FactReader.names`, and VALUE is a code that
is equal for every wording of one value. FIRST and WORDS say which tokens of the text state it.
SOURCE is 0 for the text, and otherwise one more than a position in `FactReader.columns`.
"""

import numpy as np

from recsys.compute.kernels import kernel

FACT, VALUE, FIRST, WORDS, IMPLIED, SOURCE = range(6)  # IMPLIED: "navy" implies blue
STATEMENT_WIDTH = 6


@kernel
def states(statements: np.ndarray, fact: int, value: int) -> bool:
    """Whether these statements give a fact this value."""
    found = False
    for at in range(len(statements)):
        found |= statements[at, FACT] == fact and statements[at, VALUE] == value
    return found


@kernel
def _unshared(these: np.ndarray, those: np.ndarray) -> tuple[int, int]:
    """Masks of the facts that `these` state, and state with a value that `those` lack."""
    stated = lacking = 0
    for at in range(len(these)):
        bit = 1 << int(these[at, FACT])
        stated |= bit
        lacking |= 0 if states(those, these[at, FACT], these[at, VALUE]) else bit
    return stated, lacking


@kernel
def compare_facts(
    first: np.ndarray, second: np.ndarray, defaults: int
) -> tuple[int, int, int, int]:
    """Masks of the facts that agree, conflict, only `first` states, and only `second` states.

    A fact conflicts if each side has a value that the other lacks, so black agrees with black and
    red. One in the mask `defaults` is never silent: any value that a side lacks is a conflict.
    """
    first_stated, first_lacking = _unshared(first, second)
    second_stated, second_lacking = _unshared(second, first)
    conflicts = (first_lacking & second_lacking) | ((first_lacking | second_lacking) & defaults)
    agreements = first_stated & second_stated & ~conflicts
    only_first, only_second = first_stated & ~second_stated, second_stated & ~first_stated
    return agreements, conflicts, only_first & ~conflicts, only_second & ~conflicts


@kernel
def tokens_stating(statements: np.ndarray, fact: int, value: int = -1) -> int:
    """A mask of the text's first 62 tokens that state a fact, or one value of it."""
    tokens = 0
    for at in range(len(statements)):
        if statements[at, FACT] == fact and (value < 0 or statements[at, VALUE] == value):
            tokens |= token_mask(statements[at, FIRST], statements[at, WORDS])
    return tokens


@kernel
def token_mask(first: int, count: int) -> int:
    """The bits of some tokens in a row; none if they reach past the first 62."""
    return (1 << int(count)) - 1 << int(first) if first + count <= 62 else 0
