"""Reading quantities from a text: numbers, their units, and the words that make packs of them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from recsys.compute.kernels import kernel
from recsys.errors import ConfigError, choices
from recsys.facts import phrases
from recsys.facts.normalise import EQUALS, GROUPED, MONEY, PAUSE, POINT, SLASH
from recsys.facts.numbers import Line, is_joined
from recsys.facts.phrases import GROUP, MEASURES, NOTHING, VALUE, Phrase
from recsys.facts.quantities import AMOUNT, CONTENTS, DIMENSION, FORM, IMPERIAL, OTHER, SPAN, TOKEN
from recsys.facts.tokens import END, START
from recsys.facts.units import BASE_UNITS, CHARGE, DOSE, LENGTH, MASS, PACK, POWER, VOLUME
from recsys.facts.vocabulary import spellings, unit_sizes

# A word's role is the dimension of its unit, or one of these.
_GRAMMAR = ("times", "pack_of", "per", "drained", "nutrient", "currency", "count")
_TIMES, _PACK_OF, _PER, _DRAINED, _NUTRIENT, _CURRENCY, _COUNT = range(-1, -1 - len(_GRAMMAR), -1)
_ROLE, _WORTH, _OTHER_WORTH, _FLAGS = range(4)  # the columns of the table of roles
_ATTACHED, _ALONE, _THEN_TIMES = 4, 8, 16  # flags, beside a quantity's IMPERIAL and CONTENTS
_NAMED_FLAGS = {"imperial": IMPERIAL, "contents": CONTENTS, "attached": _ATTACHED, "alone": _ALONE}
_MOST_NUTRIENT = 60  # grams; "900 g protein" is a tub of it


def measure_phrases(words: Mapping[str, list[str]]) -> tuple[list[Phrase], np.ndarray]:
    """The phrases of a vocabulary's `units`, whose values are rows of the table of roles."""
    dimensions = {unit: dimension for dimension, unit in BASE_UNITS.items()}
    listed, roles = [], [(0.0, 0.0, 0.0, 0.0)]
    for name, given in words.items():
        written = spellings(given)
        if name == "unless":
            listed += [Phrase(each, MEASURES, NOTHING) for each in written]
            continue
        listed += [Phrase(each, MEASURES, len(roles)) for each in written]
        if name in _GRAMMAR:
            roles.append((-1 - _GRAMMAR.index(name), 0, 0, 0))
        elif name.isdecimal():
            roles.append((_COUNT, int(name), 0, _ALONE))
        elif unit := unit_sizes().get(name):
            flags = sum(flag for key, flag in _NAMED_FLAGS.items() if unit.get(key))
            role = (dimensions[unit["of"]], unit["worth"], unit.get("or", unit["worth"]))
            roles += [(*role, flags), (*role, flags | _THEN_TIMES)]
            listed += [Phrase(f"{each}x", MEASURES, len(roles) - 1) for each in written]  # 1lx6
        else:
            known = [*unit_sizes(), *_GRAMMAR, "unless"]
            raise ConfigError(f"facts.units: no unit is named {name!r}. {choices(name, known)}")
    return listed, np.array(roles, np.float64)


class Roles(NamedTuple):
    """What the tokens of one text do in its quantities."""

    table: np.ndarray  # from `measure_phrases`
    starting: np.ndarray  # the row in `table` of the phrase that starts at each token
    ending: np.ndarray  # that of the phrase that ends just before it
    ends: np.ndarray  # the token after the phrase that starts at it
    stated: np.ndarray  # whether a fact has taken it, as in "stage 1"


@kernel
def empty_roles(table: np.ndarray, size: int) -> Roles:
    room = np.zeros((4, size), np.int64)
    return Roles(table, room[0], room[1], room[2], room[3])


@kernel
def read_quantities(
    text: np.ndarray, line: Line, count: int, found: np.ndarray, roles: Roles, out: np.ndarray
) -> int:
    """Fill `out` with a text's quantities, given the phrases found in it. Returns how many."""
    _assign_roles(found, count, roles)
    filled = at = 0
    while at < count and filled < len(out):
        role = roles.table[roles.starting[at]]
        end = at + 1
        if line.numbers[at] >= 0:
            filled, end = _read_number(text, line, at, roles, out, filled)
        elif int(role[_FLAGS]) & _ALONE:  # twin pack
            end = roles.ends[at]
            filled = _add(out, filled, PACK, role[_WORTH], at, end, int(role[_FLAGS]))
        at = end
    return filled


@kernel
def _assign_roles(found: np.ndarray, count: int, roles: Roles) -> None:
    for at in range(count + 8):
        roles.starting[at] = roles.ending[at] = roles.stated[at] = 0
    for row in range(len(found)):
        start = found[row, phrases.TOKEN]
        end = start + found[row, phrases.LENGTH]
        if found[row, GROUP] == MEASURES:
            roles.starting[start] = roles.ending[end] = found[row, VALUE]
            roles.ends[start] = end
        elif end > start + 1:
            roles.stated[end - 1] = 1


