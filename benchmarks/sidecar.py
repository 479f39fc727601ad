"""The sidecar's latency, throughput, start-up and memory, with clients in other processes."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, cycle
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import grpc
import numpy as np
import polars as pl

import recsys
from benchmarks.harness import Row, latencies, main, seconds
from recsys.simulator import simulate
from recsys.tables import read_table
from recsys_api.v1 import admin_pb2, catalog_pb2, feedback_pb2
from recsys_api.v1 import matching_pb2 as matching
from recsys_api.v1 import replacement_pb2 as replacement
from recsys_api.v1 import selection_pb2 as selection
from recsys_api.v1.replacement_pb2_grpc import (
    ReplacementServiceServicer,
    add_ReplacementServiceServicer_to_server,
)
from recsys_client import Client
from recsys_server.commands.processes import running_sidecar, sidecar_process

_SPAWN = multiprocessing.get_context("spawn")
_OFFER_FIELDS = ("offer_id", "title", "brand", "gtin", "mpn", "price", "merchant_id")
_ROUNDS = 10  # the servers take turns, so that a noisy moment falls on all of them


def offers_of(table: pl.DataFrame) -> list[dict[str, Any]]:
    return table.select(_OFFER_FIELDS).to_dicts()


def match_requests(offers: pl.DataFrame) -> list[Any]:
    return [matching.MatchOffersRequest(offers=[offer]) for offer in offers_of(offers)]


def replacement_requests(impressions: pl.DataFrame) -> list[Any]:
    asked = impressions.select("source_id", "retailer_id", "client_id").unique(maintain_order=True)
    return [replacement.GetReplacementsRequest(**row) for row in asked.iter_rows(named=True)]


def completion_requests(sets: pl.DataFrame) -> list[Any]:
    baskets = sets.group_by("set_id", maintain_order=True).agg(
        pl.col("product_id").alias("product_ids"), pl.col("client_id").first()
    )
    return [selection.CompleteSetRequest(**row) for row in baskets.drop("set_id").to_dicts()]


@dataclass(frozen=True)
class Query:
    method: str
    streamed: Any  # the message that carries a request on a stream
    labels: Any
    requests: Callable[[pl.DataFrame], list[Any]]
    data_set: str


QUERIES = {
    "matching": Query(
        "match_offers", matching.StreamMatchOffersRequest, "offers", match_requests, "pricerunner"
    ),
    "replacement": Query(
        "get_replacements",
        replacement.StreamGetReplacementsRequest,
        "impressions",
        replacement_requests,
        "amazon-beauty",
    ),
    "selection": Query(
        "complete_set", selection.StreamCompleteSetRequest, "sets", completion_requests, "uk-retail"
    ),
}


def run(data: Path | None, quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch, _doing_nothing(Path(scratch)) as nothing:
        folder = Path(scratch)
        shop = train_shop(folder / "shop", 2_000 if quick else 50_000)
        name, calls = f"simulated, {len(shop.products):,} products", 500 if quick else 3_000
        with running_sidecar(folder / "shop", folder / "first"):
            pass  # fills Numba's cache, as the first start after an install does

        started = time.perf_counter()
        with sidecar_process(folder / "shop", folder / "served") as (address, process):
            yield Row(f"Ready to serve ({name})", time.perf_counter() - started, "s", at_most=2)
            for pipeline, query in QUERIES.items():
                requests = query.requests(getattr(shop, query.labels))[:calls]
                yield from _latency(f"{pipeline} ({name})", query, requests, address, nothing)
            memory = resident_megabytes(process.pid)
            code = f"of which {resident_megabytes(process.pid, 'RssFile'):.0f} MB is library code"
            yield Row(f"Memory after those queries ({name})", memory, "MB", None, 350, code)
            yield _batch_rate(name, folder / "shop", offers_of(shop.offers), address)
            yield from _under_load(shop, address, 2 if quick else 8)

        for pipeline, query in QUERIES.items() if data and not quick else ():
            files, bundle = data / pipeline / query.data_set, folder / pipeline
            products, train, test = (
                next(files.glob(f"{table}.*")) for table in ("products", "train", "test")
            )
            recsys.train(products, only=pipeline, **{query.labels: train}).save(bundle)
            asked, what = read_table(test, query.labels), f"{pipeline} ({query.data_set})"
            with running_sidecar(bundle, folder / query.data_set) as address:
                yield from _latency(what, query, query.requests(asked)[:calls], address, nothing)
                if pipeline == "matching":
                    yield _batch_rate(query.data_set, bundle, offers_of(asked), address)


def train_shop(bundle: Path, products: int) -> Any:
    shop = simulate(products=products)
    labels = {"offers": shop.offers, "impressions": shop.impressions, "sets": shop.sets}
    recsys.train(shop.products, assortment=shop.assortment, **labels).save(bundle)
    return shop


def resident_megabytes(pid: int, part: str = "VmRSS") -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{part}:")[2].split()[0]) * 1024 / 1e6


def _latency(
    what: str, query: Query, requests: list[Any], address: str, nothing: str
) -> Iterator[Row]:
    outbox: SimpleQueue[Any] = SimpleQueue()
    with Client(address) as client, Client(nothing) as baseline:
        outcomes = getattr(client, f"stream_{query.method}")(iter(outbox.get, None))

        def on_stream(request: Any) -> None:
            outbox.put(query.streamed(request=request))
            if not next(outcomes).HasField("response"):
                raise RuntimeError(f"{what}: a streamed request failed")

        constant = replacement.GetReplacementsRequest(source_id="P1")
        ways = [
            lambda _: baseline.get_replacements(constant),
            getattr(client, query.method),
            on_stream,
        ]
        rounds = [
            [latencies(ask, requests[start::_ROUNDS], warm_up=10) for ask in ways]
            for start in range(_ROUNDS)
        ]
        outbox.put(None)
    floor, unary, streamed = np.median(np.concatenate(rounds, axis=1), axis=1) * 1e3
    for form, measured, goal in (("Unary", unary, 2), ("Streamed", streamed, 1.5)):
        detail = f"{measured:.3f} ms against {floor:.3f} ms"
        unit = "x a do-nothing unary call"
        yield Row(f"{form} p50, {what}", measured / floor, unit, at_most=goal, detail=detail)


def _batch_rate(name: str, bundle: Path, offers: list[dict[str, Any]], address: str) -> Row:
    task, asked = recsys.load(bundle).matching, [recsys.Offer(**offer) for offer in offers]
    request = matching.MatchOffersRequest(offers=offers)
    time.sleep(1)  # batches run in smaller slices for a moment after a single query
    with Client(address) as client:
        times = [
            (seconds(lambda: task.match(asked)), seconds(lambda: client.match_offers(request)))
            for _ in range(5)
        ]
    library, served = len(offers) / np.median(times, axis=0)
    detail = f"{served:,.0f} against {library:,.0f} offers/s"
    what = f"Batched matching over gRPC ({name})"
    detail += ", the library in one call on one thread"
    return Row(what, 100 * served / library, "% of the library", at_least=70, detail=detail)


def bulk_matching(client: Client, offers: Sequence[dict[str, Any]]) -> Iterator[Any]:
    request = matching.MatchOffersRequest(offers=offers[:1000])
    while True:
        yield client.match_offers(request)


def writing(client: Client, products: Sequence[dict[str, Any]]) -> Iterator[Any]:
    """In turn: 20 edits, 20 changes of stock and 20 approvals."""
    supply = cycle(products)
    for turn in count():
        batch = [next(supply) for _ in range(20)]
        named = [product["product_id"] for product in batch]
        changes = [{"product_id": each, "available": True, "price": 1 + turn % 9} for each in named]
        events = [
            {"replacement": {"source_id": source, "candidate_id": other, "approved": turn % 2 == 0}}
            for source, other in zip(named, reversed(named), strict=True)
        ]
        yield client.upsert_products(catalog_pb2.UpsertProductsRequest(products=batch))
        yield client.set_availability(catalog_pb2.SetAvailabilityRequest(changes=changes))
        yield client.record_feedback(feedback_pb2.RecordFeedbackRequest(events=events))


def reloading(client: Client, _: Sequence[Any]) -> Iterator[Any]:
    while True:
        yield client.reload(admin_pb2.ReloadRequest())


def edits_of(products: pl.DataFrame) -> list[dict[str, Any]]:
    return products.select("product_id", "name", "brand", "category", "size", "tags").to_dicts()


def _under_load(shop: Any, address: str, duration: float) -> Iterator[Row]:
    requests = cycle(replacement_requests(shop.impressions))
    loads = {
        "bulk matching": (bulk_matching, offers_of(shop.offers)),
        "writes": (writing, edits_of(shop.products.head(2_000))),
        "reloads": (reloading, []),
    }
    with Client(address) as client:
        for name, (load, material) in loads.items():
            done, stop = _SPAWN.Value("i", 0), _SPAWN.Event()
            other = _SPAWN.Process(target=_keep_up, args=(address, load, material, done, stop))
            other.start()
            while not done.value and other.is_alive():
                time.sleep(0.01)
            times, until = [], time.monotonic() + duration
            while time.monotonic() < until:
                times += [*latencies(client.get_replacements, [next(requests)], warm_up=0)]
                time.sleep(0.002)
            stop.set()
            other.join()
            if other.exitcode:
                raise RuntimeError(f"{name} failed")
            median, p99, worst = np.percentile(times, [50, 99, 100]) * 1e3
            detail = f"p50 {median:.2f} ms, slowest {worst:.0f} ms, beside {done.value:,} calls"
            yield Row(f"p99 of replacements during {name}", p99, "ms", at_most=10, detail=detail)


def _keep_up(address: str, load: Any, material: Any, done: Any, stop: Any) -> None:
    with Client(address, timeout=60) as client:
        for _ in load(client, material):
            done.value += 1
            if stop.is_set():
                return


class _Nothing(ReplacementServiceServicer):
    def GetReplacements(self, request: Any, context: Any) -> Any:
        ten = [{"product_id": "P1", "probability": 0.5}] * 10
        return replacement.GetReplacementsResponse(replacements=ten)


def _serve_nothing(address: str, ready: Any) -> None:
    server = grpc.server(ThreadPoolExecutor(4))
    add_ReplacementServiceServicer_to_server(_Nothing(), server)
    server.add_insecure_port(address)
    server.start()
    ready.set()
    server.wait_for_termination()


@contextmanager
def _doing_nothing(folder: Path) -> Iterator[str]:
    address, ready = f"unix:{folder}/nothing.sock", _SPAWN.Event()
    process = _SPAWN.Process(target=_serve_nothing, args=(address, ready))
    process.start()
    try:
        ready.wait(60)
        yield address
    finally:
        process.terminate()


if __name__ == "__main__":
    main(run)
