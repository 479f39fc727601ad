"""One spelling for text: lower-case words and numbers, as UTF-8, with single spaces between."""

import html.entities
import re
import unicodedata
import zlib
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from recsys.compute.arrays import Ragged
from recsys.compute.kernels import kernel

SPACE, POINT = ord(" "), ord(".")

# Marks: the punctuation that the normal form drops, kept as bits on the byte that followed it.
SLASH, PLUS, DASH, EQUALS, PAUSE, MONEY, GROUPED, FRACTION = (1 << bit for bit in range(8))
_MARKS = np.zeros(128, np.uint8)
for _signs, _mark in {"/\3": SLASH, "+": PLUS, "-\2": DASH, "=": EQUALS, "$\1": MONEY}.items():
    _MARKS[list(_signs.encode())] = _mark
_MARKS[list(b",;|()[]")] = PAUSE
_STAND_INS = {"Sc": "\1", "Pd": "\2"}  # for currency signs and dashes; they read as spaces do
_ENTITY = re.compile(r"&(?:amp;)*(#\d{1,7}|#[xX][\da-fA-F]{1,6}|[a-zA-Z]\w{1,9});")

# Applied before NFKC, which would turn ™ into letters and run 1½ together.
_SIGNS = str.maketrans(
    {"™": " ", "℠": " ", "×": "x", "″": '"', "”": '"', "“": '"', "’": "'", "´": "'"}
    | {"½": " 1/2", "¼": " 1/4", "¾": " 3/4"}
)
_LATIN_WITHOUT_MARKS = {"ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "đ": "d", "ð": "d", "þ": "th"}
_LATIN_WITHOUT_MARKS |= {"ı": "i", "ħ": "h"}
_PLUS, _INCH, _PERCENT, _HALF, _QUARTER, _THREE_QUARTERS = (
    np.frombuffer(word, np.uint8)
    for word in (b" plus", b" inch", b" pct", b"0.5", b"0.25", b"0.75")
)


class _Folding(dict[int, str]):
    """A table for `str.translate`. Only Latin loses its marks: elsewhere they tell words apart."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        base = unicodedata.normalize("NFD", character)[0]
        if base.isascii() or base in _LATIN_WITHOUT_MARKS:
            folded = _LATIN_WITHOUT_MARKS.get(base, base)
        elif category == "Nd":
            folded = str(unicodedata.digit(character))
        elif category == "Cf" or 0x300 <= code < 0x370:  # invisible, or a loose Latin accent
            folded = ""
        elif character == "⁄":
            folded = "\3"
        else:
            folded = character if category[0] in "LMN" else _STAND_INS.get(category, " ")
        self[code] = folded
        return folded


_FOLDING = _Folding()


def normalise_all(texts: Iterable[str | None]) -> Ragged:
    """The normalised bytes of each text. Missing text is empty."""
    return normalise_marked(texts)[0]


def normalise_marked(texts: Iterable[str | None]) -> tuple[Ragged, np.ndarray]:
    """`normalise_all`, and the marks of each of its bytes."""
    folded = [
        text if text and text.isascii() and "&" not in text else _fold(text) for text in texts
    ]
    joined = "\0".join([*folded, ""])
    if joined.count("\0") != len(folded):
        joined = "\0".join([*(text.replace("\0", " ") for text in folded), ""])
    starts, ends, values, marks = _respell(np.frombuffer(joined.encode(), np.uint8), len(folded))
    return Ragged(starts, ends, values), marks


def normalise(text: str | None) -> str:
    return decoded(normalise_all([text]))[0]


def decoded(texts: Ragged) -> list[str]:
    """Normalised texts as strings."""
    values = texts.values.data
    spans = zip(texts.starts.tolist(), texts.ends.tolist(), strict=True)
    return [str(values[start:end], "utf-8") for start, end in spans]


@lru_cache(maxsize=1 << 16)
def label_code(label: str | None) -> int:
    """A positive int32 that stands for a brand or category in any spelling; 0 for none."""
    compact = normalise(label).replace(" ", "")
    return zlib.crc32(compact.encode()) % 0x7FFFFFFF + 1 if compact else 0


def _character(entity: re.Match[str]) -> str:
    name = f"{entity[1]};"
    return html.unescape(f"&{name}") if name[0] == "#" else html.entities.html5.get(name, entity[0])


def _fold(text: str | None) -> str:
    if not text:
        return ""
    if "&" in text:
        text = _ENTITY.sub(_character, text)
    return unicodedata.normalize("NFKC", text.translate(_SIGNS)).casefold().translate(_FOLDING)


@kernel
def is_digit(byte: int) -> bool:
    return 48 <= byte <= 57


@kernel
def _is_letter(byte: int) -> bool:
    return 97 <= (byte | 32) <= 122 or byte >= 128


@kernel
def _digits_from(raw: np.ndarray, position: int) -> int:
    count = 0
    while count < 5 and is_digit(raw[position + count]):
        count += 1
    return count


@kernel
def _append(out: np.ndarray, filled: int, word: np.ndarray) -> int:
    for byte in word:
        out[filled] = byte
        filled += 1
    return filled


@kernel
def _is_fraction(raw: np.ndarray, slash: int) -> bool:
    """Whether a slash is that of a lone 1/2, 1/4 or 3/4."""
    top, bottom = raw[slash - 1] - 48, raw[slash + 1] - 48
    if not ((top == 1 and bottom == 2) or ((top == 1 or top == 3) and bottom == 4)):
        return False
    after = raw[slash + 2]
    return (slash < 2 or raw[slash - 2] <= SPACE) and not (POINT <= after <= 57)


@kernel
def _respell(raw: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Normalise `count` texts that each end in a zero byte."""
    signs = 0
    for byte in raw:
        signs += SPACE < byte < 48
    out = np.empty(len(raw) + 5 * signs, np.uint8)
    marks = np.zeros(len(out), np.uint8)
    starts, ends = np.zeros(count, np.int64), np.zeros(count, np.int64)
    text = filled = position = pending = 0
    while position < len(raw):
        byte = raw[position]
        position += 1
        if is_digit(byte) or _is_letter(byte):
            out[filled] = byte | 32 if 65 <= byte <= 90 else byte
            marks[filled], pending = pending, 0
            filled += 1
            continue
        last = out[filled - 1] if filled > starts[text] else SPACE
        if byte == 0:
            filled -= last == SPACE and filled > starts[text]
            ends[text], pending = filled, 0
            text += 1
            if text < count:
                starts[text] = filled
            continue
        following = raw[position]
        if byte == ord("'") and _is_letter(last) and _is_letter(following):
            continue
        if byte == POINT and last == SPACE and is_digit(following):  # .5 oz
            if position < 2 or raw[position - 2] <= SPACE:
                filled = _append(out, filled, _HALF[:2])
            continue
        if is_digit(last):
            if byte == ord(",") and _digits_from(raw, position) == 3:
                lone_zero = last == 48 and (filled - 1 == starts[text] or out[filled - 2] == SPACE)
                if not lone_zero:
                    pending |= GROUPED
                    continue  # 1,000
            if (byte == POINT or byte == ord(",")) and is_digit(following):
                out[filled] = POINT
                filled += 1
                continue
            if byte == ord("*") and is_digit(following):
                out[filled] = ord("x")
                filled += 1
                continue
            if byte == ord("/") and _is_fraction(raw, position - 1):
                marks[filled - 1] |= FRACTION
                quarters = _QUARTER if last == ord("1") else _THREE_QUARTERS
                filled = _append(out, filled - 1, _HALF if following == ord("2") else quarters)
                position += 1
                continue
            if byte == ord('"') or (byte == ord("'") and following == ord("'")):
                filled = _append(out, filled, _INCH)
            elif byte == ord("%"):
                filled = _append(out, filled, _PERCENT)
        if _MARKS[byte] == MONEY and not is_digit(following) and filled > starts[text]:
            marks[filled - 1 - (last == SPACE)] |= MONEY  # it follows its amount
        else:
            pending |= int(_MARKS[byte])
        if last != SPACE:
            if byte == ord("+") and not is_digit(following) and not _is_letter(following):
                filled = _append(out, filled, _PLUS)
                pending &= ~PLUS
            out[filled] = SPACE
            filled += 1
    return starts, ends, out[:filled].copy(), marks[:filled]
