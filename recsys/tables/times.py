"""Dates and times in their usual spellings, read as UTC without a zone."""

from functools import cached_property

import polars as pl

from recsys.tables.cells import Parsed, WholeColumn, as_stated, as_text, sole_readings

_DTYPE = pl.Datetime("us")
_PARTS = r"""(?x)^ (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?
    (?<date>\w+ [-/.\s]+ \w+ [-/.,\s]+ \d+) (?: (?:t|,?\s+(?:at\s+)?) (?<clock>\d.*) )?$"""
_DATES = ["%Y-%m-%d", "%d-%B-%Y", "%d-%B-%y", "%B-%d-%Y", "%B-%d-%y", "%Y-%B-%d"]
_ORDERS = {"day": ["%d-%m-%Y", "%d-%m-%y"], "month": ["%m-%d-%Y", "%m-%d-%y"]}
_CLOCKS = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"]
_COMPACT = r"^((?:19|20)\d\d)(\d\d)(\d\d)t?(\d\d)(\d\d)(\d\d)(z?)$"
_EXCEL_DAYS = (25_569, 73_051)  # 1970 to 2100, in days since the end of 1899
_UNREADABLE = "is not a date or time. Write it as 2024-03-31 or 2024-03-31 14:05:00."
_AMBIGUOUS = (
    "could have the day or the month first, and the column does not show which. "
    "Write dates as 2024-03-31."
)


class TimeParser:
    """Reads one column. A value such as 01/02/2024 follows the order of the others."""

    def __init__(self, whole: WholeColumn) -> None:
        self._whole = whole

    def __call__(self, column: pl.Series) -> Parsed:
        if column.dtype in (pl.Datetime, pl.Date):
            return Parsed(without_zone(column).cast(_DTYPE))

        text = as_text(column)
        times = _iso(text)
        if times.null_count() == text.null_count():
            return Parsed(times)

        text = as_stated(text).str.replace(_COMPACT, "${1}-${2}-${3} ${4}:${5}:${6}${7}")
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.null_count() < len(numbers):
            times = times.fill_null(_from_numbers(numbers, self._number_style))
        if times.null_count() == text.null_count():
            return Parsed(times)
        day_first, month_first = _readings(text)
        ambiguous = (day_first != month_first).fill_null(False)
        order = self._order if ambiguous.any() else "day"
        times = times.fill_null(month_first if order == "month" else day_first)
        times = times.fill_null(day_first).fill_null(month_first)
        parsed = Parsed(times).reject(times.is_null() & text.is_not_null(), _UNREADABLE)
        return parsed if order else parsed.reject(ambiguous, _AMBIGUOUS)

    @cached_property
    def _order(self) -> str | None:
        """What comes first in the column's dates that can be read in one way only."""
        short = r"\b\d\d?[-/.]\d\d?[-/.]\d+"
        dates = pl.concat(as_text(each).str.extract(short, 0).unique() for each in self._whole())
        orders = sole_readings(dict(zip(_ORDERS, _readings(dates), strict=True)))
        if not orders and dates.str.contains(".", literal=True).any():
            return "day"  # no locale writes 12.31.2024
        return orders.pop() if len(orders) == 1 else None

    @cached_property
    def _number_style(self) -> str:
        """Bare numbers count from the epoch, unless all of them are days of another kind."""
        parts = (as_text(each).cast(pl.Float64, strict=False) for each in self._whole())
        ends = pl.Series([end for each in parts for end in (each.min(), each.max())]).drop_nans()
        styles = {"excel": _EXCEL_DAYS, "yyyymmdd": (19_000_101, 21_000_101)}
        return next((name for name in styles if ends.is_between(*styles[name]).all()), "epoch")


def without_zone(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return column


def _iso(text: pl.Series) -> pl.Series:
    """The spelling that programs write, without the cost of the general pattern."""
    plain = text.str.extract(r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?Z?$", 0)
    spaced = plain.str.strip_suffix("Z").str.replace("T", " ", literal=True)
    return spaced.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False, cache=False)


def _from_numbers(numbers: pl.Series, style: str) -> pl.Series:
    if style == "yyyymmdd":
        return as_text(numbers).str.to_datetime("%Y%m%d", time_unit="us", strict=False)
    number = pl.col("number")
    if style == "excel":
        microseconds = ((number - _EXCEL_DAYS[0]) * 86_400_000).round() * 1000
    else:
        # A unit ends where it would pass the year 5000, and the next starts in 1973.
        microseconds = pl.coalesce(
            pl.when(number.is_between(0, 1e11 * per_second)).then(number * (1e6 / per_second))
            for per_second in (1, 1e3, 1e6, 1e9)
        )
    times = microseconds.round().cast(pl.Int64, strict=False).cast(_DTYPE)
    return numbers.to_frame("number").select(times).to_series()


def _readings(text: pl.Series) -> list[pl.Series]:
    """The values with the day first and with the month first; null where that does not fit."""
    date, clock = text.str.extract_groups(_PARTS).struct.unnest()
    date = date.str.replace(r"(\d)(?:st|nd|rd|th)\b|(sep)t\b", "${1}${2}")
    date = date.str.replace_all(r"[-/.,\s]+", "-")
    clock = (
        clock.fill_null("0:00")
        .str.replace_all(r"\s|z|utc|gmt", "")
        .str.replace(r"([ap])\.?m\.?", "${1}m")
        .str.replace(r"^(\d+)([^\d:.]|$)", "${1}:00${2}")
        .str.replace(r"^(\d+)\.(\d\d)(?:\.(\d\d))?", "${1}:${2}:${3}")
        .str.replace(r":(\D|$)", "${1}")
        .str.replace(r"([+-])(\d(?::?\d\d)?)$", "${1}0${2}")
        .str.replace(r"^0?0(:.*[ap]m)", "12${1}")
        .str.replace(",", ".")
    )
    clocks = [f"%F {form}{zone}" for zone in ("", "%#z") for form in _CLOCKS]
    since_midnight = _parsed("1970-01-01 " + clock, clocks).cast(pl.Int64).cast(pl.Duration("us"))
    return [_parsed(date, _DATES + order) + since_midnight for order in _ORDERS.values()]


def _parsed(text: pl.Series, formats: list[str]) -> pl.Series:
    """Each value by the first format that fits it."""
    distinct = text.unique().drop_nulls()
    times = pl.Series(dtype=_DTYPE).clear(len(distinct))
    for form in formats:
        if times.has_nulls():
            read = without_zone(distinct.str.to_datetime(form, time_unit="us", strict=False))
            times = times.fill_null(read.zip_with(read.dt.year().fill_null(0) >= 1000, times))
    return text.replace_strict(distinct, times, default=None, return_dtype=_DTYPE).cast(_DTYPE)
