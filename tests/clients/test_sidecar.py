"""The clients, and the grpcurl calls of the docs, against a real sidecar."""

import json
import os
import re
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager
from pathlib import Path
from string import Template
from uuid import uuid4

import polars as pl
import pytest

from tests.clients.drivers import PYTHON_DRIVERS, CallError, call_through

RECSYS = Path(sys.executable).with_name("recsys")
SCENARIOS = Path(__file__).with_name("scenarios.toml").read_text(encoding="utf-8")
ROOT = Path(__file__).parents[2]


@contextmanager
def serving(bundle, state, address, flags=(), **credentials):
    command = [RECSYS, "serve", bundle, "--listen", address, "--state", state, *flags]
    with subprocess.Popen(command) as process:
        try:
            give_up = time.monotonic() + 120
            while not answers(address, credentials):
                assert process.poll() is None, "the sidecar exited"
                assert time.monotonic() < give_up, "the sidecar never became ready"
            yield address
        finally:
            process.terminate()


def answers(address, credentials):
    try:
        call_through(PYTHON_DRIVERS["python"], address, "GetStatus", **credentials)
    except CallError as error:
        if error.code != "UNAVAILABLE":
            raise
        return False
    return True


@pytest.fixture(scope="session")
def sidecar(bundle_path, socket_folder, tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    with serving(bundle_path, state, f"unix:{socket_folder}/sidecar.sock") as address:
        yield address


@pytest.fixture(scope="session")
def probes(socket_folder):
    return f"unix:{socket_folder}/health.sock"


@pytest.fixture(scope="session")
def guarded_sidecar(bundle_path, identities, probes, tmp_path_factory):
    """The address of a sidecar that wants a client certificate and a token, and those."""
    folder = tmp_path_factory.mktemp("guarded")
    token = uuid4().hex
    (folder / "token").write_text(token)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"localhost:{probe.getsockname()[1]}"
    server, client = identities["server"], identities["client"]
    flags = ["--tls-cert", server["cert"], "--tls-key", server["key"]]
    flags += ["--tls-client-ca", client["cert"], "--token-file", folder / "token"]
    flags += ["--health-listen", probes]
    credentials = {"tls": {"ca": server["cert"], **client}, "token": token}
    with serving(bundle_path, folder / "state", address, flags, **credentials):
        yield address, credentials


@pytest.fixture(scope="session")
def placeholders(shop):
    retailer = shop.assortment["retailer_id"][0]
    stocked = shop.assortment.filter(retailer_id=retailer)["product_id"].to_list()
    # Products that are often replaced have substitutes to spare.
    replaced = shop.impressions.filter(
        pl.col("source_id").is_in(stocked), retailer_id=retailer
    ).join(shop.products.drop_nulls("gtin"), left_on="source_id", right_on="product_id")
    counts = replaced.group_by("source_id", "name", "gtin").len()
    first, second = counts.sort("len", "source_id").tail(2).to_dicts()
    return {
        "retailer": retailer,
        "first": first["source_id"],
        "second": second["source_id"],
        "name": first["name"],
        "gtin": first["gtin"],
    }


def fill(value, **placeholders):
    escaped = {name: json.dumps(str(text))[1:-1] for name, text in placeholders.items()}
    return json.loads(Template(json.dumps(value)).safe_substitute(escaped))


def pick(value, path):
    if not path:
        return value
    step, _, rest = path.partition(".")
    if step == "#":
        return len(value)
    if step == "*":
        return [pick(item, rest) for item in value]
    return pick(value[int(step)] if step.isdigit() else value.get(step), rest)


def pick_all(response, path):
    found = pick(response, path)
    assert found is not None, path
    return found if isinstance(found, list) else [found]


@pytest.mark.parametrize("name", tomllib.loads(SCENARIOS))
def test_scenario(call, sidecar, placeholders, name):
    for step in fill(tomllib.loads(SCENARIOS)[name], own=uuid4().hex[:8], **placeholders):
        assert set(step) <= {"method", "request", "repeat", "fails", "equals", "has", "lacks"}
        method, request = step["method"], step.get("request")
        for field, count in step.get("repeat", {}).items():
            request[field] = [fill(request[field][0], n=number) for number in range(count)]
        if "fails" in step:
            with pytest.raises(CallError, match=step["fails"]):
                call(sidecar, method, request)
            continue
        response = call(sidecar, method, request)
        for path, value in step.get("equals", {}).items():
            assert pick(response, path) == value, (method, path)
        for path, value in step.get("has", {}).items():
            assert value in pick_all(response, path), (method, path)
        for path, value in step.get("lacks", {}).items():
            assert value not in pick_all(response, path), (method, path)


def test_tls_and_token(call, guarded_sidecar):
    address, credentials = guarded_sidecar
    assert call(address, "GetStatus", **credentials)["bundle_id"]
    with pytest.raises(CallError, match="UNAUTHENTICATED"):
        call(address, "GetStatus", **credentials | {"token": "wrong"})


def examples(page, language, address):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert found, f"{page} has no {language} example"
    return [example.replace("unix:/tmp/recsys.sock", address) for example in found]


def output(*command, cwd=None):
    return subprocess.check_output(command, cwd=cwd, text=True, timeout=120).strip()


def needs(variable):
    return pytest.mark.skipif(variable not in os.environ, reason="runs in .ci/clients")


def test_python_examples_of_the_docs(sidecar):
    for example in examples("clients.md", "python", sidecar):
        assert output(sys.executable, "-c", example)


@needs("TYPESCRIPT_DRIVER")
def test_typescript_examples_of_the_docs(sidecar):
    for example in examples("clients.md", "ts", sidecar):
        assert output("node", "--input-type=module", "-e", example, cwd=ROOT / "clients/typescript")


@needs("GO_DRIVER")
def test_go_examples_of_the_docs(sidecar, tmp_path):
    for example in examples("clients.md", "go", sidecar):
        (tmp_path / "main.go").write_text(example, encoding="utf-8")
        assert output("go", "run", "main.go", cwd=tmp_path)


@needs("GRPCURL")
def test_grpcurl_calls_of_the_docs(sidecar):
    for example in examples("api.md", "sh", sidecar):
        printed = output("bash", "-ec", example.replace("grpcurl ", '"$GRPCURL" '))
        assert re.search(r"bundle_?[iI]d|MatchingService", printed), example


def test_probes_get_in_where_calls_need_a_client_certificate(guarded_sidecar, probes):
    # As in deploy/Dockerfile, whose health check has only the environment to go by.
    variables = {"RECSYS_LISTEN": guarded_sidecar[0], "RECSYS_HEALTH_LISTEN": probes}
    subprocess.run([RECSYS, "health", "--wait", "60"], env=os.environ | variables, check=True)
    with pytest.raises(CallError, match="UNIMPLEMENTED"):
        call_through(PYTHON_DRIVERS["python"], probes, "GetStatus")
