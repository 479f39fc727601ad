"""What replacement's plugins learn from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from recsys.engine.batches import History

_MICROSECONDS_A_DAY = 86_400e6


@dataclass(kw_only=True)
class ImpressionHistory(History):
    """Substitutes that were shown. Each array has an entry per row of the table."""

    half_life_days: float
    held_back: pl.DataFrame | None = None  # the rows that train the ensembler: never learn these

    @cached_property
    def sources(self) -> np.ndarray:
        """The catalog rows of the products that were wanted."""
        return self.table["source"].to_numpy().astype(np.int64)

    @cached_property
    def candidates(self) -> np.ndarray:
        """The catalog rows of the products that were shown."""
        return self.table["candidate"].to_numpy().astype(np.int64)

    @cached_property
    def approved(self) -> np.ndarray:
        """Whether each was approved."""
        return self.table["approved"].to_numpy()

    @property
    def all_approvals(self) -> int:
        """With those held back. A rule that depends on it acts in training as it will later."""
        held_back = 0 if self.held_back is None else self.held_back["approved"].sum()
        return int(self.approved.sum() + held_back)

    @property
    def base_rate(self) -> float:
        """The share that was approved, smoothed."""
        return (int(self.approved.sum()) + 1) / (len(self.table) + 2)

    @property
    def dated(self) -> bool:
        """Whether most rows have a time, and they do not all share a few."""
        times = self.table["timestamp"]
        return times.count() > len(times) / 2 and times.n_unique() >= 5

    def weights(self, half_lives: float = 1.0) -> np.ndarray:
        """1 for the newest rows and live ones, half for those this old, and never quite nothing."""
        times = self.table["timestamp"].dt.epoch("us").cast(pl.Float64)
        if self.live or not times.count():
            return np.ones(len(times))
        # A few rows with a mistyped year must not make all the others ancient.
        ages = (times.quantile(0.995, "lower") - times.fill_null(times.median())).to_numpy()
        days = ages.clip(0) / _MICROSECONDS_A_DAY
        return np.maximum(0.5 ** (days / (half_lives * self.half_life_days)), 1e-3)


def with_events(impressions: pl.DataFrame) -> pl.DataFrame:
    """Adds `event`: the first of the rows that were shown together for one source."""
    moment = pl.when(pl.col("event_id").is_null()).then("timestamp")
    keys = ["event_id", "source", "retailer_id", "client_id", "moment"]
    numbered = impressions.with_columns(moment=moment, event=pl.int_range(pl.len()))
    return numbered.with_columns(pl.col("event").first().over(keys)).drop("moment")


def events_by_source(impressions: pl.DataFrame, products: int) -> np.ndarray:
    """How many events each product was the source of. A row with no id or time is its own."""
    alone = pl.col("event_id").is_null() & pl.col("timestamp").is_null()
    events = with_events(impressions).filter(alone | pl.col("event").is_first_distinct())
    return np.bincount(events["source"].to_numpy(), minlength=products).astype(np.int32)
