"""Holding every field of a message to the library's limits."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message

from recsys.errors import RequestError
from recsys.limits import (
    MAX_DESCRIPTION_LENGTH,
    MAX_LIMIT,
    MAX_LIST_LENGTH,
    MAX_TEXT_LENGTH,
    amount,
    listed,
    price,
    short_text,
)
from recsys.tables.cells import trimmed

MAX_ITEMS = 1_000  # offers, requests, products, ids to delete, changes or events in one call
_LONG_TEXTS = (".description", ".ingredients", ".AttributesEntry.value")

Rule = Callable[[Any], object]  # raises a RequestError whose field is relative to the value


def check(message: Message) -> None:
    """Refuse long texts, long lists, and numbers that are negative or not finite."""
    is_short = message.ByteSize() <= MAX_ITEMS  # so no text or list of its own is too long
    for name, has_presence, rule in _rules(message.DESCRIPTOR, is_short):
        if message.HasField(name) if has_presence else getattr(message, name):
            try:
                rule(getattr(message, name))
            except RequestError as error:
                raise within(name, error) from None


def check_count(items: Any, field: str) -> None:
    """Refuse a call of too many items."""
    listed(field, items, MAX_ITEMS)


def required(value: str, field: str) -> str:
    """The value as a table would hold it."""
    if not (text := trimmed(value)):
        raise RequestError(field, "is required")
    return text


def within(place: str, error: RequestError) -> RequestError:
    """The same error, with its field named from further out."""
    joint = "" if error.field[:1] in ("", "[") else "."
    return type(error)(f"{place}{joint}{error.field}", error.problem)


@cache
def _rules(message: Descriptor, without_text: bool) -> list[tuple[str, bool, Rule]]:
    """Of each field that can break a limit: its name, whether it can be absent, and its rule."""
    exempt = (FieldDescriptor.TYPE_BOOL, FieldDescriptor.TYPE_STRING if without_text else None)
    return [
        (field.name, field.has_presence, _rule(field))
        for field in message.fields
        if field.type not in exempt
    ]


@cache
def _rule(field: FieldDescriptor) -> Rule:
    entry = field.message_type
    if entry is not None and entry.GetOptions().map_entry:
        return _map_rule(_rule(entry.fields_by_name["key"]), _rule(entry.fields_by_name["value"]))
    rule: Rule
    if entry is not None:
        rule = check
    elif field.type == field.TYPE_STRING:
        is_long = field.full_name.endswith(_LONG_TEXTS)
        rule = partial(short_text, "", most=MAX_DESCRIPTION_LENGTH if is_long else MAX_TEXT_LENGTH)
    elif field.name.endswith("price"):
        rule = partial(price, "")
    else:
        rule = _check_limit if field.name == "limit" else partial(amount, "")
    if field.is_repeated:
        return _list_rule(rule, MAX_LIST_LENGTH if entry is None else MAX_ITEMS)
    return rule


def _list_rule(rule: Rule, longest: int) -> Rule:
    def check_list(values: Any) -> None:
        listed("", values, longest)
        for position, value in enumerate(values):
            try:
                rule(value)
            except RequestError as error:
                raise within(f"[{position}]", error) from None

    return check_list


def _map_rule(key_rule: Rule, value_rule: Rule) -> Rule:
    def check_map(entries: Any) -> None:
        listed("", entries)
        for key, value in entries.items():
            key_rule(key)
            value_rule(value)

    return check_map


def _check_limit(limit: int) -> None:
    if not 0 <= limit <= MAX_LIMIT:
        raise RequestError("", f"must be from 1 to {MAX_LIMIT:,}, or 0 for the default")
