"""Chunks, keys, retries, deadlines and credentials, against a server that records its calls."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import grpc
import pytest

from recsys_api.v1 import catalog_pb2, feedback_pb2
from recsys_api.v1.selection_pb2 import StreamCompleteSetRequest
from recsys_client import AsyncClient, Client
from recsys_server.handlers.costs import check_answer
from tests.clients.drivers import CallError, message

UNAVAILABLE = grpc.StatusCode.UNAVAILABLE
QUERIES = ["MatchOffers", "GetReplacements", "CompleteSet", "PrefillSet", "ScoreSet"]
BATCHES = {
    "MatchOffers": ("offers", lambda text: {"offer_id": text}),
    "ScoreOffers": ("pairs", lambda text: {"candidate_id": text}),
    "BatchGetReplacements": ("requests", lambda text: {"source_id": text}),
    "UpsertProducts": ("products", lambda text: {"product_id": text}),
    "DeleteProducts": ("product_ids", lambda text: text),
    "SetAvailability": ("changes", lambda text: {"product_id": text}),
    "RecordFeedback": ("events", lambda text: {"set": {"set_id": text}}),
}


@dataclass
class Received:
    path: str
    request: object
    metadata: dict
    seconds_left: float


class Recorder(grpc.GenericRpcHandler):
    """Takes any method. Fails the calls numbered in `failures`, and gives `answer` to the rest."""

    def __init__(self):
        self.calls = []
        self.failures = {}
        self.answer = lambda request: {}

    def service(self, details):
        method = details.method.rpartition("/")[2]

        def handle(data, context):
            request = message(f"{method}Request", {}).FromString(data)
            metadata = dict(context.invocation_metadata())
            self.calls.append(Received(details.method, request, metadata, context.time_remaining()))
            if code := self.failures.get(len(self.calls)):
                context.abort(code, "refused")
            return message(f"{method}Response", self.answer(request)).SerializeToString()

        if method.startswith("Stream"):
            return grpc.stream_stream_rpc_method_handler(
                lambda requests, context: (handle(data, context) for data in requests)
            )
        return grpc.unary_unary_rpc_method_handler(handle)

    @property
    def requests(self):
        return [received.request for received in self.calls]


@contextmanager
def recording(address, credentials=None):
    recorder = Recorder()
    server = grpc.server(ThreadPoolExecutor(2), handlers=[recorder])
    if credentials:
        port = server.add_secure_port(address, credentials)
    else:
        port = server.add_insecure_port(address)
    recorder.address = address if address.startswith("unix:") else f"localhost:{port}"
    server.start()
    try:
        yield recorder
    finally:
        server.stop(None).wait()


@pytest.fixture
def server(socket_folder):
    with recording(f"unix:{socket_folder}/{uuid4().hex[:8]}.sock") as recorder:
        yield recorder


@pytest.fixture
def tls_server(identities):
    def read(name, part):
        return Path(identities[name][part]).read_bytes()

    credentials = grpc.ssl_server_credentials(
        [(read("server", "key"), read("server", "cert"))],
        root_certificates=read("client", "cert"),
        require_client_auth=True,
    )
    with recording("localhost:0", credentials) as recorder:
        yield recorder


def batch(method, count, padding=""):
    field, item = BATCHES[method]
    return {field: [item(f"{number}{padding}") for number in range(count)]}


def test_every_method_of_the_protos_is_reachable(call, server):
    pool = catalog_pb2.DESCRIPTOR.pool
    protos = (Path(__file__).parents[2] / "protos/recsys_api/v1").glob("*.proto")
    files = [pool.FindFileByName(f"recsys_api/v1/{proto.name}") for proto in protos]
    expected = []
    for service in (service for file in files for service in file.services_by_name.values()):
        for method in service.methods:
            call(server.address, method.name, [{}] if method.client_streaming else {})
            expected.append(f"/{service.full_name}/{method.name}")
    assert len(expected) >= 19
    assert [received.path for received in server.calls] == expected


@pytest.mark.parametrize("method", BATCHES)
def test_a_long_batch_arrives_whole_and_in_order(call, server, method):
    field, _ = BATCHES[method]
    call(server.address, method, batch(method, 2001))
    chunks = [getattr(request, field) for request in server.requests]
    assert [len(chunk) for chunk in chunks] == [1000, 1000, 1]
    arrived = [item for chunk in chunks for item in chunk]
    if method == "RecordFeedback":
        for event in arrived:
            event.ClearField("idempotency_key")
    assert arrived == list(getattr(message(f"{method}Request", batch(method, 2001)), field))


@pytest.mark.parametrize(("count", "calls"), [(0, 1), (1000, 1), (1001, 2)])
def test_a_batch_is_cut_only_past_the_limit(call, server, count, calls):
    call(server.address, "UpsertProducts", batch("UpsertProducts", count))
    assert len(server.calls) == calls


@pytest.mark.parametrize("method", ["UpsertProducts", "DeleteProducts"])
def test_a_heavy_batch_is_cut_by_its_bytes_not_its_characters(call, server, method):
    call(server.address, method, batch(method, 30, padding="é" * 100_000))
    assert [len(getattr(request, BATCHES[method][0])) for request in server.requests] == [20, 10]


@pytest.mark.parametrize(
    ("each", "explain", "count", "chunks"),
    [
        ({"limit": 1000}, False, 201, [100, 100, 1]),
        ({"limit": 1000}, True, 11, [10, 1]),
        ({"limit": 500, "explain": True}, False, 21, [20, 1]),
        ({}, True, 1000, [1000]),
        ({"limit": 2**31 - 1}, True, 1000, [1000]),  # each gets only an error
    ],
)
def test_a_batch_is_cut_by_the_size_of_its_answer(call, server, each, explain, count, chunks):
    call(server.address, "BatchGetReplacements", {"requests": [each] * count, "explain": explain})
    assert [len(request.requests) for request in server.requests] == chunks
    for request in server.requests:
        check_answer(request.requests, request.explain)


def test_answers_are_joined_and_every_chunk_keeps_the_other_fields(call, server):
    server.answer = lambda request: {
        "results": [{"offer_id": offer.offer_id} for offer in request.offers],
        "bundle_id": f"bundle-{len(server.calls)}",
        "fallback": "degraded" if len(server.calls) == 2 else "",
    }
    answer = call(server.address, "MatchOffers", batch("MatchOffers", 2001) | {"explain": True})
    assert [result["offer_id"] for result in answer["results"]] == [str(n) for n in range(2001)]
    assert (answer["bundle_id"], answer["fallback"]) == ("bundle-1", "degraded")
    assert all(request.explain for request in server.requests)


def test_counts_of_a_write_are_added(call, server):
    server.answer = lambda request: {"applied_count": len(request.events) - 1, "duplicate_count": 1}
    answer = call(server.address, "RecordFeedback", batch("RecordFeedback", 1500))
    assert (answer["applied_count"], answer["duplicate_count"]) == (1498, 2)


def test_an_answer_may_be_larger_than_a_request(call, server):
    server.answer = lambda request: {"fallback": "x" * 5_000_000}
    assert len(call(server.address, "MatchOffers")["fallback"]) == 5_000_000


def test_a_failed_chunk_stops_the_batch_and_is_located(call, server):
    server.failures = {2: grpc.StatusCode.INVALID_ARGUMENT}
    with pytest.raises(CallError, match=r"INVALID_ARGUMENT.*refused.*starts at item 1000"):
        call(server.address, "UpsertProducts", batch("UpsertProducts", 2500))
    assert len(server.calls) == 2


@pytest.mark.parametrize("method", ["UpsertProducts", "DeleteProducts", "SetAvailability"])
def test_each_chunk_of_each_write_gets_a_key_of_its_own(call, server, method):
    for _ in range(2):
        call(server.address, method, batch(method, 1001))
    assert len({request.idempotency_key for request in server.requests} - {""}) == 4


def test_a_callers_key_gives_the_same_chunk_keys_every_time(call, server):
    call(server.address, "DeleteProducts", batch("DeleteProducts", 1001) | {"idempotency_key": "k"})
    assert [request.idempotency_key for request in server.requests] == ["k", "k#chunk-at-1000"]


def test_events_keep_their_keys_or_get_new_ones(call, server):
    call(server.address, "RecordFeedback", {"events": [{"idempotency_key": "mine"}, {}, {}]})
    keys = [event.idempotency_key for event in server.requests[0].events]
    assert keys[0] == "mine"
    assert len(set(keys) - {""}) == 3


def test_zero_and_false_are_sent_and_differ_from_absent(call, server):
    changes = [{"available": False, "price": 0}, {}]
    call(server.address, "SetAvailability", {"changes": changes})
    sent = server.requests[0].changes
    assert [(c.HasField("available"), c.HasField("price")) for c in sent] == [
        (True, True),
        (False, False),
    ]


@pytest.mark.parametrize("method", [*BATCHES, "GetReplacements", "CompleteSet", "GetStatus"])
def test_an_unavailable_call_is_repeated_unchanged(call, server, method):
    server.failures = {1: UNAVAILABLE}
    call(server.address, method, batch(method, 2) if method in BATCHES else {})
    first, second = server.requests
    assert first == second


def test_a_stream_is_retried_before_its_first_answer_but_not_after(call, server):
    server.failures = {1: UNAVAILABLE, 3: UNAVAILABLE}
    with pytest.raises(CallError, match="UNAVAILABLE"):
        call(server.address, "StreamCompleteSet", [{"limit": 1}, {"limit": 2}])
    assert [sent.request.limit for sent in server.requests] == [1, 1, 2]


def test_a_full_chunk_is_retried_too(call, server):
    server.failures = {1: UNAVAILABLE}
    call(server.address, "UpsertProducts", batch("UpsertProducts", 20, padding="x" * 200_000))
    assert len(server.calls) == 2


@pytest.mark.parametrize(
    ("method", "code", "attempts"),
    [
        ("GetProduct", UNAVAILABLE, 4),
        ("Reload", UNAVAILABLE, 1),
        ("GetProduct", grpc.StatusCode.RESOURCE_EXHAUSTED, 1),
        ("UpsertProducts", grpc.StatusCode.INTERNAL, 1),
    ],
)
def test_retries_are_few_and_only_where_safe(call, server, method, code, attempts):
    server.failures = dict.fromkeys(range(10), code)
    with pytest.raises(CallError, match=code.name):
        call(server.address, method)
    assert len(server.calls) == attempts


@pytest.mark.parametrize(
    ("method", "options", "seconds"),
    [("GetStatus", {}, 10), ("GetStatus", {"timeout": 60}, 60), ("Reload", {}, 300)],
)
def test_every_unary_call_has_a_deadline(call, server, method, options, seconds):
    call(server.address, method, **options)
    assert server.calls[0].seconds_left == pytest.approx(seconds, rel=0.5)


def test_a_silent_server_ends_in_deadline_exceeded(call, server):
    released = threading.Event()
    server.answer = lambda request: released.wait() and {}
    try:
        with pytest.raises(CallError, match="DEADLINE_EXCEEDED"):
            call(server.address, "GetStatus", timeout=0.1)
    finally:
        released.set()


def test_an_absent_server_is_unavailable(call, socket_folder):
    with pytest.raises(CallError, match="UNAVAILABLE"):
        call(f"unix:{socket_folder}/absent.sock", "GetStatus")


@pytest.mark.parametrize("query", QUERIES)
def test_a_stream_answers_in_order_and_outlives_the_default_deadline(call, server, query):
    server.answer = lambda request: {"response": {"bundle_id": str(len(server.calls))}}
    answers = call(server.address, f"Stream{query}", [{}, {}, {}])
    assert [answer["response"]["bundle_id"] for answer in answers] == ["1", "2", "3"]
    assert server.calls[0].seconds_left > 86_400


@pytest.mark.parametrize(("method", "sent"), [("GetStatus", {}), ("StreamScoreSet", [{}])])
def test_token_and_request_id_are_sent(call, server, method, sent):
    call(server.address, method, sent, token="secret\n", request_id="order-7")
    assert server.calls[0].metadata["authorization"] == "Bearer secret"
    assert server.calls[0].metadata["x-request-id"] == "order-7"


def test_a_token_needs_tls_unless_the_address_is_plainly_local(call):
    with recording("127.0.0.1:0") as server:
        call(server.address, "GetStatus", token="secret")
        # The same server, under a name that the client cannot tell is local.
        with pytest.raises(CallError, match="needs TLS"):
            call(f"dns:///{server.address}", "GetStatus", token="secret")
    assert len(server.calls) == 1


def test_tls_with_a_client_certificate(call, tls_server, identities):
    tls = {"ca": identities["server"]["cert"], **identities["client"]}
    call(tls_server.address, "GetStatus", tls=tls, token="secret")
    assert tls_server.calls[0].metadata["authorization"] == "Bearer secret"


def test_a_server_that_is_not_trusted_gets_no_call(call, tls_server, identities):
    tls = {"ca": identities["stranger"]["cert"], **identities["client"]}
    with pytest.raises(CallError, match="UNAVAILABLE"):
        call(tls_server.address, "GetStatus", tls=tls, token="secret")
    assert not tls_server.calls


def test_a_certificate_without_its_key_is_refused(call, server, identities):
    with pytest.raises(CallError, match="both cert and key"):
        call(server.address, "GetStatus", tls={"cert": identities["client"]["cert"]})


def test_python_leaves_the_callers_requests_without_keys(server):
    deletion = catalog_pb2.DeleteProductsRequest(product_ids=["a"])
    feedback = feedback_pb2.RecordFeedbackRequest(events=[{}])
    with Client(server.address) as client:
        client.delete_products(deletion)
        client.record_feedback(feedback)
    assert deletion.idempotency_key == feedback.events[0].idempotency_key == ""


def test_an_asyncio_stream_can_be_written_and_read_in_turn(server):
    server.answer = lambda sent: {"response": {"bundle_id": str(sent.request.limit)}}

    async def converse():
        async with AsyncClient(server.address) as client:
            stream = client.stream_complete_set()
            for limit in (1, 2):
                await stream.write(StreamCompleteSetRequest(request={"limit": limit}))
                assert (await stream.read()).response.bundle_id == str(limit)
            await stream.done_writing()
            assert await stream.code() == grpc.StatusCode.OK

    asyncio.run(converse())


def test_python_client_imports_neither_the_library_nor_numpy():
    program = "import sys, recsys_client; print(sorted({'recsys', 'numpy'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
