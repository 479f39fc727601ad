"""Putting together the offers of one product that the catalog lacks.

Equal offers become one listing. Listings that resemble each other form blocks, every pair in a
block is compared both ways, and average linkage over those pairs gives the groups.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

from recsys.catalog.digests import row_digests
from recsys.compute.arrays import Ragged
from recsys.curation.comparing import Comparer, both_ways, matching_over
from recsys.curation.linkage import FORBIDDEN, Pairs, average_linkage
from recsys.limits import MAX_TEXT_LENGTH
from recsys.matching.queries import OFFER_FIELDS
from recsys.model import Model
from recsys.tables import TableSource, read_table

_LINK = 0.3  # the least mean probability between two groups that join
_BLOCK_LINK = 0.1  # the same for blocks, over the pairs that retrieval found
_DOUBTED = -0.4  # the score of a pair with a lesser veto, which one certain pair cannot outweigh
_LARGEST_BLOCK = 100  # listings
_PRICE_GAP = 2.0  # equal offers are compared like any others if their prices are so far apart
_MOST_REPEATS = 3  # of one merchant's equal offers, that are compared and not simply joined
_USUAL_PAIRS = (1, 50)  # as `merchant_pairs`, before any labels
_FEW_PAIRS = 20  # of look-alikes, which say little of merchants


def group(
    model: Model, offers: TableSource, *, columns: Mapping[str, str] | None = None
) -> pl.DataFrame:
    """`offer_id`, `group_id` and `group_size`, then the offers' own columns, in order.

    The catalog is not searched, so give it the offers for which `match` found no product.
    """
    table = read_table(offers, "offers", columns)
    facts = ("title", "brand", "gtin", "mpn", "is_bundle", *model.catalog.reader.columns)
    groups = np.zeros(0, np.int64)
    if len(table):
        listings = _listings(table, facts)
        with threadpool_limits(1):
            groups = _groups(model, table, listings)[listings]
    own = pl.DataFrame({"group": groups, "digest": row_digests(table, {*OFFER_FIELDS, *facts})})
    # Named after one of its offers, so that tomorrow's new products do not take today's ids.
    answers = own.select(
        offer_id=table["offer_id"],
        group_id=pl.format("new-{}", pl.col("digest").min().over("group") // 1000),
    )
    answers = answers.with_columns(group_size=pl.len().over("group_id").cast(pl.Int64))
    return answers.hstack(table.drop(answers.columns, strict=False))


def paid_price() -> pl.Expr:
    """An offer's sale price, or else its price. Zero is unknown."""
    return pl.coalesce(pl.col("sale_price").replace(0, None), pl.col("price").replace(0, None))


def _listings(offers: pl.DataFrame, facts: tuple[str, ...]) -> np.ndarray:
    """A number from 0 for each offer. Equal offers share one, or they would crowd out the rest."""
    is_blank = ~pl.col("title").str.contains(r"[\p{L}\p{N}]").fill_null(False)
    rows = offers.select(
        "merchant_id",
        price=paid_price(),
        digest=row_digests(offers.with_columns(pl.col("title").str.to_lowercase()), facts),
        blank=pl.when(is_blank).then(pl.int_range(pl.len())),
    ).with_row_index()
    is_gap = (pl.col("digest") == pl.col("digest").shift()) & (
        pl.col("price") > _PRICE_GAP * pl.col("price").shift()
    )
    rows = rows.sort("digest", "price").with_columns(band=is_gap.fill_null(False).cum_sum())
    repeat = pl.int_range(pl.len()).over("digest", "band", "merchant_id").clip(0, _MOST_REPEATS)
    rows = rows.sort("index").with_columns(repeat=repeat * pl.col("merchant_id").is_not_null())
    first = pl.col("index").first().over("digest", "band", "repeat", "blank")
    return rows.select(first.rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


def _groups(model: Model, offers: pl.DataFrame, listings: np.ndarray) -> np.ndarray:
    """A group number for each listing."""
    firsts = np.unique(listings, return_index=True)[1]
    comparer = Comparer(matching_over(model, _as_products(offers[firsts], model)))
    size = comparer.size
    near = Pairs(*comparer.neighbours(least=0.0)[:3])
    blocks = average_linkage(near, size, _BLOCK_LINK, _LARGEST_BLOCK)
    members = Ragged.from_groups(blocks, np.arange(size), size).take(blocks)
    members = members._replace(ends=np.where(members.lengths > 1, members.ends, members.starts))

    forth, back = both_ways(comparer.against(members))
    log_odds = logit(np.clip([forth.probabilities, back.probabilities], 1e-4, 1 - 1e-4)).mean(0)
    pairs = Pairs(forth.firsts, forth.seconds, log_odds)
    labelled = model.matching.merchant_pairs
    evidence = _merchant_evidence(pairs, listings, offers["merchant_id"], labelled)
    scores = expit(log_odds + evidence)
    # A veto that holds one way round, as for a pack, is of something that one side leaves unsaid.
    scores[(forth.vetoed & back.vetoed) | forth.conflicting | back.conflicting] = _DOUBTED
    scores[forth.conflicting & back.conflicting] = FORBIDDEN
    return average_linkage(pairs._replace(scores=scores), size, _LINK, _LARGEST_BLOCK)


def _as_products(offers: pl.DataFrame, model: Model) -> pl.DataFrame:
    kept = {*OFFER_FIELDS, *model.catalog.reader.columns} - {"merchant_id", "sku"}
    return offers.select(name for name in offers.columns if name in kept).with_columns(
        product_id=pl.int_range(pl.len()).cast(pl.String),
        name=pl.col("title").fill_null("").str.slice(0, MAX_TEXT_LENGTH),
        price=paid_price(),
    )


def _merchant_evidence(
    pairs: Pairs, listings: np.ndarray, merchants: pl.Series, labelled: Sequence[int]
) -> np.ndarray:
    """What having a merchant in common, or not, adds to each pair's log-odds.

    A shop's variants resemble each other closely, and it seldom lists one product twice. A
    marketplace does. So this weighs how often labelled offers of one product have a merchant in
    common against how often these look-alikes do.
    """
    codes, named = merchants.rank("dense").fill_null(0).to_numpy(), merchants.is_not_null()
    sellers = csr_array((named.to_numpy().astype(np.float32), (listings, codes)))
    has_seller = sellers.sum(axis=1) > 0
    known = has_seller[pairs.firsts] & has_seller[pairs.seconds]
    shared = sellers[pairs.firsts].multiply(sellers[pairs.seconds]).sum(axis=1) > 0
    alike = shared[known & (pairs.scores > logit(_BLOCK_LINK))]
    of_one = (labelled[0] + _USUAL_PAIRS[0]) / (labelled[1] + _USUAL_PAIRS[1])
    of_alike = (alike.sum() + _FEW_PAIRS * of_one) / (len(alike) + _FEW_PAIRS)
    if merchants.drop_nulls().n_unique() < 2 or of_alike <= of_one:
        return np.zeros(len(known))
    return known * np.log(np.where(shared, of_one / of_alike, (1 - of_one) / (1 - of_alike)))
