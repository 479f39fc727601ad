"""The facts and values that kernels know by name, as one vocabulary numbers them."""

from functools import lru_cache

import numpy as np

from recsys.api import FactReader, normalise_all, terms_of

_FACTS = ("role", "colour", "edition", "accessory", "series", "bundle", "age")
_ROLES = ("for", "with", "and", "plus", "extra", "filler", "spare")
# Positions in `word_roles`. From NUMERAL on, each small number has its value and its token.
NUMERAL = len(_FACTS) + len(_ROLES)
ROLE, COLOUR, EDITION, ACCESSORY, SERIES, BUNDLE, AGE = range(len(_FACTS))
FOR, WITH, AND, PLUS, EXTRA, FILLER, SPARE = range(len(_FACTS), NUMERAL)


@lru_cache(maxsize=8)
def word_roles(reader: FactReader) -> np.ndarray:
    """The FACT of each of those facts, and the VALUE of each of those roles."""
    numbers = [str(number) for number in range(1, 20)]
    tokens = terms_of(normalise_all(numbers), grams=False).values
    numerals = np.column_stack([[reader.code(number) for number in numbers], tokens])
    return np.r_[
        list(map(reader.position, _FACTS)), list(map(reader.code, _ROLES)), numerals.ravel()
    ]
