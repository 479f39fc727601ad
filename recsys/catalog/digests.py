"""A number for each row of a table, which changes when the row does."""

from collections.abc import Iterable
from zlib import crc32

import numpy as np
import polars as pl


def row_digests(table: pl.DataFrame, columns: Iterable[str]) -> np.ndarray:
    """A uint64 of these columns' cells. A missing column is an empty one.

    Another version of polars may give other numbers, so unequal ones do not prove a change.
    """
    digests = np.zeros(len(table), np.uint64)
    for name in set(columns) & set(table.columns):
        cells = table[name]
        if cells.count():
            cells = cells.list.join("\0") if cells.dtype == pl.List else cells
            digests += cells.hash(crc32(name.encode())).to_numpy() * cells.is_not_null().to_numpy()
    return digests
