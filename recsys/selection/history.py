"""What selection's plugins learn from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from recsys.compute.arrays import Ragged, offsets_of
from recsys.engine.batches import History
from recsys.selection.queries import context_of

SET_COLUMNS = ("set_id", "product_id", "client_id", "timestamp", "kept", "product")
_LONGEST_SET = 128


@dataclass
class SetHistory(History):
    """Whole sets, oldest first. The rows of a set are together, and its products are distinct.

    Columns beyond `SET_COLUMNS` are context. Age is counted in sets, each worth `pace` days, so
    neither a pause in trade nor a wrong timestamp in live feedback makes everything look old.
    """

    pace: float = 0.0  # 0 where sets have no timestamps
    held_back: "SetHistory | None" = None  # later sets: choose settings by them, never learn them

    @cached_property
    def items(self) -> Ragged:
        """The products of each set."""
        lengths = self.table["set_id"].rle().struct.field("len").to_numpy()
        products = self.table["product"].to_numpy().copy()
        return Ragged.from_offsets(offsets_of(lengths), products)

    def __len__(self) -> int:
        return self.items.size

    @cached_property
    def owners(self) -> np.ndarray:
        """The set of each row."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.items.lengths)

    @cached_property
    def heads(self) -> pl.DataFrame:
        """The first row of each set, which has its client and context."""
        return self.table[self.items.starts]

    @cached_property
    def short_sets(self) -> tuple[Ragged, np.ndarray]:
        """The sets with long ones cut into parts, since pairs are counted; and each part's set."""
        parts = -(-self.items.lengths // _LONGEST_SET)
        origins = np.repeat(np.arange(len(self)), parts)
        turns = np.arange(len(origins)) - offsets_of(parts)[origins]
        starts = self.items.starts[origins] + self.items.lengths[origins] * turns // parts[origins]
        return Ragged.from_offsets(np.append(starts, len(self.table)), self.items.values), origins

    @property
    def context_columns(self) -> list[str]:
        """The columns beyond `SET_COLUMNS`."""
        return [name for name in self.table.columns if name not in SET_COLUMNS]

    @property
    def ages(self) -> np.ndarray:
        """Days from each set to the newest."""
        return np.arange(len(self))[::-1] * self.pace

    def before_the_last(self, count: int) -> "SetHistory":
        """The earlier sets, with the last `count` of them as `held_back`."""
        cut = int(self.items.ends[len(self) - count - 1])
        later = replace(self, table=self.table[cut:])
        return replace(self, table=self.table[:cut], final=False, held_back=later, notes=[])

    def weights(self, half_life: float | None) -> np.ndarray:
        """A weight for each set, which halves every `half_life` days and averages 1."""
        weights = 0.5 ** (self.ages / half_life) if half_life else np.ones(len(self))
        return weights / weights.mean()

    def contexts(self, sets: np.ndarray) -> list[dict[str, str]]:
        """The context of some sets, as a query has it."""
        rows = self.heads[sets].drop(SET_COLUMNS[1:]).iter_rows(named=True)
        return [context_of({name: row[name] for name in row if name != "set_id"}) for row in rows]


def without_returns(table: pl.DataFrame) -> pl.DataFrame:
    """The items that were bought: those whose quantities in their set add up to more than zero."""
    if "quantity" not in table.columns:
        return table
    bought = pl.col("quantity").fill_null(1).sum().over("set_id", "product_id") > 0
    return table.filter(bought).drop("quantity")


def tidied(table: pl.DataFrame) -> pl.DataFrame:
    """A table of sets as `SetHistory` wants it. Columns that vary within a set are dropped."""
    others = [name for name in table.columns if name not in SET_COLUMNS]
    distinct = table.group_by("set_id").agg(pl.col(others).drop_nulls().n_unique())
    context = [name for name in others if distinct[name].max() == 1]
    return (
        table.select(*SET_COLUMNS, *context)
        .with_columns(
            pl.col(context).cast(pl.String).str.strip_chars().str.to_lowercase().replace("", None)
        )
        .with_columns(
            pl.col("client_id", *context).drop_nulls().first().over("set_id"),
            pl.col("timestamp").min().over("set_id"),
            pl.col("kept").max().over("set_id", "product"),
        )
        .unique(["set_id", "product"], keep="first", maintain_order=True)
        .sort("timestamp", "set_id", "product")
    )


def expected_counts(counts: np.ndarray) -> np.ndarray:
    """How often each product would be chosen in as many sets again (Good-Turing).

    Where most products are chosen once and never again, a new one is the better bet.
    """
    expected = counts.astype(np.float32)
    products = np.bincount(counts.clip(max=4), minlength=5) + 5.0  # by count, smoothed
    for count in range(3):
        estimate = (count + 1) * products[count + 1] / products[count]
        expected[counts == count] = min(estimate, max(count, 1))
    return expected
