"""Reading labels from a table of offers, in which verdicts have become products and decisions."""

import numpy as np
import polars as pl

from recsys.catalog.products import Catalog


def labelled_offers(offers: pl.DataFrame, catalog: Catalog) -> pl.DataFrame:
    """The rows that say something, with `product` (null for none), `rejected` and `manual`.

    `product_id` is the label, but the decision `rejected` is of the row's `candidate_id`, and
    `review` says nothing. `manual` is true where a person is known to have decided, or else null.
    """

    def text(name: str) -> pl.Series:
        blank = pl.repeat(None, len(offers), dtype=pl.String, eager=True)
        return offers.get_column(name, default=blank).cast(pl.String)

    decisions = text("decision").str.to_lowercase()
    rejected = decisions.eq_missing("rejected")
    products = catalog.rows_of(text("candidate_id")).zip_with(rejected, offers["product"])
    # From a journal. Format 1's exports have no `reason_code`.
    manual = rejected | (text("reason_code") == "verdict") | (text("reason") == "a manual match")
    manual = manual.set(~manual.fill_null(False), None)
    labelled = offers.with_columns(product=products, rejected=rejected, manual=manual)
    return labelled.filter(products.is_not_null() | decisions.is_null())


def verdict_times(offers: pl.DataFrame) -> np.ndarray:
    """When a sidecar was given each row's verdict, in seconds. NaN for any other row."""
    if "journal_time" not in offers.columns:
        return np.full(len(offers), np.nan)
    return offers["journal_time"].to_numpy() / 1e6
