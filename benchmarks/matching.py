"""Matching beside its peers: real offers against a catalog padded with generated look-alikes."""

import gc
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import recsys
from benchmarks.ablations.slices import best_f1
from benchmarks.harness import RECSYS, Row, latencies, main, run_process, seconds
from benchmarks.peers import MiniLmSearch, TfidfJoin
from recsys.compute.threads import cores
from recsys.simulator import look_alikes, simulate
from recsys.tables import read_table

_PEER_OFFERS = 3000  # enough to time a slow peer


def run(data: Path | None, quick: bool) -> Iterator[Row]:
    source, products, train, test = _tables(data)
    for size in (0,) if quick else (0, 1_000_000, 3_000_000):
        extra = [look_alikes(products, size - len(products), seed=0)] if size else []
        catalog = pl.concat([products, *extra])
        with tempfile.TemporaryDirectory() as folder:
            for row in _measure(catalog, train, test, Path(folder)):
                row.what = f"matching, {len(catalog):,} products ({source}): {row.what}"
                yield row
        gc.collect()


def _tables(data: Path | None) -> tuple[str, pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    if data is None:
        shop = simulate(products=10_000, offers=35_000, events=0, sets=0)
        offers = shop.offers.drop("gtin", "mpn")
        truth = pl.concat_list("product_id").list.drop_nulls()
        test = offers.tail(12_000).with_columns(true_product_ids=truth)
        return "simulated", shop.products, offers.head(23_000), test
    folder = data / "matching/pricerunner"
    products, train, test = (
        pl.read_parquet(folder / f"{table}.parquet") for table in ("products", "train", "test")
    )
    return folder.name, products, train, test


def _measure(
    catalog: pl.DataFrame, train: pl.DataFrame, test: pl.DataFrame, folder: Path
) -> Iterator[Row]:
    small, largest = len(catalog) < 100_000, len(catalog) >= 3_000_000
    asked = test.drop("product_id", "true_product_ids")
    catalog.write_parquet(folder / "products.parquet")
    train.write_parquet(folder / "train.parquet")
    tables = ["--products", folder / "products.parquet", "--offers", folder / "train.parquet"]
    bundle = folder / "bundle"
    taken, peak = run_process([RECSYS, "train", *tables, "--only", "matching", "--out", bundle])
    yield Row("train", taken, "s", at_most=90 if small else 1200, detail=f"peak {peak:.1f} GB")

    pl.concat([asked] * 20).write_parquet(folder / "asked.parquet")
    answer = [RECSYS, "match", bundle, folder / "asked.parquet", "--out", folder / "out.parquet"]
    taken, peak = run_process(answer)
    yield Row("the command, start and load included", 20 * len(asked) / taken, "offers/s")
    yield Row("the command's memory", peak, "GB", at_most=6 if largest else None)
    yield Row("load", seconds(lambda: recsys.load(bundle)), "s", at_most=10 if largest else None)

    model, offers = recsys.load(bundle), read_table(asked, "offers")
    answers = model.matching.match_table(offers)
    rate = len(offers) / seconds(lambda: model.matching.match_table(offers), 9)
    found = (answers["candidate_id"].to_list(), answers["probability"].to_numpy())
    goal = 10_000 if largest else None
    yield Row("library", rate, "offers/s", at_least=goal, detail=_accuracy(test, *found))
    one_by_one = [[recsys.Offer(title)] for title in test["title"].head(2000)]
    yield Row("one offer", 1e3 * np.median(latencies(model.matching.match, one_by_one)), "ms")
    if largest:
        return

    names, titles = catalog["name"].to_list(), test["title"].to_list()
    peers = [("TF-IDF join", TfidfJoin, 2 if small else 20)]
    for name, kind, goal in peers + [("MiniLM + hnswlib", MiniLmSearch, 20)] * small:
        peer = kind(names, cores())
        rows, cosines = peer.nearest(titles)
        timed = titles if small and kind is TfidfJoin else titles[:_PEER_OFFERS]
        theirs = len(timed) / seconds(lambda p=peer, t=timed: p.nearest(t), 3 if small else 1)
        ids = catalog["product_id"].gather(rows.ravel()).to_list()
        detail = f"it has {theirs:,.0f} offers/s, {_accuracy(test, ids, cosines.ravel())}"
        yield Row(f"against {name}", rate / theirs, "x", at_least=goal, detail=detail)


def _accuracy(test: pl.DataFrame, candidates: list[str | None], scores: np.ndarray) -> str:
    truths = test["true_product_ids"].to_list()
    right = np.array([each in truth for each, truth in zip(candidates, truths, strict=True)])
    matchable = np.array([bool(each) for each in truths])
    return f"top-1 {right.sum() / matchable.sum():.3f}, F1 {best_f1(scores, right, matchable):.3f}"


if __name__ == "__main__":
    main(run)