@kernel
def _role(roles: Roles, token: int) -> int:
    return int(roles.table[roles.starting[token], _ROLE])


@kernel
def _read_number(
    text: np.ndarray, line: Line, at: int, roles: Roles, out: np.ndarray, filled: int
) -> tuple[int, int]:
    """Read what the number at a token measures. Returns the new length, and the next token."""
    number, after, before = line.numbers[at], line.ends[at], roles.table[roles.ending[at]]
    after_times = before[_ROLE] == _TIMES or int(before[_FLAGS]) & _THEN_TIMES != 0
    follows_quantity = filled > 0 and at - 1 <= out[filled - 1, TOKEN] + out[filled - 1, SPAN]
    follows_number = at > 1 and line.numbers[at - 2] > 0
    if is_joined(line.tokens, at) and not (after_times and (follows_quantity or follows_number)):
        is_latin = text[line.tokens[at, START] - 1] < 128  # other scripts run words into numbers
        if is_latin and before[_ROLE] != _PACK_OF:
            return filled, after  # inside a model code
    if number >= 1e7 or line.marks[at] & MONEY:
        return filled, after
    if _role(roles, after) > 0 and not line.marks[after] & (PAUSE | SLASH):
        return _read_unit(text, line, at, roles, out, filled)
    if _role(roles, after) == _TIMES:
        return _read_product(line, at, roles, out, filled)
    is_count = (
        after_times and follows_quantity and out[filled - 1, DIMENSION] in (MASS, VOLUME, PACK)
    )
    if (is_count or before[_ROLE] == _PACK_OF) and number % 1 == 0 and number:  # 1 l x 4; pack of 6
        return _add(out, filled, PACK, number, at, after, 0), after
    return filled, after


@kernel
def _read_product(
    line: Line, at: int, roles: Roles, out: np.ndarray, filled: int
) -> tuple[int, int]:
    """A number before "x": a count, as in 4 x 6 x 200 ml, or a side, as in 60 x 120 cm."""
    pieces, last = 1.0, at
    while line.numbers[last] > 0 and _role(roles, line.ends[last]) == _TIMES:
        pieces, last = pieces * line.numbers[last], line.ends[last] + 1
    unit = roles.table[roles.starting[line.ends[last]]]
    dimension = int(unit[_ROLE]) if line.numbers[last] > 0 else 0
    if dimension == LENGTH:
        side = line.numbers[at] * unit[_WORTH]
        return _add(out, filled, LENGTH, side, at, line.ends[at], int(unit[_FLAGS])), line.ends[at]
    leads = at == 0 and last == 2 and not line.numbers[last] > 0 and pieces <= 100  # 4x tyres
    if (dimension in (MASS, VOLUME, PACK) or leads) and pieces % 1 == 0:
        if dimension == PACK:  # 2 x 2 rolls are four
            pieces, last = pieces * line.numbers[last] * unit[_WORTH], roles.ends[line.ends[last]]
        return _add(out, filled, PACK, pieces, at, last, 0), last
    return filled, line.ends[at]


@kernel
def _read_unit(
    text: np.ndarray, line: Line, at: int, roles: Roles, out: np.ndarray, filled: int
) -> tuple[int, int]:
    after = line.ends[at]
    unit, end = roles.table[roles.starting[after]], roles.ends[after]
    dimension, worth, flags = int(unit[_ROLE]), unit[_WORTH], int(unit[_FLAGS])
    attached = is_joined(line.tokens, after)
    starts_code = is_joined(line.tokens, end) and text[line.tokens[end, START] - 1] < 128
    if starts_code and not flags & (_THEN_TIMES | IMPERIAL):
        return filled, after
    ends_phrase = line.tokens[end, START] < 0 or line.marks[end] & PAUSE or line.numbers[at] % 1
    if flags & _ATTACHED and not (attached or ends_phrase or _role(roles, end) == _TIMES):
        return filled, after  # "60 in white"
    if flags & _THEN_TIMES and not line.numbers[end] > 0:
        return filled, after
    number, other, start = _readings(text, line, at, roles, dimension, worth, flags)
    is_network = line.tokens[after, END] - line.tokens[after, START] == 1 and 2 <= number <= 5
    if dimension == MASS and worth == 1 and attached and is_network:  # 4G and 5G
        return filled, end
    amount = number * worth
    if amount == 0 or (dimension == PACK and amount % 1):
        return filled, end
    if amount == 1 and flags & CONTENTS:
        return filled, end  # shops say "1 piece" of anything
    if _is_aside(line, at, end, roles, dimension, amount):
        return filled, end
    if (
        filled
        and flags & IMPERIAL
        and _is_remainder(out[filled - 1], line, at, dimension, amount, roles)
    ):
        out[filled - 1, AMOUNT] += amount  # 1 lb 8 oz
        out[filled - 1, OTHER] += number * unit[_OTHER_WORTH]
        out[filled - 1, SPAN] = end - out[filled - 1, TOKEN]
        return filled, end
    multiplies = flags & _THEN_TIMES or _role(roles, end) == _TIMES
    _add(out, filled, dimension, amount, start, end, flags & ~CONTENTS if multiplies else flags)
    out[filled, OTHER] = other * unit[_OTHER_WORTH]
    return filled + 1, end


