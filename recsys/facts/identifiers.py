"""Barcodes and part numbers, reduced to keys that are equal when the product is."""

import re
import unicodedata
from decimal import Decimal
from functools import cache

from stdnum import ean, isbn

from recsys.facts.vocabulary import built_in, spellings

_ROUNDED = "a spreadsheet rounded it, so its last digits are lost"
_PLACEHOLDER = "it is a placeholder"
_WRONG_CHECK_DIGIT = "its check digit is wrong"
_IN_STORE = "it is an in-store code, which each shop assigns for itself"
_COUPON = "it is the code of a coupon or a receipt"

# GS1 prefixes of the 13-digit form.
_IN_STORE_PREFIXES = ("02", "04", "2")
_COUPON_PREFIXES = ("05", "980", "981", "982", "983", "984", "99")
_RUNS = "01234567890123456789012 98765432109876543210987"

_LABEL = re.compile(r"(?:EAN|GTIN|ISBN|UPC|JAN)(?:-?(?:8|1[0234]|[AE])\b)?\s*:?|\(01\)")
_SCIENTIFIC = re.compile(r"\b\d(?:[.,](\d+))?E\+?(\d\d?)\b")
_THOUSANDS = re.compile(r"\d{1,3}([,.'’])\d{3}(?:\1\d{3}){1,3}(?!\d)")
_ZERO_FRACTION = re.compile(r"(?<=\d)[.,]0{1,2}(?!\d)")
_SEPARATORS = re.compile(r"[,;|/\n]")
_IGNORED = re.compile(r"""[-‐-―−'"‘’“”`=\[\]{}\u200b-\u200f\u202a-\u202e\ufeff]""")
_CODE = re.compile(r"\d+X?")

_NOT_IN_KEY = re.compile(r"[\s_\u0300-\u036f]|[!-*,-/:-@\[-`{-~®©\u2000-\u206f]")
_MIN_PART_LENGTH = 3


def gtin_keys(text: str | None) -> tuple[int, ...]:
    """The GTIN-14 values that a cell stands for; empty when it identifies nothing.

    A cell may list several codes, and a short code may have two valid readings.
    """
    if not text:
        return ()
    if text.isascii() and text.isdigit():
        return _read_code(text)[0]
    keys = (key for code in _split(text) for key in _read_code(code)[0])
    return tuple(dict.fromkeys(keys))


def gtin_problem(text: str | None) -> str | None:
    """Why a cell identifies nothing, or None when it is blank or identifies something."""
    if not text or text.isspace() or gtin_keys(text):
        return None
    return _read_code(_split(text)[0])[1]


def mpn_key(brand: str | None, mpn: str | None) -> str | None:
    """One key for every spelling of a brand and its part number; None if either says nothing."""
    if not brand or not mpn or (_SCIENTIFIC.fullmatch(mpn.strip()) and "+" in mpn):
        return None
    maker = _fold(_legal_form().sub("", brand.strip().lower()))
    part = _fold(mpn.strip().removesuffix(".0"))
    if part.isdigit():
        part = part.lstrip("0")  # spreadsheets drop them
    if not maker or len(part) < _MIN_PART_LENGTH or part == maker:
        return None
    if maker in _no_values() or part in _no_values():
        return None
    if re.fullmatch(r"x+|9{4,}|1{4,}", part) or (len(part) > 3 and "1234567890".startswith(part)):
        return None
    return f"{maker}:{part}"


@cache
def _legal_form() -> re.Pattern[str]:
    return re.compile(rf"[\s,]+(?:{'|'.join(built_in().lists['legal_forms'])})\.?$")


@cache
def _no_values() -> frozenset[str]:
    return frozenset(map(_fold, spellings(built_in().lists["no_value"])))


def _fold(text: str) -> str:
    """Without case, Latin accents or punctuation. A plus sign stays: X5+ is not X5."""
    return _NOT_IN_KEY.sub("", unicodedata.normalize("NFKD", text.replace("™", "")).casefold())


