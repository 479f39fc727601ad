"""Reading labels from a table of offers, which may be our own output as a reviewer left it."""

import polars as pl

from recsys.catalog import Catalog
from recsys.errors import TableError, choices
from recsys.matching.decisions import OPENINGS

_DECISIONS = [*OPENINGS, "rejected"]


def labelled_offers(offers: pl.DataFrame, catalog: Catalog) -> pl.DataFrame:
    """The rows that say something, with `product` (null for none) and whether it is `rejected`.

    `product_id` is the label, except where a reviewer changed the decision instead. Rows that
    were left for review, with no product, say nothing.
    """
    if "decision" not in offers.columns:
        return offers.with_columns(rejected=False)
    decisions = offers["decision"].str.to_lowercase().str.replace(r"^no[ -]?match$", "no_match")
    for wrong in decisions.filter(~decisions.is_in(_DECISIONS)).head(1):
        offer_id = offers["offer_id"].filter(decisions == wrong)[0]
        problem = f"offer {offer_id!r} has the decision {wrong!r}. {choices(wrong, _DECISIONS)}"
        raise TableError(f"offers: {problem}")
    blank = pl.repeat(None, len(offers), dtype=pl.String, eager=True)
    candidates = catalog.rows_of(offers.get_column("candidate_id", default=blank))
    reasons = offers.get_column("reason", default=blank).cast(pl.String)

    def changed_to(decision: str) -> pl.Series:
        others = [opening for each, opening in OPENINGS.items() if each != decision]
        return ((decisions == decision) & reasons.str.contains(f"^({'|'.join(others)})")).fill_null(
            False
        )

    accepted, rejected = changed_to("match"), decisions.eq_missing("rejected")
    products = offers["product"].clone().set(changed_to("no_match"), None)
    products = products.fill_null(candidates.clone().set(~accepted, None))
    products = candidates.zip_with(rejected, products)
    undecided = decisions.is_in(["review", "unusable"]).fill_null(False) | accepted | rejected
    labelled = offers.with_columns(product=products, rejected=rejected)
    return labelled.filter(products.is_not_null() | ~undecided)
