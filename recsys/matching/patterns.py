"""Users' regular expressions, run so that no title can hang the process.

Python's own engine takes exponential time on a pattern such as `^(\\w+\\s?)+ used$`, and holds the
GIL meanwhile. Rust's takes linear time, and unlike RE2 it knows the letters of every script.
"""

import re
from collections.abc import Callable

from pydantic_core import SchemaError, SchemaValidator, core_schema

Search = Callable[[str], bool]

_SECONDS = 0.01  # for a backtracking search of one title, which normally takes microseconds
_ESCAPE = re.compile(r"\\[^<>]", re.DOTALL)
_SET = re.compile(r"\[\^?\]?([^]]*)\]")
# What both engines accept, and read differently.
_DIFFERS_IN_SETS = re.compile(r"\[|&&|--|~~")
_DIFFERS_ELSEWHERE = re.compile(r"\\[<>]|[*+?}]\+|\{[\d,]*\s")


class UnsupportedPatternError(ValueError):
    """The linear-time engine cannot run a pattern as Python would."""


def linear(pattern: str) -> Search:
    """Whether a text holds the pattern, in any case."""
    bare = _ESCAPE.sub("_", pattern)
    sets = "_".join(_SET.findall(bare))
    if re.search(r"\(\?[a-z]*x", bare) and re.search(r"[\s#]", sets):
        raise UnsupportedPatternError("engines differ on a space or # in a set under (?x)")
    if unclear := _DIFFERS_IN_SETS.search(sets) or _DIFFERS_ELSEWHERE.search(_SET.sub("_", bare)):
        raise UnsupportedPatternError(f"engines differ on what {unclear[0]!r} means here")
    try:
        # pydantic has the engine built in. So has polars, at hundreds of times the cost a call.
        schema = core_schema.str_schema(pattern=f"(?i){pattern}", regex_engine="rust-regex")
        validator = SchemaValidator(schema)
    except SchemaError as error:
        reason = str(error).strip().splitlines()[-1].rpartition("rror: ")[2]
        raise UnsupportedPatternError(reason.rstrip(".")) from None
    # Python's `$` also matches before a last newline.
    return lambda text: validator.isinstance_python(text.removesuffix("\n"))


def searcher(pattern: str) -> Search:
    """As `linear`, for any pattern that a bundle may hold. The search may raise `TimeoutError`.

    Training refuses look-around and backreferences, but a bundle of format 1 may have them.
    """
    try:
        return linear(pattern)
    except UnsupportedPatternError:
        import regex

        compiled = regex.compile(pattern, regex.IGNORECASE)
        # The limit is on the process's time, so no other thread may run Python meanwhile.
        return lambda text: bool(compiled.search(text, timeout=_SECONDS, concurrent=False))