@kernel
def _readings(
    text: np.ndarray, line: Line, at: int, roles: Roles, dimension: int, worth: float, flags: int
) -> tuple[float, float, int]:
    """A number's likelier value, its other one and its first token. The unit settles 1,136."""
    number, (start, end) = line.numbers[at], (line.tokens[at, START], line.tokens[at, END])
    if flags & IMPERIAL or dimension not in (MASS, VOLUME, PACK, POWER, CHARGE, DOSE):
        return number, number, at
    has_point = end - start > 4 and text[end - 4] == POINT and 1 <= number < 1000
    if worth >= 1000:
        if line.marks[at] & GROUPED and number < 100_000 and number % 1 == 0:
            return number / 1000, number if number % 100 == 0 else number / 1000, at
        return number, number * 1000 if has_point and number % 1 == 0 else number, at
    if has_point:  # 1.000 g
        return np.rint(number * 1000), np.rint(number * 1000), at
    if end - start == 3 and number % 1 == 0 and _leads_thousands(line, at, roles):
        whole = line.numbers[at - 1] * 1000 + number
        is_round = number % 250 == 0 and whole < 3000 and dimension != DOSE
        if number < 100 or is_round or dimension in (POWER, CHARGE):
            return whole, whole if number < 100 or is_round else number, at - 1
        return number, whole, at  # "Formula 2 800 g"
    return number, number, at


@kernel
def _leads_thousands(line: Line, at: int, roles: Roles) -> bool:
    """Whether the token before three digits may be their thousands, as in 1 500 ml."""
    if at == 0 or line.marks[at] or roles.stated[at - 1] or is_joined(line.tokens, at - 1):
        return False
    is_count = roles.table[roles.ending[at - 1], _ROLE] == _PACK_OF
    return 0 < line.numbers[at - 1] < 100 and line.numbers[at - 1] % 1 == 0 and not is_count


@kernel
def _is_aside(line: Line, at: int, end: int, roles: Roles, dimension: int, amount: float) -> bool:
    """Whether an amount is a drained weight, a nutrient, or what a price or a dose is per."""
    if dimension not in (MASS, VOLUME):
        return False
    before, after, marks = roles.table[roles.ending[at], _ROLE], _role(roles, end), line.marks
    if before == _DRAINED and not marks[at] & PAUSE:
        return True
    if after in (_DRAINED, _NUTRIENT) and not marks[end] & PAUSE:
        if after == _NUTRIENT:
            return dimension == MASS and amount <= _MOST_NUTRIENT and not is_joined(line.tokens, at)
        return not line.numbers[roles.ends[end]] > 0 or marks[roles.ends[end]] & PAUSE != 0
    last = at - 1 if before == _PER else at  # the token after the price or the dose
    if last > 0 and (before == _PER or marks[at] & SLASH):
        is_price = marks[last - 1] & MONEY or line.numbers[last - 1] % 1 > 0
        if is_price or roles.table[roles.ending[last], _ROLE] in (_CURRENCY, DOSE):
            return True
    if line.numbers[at] in (1.0, 100.0) and line.numbers[end] > 0 and _role(roles, end + 1) <= 0:
        is_price = marks[end] & MONEY or _role(roles, end + 1) == _CURRENCY
        return bool(marks[end] & EQUALS or (is_price and marks[at] & PAUSE))  # (1 kg = 14,90)
    return False


@kernel
def _is_remainder(
    earlier: np.ndarray, line: Line, at: int, dimension: int, amount: float, roles: Roles
) -> bool:
    """Whether an amount is less than one of the whole units just before it."""
    if (
        earlier[DIMENSION] != dimension
        or earlier[TOKEN] + earlier[SPAN] != at
        or line.marks[at] & SLASH
    ):
        return False
    larger = roles.table[roles.ending[at]]
    is_whole = line.numbers[int(earlier[TOKEN])] % 1 == 0
    return bool(is_whole and int(larger[_FLAGS]) == IMPERIAL and amount < 0.99 * larger[_WORTH])


@kernel
def _add(
    out: np.ndarray, row: int, dimension: int, amount: float, start: int, end: int, flags: int
) -> int:
    out[row, DIMENSION], out[row, AMOUNT], out[row, OTHER] = dimension, amount, amount
    out[row, TOKEN], out[row, SPAN] = start, end - start
    out[row, FORM] = flags & (IMPERIAL | CONTENTS)
    return row + 1
