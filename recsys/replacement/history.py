"""What plugins and training read from a table of impressions."""

import numpy as np
import polars as pl

_MICROSECONDS_A_DAY = 86_400e6


def ages_in_days(impressions: pl.DataFrame) -> np.ndarray:
    """How long before the table's end each row was. A row without a time is of middling age."""
    times = impressions["timestamp"].dt.epoch("us").cast(pl.Float64)
    if not times.count():
        return np.zeros(len(times))
    # A few rows with a mistyped year must not make all the others ancient.
    ages = (times.quantile(0.995, "lower") - times.fill_null(times.median())).to_numpy()
    return ages.clip(0) / _MICROSECONDS_A_DAY


def recency(impressions: pl.DataFrame, half_life_days: float) -> np.ndarray:
    """Each row's weight: 1 for the newest, and never quite nothing."""
    return np.maximum(0.5 ** (ages_in_days(impressions) / half_life_days), 1e-3)


def is_dated(impressions: pl.DataFrame) -> bool:
    """Whether most rows have a time, and they do not all share a few."""
    times = impressions["timestamp"]
    return times.count() > len(times) / 2 and times.n_unique() >= 5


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
