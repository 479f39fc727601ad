"""The work between trainings: an update, matching again, and grouping, each through its command."""

import resource
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.harness import RECSYS, Row, main, run_process
from recsys.simulator import look_alikes, simulate


def run(data: Path | None, quick: bool) -> Iterator[Row]:
    size = 100_000 if quick else 1_000_000
    shop = simulate(products=10_000, offers=size, events=0, sets=0)
    offers = shop.offers.drop("gtin", "mpn")
    catalog = pl.concat([shop.products, look_alikes(shop.products, size - 10_000, seed=0)])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def saved(name: str, table: pl.DataFrame) -> Path:
            table.write_parquet(path := folder / f"{name}.parquet")
            return path

        bundle, out = folder / "bundle", folder / "out.parquet"
        tables = ["--products", saved("products", catalog), "--only", "matching"]
        run_process(
            [
                RECSYS,
                "train",
                *tables,
                "--offers",
                saved("labels", offers.head(1000)),
                "--out",
                bundle,
            ]
        )

        edited = saved("edited", _with_edits(catalog, "name", every=100))
        what = f"update 1% of {size:,} products"
        yield _timed(what, "update", bundle, "--products", edited, "--out", folder / "next")

        feed = offers.drop("product_id")
        yield _timed(f"match {size:,} offers", "match", bundle, saved("feed", feed), "--out", out)
        today = [saved("today", _with_edits(feed, "title", every=50)), "--previous", out]
        yield _timed("the same, 2% changed, with --previous", "match", bundle, *today, "--out", out)
        yield _timed(
            f"group {size:,} offers", "group", bundle, folder / "feed.parquet", "--out", out
        )


def _with_edits(table: pl.DataFrame, column: str, every: int) -> pl.DataFrame:
    is_edited = pl.int_range(pl.len()) % every == 0
    return table.with_columns(pl.when(is_edited).then(pl.col(column) + " new").otherwise(column))


def _timed(what: str, *arguments: object) -> Row:
    """In CPU time, start-up included."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    wall, peak = run_process([RECSYS, *arguments])
    spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return Row(what, spent, "CPU s", detail=f"{wall:.0f} s of wall time, peak {peak:.1f} GB")


if __name__ == "__main__":
    main(run)
