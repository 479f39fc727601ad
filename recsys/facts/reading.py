"""The reader's kernel, which settles each row's facts between its columns and its text."""

from typing import NamedTuple

import numpy as np

from recsys.compute.arrays import Ragged, row_of
from recsys.compute.kernels import kernel
from recsys.facts.measures import Roles, empty_roles, read_quantities
from recsys.facts.numbers import Line, empty_line, read_line
from recsys.facts.phrases import MEASURES, Phrases, find_phrases, value_code
from recsys.facts.quantities import (
    AMOUNT,
    COUNT,
    DIMENSION,
    FORM,
    OTHER,
    QUANTITY_WIDTH,
    SPAN,
    TOKEN,
    is_among,
    pieces_of,
    size_of,
)
from recsys.facts.statements import FACT, SOURCE, STATEMENT_WIDTH, VALUE, WORDS
from recsys.facts.units import PACK

_SIZE, _MULTIPACK = range(2)  # the first of the reader's columns
_MOST_QUANTITIES = 12  # of one text or cell
_MOST_STATEMENTS = 96  # of one row


class Grammar(NamedTuple):
    """A vocabulary as arrays."""

    phrases: Phrases
    roles: np.ndarray  # of the words in quantities
    owned: np.ndarray  # for each column, the mask of the facts whose value it holds
    searched: np.ndarray  # for each column, the mask of those that it may mention
    defaults: np.ndarray  # for each fact, the value that goes without saying
    needs: np.ndarray  # for each fact, the mask of the fact that it is read only with


class _Room(NamedTuple):
    line: Line
    roles: Roles
    until: np.ndarray
    found: np.ndarray


@kernel
def value_codes(texts: Ragged, marks: np.ndarray) -> np.ndarray:
    """`value_code` for each text."""
    codes, line = np.empty(len(texts.starts), np.int64), empty_line()
    for row in range(len(codes)):
        count = read_line(row_of(texts, row), marks[texts.starts[row] :], line)
        codes[row] = value_code(line, count)
    return codes


@kernel
def read_rows(texts: Ragged, marks: np.ndarray, cells: np.ndarray, grammar: Grammar) -> tuple:
    """Offsets and values of statements, the same of quantities, and sizes.

    `texts` has one for each row, and then the cells. `cells` says which of them each column holds.
    """
    size, line = len(cells), empty_line()
    found = np.empty((_MOST_STATEMENTS, STATEMENT_WIDTH), np.int32)
    room = _Room(
        line, empty_roles(grammar.roles, len(line.ends)), np.empty(MEASURES + 1, np.int64), found
    )
    statements = np.empty((size + _MOST_STATEMENTS, STATEMENT_WIDTH), np.int32)
    quantities = np.empty((size + 3 * _MOST_QUANTITIES, QUANTITY_WIDTH), np.float32)
    stated, measured = np.zeros(size + 1, np.int64), np.zeros(size + 1, np.int64)
    sizes, in_cell = np.empty((size, 3), np.float32), np.empty_like(quantities[:_MOST_QUANTITIES])
    for row in range(size):
        if stated[row] + _MOST_STATEMENTS > len(statements):
            statements = np.concatenate((statements, statements))
        if measured[row] + 3 * _MOST_QUANTITIES > len(quantities):
            quantities = np.concatenate((quantities, quantities))
        said = statements[stated[row] : stated[row] + _MOST_STATEMENTS]
        amounts = quantities[measured[row] :]
        _, phrases, count = _scan(texts, marks, row, grammar, room, amounts[:_MOST_QUANTITIES])
        filled = _copy(found[:phrases], ~(1 << MEASURES), 0, said, 0)
        _put_size(amounts[:count], sizes[row])
        for column in range(cells.shape[1]):
            if cells[row, column] < 0:
                continue
            tokens, phrases, measures = _scan(
                texts, marks, cells[row, column], grammar, room, in_cell
            )
            owned = grammar.owned[column]
            first, wanted = filled, owned | grammar.searched[column]
            filled = _copy(found[:phrases], wanted, column + 1, said, filled)
            if column == _SIZE and measures:
                count = _with_size(amounts, count, in_cell[:measures])
                if size_of(in_cell[:measures])[0]:
                    _put_size(in_cell[:measures], sizes[row])
            elif column == _MULTIPACK and line.numbers[0] > 1:
                count = _with_multipack(amounts, count, line.numbers[0], sizes[row])
            elif tokens and not (line.numbers[0] == 1 and room.roles.starting[1]):  # 1 piece
                unread = owned & ~_facts_in(said[first:filled])
                filled = _add_cell(unread, value_code(line, tokens), column + 1, said, filled)
        stated[row + 1] = stated[row] + _settle(said[:filled], grammar)
        measured[row + 1] = measured[row] + count
    return (
        (stated, statements[: stated[-1]].copy()),
        (measured, quantities[: measured[-1]].copy()),
        sizes,
    )


