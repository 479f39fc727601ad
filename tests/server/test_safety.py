"""Who can reach a sidecar, what it refuses to start with, and what it reaches itself."""

import os
import re
import shutil
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from recsys_api.v1.admin_pb2 import GetStatusRequest, ReloadRequest
from recsys_api.v1.catalog_pb2 import GetProductRequest, UpsertProductsRequest
from recsys_api.v1.matching_pb2 import MatchOffersRequest, StreamMatchOffersRequest
from recsys_api.v1.selection_pb2 import CompleteSetRequest
from recsys_client import Client
from tests.server.helpers import RECSYS, approval, command, fails, serving, until


def mode_of(path):
    return stat.S_IMODE(Path(str(path).removeprefix("unix:")).stat().st_mode)


def refusal(bundle, folder, *flags):
    with tempfile.TemporaryDirectory() as short:
        defaults = ["--listen", f"unix:{short}/socket", "--state", folder / "refused"]
        result = command("serve", bundle, *defaults, *flags)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def test_the_socket_and_the_state_are_the_owners_alone(sidecar):
    assert mode_of(sidecar.address) == 0o600
    assert mode_of(sidecar.state) == 0o700
    assert {mode_of(each) for each in sidecar.state.rglob("*")} == {0o600, 0o700}


def test_a_second_sidecar_refuses_to_start(sidecar, bundle_path, tmp_path):
    assert "another sidecar" in refusal(bundle_path, tmp_path, "--listen", sidecar.address)
    assert "state folder" in refusal(bundle_path, tmp_path, "--state", sidecar.state)
    assert sidecar.status().bundle_id


def test_a_port_that_offers_to_be_shared_is_still_in_use(bundle_path, tmp_path):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert "in use" in refusal(bundle_path, tmp_path, "--listen", address)


def test_another_programs_socket_is_left_alone(bundle_path, tmp_path):
    with tempfile.TemporaryDirectory() as short, socket.socket(socket.AF_UNIX) as other:
        other.bind(f"{short}/other")
        other.listen()
        flags = ["--listen", f"unix:{short}/other"]
        assert "another program" in refusal(bundle_path, tmp_path, *flags)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--listen 0.0.0.0:0", "needs TLS"),
        ("--listen [::]:0 --tls-cert cert --tls-key key", "--token-file"),
        ("--listen 50051", "HOST:PORT"),
        ("--metrics 0.0.0.0:0", "--public-metrics"),
        ("", "is not a bundle"),
        ("--token-file {empty}", "one token"),
        ("--tls-cert {empty} --tls-key {empty}", "PEM"),
    ],
)
def test_unsafe_settings_are_refused(tmp_path, flags, said):
    (tmp_path / "empty").touch()
    flags = [flag.format(empty=tmp_path / "empty") for flag in flags.split()]
    assert said in refusal(tmp_path / "no-bundle", tmp_path, *flags)


def test_each_token_opens_its_own_level_and_those_below(bundle_path, popular, tmp_path):
    flags = ["--socket-group", os.getgid(), "--log-level", "debug"]
    tokens = {name: f"secret-for-{name}-calls" for name in ("read", "write", "admin")}
    for name, token in tokens.items():
        (tmp_path / name).write_text(f"{token}\n")
        flags += [f"--{name}-token-file".replace("read-", ""), tmp_path / name]
    calls = [
        lambda client: client.get_product(GetProductRequest(product_id=popular[0])),
        lambda client: client.upsert_products(UpsertProductsRequest()),
        lambda client: client.get_status(GetStatusRequest()),
    ]
    with serving(bundle_path, tmp_path, *flags) as sidecar:
        assert mode_of(sidecar.address) == 0o660
        for level, token in enumerate(tokens.values()):
            with Client(sidecar.address, token=token) as client:
                for call in calls[: level + 1]:
                    assert call(client).bundle_id
                for call in calls[level + 1 :]:
                    with fails("PERMISSION_DENIED"):
                        call(client)
        for token in (None, "secret-for-nobody"):
            with Client(sidecar.address, token=token) as client:
                for call in calls:
                    with fails("UNAUTHENTICATED"):
                        call(client)
                with fails("UNAUTHENTICATED"):
                    next(client.stream_match_offers([StreamMatchOffersRequest()]))
                with fails("UNAUTHENTICATED"):
                    ProtoReflectionDescriptorDatabase(client.channel).get_services()
        assert "secret-for" not in sidecar.log_text()


def test_read_only_refuses_writes_and_reloads(bundle_path, popular, tmp_path):
    with serving(bundle_path, tmp_path, "--read-only") as sidecar:
        with fails("PERMISSION_DENIED", "read-only"):
            sidecar.record(approval(*popular[:2]))
        with fails("PERMISSION_DENIED", "read-only"):
            sidecar.client.reload(ReloadRequest())
        assert sidecar.product(popular[0]).name


def internet_sockets(pid):
    """The protocol and local port of each TCP and UDP socket that a process holds."""
    held = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        held.add(os.path.realpath(descriptor).rpartition("socket:[")[2].rstrip("]"))
    found = set()
    for table in Path(f"/proc/{pid}/net").glob("[tu][cd]p*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if row[9] in held:
                found.add((table.name[:3], int(row[1].rpartition(":")[2], 16)))
    return found


def test_it_holds_no_connection_of_its_own(sidecar, popular):
    sidecar.client.match_offers(MatchOffersRequest(offers=[{"title": "milk"}]))
    sidecar.client.complete_set(CompleteSetRequest(product_ids=popular[:2]))
    sidecar.record(approval(*popular[:2]))
    sidecar.client.reload(ReloadRequest())
    metrics_port = int(sidecar.logged("serving")[0]["metrics"].rpartition(":")[2])
    assert internet_sockets(sidecar.process.pid) == {("tcp", metrics_port)}


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_it_connects_to_nothing_from_start_to_stop(bundle_path, popular, tmp_path):
    trace = tmp_path / "trace"
    watched = "trace=connect,sendto,listen"
    strace = ["strace", "-D", "-f", "--seccomp-bpf", "-e", watched, "-o", trace]
    with tempfile.TemporaryDirectory() as short:
        address = f"unix:{short}/socket"
        flags = ["--listen", address, "--state", tmp_path / "state", "--metrics", "localhost:0"]
        with subprocess.Popen([*strace, RECSYS, "serve", bundle_path, *flags]) as process:
            try:
                assert command("health", address, "--wait", 100).returncode == 0
                with Client(address) as client:
                    client.complete_set(CompleteSetRequest(product_ids=popular[:2]))
                    client.reload(ReloadRequest())
            finally:
                process.terminate()
    until(lambda: re.search(rf"^{process.pid} +\+\+\+ exited", trace.read_text(), re.MULTILINE))
    assert "listen(" in trace.read_text()
    assert "AF_INET" not in trace.read_text()
