"""What matching's plugins learn from."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from recsys.catalog.stock import Shelf
from recsys.engine.batches import History
from recsys.facts.reader import FactReader
from recsys.matching.queries import OfferQueries, columns_of_table


@dataclass
class OfferHistory(History):
    """Labelled offers. The column `product` is null for one that has no product.

    In training, `guessed` marks the unlabelled offers that the model matched for itself.
    """

    reader: FactReader = field(default_factory=FactReader.of, kw_only=True)  # the catalog's

    @cached_property
    def products(self) -> np.ndarray:
        """Each offer's catalog row, or -1."""
        return self.table["product"].fill_null(-1).to_numpy(writable=True)

    def queries(self, rows: np.ndarray | slice = slice(None)) -> OfferQueries:
        """The offers, or those at some positions, as a plugin is asked them but with no shelf."""
        nothing = Shelf(np.zeros(0, bool), np.zeros(0))
        return OfferQueries.of(columns_of_table(self.table[rows]), nothing, self.names, self.reader)
