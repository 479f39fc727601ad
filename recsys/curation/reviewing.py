"""Choosing the offers that a person should look at, and what they need to see of each."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from recsys import limits
from recsys.matching.audits import AUDIT, DOUBT
from recsys.matching.output import BATCH, explained
from recsys.matching.queries import OFFER_FIELDS, columns_of_table
from recsys.matching.task import Matching
from recsys.model import Model
from recsys.tables import TableSource, read_table

RUNNERS_UP = ("runner_up_1", "runner_up_2")
MOST_ROWS = 100_000
_AUDIT_SHARE = 0.2
_HOPELESS, _CERTAIN = 0.01, 0.97
_OBVIOUS_WEIGHT = 0.15
_SETTLED = ["manual", "manual_none", "rule", "rule_none"]
_LONGEST_CELL = 30_000  # a spreadsheet holds little more


def review(
    model: Model,
    offers: TableSource,
    count: int = 300,
    *,
    seed: int = 0,
    columns: Mapping[str, str] | None = None,
) -> pl.DataFrame:
    """The `count` offers to label next, shuffled, with an empty `verdict` each.

    A fifth are a random audit of automatic matches, and the rest lean towards doubtful offers.
    Offers that a person or a rule has settled are left out. `write_sheet` saves the result.
    """
    limits.whole_number("count", count, MOST_ROWS)
    task, table = model.matching, read_table(offers, "offers", columns)
    known = [
        name for name in table.columns if name in {*OFFER_FIELDS, *task.catalog.reader.columns}
    ]
    table = table.select(known).unique(
        ["merchant_id", "offer_id", "sku", "title"], maintain_order=True
    )
    matches = task.match_table(table).with_row_index("row")
    matches = matches.filter(
        pl.col("decision") != "unusable", ~pl.col("reason_code").is_in(_SETTLED)
    )

    random = np.random.default_rng(seed)
    automatic = matches.filter(pl.col("decision") == "match")["row"].to_numpy()
    audited = random.permutation(automatic)[: round(_AUDIT_SHARE * count)]
    others = matches.filter(~pl.col("row").is_in(audited.tolist()))
    rows = random.permutation(np.r_[audited, _most_telling(others, random)[: count - len(audited)]])

    chosen = table[rows]
    details = pl.concat(
        _details(task, batch) for batch in list(chosen.iter_slices(BATCH)) or [chosen]
    )
    sheet = chosen.hstack(details).with_columns(
        pl.col("description").str.slice(0, _LONGEST_CELL),
        verdict=pl.lit(None, pl.String),
        picked_for=pl.Series(np.where(np.isin(rows, audited), AUDIT, DOUBT), dtype=pl.String),
    )
    first = ["title", "candidate_name", "verdict", "price", "candidate_price", "explanation"]
    first += [*RUNNERS_UP, "probability", "picked_for", "offer_id", "candidate_id"]
    return sheet.select(
        *first, *(name for name in known if name not in first and sheet[name].count())
    )


def _most_telling(matches: pl.DataFrame, random: np.random.Generator) -> np.ndarray:
    """Rows, in the order to ask about them.

    They are drawn by lot, with little weight for the obvious. Asking about the most doubtful first
    trained worse models than a random draw did.
    """
    chance = pl.col("probability")
    is_obvious = (chance < _HOPELESS) | ((chance > _CERTAIN) & (pl.col("decision") == "match"))
    weight = pl.when(is_obvious).then(_OBVIOUS_WEIGHT).otherwise(1.0)
    lots = pl.lit(pl.Series(random.exponential(size=len(matches))))
    return matches.sort(lots / weight)["row"].to_numpy()


def _details(task: Matching, offers: pl.DataFrame) -> pl.DataFrame:
    """Each offer's candidate, how the two differ, and the next best."""
    with task.lock:
        decided = task.decide(columns_of_table(offers))
        decisions = decided.decisions
        offsets, _, rows, _ = decisions.shortlists(decided.ranking, 1 + len(RUNNERS_UP))
        details = task.catalog.cells(decisions.products, "product_id", "name", "price").select(
            candidate_id="product_id",
            candidate_name="name",
            candidate_price="price",
            probability=decisions.probabilities.astype(float).round(3),
            explanation=pl.Series(explained(task, decided, decisions.products), dtype=pl.String),
        )
        for rank, name in enumerate(RUNNERS_UP, 1):
            places = np.where(np.diff(offsets) > rank, offsets[:-1] + rank, -1)
            products = task.catalog.cells(np.r_[rows, -1][places], "product_id", "name")
            label = pl.format("{} [{}]", "name", "product_id").alias(name)  # a verdict as it is
            details = details.hstack(products.select(label))
    return details