@kernel
def _scan(
    texts: Ragged, marks: np.ndarray, row: int, grammar: Grammar, room: _Room, amounts: np.ndarray
) -> tuple[int, int, int]:
    """Read a text into `room` and `amounts`. Returns its counts of tokens, phrases and amounts."""
    text = row_of(texts, row)
    tokens = read_line(text, marks[texts.starts[row] :], room.line)
    phrases = find_phrases(room.line, tokens, grammar.phrases, room.until, room.found)
    measures = read_quantities(text, room.line, tokens, room.found[:phrases], room.roles, amounts)
    return tokens, phrases, measures


@kernel
def _copy(found: np.ndarray, facts: int, source: int, said: np.ndarray, filled: int) -> int:
    for row in range(len(found)):
        if facts >> found[row, FACT] & 1 and filled < len(said):
            for column in range(SOURCE):
                said[filled, column] = found[row, column]
            said[filled, SOURCE] = source
            said[filled, WORDS] *= source == 0
            filled += 1
    return filled


@kernel
def _facts_in(said: np.ndarray) -> int:
    facts = 0
    for row in range(len(said)):
        facts |= 1 << int(said[row, FACT])
    return facts


@kernel
def _add_cell(facts: int, value: int, source: int, said: np.ndarray, filled: int) -> int:
    """A cell in words that the vocabulary lacks is a value of its own."""
    for fact in range(MEASURES if facts else 0):
        if facts >> fact & 1 and filled < len(said):
            said[filled] = 0
            said[filled, FACT], said[filled, VALUE], said[filled, SOURCE] = fact, value, source
            filled += 1
    return filled


@kernel
def _settle(said: np.ndarray, grammar: Grammar) -> int:
    """Drop what a column outranks, what goes without saying, and what lacks its context.

    Where silence stands for a value, every field counts: feeds say "new" of everything.
    """
    stated, by_column, kept = _facts_in(said), 0, 0
    for row in range(len(said)):
        fact, source = int(said[row, FACT]), said[row, SOURCE]
        if source and grammar.defaults[fact] < 0:
            by_column |= grammar.owned[source - 1] & 1 << fact
    for row in range(len(said)):
        fact, source = said[row, FACT], said[row, SOURCE]
        from_column = source > 0 and grammar.owned[source - 1] >> fact & 1 == 1
        is_outranked = False
        if not from_column and by_column >> fact & 1:  # the columns' rows come after the text's
            is_outranked = not _by_column(said[row + 1 :], fact, said[row, VALUE])
        elif not from_column:
            is_outranked = grammar.needs[fact] & ~stated != 0
        if not is_outranked and said[row, VALUE] != grammar.defaults[fact]:
            for column in range(STATEMENT_WIDTH):
                said[kept, column] = said[row, column]
            kept += 1
    return kept


@kernel
def _by_column(said: np.ndarray, fact: int, value: int) -> bool:
    found = False
    for row in range(len(said)):
        found |= said[row, FACT] == fact and said[row, VALUE] == value and said[row, SOURCE] > 0
    return found


@kernel
def _put_size(amounts: np.ndarray, size: np.ndarray) -> None:
    size[DIMENSION], size[AMOUNT], size[COUNT] = size_of(amounts)


@kernel
def _with_size(amounts: np.ndarray, count: int, stated: np.ndarray) -> int:
    """Add the size column's quantities, and drop those of the text that they contradict."""
    dimensions, kept = 0, 0
    for at in range(len(stated)):
        dimensions |= 1 << int(stated[at, DIMENSION])
    pieces = max(pieces_of(amounts[:count]), pieces_of(stated))
    for at in range(count):
        dimension = int(amounts[at, DIMENSION])
        is_kept = (
            dimension == PACK or not dimensions >> dimension & 1 or is_among(amounts, at, stated)
        )
        for other in range(len(stated)):  # one may be the other's total
            ratio = amounts[at, AMOUNT] / stated[other, AMOUNT]
            is_kept |= pieces > 1 and abs(max(ratio, 1 / ratio) / pieces - 1) < 0.03
        if is_kept:
            for column in range(QUANTITY_WIDTH):
                amounts[kept, column] = amounts[at, column]
            kept += 1
    for at in range(len(stated)):
        if not is_among(stated, at, amounts[:kept]):
            for column in range(QUANTITY_WIDTH):
                amounts[kept, column] = stated[at, column]
            amounts[kept, SPAN] = 0
            kept += 1
    return kept


@kernel
def _with_multipack(amounts: np.ndarray, count: int, packs: float, size: np.ndarray) -> int:
    """A retailer's pack multiplies what the text states, unless the text has counted it."""
    is_counted = pieces_of(amounts[:count]) == packs
    for at in range(count):
        is_counted |= amounts[at, DIMENSION] == PACK and amounts[at, AMOUNT] == packs
    if not is_counted or size[COUNT] == 1:
        size[DIMENSION], size[COUNT] = size[DIMENSION] or PACK, size[COUNT] * packs
    amounts[count, DIMENSION], amounts[count, AMOUNT], amounts[count, OTHER] = PACK, packs, packs
    amounts[count, TOKEN] = amounts[count, SPAN] = amounts[count, FORM] = 0
    return count + 1
