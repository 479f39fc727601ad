"""Selection: speed, training at scale, the nudge, and how coherent pre-filled outfits are.

One part runs alone with, for example, `python -m benchmarks.selection million`.
"""

import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import recsys
from benchmarks.ablations.slices import set_questions, split_sets
from benchmarks.harness import RECSYS, Row, latencies, main, run_process, seconds
from recsys.model import Model
from recsys.requests import PrefillRequest, SetRequest
from recsys.selection.frames import requests_of
from recsys.simulator import Shop, simulate
from recsys.tables import read_table

# Polyvore's types that an outfit needs one of at most. The grouping is model-labelled.
_GARMENTS = {
    "shoes": "Shoes|Boots|Booties|Loafers|Oxfords|Sneakers|Pumps|Sandals|Flats",
    "bottoms": "Skirts|Jeans|Pants|Shorts|Leggings",
    "dresses": "Dresses|Gowns|Rompers",
    "tops": "Tops|Blouses|Shirts|Sweaters|Sweatshirts|Hoodies",
    "layers": "Outerwear|Blazers|Coats|Jackets|Vests|Cardigans",
    "bags": "Bags|Handbags|Backpacks|Clutches",
}


def run(data: Path | None, quick: bool) -> Iterator[Row]:
    for part in (speed, nudge, outfits, million):
        yield from part(data, quick)


def speed(data: Path | None, quick: bool) -> Iterator[Row]:
    """At 4,000 products: uk-retail where it is to be had, and else the simulator."""
    if data and not quick:
        folder = data / "selection/uk-retail"
        yield from _timed(
            "uk-retail", folder, read_table(folder / "test.parquet", "sets"), 120, 0.4
        )
    else:
        yield from _timed_simulation(4000, 5000 if quick else 40_000, 120, 0.4)


def million(data: Path | None, quick: bool) -> Iterator[Row]:
    if not quick:
        yield from _timed_simulation(100_000, 1_000_000, 900, 1.5)


