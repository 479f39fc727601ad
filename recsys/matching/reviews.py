"""Reading labels from a table of offers, which may be our own output as a reviewer left it."""

from typing import get_args

import numpy as np
import polars as pl

from recsys.answers import Decision
from recsys.catalog.products import Catalog
from recsys.errors import TableError, choices
from recsys.matching.decisions import OUTCOMES, PROOF, VETO

_DECISIONS = [*get_args(Decision), "rejected"]
_DECISION_OF = {each.code: each.decision for each in OUTCOMES} | {PROOF: "match", VETO: "review"}
# Format 1's outputs and exports have no `reason_code`. Their reasons are these, and stay so.
_FORMAT_1_CODES = {
    "^a manual match": "verdict",  # exported from a journal, and no decision of ours
    "^matched by a manual match": "manual",
    "^no product: a manual match": "manual_none",
    "^matched by ": "text",
    "^uncertain: ": "unsure",
    "^no product: ": "unlikely",
    "^unusable: ": "empty",
}


def labelled_offers(offers: pl.DataFrame, catalog: Catalog) -> pl.DataFrame:
    """The rows that say something, with `product` (null for none), `rejected` and `manual`.

    `product_id` is the label, except where a reviewer changed the decision instead. Rows that
    were left for review, with no product, say nothing. `manual` is true where a person is known to
    have decided, false where our own refusal was left as it was, and otherwise null.
    """
    blank = pl.repeat(None, len(offers), dtype=pl.String, eager=True)
    decisions = offers.get_column("decision", default=blank).str.to_lowercase()
    decisions = decisions.str.replace(r"^no[ -]?match$", "no_match")
    for wrong in decisions.filter(~decisions.is_in(_DECISIONS)).head(1):
        offer_id = offers["offer_id"].filter(decisions == wrong)[0]
        problem = f"offer {offer_id!r} has the decision {wrong!r}. {choices(wrong, _DECISIONS)}"
        raise TableError(f"offers: {problem}")
    candidates = catalog.rows_of(offers.get_column("candidate_id", default=blank))
    codes = _reason_codes(offers, blank)
    original = codes.str.replace(":.*", ":").replace_strict(_DECISION_OF, default=None)
    was = {decision: original.eq_missing(decision) for decision in ("match", "no_match")}
    is_ours = original.is_not_null()
    accepted = decisions.eq_missing("match") & is_ours & ~was["match"]
    refused = decisions.eq_missing("no_match") & is_ours & ~was["no_match"]
    rejected = decisions.eq_missing("rejected")

    products = offers["product"].clone().set(refused, None)
    products = products.fill_null(candidates.clone().set(~accepted, None))
    products = candidates.zip_with(rejected, products)
    changed = is_ours & products.ne_missing(candidates.clone().set(~was["match"], None))
    manual = (
        changed
        | refused
        | rejected
        | codes.is_in(["verdict", "manual", "manual_none"]).fill_null(False)
    )
    manual = manual.set(~manual & ~was["no_match"], None)
    undecided = decisions.is_in(["review", "unusable"]).fill_null(False) | accepted | rejected
    labelled = offers.with_columns(product=products, rejected=rejected, manual=manual)
    return labelled.filter(products.is_not_null() | ~undecided)


def verdict_times(offers: pl.DataFrame) -> np.ndarray:
    """When a sidecar was given each row's verdict, in seconds. NaN for any other row."""
    if "journal_time" not in offers.columns:
        return np.full(len(offers), np.nan)
    return offers["journal_time"].to_numpy() / 1e6


def _reason_codes(offers: pl.DataFrame, blank: pl.Series) -> pl.Series:
    reasons = pl.lit(offers.get_column("reason", default=blank).cast(pl.String))
    implied = (
        pl.when(reasons.str.contains(pattern)).then(pl.lit(code))
        for pattern, code in _FORMAT_1_CODES.items()
    )
    given = offers.get_column("reason_code", default=blank).cast(pl.String)
    return pl.select(pl.coalesce(pl.lit(given), *implied)).to_series()
