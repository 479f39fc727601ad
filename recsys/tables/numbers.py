"""Numbers as people write them: 1,234.50, 1.234,50, €4,49, 15.00 USD."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from recsys.limits import MAX_AMOUNT, MIN_AMOUNT
from recsys.tables.cells import Parsed, WholeColumn, as_stated, as_text, sole_readings
from recsys.tables.schema import WORDS

_ISO_CODES = "|".join(WORDS["currencies"].split())
_CURRENCY = (
    rf"(?:[a-z]{{0,3}}\p{{Sc}}|{_ISO_CODES}|euros?|(?:kr|fr|rs|руб)\.?|zł|kč|ft|lei|r|円|元)"
)
_DIGIT_GAP = r"[\s'’]"
_POINT_DECIMAL = r"^[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$"
_COMMA_DECIMAL = r"^[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)(?:e[+-]?\d+)?$"
_LOOKS_GROUPED = r"^\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*$"
_DOLLAR_THOUSANDS = r"^[$£¥₹]\s*([1-9]\d{0,2}),(\d{3})$"  # these signs go with a decimal point
_AMBIGUOUS = (
    "could have a decimal mark or a thousands separator, and the column does not show which. "
    "Write it without a thousands separator, or with two or four decimals."
)


@dataclass
class NumberParser:
    """Reads one column. A value such as 1,234 follows the decimal mark of the others."""

    content: str
    whole: WholeColumn
    neighbours: WholeColumn  # all the table's numbers
    separator: str | None

    def __call__(self, column: pl.Series) -> Parsed:
        if self.content == "whole" and column.dtype.is_integer():
            whole = column.cast(pl.Int64, strict=False)
            return Parsed(whole).reject(whole.is_null() & column.is_not_null(), "is too large.")
        parsed = self._floats(column)
        parsed.values = parsed.values.fill_nan(None)
        parsed.reject(parsed.values.is_infinite(), "is not a finite number.")
        if self.content == "whole":
            parsed.reject(parsed.values != parsed.values.floor(), "is not a whole number.")
            parsed.reject(parsed.values.abs() > 2**53, "is too large.")
            return Parsed(parsed.values.cast(pl.Int64), parsed.faults)
        if self.content == "amount":
            parsed.reject(parsed.values < 0, "is negative.")
            tiny = parsed.values.is_between(0, MIN_AMOUNT, closed="none")
            parsed.reject(tiny, f"is not 0, and below {MIN_AMOUNT:g}.")
        return parsed.reject(parsed.values.abs() > MAX_AMOUNT, f"is beyond {MAX_AMOUNT:g}.")

    def _floats(self, column: pl.Series) -> Parsed:
        if column.dtype.is_numeric() and column.dtype != pl.Float32:
            return Parsed(column.cast(pl.Float64))
        text = as_text(column)
        plain = text.cast(pl.Float64, strict=False)
        if plain.null_count() == text.null_count() and not text.str.contains(_LOOKS_GROUPED).any():
            return Parsed(plain)

        stated = as_stated(text)
        by_point, by_comma = _readings(stated)
        parsed = Parsed(by_point.fill_null(by_comma))
        parsed.reject(parsed.values.is_null() & stated.is_not_null(), "is not a number.")
        ambiguous = (by_point != by_comma).fill_null(False)
        if not ambiguous.any() or self._decimal_marks == {"."}:
            return parsed
        if self._decimal_marks == {","}:
            parsed.values = by_comma.fill_null(by_point)
            if self.separator:
                return parsed
            ambiguous &= plain.is_not_null()  # in a sheet or JSON, 1.234 may be a typed number
        elif not self._decimal_marks and self.separator != ";":
            ambiguous &= plain.is_null()  # a bare 1.234 is how programs write a fraction
        return parsed.reject(ambiguous, _AMBIGUOUS)

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """Those of this column or, where it shows none, of the table's other numbers."""
        return _marks_in(self.whole()) or _marks_in(self.neighbours())


def _marks_in(columns: Iterator[pl.Series]) -> set[str]:
    """The decimal marks of the values that can be read in one way only."""
    marks = set()
    for column in columns:
        by_point, by_comma = _readings(as_stated(column.unique()))
        marks |= sole_readings({".": by_point, ",": by_comma})
    return marks


def with_price_codes(currencies: pl.Series, prices: pl.Series) -> pl.Series:
    """Fills gaps from prices such as "15.00 USD", which is how product feeds state a currency."""
    if prices.dtype != pl.String or not currencies.has_nulls():
        return currencies
    codes = prices.str.extract(rf"(?:^|[\d\s])({_ISO_CODES.upper()})(?:[\d\s]|$)", 1)
    return currencies.fill_null(codes)


def _readings(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The values with a decimal point and with a decimal comma; null where that does not fit."""
    digits = (
        text.str.replace("−", "-", literal=True)
        .str.replace(r"^\((.*)\)$|^(.*\d)-$", "-${1}${2}")  # as accountants write a negative
        .str.replace(_DOLLAR_THOUSANDS, "${1}${2}.0")
        .str.replace(rf"^'?([+-]?)\s*(?:{_CURRENCY}\s*)?", "${1}")
        .str.replace(rf"(?:[.,][-–])?\s*{_CURRENCY}?$", "")
        .str.replace_all(rf"{_DIGIT_GAP}(\d{{3}})\b", "${1}")
    )
    by_point = digits.str.extract(_POINT_DECIMAL, 0).str.replace_all(",", "", literal=True)
    by_comma = digits.str.extract(_COMMA_DECIMAL, 0).str.replace_many([".", ","], ["", "."])
    return by_point.cast(pl.Float64, strict=False), by_comma.cast(pl.Float64, strict=False)
