"""Each training file cut into what to train on and what to ask. No test file is read."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recsys.model import Model
from recsys.requests import ReplacementRequest, SetRequest
from recsys.selection.frames import requests_of
from recsys.tables import read_table

_ASKED_SHARE = 0.15
_COLD_SHARE = 0.03  # of the products in a list of pairs, which lose all of theirs
_MOST_QUESTIONS = 4000
_MOST_SETS = 20_000
_MOST_PRODUCTS = 20_000


@dataclass
class Slice:
    """Tables to train on, and questions whose answers they lack."""

    tables: dict[str, pl.DataFrame]
    outcomes: Callable[[Model], np.ndarray]  # a row for each question
    figure: Callable[[np.ndarray], float]  # of some of those rows
    groups: np.ndarray  # questions of one group are not independent


def matching(folder: Path) -> Slice:
    """A fifth of the offers, and all those of a fifth of the products, of which some go."""
    products, offers = _tables(folder)
    random = np.random.default_rng(0)
    draws, ids = random.random(len(products)), products["product_id"]
    unseen, removed = ids.filter(draws < 0.2).implode(), ids.filter(draws < 0.04).implode()
    is_asked = offers["product_id"].is_in(unseen).fill_null(False)
    is_asked |= pl.Series(random.random(len(offers)) < 0.2)
    asked = offers.filter(is_asked)
    truth = asked["product_id"].set(asked["product_id"].is_in(removed).fill_null(False), None)

    def outcomes(model: Model) -> np.ndarray:
        answers = model.match(asked.drop("product_id"))
        right = (answers["candidate_id"] == truth).fill_null(False)
        return np.column_stack([answers["probability"], right, truth.is_not_null()])

    tables = {"products": products.filter(draws >= 0.04), "offers": offers.filter(~is_asked)}
    groups = asked["product_id"].fill_null(asked["offer_id"]).rank("dense").to_numpy()
    return Slice(tables, outcomes, lambda rows: best_f1(*rows.T), groups)


def best_f1(scores: np.ndarray, right: np.ndarray, matchable: np.ndarray) -> float:
    """The F1 of the best threshold."""
    hits = np.cumsum(right[np.argsort(-scores, kind="stable")])
    return float((2 * hits / (np.arange(1, len(hits) + 1) + matchable.sum())).max())


def replacement(folder: Path) -> Slice:
    """The latest events of a log, or random pairs and products of a list that has no times."""
    products, impressions = _tables(folder)
    tables = {"products": products, "impressions": impressions}
    if len(products) > _MOST_PRODUCTS:
        tables = _some_categories(products, impressions)
    if (baskets := folder.parents[1] / "selection" / folder.name).exists():
        tables = _with_baskets(tables, products, _tables(baskets)[1])
    impressions, partners = tables["impressions"], defaultdict[str, set[str]](set)
    if "timestamp" in impressions:
        is_asked = pl.col("timestamp") > pl.col("timestamp").quantile(1 - _ASKED_SHARE)
    else:
        ends = ["source_id", "candidate_id"]
        is_asked = _drawn(pl.concat_list(ends).list.sort().list.join(" "), _ASKED_SHARE)
        is_asked |= pl.any_horizontal(_drawn(pl.col(ends), _COLD_SHARE))
        for source, candidate in impressions.select(ends).iter_rows():
            partners[source].add(candidate)
            partners[candidate].add(source)
    asked = impressions.filter(is_asked, "approved").sample(fraction=1, shuffle=True, seed=0)
    asked = asked.head(_MOST_QUESTIONS)
    requests = [
        ReplacementRequest(
            row["source_id"],
            row.get("retailer_id"),
            row.get("client_id"),
            cart_ids=row.get("cart_ids") or (),
            unavailable_ids=sorted(partners[row["source_id"]] - {row["candidate_id"]}),
        )
        for row in asked.iter_rows(named=True)
    ]

    def outcomes(model: Model) -> np.ndarray:
        lists = [answer.substitutes for answer in model.replacement.replace(requests)]
        return reciprocal_ranks(lists, asked["candidate_id"].to_list())

    tables["impressions"] = impressions.filter(~is_asked)
    return Slice(tables, outcomes, np.mean, asked["source_id"].rank("dense").to_numpy())


def selection(folder: Path) -> Slice:
    """The latest sets, each less one item. A large table gives all the sets of some clients."""
    products, sets = _tables(folder)
    sets = _some_clients(read_table(sets, "sets"))
    earlier, later = split_sets(sets, int(_ASKED_SHARE * sets["set_id"].n_unique()))
    requests, wanted = set_questions(later, _MOST_QUESTIONS)

    def outcomes(model: Model) -> np.ndarray:
        lists = [answer.suggestions for answer in model.selection.complete(requests)]
        return reciprocal_ranks(lists, wanted)

    wholes = zip(requests, wanted, strict=True)
    groups = [" ".join(sorted([*request.product_ids, item])) for request, item in wholes]
    tables = {"products": products, "sets": earlier}
    return Slice(tables, outcomes, np.mean, np.unique(groups, return_inverse=True)[1])


def split_sets(sets: pl.DataFrame, count: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Without the latest `count` sets, and those. Without timestamps they are drawn at random."""
    heads = sets.unique("set_id", keep="first", maintain_order=True)
    heads = heads.sample(fraction=1, shuffle=True, seed=0).sort("timestamp", maintain_order=True)
    later = pl.col("set_id").is_in(heads["set_id"].tail(count).implode())
    return sets.filter(~later), sets.filter(later)


