"""Products that a catalog lists more than once, which must not be each other's rivals."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from recsys.catalog.products import Catalog
from recsys.compute.arrays import put
from recsys.compute.hashing import keys_of
from recsys.compute.kernels import kernel
from recsys.engine.batches import Candidates
from recsys.facts.tokens import text_hashes

_INCIDENTAL = ("price", "currency", "description", "category", "item_group_id")
_VOUCHING = ("gtin", "mpn", "price", "description")  # an equal name alone may hide a difference
_SEVERAL_SHARE = 0.05  # of offers, with several right products, beyond which duplicates are common


class Duplicates:
    """Namesakes have one name and no column that identifies them apart. Copies agree in all."""

    saved = ("namesakes", "copies", "vouched")

    def __init__(self) -> None:
        self.namesakes = np.zeros(0, np.int64)  # a key for each product, as is `copies`
        self.copies = np.zeros(0, np.int64)
        self.vouched = np.zeros(0, bool)  # more than a name would show its copies to be the same

    def index(self, rows: np.ndarray, products: pl.DataFrame, catalog: Catalog) -> None:
        """Take in products that are new or changed."""
        texts = catalog.texts.take(rows)
        names = np.where(texts.lengths > 0, text_hashes(texts), rows)
        identifying = {"gtin", "mpn", *catalog.reader.columns} - {"name", "brand", *_INCIDENTAL}
        namesakes = names ^ _keys(products, sorted(identifying))
        self.namesakes = put(self.namesakes, rows, namesakes)
        others = _keys(products, _INCIDENTAL)
        self.copies = put(self.copies, rows, namesakes * 31 + others)
        stated = products.select(pl.any_horizontal(pl.col(_VOUCHING).is_not_null())).to_series()
        self.vouched = put(self.vouched, rows, stated.to_numpy())

    def firsts(self) -> np.ndarray:
        """For each product, the row of the first of its copies."""
        _, firsts, groups = np.unique(self.copies, return_index=True, return_inverse=True)
        return firsts[groups].astype(np.int32)

    def merged(self, candidates: Candidates) -> tuple[Candidates, np.ndarray]:
        """With only the first of any copies, and the rows that stand for others by name alone."""
        keep, has_copy = _firsts(*candidates, self.copies)
        if keep.all():
            return candidates, candidates.items[:0]
        return candidates.where(keep), candidates.items[has_copy & ~self.vouched[candidates.items]]


class Equivalents:
    """Products that people have each called right for one offer."""

    saved = ("groups", "common")

    def __init__(self) -> None:
        self.groups = np.zeros(0, np.int32)  # of each product that training knew
        self.common = False  # if so, one product's being right says nothing against another

    def learn(self, right: pl.Series, products: int) -> None:
        """From a list of the right products for each offer."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        counts = right.list.len()
        self.common = bool((counts > 1).sum() > _SEVERAL_SHARE * int((counts > 0).sum()) + 1)
        if (counts > 1).any():
            several = right.filter(counts > 1)
            firsts = np.repeat(several.list.first().to_numpy(), several.list.len().to_numpy())
            links = (np.ones(len(firsts)), (firsts, several.explode().to_numpy()))
            self.groups = connected_components(coo_array(links, shape=(products, products)))[1]

    def group_of(self, rows: np.ndarray) -> np.ndarray:
        """A number that equivalent products share."""
        known = rows < len(self.groups)
        groups = rows.astype(np.int64)
        groups[known] = self.groups[rows[known]]
        return groups


def _keys(products: pl.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """Equal for products that agree in these columns. A missing column is an empty one."""
    keys = np.zeros(len(products), np.int64)
    for name in columns:
        if name in products.columns and products[name].count():
            cells = products[name].to_list()
            keys += keys_of(["" if cell is None else f"{name}={cell}" for cell in cells])
    return keys


@kernel
def _firsts(offsets: np.ndarray, items: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, ...]:
    keep, has_copy = np.ones(len(items), np.bool_), np.zeros(len(items), np.bool_)
    for query in range(len(offsets) - 1):
        for position in range(offsets[query], offsets[query + 1]):
            for other in range(offsets[query], offsets[query + 1]):
                if items[other] < items[position] and keys[items[other]] == keys[items[position]]:
                    keep[position], has_copy[other] = False, True
    return keep, has_copy
