"""What selection knows of baskets, for the plugins of replacement."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from recsys.compute.arrays import Ragged, row_of
from recsys.compute.hashing import key_of
from recsys.compute.kernels import kernel
from recsys.engine.batches import Candidates
from recsys.engine.kinds import Encoder
from recsys.engine.pipeline import Engine
from recsys.selection.history import SetHistory
from recsys.selection.likelihood import log_sum_exp
from recsys.selection.queries import SetQueries

_BEST_SELLERS = 256
_BY_CHANCE = 0.2  # of orders, that may equal some training set without being one


@dataclass
class BasketModel:
    """The encoder of sets, without clients or context. The caller holds the model's lock."""

    engine: Engine
    encoder: Encoder
    best_sellers: np.ndarray  # stand in for the inventory, so that costs do not grow with it
    sets: SetHistory | None = None  # what it learned from, unless it was loaded

    saved = ("best_sellers",)

    def remember(self, history: SetHistory) -> None:
        """Note what the encoder was trained on."""
        counts = np.bincount(history.items.values)
        self.best_sellers = np.argsort(-counts, kind="stable")[:_BEST_SELLERS]
        self.sets = replace(history, table=history.table.with_columns(client_id=None))

    @property
    def vectors(self) -> np.ndarray:
        """A row per product, without the last column, which is only its popularity."""
        return self.encoder.vectors[:, :-1]

    def affinity(self, carts: Ragged, candidates: Candidates) -> np.ndarray:
        """The log of how many times likelier each candidate is with its cart than with none.

        NaN for an empty cart. No candidate affects another's.
        """
        items = Ragged(np.append(carts.starts, 0), np.append(carts.ends, 0), carts.values)
        queries = SetQueries(
            items=items,
            excluded=items,
            shelf=self.engine.context.stock.shelf(),
            clients=[None] * items.size,
            contexts=[{}] * items.size,
        )
        encoded = self.engine.call(self.encoder, self.encoder.encode, queries)
        vectors, owners = self.encoder.vectors, candidates.owners
        totals = log_sum_exp(encoded @ vectors[self.best_sellers].T)
        shifts = np.where(carts.lengths > 0, totals[-1] - totals[:-1], np.nan)
        gains = np.einsum("ij,ij->i", (encoded - encoded[-1])[owners], vectors[candidates.items])
        return (gains + shifts[owners]).astype(np.float32)

    def without(self, orders: Ragged) -> "BasketModel":
        """A model that has not seen these whole orders: this one, unless they are among its sets.

        One that has learned an order knows which substitute went into it.
        """
        if self.sets is None:
            return self
        wanted, keys = _contents(orders), _contents(self.sets.items)
        unseen = ~np.isin(keys, wanted)
        if np.isin(wanted, keys).sum() <= _BY_CHANCE * len(wanted) or unseen.sum() < 2:
            return self
        rest = replace(self.sets, table=self.sets.table.filter(pl.Series(unseen[self.sets.owners])))
        catalog, original = self.encoder.catalog, self.encoder
        encoder = type(original)(original.label, original.options, original.context)
        self.engine.call(encoder, encoder.index, np.arange(len(catalog)), catalog.table)
        self.engine.call(encoder, encoder.fit, rest.before_the_last(max(1, len(rest) // 10)))
        return replace(self, encoder=encoder, sets=None)


@kernel
def _contents(sets: Ragged) -> np.ndarray:
    """A key for each set, whatever the order of its items."""
    keys = np.zeros(len(sets.starts), np.int64)
    for number in range(len(keys)):
        for item in row_of(sets, number):
            keys[number] += key_of(item, 1)
    return keys