def set_questions(sets: pl.DataFrame, count: int) -> tuple[list[SetRequest], list[str]]:
    """Sets in turn, each less one item at random, and those items."""
    whole = [each for each in requests_of(sets, SetRequest()).values() if len(each.product_ids) > 1]
    random, requests, wanted = np.random.default_rng(0), [], []
    for at in range(count):
        items = list(whole[at % len(whole)].product_ids)
        wanted.append(items.pop(random.integers(len(items))))
        requests.append(replace(whole[at % len(whole)], product_ids=items))
    return requests, wanted


def reciprocal_ranks(lists: Sequence[Sequence[Any]], wanted: Sequence[str]) -> np.ndarray:
    """One over the rank of the wanted product in each list of answers, or 0."""
    return np.array(
        [
            sum(1 / rank for rank, each in enumerate(answers, 1) if each.product_id == product)
            for answers, product in zip(lists, wanted, strict=True)
        ]
    )


def _tables(folder: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    return pl.read_parquet(folder / "products.parquet"), pl.read_parquet(folder / "train.parquet")


def _drawn(keys: pl.Expr, share: float) -> pl.Expr:
    """A random share of the rows, in which those of one key stay together."""
    return keys.hash(seed=0) % 1000 < 1000 * share


def _some_clients(sets: pl.DataFrame) -> pl.DataFrame:
    """Clients keep their whole histories, and the table its seasons."""
    share = _MOST_SETS / sets["set_id"].n_unique()
    return sets.filter(_drawn(pl.coalesce("client_id", "set_id"), share))


def _some_categories(products: pl.DataFrame, impressions: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Products keep their rivals, and pairs their records."""
    kept = products.filter(_drawn(pl.col("category"), _MOST_PRODUCTS / len(products)))
    are_kept = pl.col("source_id", "candidate_id").is_in(kept["product_id"].implode())
    return {"products": kept, "impressions": impressions.filter(pl.all_horizontal(are_kept))}


def _with_baskets(
    tables: dict[str, pl.DataFrame], products: pl.DataFrame, sets: pl.DataFrame
) -> dict[str, pl.DataFrame]:
    """An event gains the client and cart of the basket at its store and time.

    A basket holds the product that was chosen. So a cart loses all the event's options, and the
    selection model learns only from the other baskets.
    """
    moment = pl.col("timestamp").cast(tables["impressions"]["timestamp"].dtype)
    baskets = sets.group_by(moment, retailer_id="store").agg(
        pl.col("set_id", "client_id").first(), cart_ids="product_id"
    )
    options = pl.col("candidate_id").implode().over("event_id")
    impressions = (
        tables["impressions"]
        .join(baskets, on=["timestamp", "retailer_id"], how="left", maintain_order="left")
        .with_columns(pl.col("cart_ids").list.set_difference(options))
    )
    others = sets.join(impressions, on="set_id", how="anti", maintain_order="left")
    needed = pl.concat([tables["products"]["product_id"], sets["product_id"]]).implode()
    return {
        "products": products.filter(pl.col("product_id").is_in(needed)),
        "impressions": impressions.drop("set_id"),
        "sets": _some_clients(others),
    }
