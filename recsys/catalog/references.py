"""Joining the training tables to the catalog."""

from collections.abc import Mapping

import polars as pl

from recsys.catalog.products import Catalog
from recsys.errors import TableError

_ROW_COLUMNS = {"product_id": "product", "source_id": "source", "candidate_id": "candidate"}
_REFERENCES = {
    "offers": ["product_id"],
    "impressions": ["source_id", "candidate_id"],
    "assortment": ["product_id"],
    "sets": ["product_id"],
}
_JOURNAL_COLUMNS = ["journal_id", "journal_position"]


def with_rows(table: pl.DataFrame, kind: str, catalog: Catalog) -> tuple[pl.DataFrame, list[str]]:
    """The table with catalog rows beside its ids, and notes on rows that name no known product.

    Products come and go, so such rows are left out. If all are, the files do not belong together.
    """
    notes, known = [], pl.repeat(True, len(table), eager=True)
    for column in _REFERENCES[kind]:
        if column not in table.columns:
            raise TableError(f"{kind}: training needs the column {column!r}")
        ids, rows = table[column], catalog.rows_of(table[column])
        unknown = ids.is_not_null() & rows.is_null()
        if unknown.any():
            problem = (
                f"a {column} that is not among the products, such as {ids.filter(unknown)[0]!r}"
            )
            if unknown.sum() == ids.count():
                raise TableError(f"{kind}: every row has {problem}")
            notes.append(
                f"{kind}: left out {unknown.sum():,} of {len(table):,} rows with {problem}"
            )
        known &= ~unknown
        table = table.with_columns(rows.alias(_ROW_COLUMNS[column]))
    return table.filter(known), notes


def journal_positions(tables: Mapping[str, pl.DataFrame]) -> dict[str, dict[str, int]]:
    """By journal, then by table: the last exported event that the tables hold."""
    positions: dict[str, dict[str, int]] = {}
    for kind, table in tables.items():
        if set(_JOURNAL_COLUMNS) <= set(table.columns):
            exported = table.select(_JOURNAL_COLUMNS).drop_nulls()
            for journal, last in exported.group_by("journal_id").max().iter_rows():
                positions.setdefault(journal, {})[kind] = last
    return positions


def without_journal_columns(table: pl.DataFrame) -> pl.DataFrame:
    return table.drop(_JOURNAL_COLUMNS, strict=False)
