"""Joining the training tables to the catalog."""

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


def with_rows(table: pl.DataFrame, kind: str, catalog: Catalog) -> tuple[pl.DataFrame, list[str]]:
    """The table with catalog rows beside its ids, and notes on rows that name no known product.

    Products come and go, so such rows are left out. If all of the user's own are, the files do not
    belong together.
    """
    is_own = pl.repeat(True, len(table), eager=True)
    if "journal_id" in table.columns:
        is_own = table["journal_id"].is_null()
    notes, known = [], pl.repeat(True, len(table), eager=True)
    for column in _REFERENCES[kind]:
        if column not in table.columns:
            hint = ", or 'verdict'. Give others as unlabelled." if kind == "offers" else ""
            raise TableError(f"{kind}: training needs the column {column!r}{hint}")
        ids, rows = table[column], catalog.rows_of(table[column])
        unknown = ids.is_not_null() & rows.is_null()
        if unknown.any():
            problem = (
                f"a {column} that is not among the products, such as {ids.filter(unknown)[0]!r}"
            )
            if 0 < (unknown & is_own).sum() == ids.filter(is_own).count():
                raise TableError(f"{kind}: every row has {problem}")
            notes.append(
                f"{kind}: left out {unknown.sum():,} of {len(table):,} rows with {problem}"
            )
        known &= ~unknown
        table = table.with_columns(rows.alias(_ROW_COLUMNS[column]))
    return table.filter(known), notes
