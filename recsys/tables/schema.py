"""The kinds of table, and the columns that each is known to have."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache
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


# What the cells of a column hold, in whichever table it is. Any other holds text.
_CONTENTS = {
    "id": "product_id offer_id set_id source_id candidate_id retailer_id merchant_id event_id "
    "item_group_id gtin mpn sku verdict journal_id",
    "client": "client_id",  # an id, or a placeholder such as "guest"
    "category": "category",
    "ids": "cart_ids unavailable_ids",
    "labels": "tags allergens traces needs waived_needs",
    "amount": "price sale_price max_price_ratio min_probability",  # never negative
    "number": "popularity sets.quantity",
    "whole": "multipack requests.quantity journal_position journal_time",
    "flag": "store_brand is_bundle approved kept",
    "time": "timestamp",
}
_DTYPES: dict[str, pl.DataType] = {"amount": pl.Float64(), "number": pl.Float64()}
_DTYPES |= {"ids": pl.List(pl.String), "labels": pl.List(pl.String), "whole": pl.Int64()}
_DTYPES |= {"flag": pl.Boolean(), "time": pl.Datetime("us")}

# Each name ends with the mark of its `Presence`.
_VARIANT = "color condition gender age_group multipack item_group_id"
_JOURNAL = "journal_position? journal_id? journal_also? journal_time?"
_COLUMNS = {
    "products": "product_id! name! brand category size price currency gtin mpn description tags "
    f"allergens traces ingredients store_brand popularity {_VARIANT}",
    "offers": "offer_id! title* brand gtin mpn price currency description merchant_id sku size "
    f"{_VARIANT} is_bundle category sale_price product_id? decision? candidate_id? verdict?",
    "impressions": "source_id! candidate_id! approved! retailer_id client_id event_id timestamp "
    "cart_ids",
    "assortment": "retailer_id! product_id! price",
    "sets": "set_id! product_id! client_id timestamp kept quantity?",
    "requests": "source_id* retailer_id? client_id? cart_ids? unavailable_ids? needs? "
    "waived_needs? max_price_ratio? quantity? min_probability? candidate_id?",
}


class Presence(Enum):
    """What a source must give for a column, and what is read when it gives nothing."""

    FILLED = "!"  # the column and every cell of it
    REQUIRED = "*"  # the column; a pipeline reports an empty cell in that row's answer
    OPTIONAL = ""  # read as nulls when missing
    IF_GIVEN = "?"  # left out when missing, because its absence means something


@dataclass(frozen=True, slots=True)
class Column:
    """A column that a kind of table is known to have."""

    name: str
    content: str = "text"
    presence: Presence = Presence.OPTIONAL

    @property
    def dtype(self) -> pl.DataType:
        """The type of its cells once they are parsed."""
        return _DTYPES.get(self.content, pl.String())

    @property
    def required(self) -> bool:
        """Whether a table must have this column."""
        return self.presence in (Presence.FILLED, Presence.REQUIRED)


@cache
def known_columns(kind: TableKind) -> tuple[Column, ...]:
    if kind not in _COLUMNS:
        raise TableError(f"There is no kind of table named {kind!r}. {choices(kind, _COLUMNS)}")
    contents = {
        name.removeprefix(f"{kind}."): content
        for content, names in _CONTENTS.items()
        for name in names.split()
    }
    marked = re.findall(r"(\w+)(\S?)", f"{_COLUMNS[kind]} {_JOURNAL}")
    return tuple(Column(name, contents.get(name, "text"), Presence(mark)) for name, mark in marked)