def _split(cell: str) -> list[str]:
    """The codes in a cell, without what people and spreadsheets put around and inside them."""
    cell = unicodedata.normalize("NFKC", cell).upper().strip()
    cell = re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), cell)
    cell = _SCIENTIFIC.sub(_expand_scientific, _LABEL.sub(" ", cell))
    cell = _ZERO_FRACTION.sub("", cell)
    if _THOUSANDS.fullmatch(cell):
        return [re.sub(r"\D", "", cell)]
    codes: list[str] = []
    for part in _SEPARATORS.split(_IGNORED.sub("", cell)):
        groups = part.split()
        if all(len(group) >= 8 for group in groups):
            codes.extend(groups)
        else:
            codes.append("".join(groups))
    return codes or [""]


def _expand_scientific(number: re.Match[str]) -> str:
    """The digits, when all of them were written; otherwise a mark that they were not."""
    if len(number[1] or "") != int(number[2]):
        return "ROUNDED"
    return f"{Decimal(number[0].replace(',', '.')):f}"


def _read_code(code: str) -> tuple[tuple[int, ...], str | None]:
    """The keys of one bare code, or else the reason that it has none."""
    if not (code.isascii() and code.isdigit()) and not _CODE.fullmatch(code):
        return (), _ROUNDED if code == "ROUNDED" else "it is not a number"
    digits = code.lstrip("0")
    if len(digits) > 14 or len(code) < 7:
        return (), f"it has {len(code)} digits, where a barcode has 8, 12, 13 or 14"
    if _is_placeholder(digits):
        return (), _PLACEHOLDER
    if digits.endswith("000000"):  # one rounded code in ten passes the check digit
        return (), _ROUNDED

    keys: tuple[int, ...] = ()
    problem = _WRONG_CHECK_DIGIT
    for reading in _readings(code, digits):
        if ean.calc_check_digit(reading[:-1]) != reading[-1]:
            continue
        if restriction := _restriction(reading):
            problem = restriction
        else:
            keys += (int(reading),)
    return keys, None if keys else problem


def _is_placeholder(digits: str) -> bool:
    body = digits[:-1]
    if len(body) < 4 or body.startswith("12345678"):
        return True
    tail = body[3:] if len(body) >= 12 else body  # a filler may follow a real prefix
    return not tail.strip(tail[0]) or tail in _RUNS


def _readings(code: str, digits: str) -> list[str]:
    """What the code may be short for. Leading zeros may have been lost or added."""
    if len(digits) > 10 and code[-1] != "X":
        return [digits]
    readings = []
    if len(code) in (9, 10) and isbn.is_valid(code.zfill(10)):
        readings.append(isbn.to_isbn13(code.zfill(10)))
    if code[-1] != "X":
        readings.append(digits)
        if len(digits) <= 8 and digits.zfill(8)[0] in "01":
            readings.append(_expand_upc_e(digits.zfill(8)))
    return readings


def _expand_upc_e(code: str) -> str:
    """The UPC-A whose zeros this code suppresses. Its seventh digit says where they were."""
    mode = code[6]
    if mode in "012":
        body = code[:3] + mode + "0000" + code[3:6]
    elif mode == "3":
        body = code[:4] + "00000" + code[4:6]
    elif mode == "4":
        body = code[:5] + "00000" + code[5]
    else:
        body = code[:6] + "0000" + mode
    return body + code[7]


def _restriction(gtin: str) -> str | None:
    if len(gtin) <= 8:
        return _IN_STORE if gtin.zfill(8)[0] in "02" else None
    thirteen = gtin.zfill(14)[1:]
    if thirteen.startswith(_IN_STORE_PREFIXES):
        return _IN_STORE
    return _COUPON if thirteen.startswith(_COUPON_PREFIXES) else None
