"""Where gRPC's own defaults would fail a caller."""

import asyncio
import signal
import socket
import threading
import time
from collections import Counter

import grpc
import pytest
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from recsys.errors import RequestError
from recsys_api.v1.admin_pb2 import GetStatusRequest
from recsys_api.v1.admin_pb2_grpc import AdminServiceStub
from recsys_api.v1.replacement_pb2 import GetReplacementsRequest
from recsys_api.v1.replacement_pb2_grpc import ReplacementServiceStub
from recsys_api.v1.selection_pb2 import PrefillSetRequest
from recsys_api.v1.selection_pb2_grpc import SelectionServiceStub
from recsys_client import AsyncClient
from recsys_server.handlers.failures import Failure
from tests.server.helpers import fails, serving, until

SETTINGS, PING, GOAWAY = 4, 6, 7  # kinds of HTTP/2 frame
ACK = 1


def frame(kind, payload=b"", flags=0):
    return len(payload).to_bytes(3) + bytes([kind, flags, 0, 0, 0, 0]) + payload


def test_a_client_may_ping_often(sidecar):
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.connect(sidecar.address.removeprefix("unix:"))
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS))
        for _ in range(6):  # by default the fourth is one too many
            time.sleep(0.15)
            connection.sendall(frame(PING, bytes(8)))
            while (header := replies.read(9))[3:5] != bytes([PING, ACK]):
                assert header[3] != GOAWAY
                replies.read(int.from_bytes(header[:3]))
            replies.read(8)


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_is_served_in_both_versions(sidecar, version):
    ask = sidecar.client.channel.stream_stream(
        f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
        ServerReflectionRequest.SerializeToString,
        ServerReflectionResponse.FromString,
    )
    service = "recsys_api.v1.MatchingService"
    requests = [{"list_services": ""}, {"file_containing_symbol": service}]
    listed, described = ask(ServerReflectionRequest(**each) for each in requests)
    assert service in [each.name for each in listed.list_services_response.service]
    assert b"MatchOffers" in described.file_descriptor_response.file_descriptor_proto[0]


def test_a_long_message_in_any_script_fits_its_trailer(sidecar, popular):
    failure = Failure.of(RequestError("🍎" * 2000, "🍎" * 2000))
    [(_, details)] = failure.as_trailers()
    assert 3 * len(failure.message.encode()) + len(details) * 4 / 3 < 6000  # of 8,192 bytes
    for _ in range(5):  # a client drops a header that is a little too long only at random
        with fails("INVALID_ARGUMENT", "needs"):
            sidecar.replacements(popular[0], needs=["🍎" * 2000])


def test_a_burst_is_answered_or_shed_but_never_cancelled(sidecar, popular):
    async def burst():
        async with AsyncClient(sidecar.address, timeout=120) as client:
            await client.get_status(GetStatusRequest())
            ask = ReplacementServiceStub(client.channel).GetReplacements
            sidecar.process.send_signal(signal.SIGSTOP)  # so that the calls arrive together
            try:
                calls = [ask(GetReplacementsRequest(source_id=popular[0])) for _ in range(1500)]
                await asyncio.sleep(0.2)
            finally:
                sidecar.process.send_signal(signal.SIGCONT)
            return {(await call.code()).name for call in calls}

    assert asyncio.run(burst()) <= {"OK", "RESOURCE_EXHAUSTED"}


def test_calls_that_meet_a_shutdown_may_be_retried(bundle_path, tmp_path):
    codes = Counter()

    def keep_calling(stub):
        while sidecar.process.poll() is None:
            calls = [stub.GetStatus.future(GetStatusRequest(), timeout=120) for _ in range(50)]
            codes.update(call.code().name for call in calls)

    with (
        serving(bundle_path, tmp_path) as sidecar,
        grpc.insecure_channel(sidecar.address) as channel,
    ):
        caller = threading.Thread(target=keep_calling, args=[AdminServiceStub(channel)])
        caller.start()
        until(lambda: codes)
        sidecar.process.terminate()
        caller.join()
    assert set(codes) == {"OK", "UNAVAILABLE"}
    assert sidecar.process.returncode == 0


def test_a_prefill_stops_when_its_caller_stops_waiting(sidecar):
    def given_up():
        labels = {"method": "PrefillSet", "code": "DEADLINE_EXCEEDED"}
        return sidecar.metric("recsys_request_seconds_count", **labels)

    before, long = given_up(), PrefillSetRequest(size=100, limit=20, explain=True)
    ask = SelectionServiceStub(sidecar.client.channel).PrefillSet.future
    call = ask(long, timeout=120)
    until(lambda: sidecar.metric("recsys_in_progress", sort="large batches"))
    call.cancel()
    until(lambda: given_up() > before)
