"""Keeps text in CSV files from running as a spreadsheet formula, and undoes that on reading."""

import polars as pl

# Text that already starts with an apostrophe gets one more, so that taking one off is exact.
_FORMULA_START = r"[\s']*[=+\-@]"
_NUMBER = r"^-\d+(\.\d+)?$"


def guarded(text: pl.Series) -> pl.Series:
    risky = text.str.contains("^" + _FORMULA_START) & ~text.str.contains(_NUMBER)
    return ("'" + text).zip_with(risky, text).alias(text.name) if risky.any() else text


def unguarded(text: pl.Series) -> pl.Series:
    """Also unwraps `="007"`, which exports write to keep leading zeros in Excel."""
    if not text.str.contains("^['=]").any():
        return text
    return text.str.replace(r'^="([^"]*)"$', "${1}").str.replace(f"^'({_FORMULA_START})", "${1}")
