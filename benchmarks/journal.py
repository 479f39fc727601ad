"""What a sidecar spends on a daily sync of its catalog, on a fleet's feedback and on an erasure."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import recsys
from benchmarks.harness import Row, main
from benchmarks.pressure import cpu_seconds
from benchmarks.sidecar import resident_megabytes
from recsys.archive.events import Event, described, lines_of, new_writer
from recsys.archive.segments import Segment, write_segment
from recsys.archive.stores import Folder
from recsys.changes import ReplacementFeedback
from recsys.simulator import simulate
from recsys_api.v1.admin_pb2 import ForgetClientsRequest, GetStatusRequest, ReloadRequest
from recsys_api.v1.catalog_pb2 import UpsertProductsRequest
from recsys_client import Client
from recsys_server.commands.processes import sidecar_process

_SYNCS = 5
_SEGMENT = 100  # events that another sidecar ships at a time


def run(data: Path | None, quick: bool) -> Iterator[Row]:
    products, events = (2_000, 5_000) if quick else (50_000, 100_000)
    shop = simulate(products=products, offers=100, events=2_000, sets=100)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        recsys.train(shop.products, only="replacement").save(folder / "bundle")
        yield from measure(shop, folder / "bundle", folder, events)


def measure(shop: Any, bundle: Path, folder: Path, events: int) -> Iterator[Row]:
    store = Folder(folder / "store")
    flags = ["--store", store, "--sync-seconds", 1]
    with (
        sidecar_process(bundle, folder, flags) as (address, process),
        Client(address, timeout=600) as client,
    ):

        def status() -> Any:
            return client.get_status(GetStatusRequest())

        def cost_of(work: Callable[[], Any], is_done: Callable[[], Any] = lambda: True) -> float:
            before = cpu_seconds(process.pid)
            work()
            while status().unarchived_count or not is_done():
                time.sleep(0.2)
            return cpu_seconds(process.pid) - before

        rows = shop.products.to_dicts()
        sync = UpsertProductsRequest(products=rows)
        costs, memory = [], []
        for _ in range(_SYNCS):
            costs.append(cost_of(lambda: client.upsert_products(sync)))
            memory.append(resident_megabytes(process.pid))
        name = f"Sync of {len(rows):,} unchanged products"
        each = ", ".join(f"{cost:.2f}" for cost in costs)
        yield Row(
            f"{name}, the dearest of {_SYNCS}", max(costs), "s of CPU", at_most=2, detail=each
        )
        growth = (memory[-1] - memory[0]) / (_SYNCS - 1)
        each = ", ".join(f"{size:.0f}" for size in memory)
        yield Row(f"{name}: memory that each adds", growth, "MB", detail=f"{each} MB")
        archived = sum(path.stat().st_size for path in store.root.rglob("*.gz"))
        yield Row(f"{name}: archive that each adds", archived / _SYNCS / 1e6, "MB")

        expected = status().journal_entries + events
        taken = cost_of(
            lambda: _ship_impressions(shop, store, events),
            lambda: status().journal_entries == expected,
        )
        yield Row(f"Taking in {events:,} impressions from other sidecars", taken, "s of CPU")
        reloaded = cost_of(lambda: client.reload(ReloadRequest()))
        yield Row("A reload that replays those, and the catalog", reloaded, "s of CPU")
        erasure = ForgetClientsRequest(client_ids=["client-7"])
        erased = cost_of(lambda: client.forget_clients(erasure))
        archived = events + _SYNCS * len(rows)
        yield Row(f"Forgetting a client, with {archived:,} events archived", erased, "s of CPU")


def _ship_impressions(shop: Any, store: Folder, count: int) -> None:
    pairs = shop.impressions.select("source_id", "candidate_id", "approved").rows()
    writer, now = new_writer(), time.time_ns() // 1000
    for start in range(1, count, _SEGMENT):
        events = []
        for number in range(start, start + _SEGMENT):
            change = ReplacementFeedback(
                *pairs[number % len(pairs)], None, f"client-{number % 5000}"
            )
            events.append(Event(now + number, writer, number, *described(change)))
        write_segment(store, Segment.new(writer, start, events[-1].number), lines_of(events))


if __name__ == "__main__":
    main(run)
