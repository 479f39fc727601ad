"""The names of columns, however they are spelled."""

import re
import unicodedata
from functools import lru_cache

from recsys.tables.schema import WORDS

_CURRENCY_NOTE = re.compile(r"\s*[(\[][A-Z]{3}[)\]]\s*$")  # "Price (EUR)"


@lru_cache(maxsize=4096)
def column_name(spelling: str) -> str:
    """The name under which a column is read: "Household Size" is `household_size`."""
    letters = unicodedata.normalize("NFC", spelling).lower()
    spaced = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in letters)
    return "_".join(spaced.split()) or spelling.strip()


@lru_cache(maxsize=4096)
def name_key(spelling: str) -> str:
    """Equal for all spellings of a name. Google's feeds put `g:` before theirs."""
    bare = _CURRENCY_NOTE.sub("", spelling.strip().removeprefix("g:"))
    return column_name(bare).replace("_", "")


OTHER_NAMES = {
    ours: set(map(name_key, others.split(","))) for ours, others in WORDS["other_names"].items()
}
