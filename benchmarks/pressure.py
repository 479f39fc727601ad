"""The costliest legal call of each method: the sidecar's CPU time, and the memory that it adds.

Linux only. Each call is made beside a stream of plain queries, whose longest wait is given too.
"""

import os
import random
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
import polars as pl

from benchmarks.harness import Row, latencies, main
from benchmarks.sidecar import resident_megabytes, train_shop
from recsys_api.v1 import catalog_pb2 as catalog
from recsys_api.v1 import feedback_pb2 as feedback
from recsys_api.v1 import matching_pb2 as matching
from recsys_api.v1 import replacement_pb2 as replacement
from recsys_api.v1 import selection_pb2 as selection
from recsys_client import Client
from recsys_server.commands.processes import sidecar_process
from recsys_server.handlers.services import SERVICES

Case = tuple[str, Any]  # a description, and the request


def run(data: Path | None, quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch, "shop")
        shop = train_shop(bundle, 6_000 if quick else 50_000)
        for case in cases(shop.products):
            yield measured(bundle, case, shop.products["product_id"][0])


def measured(bundle: Path, case: Case, product_id: str) -> Row:
    """In a new sidecar, where no earlier call has left memory to reuse."""
    what, request = case
    plain = replacement.GetReplacementsRequest(source_id=product_id)
    with (
        tempfile.TemporaryDirectory() as state,
        sidecar_process(bundle, Path(state)) as (address, process),
        Client(address) as client,
        Client(address, timeout=120) as shopper,
        ThreadPoolExecutor(1) as pool,
    ):
        shopper.get_replacements(plain)
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # forgets the peak
        memory, started = resident_megabytes(process.pid), cpu_seconds(process.pid)
        call, waits = pool.submit(send, client.channel, request), [0.0]
        while not call.done():
            time.sleep(0.1)
            waits += [*latencies(shopper.get_replacements, [plain], warm_up=0)]
        added = resident_megabytes(process.pid, "VmHWM") - memory
        detail = f"{cpu_seconds(process.pid) - started:.2f} s of CPU"
        detail += f", and a query waited {max(waits) * 1e3:,.0f} ms at most"
        if isinstance(error := call.exception(), grpc.RpcError):
            detail += f". Refused: {error.details()}"
        return Row(f"Memory added by {what}", added, "MB", at_most=300, detail=detail)


def send(channel: grpc.Channel, request: Any) -> bytes:
    """The answer is left unread, since parsing it here would delay the queries being timed."""
    methods = (method for service in SERVICES.values() for method in service.methods)
    method = next(each for each in methods if each.input_type is request.DESCRIPTOR)
    path = f"/{method.containing_service.full_name}/{method.name}"
    return channel.unary_unary(path)(request.SerializeToString(), timeout=120)


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def cases(products: pl.DataFrame) -> Iterator[Case]:
    draw = random.Random(0)
    ids, words = products["product_id"].to_list(), " ".join(products["name"]).split()

    def some(count: int) -> list[str]:
        return draw.sample(ids, count)

    def text(length: int) -> str:
        return " ".join(draw.choices(words, k=length // 2))[:length]

    def batch(count: int, **fields: Any) -> Any:
        requests = [{"source_id": each, **fields} for each in some(count)]
        return replacement.BatchGetReplacementsRequest(requests=requests)

    def offers(count: int, **lengths: int) -> Any:
        made = [{name: text(length) for name, length in lengths.items()} for _ in range(count)]
        return matching.MatchOffersRequest(offers=made, explain=True)

    def prefill(**fields: Any) -> Any:
        tight = {"size": 100, "budget": 400, "max_per_category": 2}
        return selection.PrefillSetRequest(**tight | fields)

    def upsert(count: int, attributes: int = 0, **lengths: int) -> Any:
        made = [
            {name: text(length) for name, length in lengths.items()}
            | {"product_id": f"new-{number}"}
            | {"attributes": {f"a{each}": "x" for each in range(attributes)}}
            for number in range(count)
        ]
        return catalog.UpsertProductsRequest(products=made)

    def events(count: int, kind: str, make: Any) -> Any:
        made = [{"idempotency_key": str(number), kind: make(number)} for number in range(count)]
        return feedback.RecordFeedbackRequest(events=made)

    def sets(count: int, size: int) -> Any:
        def report(number: int) -> dict[str, Any]:
            items = some(size)
            outcome = {"product_ids": items, "kept_ids": items[:9]}
            return {"set_id": f"s{number}", "client_id": "one", **outcome}

        return events(count, "set", report)

    def approval(_: int) -> dict[str, Any]:
        source, candidate, *cart = some(450)
        return {"source_id": source, "candidate_id": candidate, "approved": True, "cart_ids": cart}

    def verdict(_: int) -> dict[str, Any]:
        return {"offer": {"title": text(1900)}, "product_id": some(1)[0], "confirmed": True}

    yield "10 requests for 1,000 explained substitutes", batch(10, limit=1000, explain=True)
    yield "1,000 requests for 10 explained substitutes", batch(1000, explain=True)
    yield "100 requests for 1,000 substitutes", batch(100, limit=1000)
    yield "90 such requests with carts of 5,000", batch(90, limit=1000, cart_ids=some(5000))
    yield "1,000 requests with rare needs", batch(1000, limit=100, needs=["vegan", "kosher"])
    yield "1,000 explained offers with long titles", offers(1000, title=1900, brand=1900)
    yield "40 explained offers with long descriptions", offers(40, title=60, description=99_000)
    pairs = [{"offer": {"title": text(1900)}, "candidate_id": each} for each in some(1000)]
    yield (
        "1,000 explained pairs with long titles",
        matching.ScoreOffersRequest(pairs=pairs, explain=True),
    )
    widest = selection.CompleteSetRequest(product_ids=some(5000), limit=1000, explain=True)
    yield "1,000 explained additions to a set of 5,000", widest
    yield "a pre-fill of 100 on a tight budget", prefill()
    yield "20 such pre-fills, explained", prefill(limit=20, explain=True)
    yield "scoring a set of 100", selection.ScoreSetRequest(product_ids=some(100))
    yield "1,000 new products with long names", upsert(1000, name=1900, brand=1900)
    yield "1,000 new products with 200 attributes", upsert(1000, 200, name=60)
    yield (
        "40 new products with long ingredients",
        upsert(40, name=60, description=49_000, ingredients=49_000),
    )
    opened = [{"retailer_id": each, "product_id": each, "available": True} for each in some(1000)]
    stocking = catalog.SetAvailabilityRequest(changes=opened)
    yield "stocking 1,000 new retailers", stocking
    deletion = catalog.DeleteProductsRequest(product_ids=ids[-1000:])
    yield "1,000 deletions", deletion
    yield "90 reported sets of 5,000", sets(90, 5000)
    yield "1,000 reported sets of 400", sets(1000, 400)
    yield "1,000 approvals with carts of 450", events(1000, "replacement", approval)
    yield "1,000 verdicts on long titles", events(1000, "match", verdict)


if __name__ == "__main__":
    main(run)
