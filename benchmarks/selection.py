"""Selection: speed, training at scale, the nudge, and how coherent pre-filled outfits are.

One part runs alone with, for example, `python -m benchmarks.selection million`. The parts
`poolers` and `ablations` run only when they are named.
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
    earlier, later = _split(read_table(shop.sets, "sets"), 2000)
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
    requests, wanted = _questions(later, 2000)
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


def poolers(data: Path | None, quick: bool) -> Iterator[Row]:
    """The set network alone, with its skip path and the set's size."""
    for name, products, earlier, later in _slices(data, quick):
        for pooler in ("sum", "mean", "root-n", "max", "attention"):
            options = {"set-network": {"pooler": pooler, "skip": True, "set_size": True}}
            model = _train(products, earlier, preset="pooled-set", options=options)
            yield Row(f"{pooler} pooling, {name}", _hits(model, *_questions(later, 5000)), "hit@10")


def ablations(data: Path | None, quick: bool) -> Iterator[Row]:
    """The default without one plugin, as a scorer and as a retriever."""
    for name, products, earlier, later in _slices(data, quick):
        questions, whole = _questions(later, 5000), _train(products, earlier)
        yield Row(f"The default, {name}", _hits(whole, *questions), "hit@10")
        settings = whole.selection.settings
        for scorer in settings.scorers:
            gone = {scorer, "hnsw" if scorer == "set-fit" else scorer}
            scorers = [each for each in settings.scorers if each not in gone]
            retrievers = [each for each in settings.retrievers if each not in gone]
            model = _train(products, earlier, scorers=scorers, retrievers=retrievers)
            yield Row(f"Without {scorer}, {name}", _hits(model, *questions), "hit@10")


def _slices(
    data: Path | None, quick: bool
) -> Iterator[tuple[str, Any, pl.DataFrame, pl.DataFrame]]:
    """Training data cut in two, so that comparing settings leaves the test files alone."""
    shop = simulate(offers=0, events=0, sets=7500)
    sources: dict[str, tuple[Any, Any]] = {"simulated": (shop.products, shop.sets)}
    for name in ["groceries", "polyvore-types", *([] if quick else ["uk-retail"])] if data else []:
        folder = Path(data or "", "selection", name)
        sources[name] = (folder / "products.parquet", folder / "train.parquet")
    for name, (products, source) in sources.items():
        sets = read_table(source, "sets")
        yield name, products, *_split(sets, sets["set_id"].n_unique() // 10)


def _split(sets: pl.DataFrame, count: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Without the latest `count` sets, and those. Without timestamps they are drawn at random."""
    heads = sets.unique("set_id", keep="first", maintain_order=True)
    heads = heads.sample(fraction=1, shuffle=True, seed=0).sort("timestamp", maintain_order=True)
    later = pl.col("set_id").is_in(heads["set_id"].tail(count).implode())
    return sets.filter(~later), sets.filter(later)


def _questions(sets: pl.DataFrame, count: int) -> tuple[list[SetRequest], list[str]]:
    """Sets in turn, each less one item at random, and those items."""
    whole = [each for each in requests_of(sets, SetRequest()).values() if len(each.product_ids) > 1]
    random, requests, wanted = np.random.default_rng(0), [], []
    for at in range(count):
        items = list(whole[at % len(whole)].product_ids)
        wanted.append(items.pop(random.integers(len(items))))
        requests.append(replace(whole[at % len(whole)], product_ids=items))
    return requests, wanted


def _hits(model: Model, requests: list[SetRequest], wanted: list[str]) -> float:
    answers = zip(model.selection.complete(requests), wanted, strict=True)
    return float(np.mean([any(s.product_id == item for s in a.suggestions) for a, item in answers]))


def _train(products: Any, sets: Any, **settings: Any) -> Model:
    return recsys.train(products, sets=sets, only="selection", config={"selection": settings})


if __name__ == "__main__":
    parts = {each.__name__: each for each in (speed, nudge, outfits, million, poolers, ablations)}
    main(parts[sys.argv.pop(1)] if sys.argv[1:2] and sys.argv[1] in parts else run)
