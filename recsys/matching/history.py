"""What matching's plugins learn from."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from recsys.catalog.stock import Shelf
from recsys.compute.arrays import Ragged
from recsys.engine.batches import History
from recsys.facts.reader import FactReader
from recsys.matching.queries import OfferQueries, columns_of_table

_CUT_SHARE = 0.2  # of a merchant's titles, that are as long as the limit if it has one
_LEAST_TITLES = 20


@dataclass
class OfferHistory(History):
    """Labelled offers. The column `product` is null for one that has no product.

    In training, `guessed` marks the unlabelled offers that the model matched for itself.
    """

    reader: FactReader = field(default_factory=FactReader.of, kw_only=True)  # the catalog's
    # These two are from unlabelled offers as well, and are empty for live feedback.
    title_cuts: dict[str | None, int] = field(
        default_factory=dict, kw_only=True
    )  # see `title_cuts`
    other_texts: Ragged = field(default=Ragged.empty(dtype=np.uint8), kw_only=True)

    @cached_property
    def products(self) -> np.ndarray:
        """Each offer's catalog row, or -1."""
        return self.table["product"].fill_null(-1).to_numpy(writable=True)

    @property
    def confirmed(self) -> np.ndarray:
        """The positions of the offers whose product a person gave, and the model did not guess."""
        guessed = self.table["guessed"].to_numpy() if "guessed" in self.table.columns else False
        return np.flatnonzero((self.products >= 0) & ~np.array(guessed))

    @property
    def all_texts(self) -> Ragged:
        """The normalised text of each offer, then those of the unlabelled ones not among them."""
        rows = np.arange(self.other_texts.size) + len(self.table)
        return self._queries.texts.packed().put(rows, self.other_texts)

    def queries(self, rows: np.ndarray | slice = slice(None)) -> OfferQueries:
        """The offers, or those at some positions, as a plugin is asked them but with no shelf."""
        whole = self._queries
        nothing = whole.items.take(rows)
        return OfferQueries(
            items=nothing,
            excluded=nothing,
            shelf=whole.shelf,
            offers=columns_of_table(self.table[rows]),
            texts=whole.texts.take(rows).packed(),
            statements=whole.statements.take(rows).packed(),
            quantities=whole.quantities.take(rows).packed(),
            names=self.names,
        )

    @cached_property
    def _queries(self) -> OfferQueries:
        """Facts are read once for all the plugins."""
        nothing = Shelf(np.zeros(0, bool), np.zeros(0))
        return OfferQueries.of(columns_of_table(self.table), nothing, self.names, self.reader)


def title_cuts(offers: pl.DataFrame) -> dict[str | None, int]:
    """For each merchant whose titles pile up at a limit, that limit in characters."""
    length = pl.col("title").str.len_chars()
    limit = length.quantile(0.98, "lower")
    merchants = offers.group_by("merchant_id", maintain_order=True).agg(
        limit=limit, share=(length == limit).mean(), titles=pl.len()
    )
    cutters = merchants.filter(pl.col("share") >= _CUT_SHARE, pl.col("titles") >= _LEAST_TITLES)
    return {merchant: int(limit) for merchant, limit, *_ in cutters.iter_rows()}
