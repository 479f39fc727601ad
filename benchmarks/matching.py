"""Matching beside its peers: real offers against a catalog padded with generated look-alikes.

`python -m benchmarks.matching ablations --data DIR` measures what each plugin adds instead.
"""

import gc
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import recsys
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


def ablations(data: Path | None, quick: bool) -> Iterator[Row]:
    """On a slice of the training files: a fifth of offers, and all of a fifth of products."""
    encoder = {"encoder": "triplet"}
    with_encoder = {"retrievers": ["...", "hnsw"], "scorers": ["...", "cosine"], "folds": 1}
    with_encoder |= {"shares": {"hnsw": 0.2}, "options": {"hnsw": encoder, "cosine": encoder}}
    for name in ("wdc-products", "pricerunner") if data else ():
        _, products, offers, _ = _tables(data, name)
        random = np.random.default_rng(0)
        draws, ids = random.random(len(products)), products["product_id"]
        unseen, removed = ids.filter(draws < 0.2).implode(), ids.filter(draws < 0.04).implode()
        asked = pl.Series(random.random(len(offers)) < 0.2) | offers["product_id"].is_in(unseen)
        truth = pl.when(~pl.col("product_id").is_in(removed)).then("product_id")
        test = offers.filter(asked).with_columns(
            true_product_ids=pl.concat_list(truth).list.drop_nulls()
        )
        tables = {
            "products": products.filter(draws >= 0.04),
            "offers": offers.filter(~asked.fill_null(False)),
        }
        scorers = recsys.train(products.head(1), only="matching").matching.settings.scorers
        changes: dict[str, dict] = {"the default": {}, "with the triplet encoder": with_encoder}
        changes["without known offers as candidates"] = {"retrievers": ["identifiers", "lexical"]}
        for scorer in ("known-offers", "words", "word-pairs", "codes"):
            changes[f"without {scorer}"] = {"scorers": [each for each in scorers if each != scorer]}
        for what, settings in changes.items():
            model = recsys.train(**tables, only="matching", config={"matching": settings})
            answers = model.match(test.drop("product_id", "true_product_ids"))
            found = (answers["candidate_id"].to_list(), answers["probability"].to_numpy())
            yield Row(f"{name}, {what}", _figures(test, *found)[1], "F1")


def _tables(
    data: Path | None, name: str = "pricerunner"
) -> tuple[str, pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    if data is None:
        shop = simulate(products=10_000, offers=35_000, events=0, sets=0)
        offers = shop.offers.drop("gtin", "mpn")
        truth = pl.concat_list("product_id").list.drop_nulls()
        test = offers.tail(12_000).with_columns(true_product_ids=truth)
        return "simulated", shop.products, offers.head(23_000), test
    folder = data / "matching" / name
    products, train, test = (
        pl.read_parquet(folder / f"{table}.parquet") for table in ("products", "train", "test")
    )
    return name, products, train, test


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
    return "top-1 {:.3f}, F1 {:.3f}".format(*_figures(test, candidates, scores))


def _figures(
    test: pl.DataFrame, candidates: list[str | None], scores: np.ndarray
) -> tuple[float, float]:
    truths = test["true_product_ids"].to_list()
    right = np.array([each in truth for each, truth in zip(candidates, truths, strict=True)])
    matchable = sum(map(bool, truths))
    hits = np.cumsum(right[np.argsort(-scores, kind="stable")])
    best_f1 = (2 * hits / (np.arange(1, len(hits) + 1) + matchable)).max()
    return right.sum() / matchable, best_f1


if __name__ == "__main__":
    main(ablations if sys.argv[1:2] == ["ablations"] and sys.argv.pop(1) else run)
