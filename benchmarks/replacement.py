"""Replacement: speed, training time, scale, and what each part adds on the simulator."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import recsys
from benchmarks.harness import RECSYS, Row, latencies, main, run_process, seconds
from recsys.model import Model
from recsys.requests import ReplacementRequest
from recsys.simulator import Shop, simulate

_CONTEXT = ["retailer_id", "client_id", "cart_ids"]


def run(data: Path | None, quick: bool) -> Iterator[Row]:
    for part in (speed, context, scale):
        yield from part(data, quick)


def speed(data: Path | None, quick: bool) -> Iterator[Row]:
    """On journey where it is to be had, and else on the simulator."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, bundle = Path(scratch), Path(scratch, "bundle")
        if data and not quick:
            name, folder = "journey", data / "replacement/journey"
        else:
            name = _write_simulation(folder, 2000 if quick else 10_000)
        took, memory = _train(folder, bundle)
        yield Row(f"Train on {name}", took, "s", at_most=180, detail=f"{memory:.1f} GB")
        model, asked = recsys.load(bundle), _requests(folder, 1000 if quick else 4000)
    model.warm_up()
    times = _latencies(model, asked)
    detail = f"p99 {np.quantile(times, 0.99):.2f} ms; {_candidates(model, asked):.0f} candidates"
    yield Row(f"One request, {name}", np.median(times), "ms", at_most=0.4, detail=detail)
    if not quick:
        yield _against_minilm(model, asked, float(np.median(times)))

    # The retrievers overlap, so they seldom fill the cap unless one is asked for all of it.
    model.replacement.settings.shares["taxonomy"] = 1.0
    rate = len(asked) / seconds(lambda: model.replace(asked), repeats=3)
    detail = f"{_candidates(model, asked):.0f} candidates each"
    yield Row(f"A batch, {name}", rate, "sources/s", at_least=3000, detail=detail)


def scale(data: Path | None, quick: bool) -> Iterator[Row]:
    for products in () if quick else (50_000, 500_000):
        with tempfile.TemporaryDirectory() as scratch:
            folder, bundle = Path(scratch), Path(scratch, "bundle")
            name = _write_simulation(folder, products)
            took, memory = _train(folder, bundle)
            size = sum(file.stat().st_size for file in bundle.rglob("*")) / 1e6
            detail = f"{memory:.1f} GB; the bundle is {size:.0f} MB"
            yield Row(f"Train on {name}", took, "s", detail=detail)
            asked = _requests(folder, 1000)
            asked.write_parquet(folder / "asked.parquet")
            answer = ["replace", bundle, folder / "asked.parquet", "--out", folder / "out.parquet"]
            _, memory = run_process([RECSYS, *answer])
            median = np.median(_latencies(recsys.load(bundle), asked))
            yield Row(f"One request, {name}", median, "ms", detail=f"{memory:.2f} GB to answer")


def context(data: Path | None, quick: bool) -> Iterator[Row]:
    """Against the simulator's true probabilities, on the last fifth of its events."""
    shop = simulate(offers=0, events=8000 if quick else 30_000)
    is_earlier = pl.col("timestamp") <= pl.col("timestamp").quantile(0.8)
    earlier, later = shop.impressions.filter(is_earlier), shop.impressions.filter(~is_earlier)
    tables = {"impressions": earlier, "assortment": shop.assortment, "sets": shop.sets}
    model = recsys.train(shop.products, **tables, only=["selection", "replacement"])
    for count in range(len(_CONTEXT) + 1):
        given = _CONTEXT[:count]
        calibration, distance, first = _against_truth(model, shop, later, given)
        detail = f"error per option {distance:.3f}; calibration error {calibration:.3f}"
        known = ", ".join(given) or "only the source"
        yield Row(f"True approval of the first choice, given {known}", first, "", detail=detail)
    yield Row("Calibration error, simulated", calibration, "", at_most=0.03)


def _against_truth(
    model: Model, shop: Shop, later: pl.DataFrame, given: list[str]
) -> tuple[float, float, float]:
    """Calibration error, root mean square error, and the first stocked choice's true chance."""
    events = later.unique("event_id", maintain_order=True)
    answers = model.replace(events.select("event_id", "source_id", *given), limit=100)
    answers = answers.select("event_id", "rank", "probability", candidate_id="product_id")
    judged = later.join(answers, on=["event_id", "candidate_id"])
    chances = judged["probability"].to_numpy()
    errors = chances - shop.approval_probability(judged)
    calibration = np.abs(np.bincount((chances * 10).astype(int), errors)).sum() / len(errors)
    stocked = shop.assortment.select("retailer_id", candidate_id="product_id")
    offered = events.drop("candidate_id").join(answers, on="event_id")
    offered = offered.join(stocked, on=stocked.columns)
    first = offered.filter(pl.col("rank") == pl.col("rank").min().over("event_id"))
    return calibration, np.sqrt(np.mean(errors**2)), shop.approval_probability(first).mean()


def _against_minilm(model: Model, asked: pl.DataFrame, ours_ms: float) -> Row:
    from benchmarks.peers import MiniLmSearch

    # Encoding the source is nearly all of the peer's time, so a smaller index only helps it.
    names = model.catalog.table["name"].unique(maintain_order=True).head(3000).to_list()
    peer = MiniLmSearch(names, threads=1)
    sources = [model.product(source)["name"] for source in asked["source_id"].head(500)]
    theirs_ms = float(np.median(latencies(lambda name: peer.nearest([name], 10), sources))) * 1e3
    detail = f"{theirs_ms:.2f} ms, with {len(names):,} names in its index"
    return Row("One request, against MiniLM + hnswlib", theirs_ms / ours_ms, "x", 5, detail=detail)


def _write_simulation(folder: Path, products: int) -> str:
    shop = simulate(products, offers=0, events=min(2 * products, 50_000), sets=0)
    shop.products.write_parquet(folder / "products.parquet")
    shop.assortment.write_parquet(folder / "assortment.parquet")
    is_earlier = pl.col("timestamp") <= pl.col("timestamp").quantile(0.8)
    shop.impressions.filter(is_earlier).write_parquet(folder / "train.parquet")
    shop.impressions.filter(~is_earlier).write_parquet(folder / "test.parquet")
    return f"{products:,} simulated products"


def _train(folder: Path, bundle: Path) -> tuple[float, float]:
    tables = ["--products", folder / "products.parquet", "--impressions", folder / "train.parquet"]
    if (folder / "assortment.parquet").exists():
        tables += ["--assortment", folder / "assortment.parquet"]
    return run_process([RECSYS, "train", *tables, "--only", "replacement", "--out", bundle])


def _requests(folder: Path, count: int) -> pl.DataFrame:
    later = pl.read_parquet(folder / "test.parquet").filter("approved")
    return later.select("source_id", "retailer_id").sample(count, with_replacement=True, seed=0)


def _latencies(model: Model, asked: pl.DataFrame) -> np.ndarray:
    batches = [[ReplacementRequest(*row)] for row in asked.rows()]
    return latencies(model.replacement.replace, batches) * 1e3


def _candidates(model: Model, asked: pl.DataFrame) -> float:
    task, requests = model.replacement, [ReplacementRequest(*row) for row in asked.rows()[:500]]
    with task.lock:
        found = sum(len(task.engine.propose(each).items) for _, each in task.queries(requests))
    return found / len(requests)


if __name__ == "__main__":
    main(run)
