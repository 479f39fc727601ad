"""The kinds of table, and the columns that each is known to have."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, Literal, Protocol

import polars as pl

from recsys.errors import TableError, choices

WORDS = tomllib.loads(Path(__file__).with_name("words.toml").read_text("utf-8"))


class PandasFrame(Protocol):
    """Stands for `pandas.DataFrame`, which need not be installed."""

    def reset_index(self) -> Any:
        """The frame with its index as columns."""


TableKind = Literal["products", "offers", "impressions", "assortment", "sets", "requests"]
TableSource = str | Path | pl.DataFrame | PandasFrame | Sequence[Mapping[str, Any]]


class Content(Enum):
    """What a column's cells hold."""

    ID = auto()
    CLIENT = auto()  # an id, or a placeholder such as "guest"
    TEXT = auto()
    CATEGORY = auto()
    IDS = auto()
    LABELS = auto()
    AMOUNT = auto()  # a number that is not negative
    NUMBER = auto()
    WHOLE = auto()
    FLAG = auto()
    TIME = auto()


_DTYPES: dict[Content, pl.DataType] = {  # any other is text
    **dict.fromkeys([Content.IDS, Content.LABELS], pl.List(pl.String)),
    **dict.fromkeys([Content.AMOUNT, Content.NUMBER], pl.Float64()),
    Content.WHOLE: pl.Int64(),
    Content.FLAG: pl.Boolean(),
    Content.TIME: pl.Datetime("us"),
}


class Presence(Enum):
    """What a source must give for a column, and what is read when it gives nothing."""

    FILLED = auto()  # the column and every cell of it
    REQUIRED = auto()  # the column; a pipeline reports an empty cell in that row's answer
    OPTIONAL = auto()  # read as nulls when missing
    IF_GIVEN = auto()  # left out when missing, because its absence means something


@dataclass(frozen=True, slots=True)
class Column:
    """A column that a kind of table is known to have."""

    name: str
    content: Content = Content.TEXT
    presence: Presence = Presence.OPTIONAL

    @property
    def dtype(self) -> pl.DataType:
        """The type of its cells once they are parsed."""
        return _DTYPES.get(self.content, pl.String())

    @property
    def required(self) -> bool:
        """Whether a table must have this column."""
        return self.presence in (Presence.FILLED, Presence.REQUIRED)


_JOURNAL = (
    Column("journal_position", Content.WHOLE, Presence.IF_GIVEN),
    Column("journal_id", Content.ID, Presence.IF_GIVEN),
    Column("journal_also", Content.TEXT, Presence.IF_GIVEN),
    Column("journal_time", Content.WHOLE, Presence.IF_GIVEN),
)

_VARIANT = (
    Column("color"),
    Column("condition"),
    Column("gender"),
    Column("age_group"),
    Column("multipack", Content.WHOLE),
    Column("item_group_id", Content.ID),
)

_COLUMNS: dict[str, tuple[Column, ...]] = {
    "products": (
        Column("product_id", Content.ID, Presence.FILLED),
        Column("name", Content.TEXT, Presence.FILLED),
        Column("brand"),
        Column("category", Content.CATEGORY),
        Column("size"),
        Column("price", Content.AMOUNT),
        Column("currency"),
        Column("gtin", Content.ID),
        Column("mpn", Content.ID),
        Column("description"),
        Column("tags", Content.LABELS),
        Column("allergens", Content.LABELS),
        Column("traces", Content.LABELS),
        Column("ingredients"),
        Column("store_brand", Content.FLAG),
        Column("popularity", Content.NUMBER),
        *_VARIANT,
    ),
    "offers": (
        Column("offer_id", Content.ID, Presence.FILLED),
        Column("title", Content.TEXT, Presence.REQUIRED),
        Column("brand"),
        Column("gtin", Content.ID),
        Column("mpn", Content.ID),
        Column("price", Content.AMOUNT),
        Column("currency"),
        Column("description"),
        Column("merchant_id", Content.ID),
        Column("sku", Content.ID),
        Column("size"),
        *_VARIANT,
        Column("is_bundle", Content.FLAG),
        Column("category", Content.CATEGORY),
        Column("sale_price", Content.AMOUNT),
        Column("product_id", Content.ID, Presence.IF_GIVEN),
        Column("decision", Content.TEXT, Presence.IF_GIVEN),
        Column("candidate_id", Content.ID, Presence.IF_GIVEN),
        Column("verdict", Content.ID, Presence.IF_GIVEN),
    ),
    "impressions": (
        Column("source_id", Content.ID, Presence.FILLED),
        Column("candidate_id", Content.ID, Presence.FILLED),
        Column("approved", Content.FLAG, Presence.FILLED),
        Column("retailer_id", Content.ID),
        Column("client_id", Content.CLIENT),
        Column("event_id", Content.ID),
        Column("timestamp", Content.TIME),
        Column("cart_ids", Content.IDS),
    ),
    "assortment": (
        Column("retailer_id", Content.ID, Presence.FILLED),
        Column("product_id", Content.ID, Presence.FILLED),
        Column("price", Content.AMOUNT),
    ),
    "sets": (
        Column("set_id", Content.ID, Presence.FILLED),
        Column("product_id", Content.ID, Presence.FILLED),
        Column("client_id", Content.CLIENT),
        Column("timestamp", Content.TIME),
        Column("kept", Content.FLAG),
        Column("quantity", Content.NUMBER, Presence.IF_GIVEN),
    ),
    "requests": (
        Column("source_id", Content.ID, Presence.REQUIRED),
        Column("retailer_id", Content.ID, Presence.IF_GIVEN),
        Column("client_id", Content.CLIENT, Presence.IF_GIVEN),
        Column("cart_ids", Content.IDS, Presence.IF_GIVEN),
        Column("unavailable_ids", Content.IDS, Presence.IF_GIVEN),
        Column("needs", Content.LABELS, Presence.IF_GIVEN),
        Column("waived_needs", Content.LABELS, Presence.IF_GIVEN),
        Column("max_price_ratio", Content.AMOUNT, Presence.IF_GIVEN),
        Column("quantity", Content.WHOLE, Presence.IF_GIVEN),
        Column("min_probability", Content.AMOUNT, Presence.IF_GIVEN),
        Column("candidate_id", Content.ID, Presence.IF_GIVEN),
    ),
}


def known_columns(kind: TableKind) -> tuple[Column, ...]:
    if kind not in _COLUMNS:
        raise TableError(f"There is no kind of table named {kind!r}. {choices(kind, _COLUMNS)}")
    return _COLUMNS[kind] + _JOURNAL
