"""Every feature through each interface, on simulated shops of 1, 10 and 100 times a size."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import recsys
from benchmarks.harness import RECSYS, Row, latencies, main, run_process, seconds
from benchmarks.sidecar import QUERIES
from recsys import Offer, PrefillRequest, ReplacementRequest, SetRequest
from recsys.changes import Availability, ReplacementFeedback, UpsertProduct
from recsys.simulator import Shop, simulate
from recsys.tables import read_table, write_table
from recsys_api.v1.catalog_pb2 import UpsertProductsRequest
from recsys_api.v1.feedback_pb2 import RecordFeedbackRequest
from recsys_api.v1.selection_pb2 import PrefillSetRequest, ScoreSetRequest
from recsys_client import Client
from recsys_server.commands.processes import running_sidecar

_PRODUCTS = (300, 3_000, 30_000)  # each with three offers, events and sets
_CALLS = 200
_SEED = 7  # not one that anything was tuned on
Timings = Iterator[tuple[str, float, str]]


def run(data: Path | None, quick: bool) -> Iterator[Row]:
    sizes, timings = _PRODUCTS[:2] if quick else _PRODUCTS, defaultdict(list)
    for products in sizes:
        labels = dict.fromkeys(("offers", "events", "sets"), 3 * products)
        shop = simulate(products, **labels, clients=products // 2, seed=_SEED)
        with tempfile.TemporaryDirectory() as scratch:
            for part in (_files, _commands, _library, _sidecar):
                for what, value, unit in part(shop, Path(scratch)):
                    timings[what, unit].append(value)
    for (what, unit), values in timings.items():
        smaller = zip(values[:-1], sizes, strict=False)
        detail = "; ".join(f"{value:.3g} at {size:,}" for value, size in smaller)
        yield Row(f"{what}, {sizes[-1]:,} products", values[-1], unit, detail=detail)


def _files(shop: Shop, folder: Path) -> Timings:
    for extension in ("csv", "tsv", "jsonl", "parquet", "xlsx"):
        path = folder / f"format.{extension}"
        yield f"Write offers, {extension}", seconds(partial(write_table, shop.offers, path)), "s"
        yield f"Read offers, {extension}", seconds(partial(read_table, path, "offers")), "s"


def _commands(shop: Shop, folder: Path) -> Timings:
    shop.write(folder)
    bundle, out = folder / "bundle", ["--out", folder / "out.parquet"]

    def flags(*kinds: str) -> list[Any]:
        return [part for kind in kinds for part in (f"--{kind}", folder / f"{kind}.csv")]

    labels = flags("offers", "impressions", "sets")
    tables = [*flags("products", "assortment"), *labels]
    locked = shop.sets.unique("set_id", maintain_order=True).head(len(shop.products) // 10)
    locked.write_csv(folder / "locked.csv")
    commands = {
        "validate": ["validate", *flags("products", "assortment", "impressions", "sets")],
        "train": ["train", *tables, "--out", bundle],
        "match": ["match", bundle, folder / "offers.csv", *out],
        "replace (the whole table)": ["replace", bundle, *out],
        "complete": ["complete", bundle, folder / "sets.csv", *out],
        "prefill": ["prefill", bundle, folder / "locked.csv", "--size", 5, *out],
        "evaluate --report": ["evaluate", bundle, *labels, "--report", folder / "report.html"],
    }
    for name, arguments in commands.items():
        yield f"`recsys {name}`", run_process([RECSYS, *arguments])[0], "s"


def _library(shop: Shop, folder: Path) -> Timings:
    yield "Library: load", seconds(partial(recsys.load, folder / "bundle")), "s"
    model = recsys.load(folder / "bundle")
    model.warm_up()
    ids = shop.products["product_id"].sample(_CALLS, seed=0).to_list()
    offers = [[Offer(f"{title} new")] for title in shop.offers["title"].head(_CALLS)]
    baskets = [SetRequest(ids[at : at + 3]) for at in range(_CALLS - 3)]
    queries: dict[str, tuple[Callable[..., Any], list[Any]]] = {
        "match": (model.matching.match, offers),
        "replace": (model.replacement.replace, [[ReplacementRequest(each)] for each in ids]),
        "complete": (model.selection.complete, [[basket] for basket in baskets]),
    }
    for name, (ask, requests) in queries.items():
        yield f"Library: {name}", _median(ask, requests), "ms"
        yield f"Library: {name}, explained", _median(partial(ask, explain=True), requests), "ms"
    fills = [PrefillRequest(basket, 8) for basket in baskets]
    yield "Library: pre-fill five", _median(model.selection.prefill, fills), "ms"
    yield "Library: score a set", _median(model.selection.score, baskets), "ms"
    changes = {
        "add a product": [UpsertProduct(_product(at)) for at in range(_CALLS)],
        "change stock": [Availability(each, False) for each in ids],
        "record an approval": [ReplacementFeedback(ids[0], each, True) for each in ids[1:]],
    }
    for name, each in changes.items():
        yield f"Library: {name}", _median(lambda change: model.apply([change]), each), "ms"


def _sidecar(shop: Shop, folder: Path) -> Timings:
    ids = shop.products["product_id"].sample(_CALLS, seed=0).to_list()
    baskets = [ids[at : at + 3] for at in range(_CALLS - 3)]
    with running_sidecar(folder / "bundle", folder) as address, Client(address) as client:
        for pipeline, query in QUERIES.items():
            requests = query.requests(getattr(shop, query.labels).head(10 * _CALLS))[:_CALLS]
            for request in requests:
                request.explain = True
            ask = getattr(client, query.method)
            yield f"gRPC: {pipeline}, explained", _median(ask, requests), "ms"
        fills = [PrefillSetRequest(product_ids=basket, size=8) for basket in baskets]
        yield "gRPC: pre-fill five", _median(client.prefill_set, fills), "ms"
        scored = [ScoreSetRequest(product_ids=basket) for basket in baskets]
        yield "gRPC: score a set", _median(client.score_set, scored), "ms"
        added = [UpsertProductsRequest(products=[_product(at)]) for at in range(_CALLS)]
        yield "gRPC: add a product", _median(client.upsert_products, added), "ms"
        approvals = shop.impressions.select("source_id", "candidate_id", "approved").to_dicts()
        events = [{"idempotency_key": str(at), "replacement": e} for at, e in enumerate(approvals)]
        single = [RecordFeedbackRequest(events=[event]) for event in events[:_CALLS]]
        yield "gRPC: record an approval", _median(client.record_feedback, single), "ms"
        rest = RecordFeedbackRequest(events=events[_CALLS:])
        yield "gRPC: record every impression", seconds(partial(client.record_feedback, rest)), "s"
    export = [RECSYS, "export", "--state", folder / "state", "--out", folder / "exported"]
    yield "`recsys export` of those", run_process(export)[0], "s"


def _product(number: int) -> dict[str, str]:
    return {"product_id": f"new-{number}", "name": f"Garden gnome GX{number} 500 g"}


def _median(ask: Callable[[Any], Any], requests: list[Any]) -> float:
    return 1e3 * float(np.median(latencies(ask, requests, warm_up=20)))


if __name__ == "__main__":
    main(run)
