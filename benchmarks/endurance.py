"""The sidecar under ten minutes of mixed load with reloads, and killed 100 times as it writes."""

import random
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle
from pathlib import Path
from typing import Any

import grpc
import numpy as np

from benchmarks import sidecar
from benchmarks.harness import Row, main
from recsys.archive.export import Export
from recsys_api.v1.admin_pb2 import ReloadRequest
from recsys_api.v1.feedback_pb2 import RecordFeedbackRequest
from recsys_client import Client
from recsys_server.commands.processes import sidecar_process

_WRITERS = 3
_BATCH = 5


def run(data: Path | None, quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shop = sidecar.train_shop(folder / "small", 600)
        kills, pair = 5 if quick else 100, shop.products["product_id"].head(2).to_list()
        acknowledged, faults = lost_or_repeated(folder / "small", folder / "killed", pair, kills)
        what = f"Events lost or repeated in {kills} kills"
        yield Row(what, faults, "events", at_most=0, detail=f"of {acknowledged:,} acknowledged")
        if quick:
            yield from soak(shop, folder / "small", folder / "soaked", duration=30, reloads=8)
        else:
            shop = sidecar.train_shop(folder / "large", 50_000)
            yield from soak(shop, folder / "large", folder / "soaked", duration=600, reloads=20)


def lost_or_repeated(
    bundle: Path, folder: Path, pair: Sequence[str], kills: int
) -> tuple[int, int]:
    """How many events were acknowledged, and how many the journal does not hold exactly once.

    A batch that a kill left unanswered is sent again to the next process, as a client would.
    """
    batches, chance = count(), random.Random(0)
    acknowledged: list[int] = []
    unanswered: list[int] = []

    def write(client: Client, number: int) -> bool:
        verdict = {"source_id": pair[0], "candidate_id": pair[1], "approved": True}
        events = [
            {"idempotency_key": name, "replacement": verdict | {"event_id": name}}
            for name in _names(number)
        ]
        try:
            answer = client.record_feedback(RecordFeedbackRequest(events=events))
        except grpc.RpcError as error:
            if error.code() is not grpc.StatusCode.UNAVAILABLE:
                raise
            unanswered.append(number)
            return False
        if answer.applied_count not in (0, _BATCH):
            raise RuntimeError("half of a batch was in the journal")
        acknowledged.append(number)
        flowing.set()
        return True

    def keep_writing(client: Client) -> None:
        while write(client, next(batches)):
            pass

    flowing = threading.Event()
    for remaining in range(kills, -1, -1):
        with (
            sidecar_process(bundle, folder) as (address, process),
            Client(address, timeout=60) as client,
            ThreadPoolExecutor(_WRITERS) as pool,
        ):
            for _ in range(len(unanswered)):
                write(client, unanswered.pop(0))
            if remaining:
                flowing.clear()
                writers = [pool.submit(keep_writing, client) for _ in range(_WRITERS)]
                flowing.wait(60)
                time.sleep(chance.uniform(0, 0.2))
                process.kill()
                for writer in writers:
                    writer.result()
    held = Counter(Export([folder / "state"]).tables["impressions"]["event_id"])
    expected = Counter(name for number in acknowledged for name in _names(number))
    return expected.total(), (held - expected).total() + (expected - held).total()


def _names(batch: int) -> list[str]:
    return [f"{batch}.{position}" for position in range(_BATCH)]


def soak(shop: Any, bundle: Path, folder: Path, duration: float, reloads: int) -> Iterator[Row]:
    stop = threading.Event()

    def keep_up(calls: Iterator[Any], pause: float) -> int:
        try:
            return next(made for made, _ in enumerate(calls, 1) if stop.wait(pause))
        finally:
            stop.set()  # a failed call ends the run

    with (
        sidecar_process(bundle, folder) as (address, process),
        Client(address, timeout=60) as client,
        ThreadPoolExecutor(5) as pool,
    ):
        loads = [
            (
                map(getattr(client, each.method), cycle(each.requests(getattr(shop, each.labels)))),
                0.002,
            )
            for each in sidecar.QUERIES.values()
        ]
        loads.append((sidecar.bulk_matching(client, sidecar.offers_of(shop.offers)), 0.5))
        loads.append((sidecar.writing(client, sidecar.edits_of(shop.products.head(500))), 0.05))
        running = [pool.submit(keep_up, calls, pause) for calls, pause in loads]
        memory = []
        try:
            while len(memory) < reloads and not stop.is_set():
                client.reload(ReloadRequest())
                stop.wait(duration / reloads)
                memory.append(sidecar.resident_megabytes(process.pid))
        finally:
            stop.set()
        failed = sum(each.exception() is not None for each in running)
        made = sum(each.result() for each in running if each.exception() is None)
    name = f"{duration:g} s of mixed load with {len(memory)} reloads"
    yield Row(
        f"Callers that met an error in {name}", failed, "", at_most=0, detail=f"{made:,} calls"
    )
    quarter = max(1, len(memory) // 4)
    early, late = np.median(memory[:quarter]), np.median(memory[-quarter:])
    detail = f"{early:.0f} MB in the first quarter, {late:.0f} MB in the last"
    yield Row(f"Memory growth in {name}", 100 * (late / early - 1), "%", at_most=10, detail=detail)


if __name__ == "__main__":
    main(run)
