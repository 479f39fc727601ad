"""`recsys match --ray local` beside the plain command, on the same cores and simulated offers."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

import recsys
from benchmarks.harness import RECSYS, Row, main, run_process, seconds
from recsys.compute.threads import cores
from recsys.simulator import simulate
from recsys.tables import TableWriter, read_batches, write_table

_COPIES = 10  # of each simulated offer, under new ids


def run(data: Path | None, quick: bool) -> Iterator[Row]:
    products, offers = (2_000, 200_000) if quick else (50_000, 5_000_000)
    size = f"{offers:,} offers, {products:,} products, {cores()} cores"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        bundle, many, few = _prepare(folder, products, offers)

        def match(source: Path, out: str, *flags: str) -> tuple[float, float]:
            return run_process([RECSYS, "match", bundle, source, "--out", folder / out, *flags])

        match(few, "warm.parquet")  # compiles the kernels
        plain, memory = match(many, "plain.parquet")
        on_ray, _ = match(many, "ray", "--ray", "local")
        start_up, _ = match(few, "few", "--ray", "local")
        differing = _differing(folder / "plain.parquet", folder / "ray")
        reading = seconds(lambda: sum(map(len, read_batches(many, "offers"))))

        per_core = offers / cores()
        yield Row("Plain command, per core", per_core / plain, "offers/s", detail=size)
        yield Row("Ray, per core", per_core / on_ray, "offers/s", detail="with its start-up")
        goal = None if quick else 75  # a short job is mostly start-up
        yield Row("Ray against the plain command", 100 * plain / on_ray, "%", at_least=goal)
        yield Row("Rows that differ on Ray", differing, "rows", at_most=0)
        yield Row("Ray's start-up and shutdown", start_up, "s", detail="a job of 100 offers")
        yield Row("Reading one CSV file", offers / reading, "offers/s")
        yield Row("Output on Ray", _bytes(folder / "ray") / offers, "bytes/offer")
        yield Row("Matching bundle", _bytes(bundle) / products, "bytes/product")
        yield Row("Peak memory of the plain command", memory, "GB", detail="one copy of the model")


def _prepare(folder: Path, products: int, offers: int) -> tuple[Path, Path, Path]:
    """A bundle, and a large and a small file of offers that it was not trained on."""
    bundle, many, few = folder / "bundle", folder / "many.csv", folder / "few.csv"
    shop = simulate(products, products + offers // _COPIES, events=0, sets=0)
    recsys.train(shop.products, offers=shop.offers.head(products), only="matching").save(bundle)
    unseen = shop.offers.slice(products).drop("product_id")
    with TableWriter(many, unseen.schema) as writer:
        for copy in range(_COPIES):
            writer.write(unseen.with_columns(pl.col("offer_id") + f"-{copy}"))
    write_table(unseen.head(100), few)
    return bundle, many, few


def _differing(plain: Path, on_ray: Path) -> int:
    columns = ["offer_id", "decision", "candidate_id", "probability"]
    first, second = (pl.read_parquet(path, columns=columns) for path in (plain, on_ray))
    if len(first) != len(second):
        return max(len(first), len(second))
    differs = (first["probability"] - second["probability"]).abs() > 1e-5
    for name in columns[:-1]:
        differs |= first[name].ne_missing(second[name])
    return int(differs.sum())


def _bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


if __name__ == "__main__":
    main(run)
