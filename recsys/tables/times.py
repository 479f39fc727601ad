"""Dates and times in their usual spellings, read as UTC without a zone."""

from functools import cached_property

import polars as pl

from recsys.tables.cells import Parsed, WholeColumn, as_stated, as_text

_DTYPE = pl.Datetime("us")
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_SPELLING = r"""(?x)^
    (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?
    (?<first>\d{1,4}|[a-z]{3,9}) (?:st|nd|rd|th)? (?<mark>[-/.\s]) \s*
    (?<second>\d{1,2}|[a-z]{3,9}) (?:st|nd|rd|th)? [-/.,\s]+
    (?<third>\d{1,4})
    (?: (?:t|,?\s+(?:at\s+)?)
        (?<hour>\d{1,2}) (?:[:.](?<minute>\d\d) (?:[:.](?<seconds>\d\d(?:[.,]\d+)?))?)?
        \s* (?:(?<half>[ap])\.?m\.?)?
        \s* (?:z|utc|gmt)? \s* (?:(?<zone_hours>[+-]\d\d?) :? (?<zone_minutes>\d\d)?)?
    )?$"""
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
        ambiguous = pl.repeat(False, len(text), eager=True)
        if times.null_count() > text.null_count():
            day_first, month_first = _readings(text)
            ambiguous = (day_first != month_first).fill_null(False)
            if ambiguous.any() and len(self._orders) == 1:
                ambiguous = ambiguous & False
                if self._orders == {"month first"}:
                    day_first = month_first
            times = times.fill_null(day_first).fill_null(month_first)
        parsed = Parsed(times).reject(times.is_null() & text.is_not_null(), _UNREADABLE)
        return parsed.reject(ambiguous, _AMBIGUOUS)

    @cached_property
    def _orders(self) -> set[str]:
        """The orders that the column uses where a date can be read in one way only."""
        orders, dotted = set(), False
        for column in self._whole():
            dates = as_stated(column).str.extract(r"\b\d\d?[-/.]\d\d?[-/.]\d+", 0)
            dates = dates.drop_nulls().unique()
            day_first, month_first = _readings(dates)
            if (day_first.is_not_null() & month_first.is_null()).any():
                orders.add("day first")
            if (month_first.is_not_null() & day_first.is_null()).any():
                orders.add("month first")
            dotted |= dates.str.contains(".", literal=True).any()
        return {"day first"} if dotted and not orders else orders  # no locale writes 12.31.2024

    @cached_property
    def _number_style(self) -> str:
        """Bare numbers count from the epoch, unless all of them are days of another kind."""
        styles = {"yyyymmdd", "excel"}
        for column in self._whole():
            numbers = as_text(column).cast(pl.Float64, strict=False).drop_nulls().drop_nans()
            if not numbers.is_between(*_EXCEL_DAYS).all():
                styles.discard("excel")
            if not numbers.is_between(19_000_101, 21_000_101).all():
                styles.discard("yyyymmdd")
            if not styles:
                return "epoch"
        return styles.pop()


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


def _readings(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The values with the day first and with the month first; null where that does not fit."""
    first, second, third = pl.col("first"), pl.col("second"), pl.col("third")
    year_first = _date(first.str.extract(r"^\d{4}$", 0), second, third)
    dates = [year_first.fill_null(_date(third, second, first))]
    dates.append(year_first.fill_null(_date(third, first, second)))
    frame = text.str.extract_groups(_SPELLING).struct.unnest()
    readings = frame.select(
        (date + _time_of_day()).alias(str(index)) for index, date in enumerate(dates)
    )
    return readings.to_series(0), readings.to_series(1)


def _date(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    century = pl.when(year < "69").then(pl.lit("20")).otherwise(pl.lit("19"))
    full_year = pl.when(year.str.len_bytes() == 2).then(century + year).otherwise(year)
    month_number = month.replace({name: str(number) for name, number in _MONTHS.items()})
    spelled = full_year.str.extract(r"^\d{4}$", 0) + "-" + month_number + "-" + day
    return spelled.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)


def _time_of_day() -> pl.Expr:
    """Since midnight in UTC. Null for a time such as 25:61."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half, hour, minute, seconds = pl.col("half"), *map(number, ("hour", "minute", "seconds"))
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "p"))
    zone_sign = pl.when(pl.col("zone_hours").str.starts_with("-")).then(-1).otherwise(1)
    zone = number("zone_hours") * 60 + zone_sign * number("zone_minutes")
    microseconds = (((hour * 60 + minute - zone) * 60 + seconds) * 1e6).round().cast(pl.Int64)
    valid = (hour < 24) & (minute < 60) & (seconds < 61)
    return pl.when(valid).then(microseconds.cast(pl.Duration("us")))
