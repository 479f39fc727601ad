"""The words of a product's name that say what it is, as hashes."""

import numpy as np
import polars as pl

from recsys.api import (
    END,
    HASH_START,
    NUMERIC,
    START,
    Ragged,
    hashed_byte,
    kernel,
    mixed,
    normalise_all,
    row_of,
    split_tokens,
    token_table,
)

# Scripts without spaces between words. A change from one to another is a likely boundary.
_UNSPACED = r"(\p{Han}+|[\p{Katakana}ー]+|\p{Hiragana}+|\p{Thai}+)"
_LETTER = 3  # bytes of UTF-8, in each of those scripts


def name_words(names: pl.Series, brands: pl.Series | None = None) -> Ragged:
    """Each name's words in order, without its brand's. Unspaced scripts give pairs of letters."""
    brands = names.clear(len(names)) if brands is None else brands
    spaced = (column.str.replace_all(_UNSPACED, " $1 ") for column in (names, brands))
    return Ragged.from_offsets(*_stems(*(normalise_all(column.to_list()) for column in spaced)))


@kernel
def _stem(text: np.ndarray, start: int, end: int) -> int:
    """One positive hash for a word and its plural."""
    end -= end - start > 3 and text[end - 1] == ord("s")
    end -= end - start > 3 and text[end - 1] == ord("e")
    state = HASH_START
    for at in range(start, end):
        state = hashed_byte(state, ord("i") if text[at] == ord("y") else text[at])
    return mixed(state) | 1 << 30


@kernel
def _is_unspaced(text: np.ndarray, start: int) -> bool:
    """By a word's first bytes: kana and Han start with E3 to E9, and Thai with E0 B8 or E0 B9."""
    return 0xE3 <= text[start] <= 0xE9 or (text[start] == 0xE0 and text[start + 1] >> 1 == 0x5C)


@kernel
def _stems(names: Ragged, brands: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """Numbers are left out, and so are short words that follow one, which are mostly units."""
    offsets = np.zeros(len(names.starts) + 1, np.int64)
    stems = np.empty(len(names.values) + 1, np.int32)
    tokens, brand_tokens, filled = token_table(), token_table(), 0
    for row in range(len(names.starts)):
        name, brand = row_of(names, row), row_of(brands, row)
        brand_count = split_tokens(brand, brand_tokens)
        for at in range(split_tokens(name, tokens)):
            start, end = tokens[at, START], tokens[at, END]
            skip = tokens[at, NUMERIC] or end - start < (4 if at and tokens[at - 1, NUMERIC] else 3)
            stems[filled] = _stem(name, start, end)
            for other in brand_tokens[:brand_count]:
                skip |= _stem(brand, other[START], other[END]) == stems[filled]
            if skip or end - start <= 2 * _LETTER or not _is_unspaced(name, start):
                filled += not skip
                continue
            for pair in range(start, end - 2 * _LETTER + 1, _LETTER):
                stems[filled] = _stem(name, pair, pair + 2 * _LETTER)
                filled += 1
        offsets[row + 1] = filled
    return offsets, stems[:filled].copy()