def _timed_simulation(products: int, sets: int, train_s: int, call_ms: float) -> Iterator[Row]:
    shop = simulate(products, offers=0, events=0, sets=sets + 2000, clients=sets // 20)
    earlier, later = split_sets(read_table(shop.sets, "sets"), 2000)
    with tempfile.TemporaryDirectory() as scratch:
        shop.products.write_parquet(Path(scratch, "products.parquet"))
        earlier.write_parquet(Path(scratch, "train.parquet"))
        name = f"{sets:,} simulated sets of {products:,} products"
        yield from _timed(name, Path(scratch), later, train_s, call_ms)


def _timed(
    name: str, folder: Path, later: pl.DataFrame, train_s: int, call_ms: float
) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        tables = ["--products", folder / "products.parquet", "--sets", folder / "train.parquet"]
        bundle = Path(scratch, "bundle")
        took, gb = run_process([RECSYS, "train", *tables, "--only", "selection", "--out", bundle])
        model = recsys.load(bundle)
    yield Row(f"Selection, training on {name}", took, "s", at_most=train_s)
    yield Row(f"Selection, memory in training on {name}", gb, "GB", at_most=6)
    model.warm_up()
    selection = model.selection
    requests, wanted = set_questions(later, 2000)
    times = 1000 * latencies(lambda request: selection.complete([request]), requests)
    detail = f"p99 {np.quantile(times, 0.99):.2f} ms; hit@10 {_hits(model, requests, wanted):.3f}"
    yield Row(f"One completion, {name}", np.median(times), "ms", at_most=call_ms, detail=detail)
    fills = [PrefillRequest(replace(each, product_ids=()), 5) for each in requests[:500]]
    median = 1000 * np.median(latencies(selection.prefill, fills))
    goal = 3 if len(model.catalog) <= 4000 else None
    yield Row(f"A pre-fill of five, {name}", median, "ms", at_most=goal, detail="none locked")
    rate = later["set_id"].n_unique() / seconds(
        lambda: selection.complete_table(later, 10, print), 3
    )
    yield Row(f"Completing a table, {name}", rate, "sets/s", detail="all cores")


class Nudged(NamedTuple):
    keep_rate: float  # the true chance, averaged over the added items
    winter_shorts: float  # the share of winter outfits that have shorts
    added: list[frozenset[str]]  # to each outfit


def nudged_outfits(model: Model, shop: Shop, strength: float, count: int) -> Nudged:
    """Outfits of three around one top, for each client in summer and in winter."""
    categories = dict(shop.products.select("product_id", "category").iter_rows())
    tops = [each for each, category in categories.items() if "> Tops >" in category]
    clients = shop.sets["client_id"].drop_nulls().unique().sort()
    rows, added = [], []
    for at in range(count):
        client, season = clients[at // 2 % len(clients)], ("summer", "winter")[at % 2]
        top = tops[at // 2 % len(tops)]
        start = SetRequest([top], client, context={"season": season}, nudge=strength)
        [outfit] = model.selection.prefill(PrefillRequest(start, 3)).sets
        added.append(frozenset(each.product_id for each in outfit.added))
        rows += [(client, season, each) for each in added[-1]]
    sent = pl.DataFrame(rows, ["client_id", "season", "product_id"], orient="row")
    shorts = [any(categories[each].endswith("Shorts") for each in items) for items in added[1::2]]
    return Nudged(float(shop.keep_probability(sent).mean()), float(np.mean(shorts)), added)


def nudge(data: Path | None, quick: bool) -> Iterator[Row]:
    shop = simulate(offers=0, events=0, sets=6000 if quick else 20_000)
    model, count = _train(shop.products, shop.sets), 200 if quick else 800
    plain = nudged_outfits(model, shop, 0, count).added
    bound = model.selection.settings.max_tilt
    for strength, tilt in [*((each, bound) for each in (0, 0.5, 1, 2, 4, 8, 32)), (32, 1e12)]:
        model.selection.settings.max_tilt = tilt
        found = nudged_outfits(model, shop, strength, count)
        changed = np.mean([len(new - old) / 2 for new, old in zip(found.added, plain, strict=True)])
        detail = f"shorts in {found.winter_shorts:.0%} of winter outfits; {changed:.0%} changed"
        what = (
            f"True keep rate (simulated), nudge {strength}{'' if tilt == bound else ', unbounded'}"
        )
        yield Row(what, 100 * found.keep_rate, "%", detail=detail)


def outfits(data: Path | None, quick: bool) -> Iterator[Row]:
    """Each test outfit's first item is locked, and the rest is filled to the outfit's size."""
    if data is None:
        return
    folder = data / "selection/polyvore-types"
    model = _train(folder / "products.parquet", folder / "train.parquet")
    kinds = {
        product_id: kind
        for product_id, name in model.catalog.table.select("product_id", "name").iter_rows()
        for kind, types in _GARMENTS.items()
        if re.search(f"({types})", name)
    }

    def repeats(sets: Sequence[Sequence[str]]) -> float:
        worn = [[kinds[each] for each in items if each in kinds] for items in sets]
        return 100 * float(np.mean([len(set(each)) < len(each) for each in worn]))

    table = read_table(folder / "test.parquet", "sets")
    real = [each.product_ids for each in requests_of(table, SetRequest()).values()]
    real = real[: 300 if quick else None]
    for temperature in (0, 0.5, 1):
        filled = []
        for seed, items in enumerate(real):
            request = PrefillRequest(SetRequest(items[:1]), len(items), temperature=temperature)
            [outfit] = model.selection.prefill(replace(request, seed=seed)).sets
            filled.append([items[0], *(each.product_id for each in outfit.added)])
        what = f"Outfits that repeat a kind of garment, temperature {temperature}"
        yield Row(
            what, repeats(filled), "%", at_most=round(repeats(real), 1), detail="goal: real ones"
        )


def _hits(model: Model, requests: list[SetRequest], wanted: list[str]) -> float:
    answers = zip(model.selection.complete(requests), wanted, strict=True)
    return float(np.mean([any(s.product_id == item for s in a.suggestions) for a, item in answers]))


def _train(products: Any, sets: Any) -> Model:
    return recsys.train(products, sets=sets, only="selection")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (speed, nudge, outfits, million)}
    main(parts[sys.argv.pop(1)] if sys.argv[1:2] and sys.argv[1] in parts else run)
