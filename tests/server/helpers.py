"""Starting sidecars as an operator would, and reading what they say."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, build_opener
from uuid import uuid4

import grpc
import pytest
from prometheus_client.parser import text_string_to_metric_families

from recsys_api.v1.admin_pb2 import GetStatusRequest
from recsys_api.v1.catalog_pb2 import GetProductRequest, UpsertProductsRequest
from recsys_api.v1.feedback_pb2 import RecordFeedbackRequest
from recsys_api.v1.replacement_pb2 import GetReplacementsRequest
from recsys_client import Client
from recsys_server.commands.processes import sidecar_process

RECSYS = Path(sys.executable).with_name("recsys")


@dataclass
class Sidecar:
    address: str
    process: subprocess.Popen
    folder: Path
    client: Client

    @property
    def state(self):
        return self.folder / "state"

    def status(self):
        return self.client.get_status(GetStatusRequest())

    def replacements(self, source_id, **fields):
        request = GetReplacementsRequest(source_id=source_id, **fields)
        return self.client.get_replacements(request)

    def upsert(self, *products, key=""):
        request = UpsertProductsRequest(products=products, idempotency_key=key)
        return self.client.upsert_products(request)

    def product(self, product_id):
        return self.client.get_product(GetProductRequest(product_id=product_id)).product

    def record(self, *events):
        return self.client.record_feedback(RecordFeedbackRequest(events=events))

    def log_text(self):
        return (self.folder / "sidecar.log").read_text()

    def logged(self, event):
        lines = map(json.loads, self.log_text().split("\n")[:-1])
        return [line for line in lines if line["event"] == event]

    def metric(self, name, **labels):
        address = until(lambda: self.logged("serving"))[0]["metrics"]
        with build_opener(ProxyHandler({})).open(f"http://{address}/metrics") as page:
            families = text_string_to_metric_families(page.read().decode())
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


@contextmanager
def serving(bundle, folder, *flags):
    with sidecar_process(bundle, folder, ["--metrics", "127.0.0.1:0", *flags]) as started:
        address, process = started
        with Client(address, timeout=120) as client:
            yield Sidecar(address, process, folder, client)


def command(*arguments):
    return subprocess.run(
        [RECSYS, *map(str, arguments)], capture_output=True, text=True, timeout=120
    )


@contextmanager
def fails(code, text=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    assert caught.value.code().name == code, caught.value.details()
    assert text in caught.value.details()


def until(condition):
    give_up = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.01)
    return result


def approval(source_id, candidate_id, *, key=None, approved=True, **fields):
    pair = {"source_id": source_id, "candidate_id": candidate_id, "approved": approved}
    return {"idempotency_key": key or uuid4().hex, "replacement": pair | fields}


def ids(ranked):
    return [each.product_id for each in ranked]
