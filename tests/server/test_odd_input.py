"""Whatever a caller sends is answered or refused by name, and what is taken can be replayed."""

import random
from collections import Counter

import grpc
from google.protobuf.message_factory import GetMessageClass

from recsys.archive.export import Export
from recsys.tables import read_table, write_table
from recsys_api.v1.admin_pb2 import ReloadRequest
from recsys_server.handlers.services import SERVICES
from tests.server.helpers import serving

TEXTS = [" ", "\x00", "é" * 2000, "=1+1", "0", "a > > b", "vegan", "6 x 1e99 ml", "🥛", "a|b,\n"]
WHOLE_NUMBERS = [0, 1, 2, 3, 5, 100, 2**31 - 1]
NUMBERS = [0.0, 1e-320, 0.5, 1.0, 3.0, 1e308]


def random_value(chance, field, known):
    if field.message_type:
        return random_fields(chance, field.message_type, known)
    if field.type == field.TYPE_STRING:
        names = known.get(field.name.removesuffix("s"), known["product_id"])
        return chance.choice(names if chance.random() < 0.9 and "id" in field.name else TEXTS)
    if field.type == field.TYPE_BOOL:
        return chance.random() < 0.5
    return chance.choice(NUMBERS if field.type == field.TYPE_DOUBLE else WHOLE_NUMBERS)


def random_fields(chance, descriptor, known):
    fields = {}
    for field in descriptor.fields:
        if chance.random() < (0.6 if field.name in ("needs", "waived_needs") else 0.2):
            continue
        count = chance.randrange(3) if field.is_repeated else 1
        values = [random_value(chance, field, known) for _ in range(count)]
        if field.message_type and field.message_type.GetOptions().map_entry:
            fields[field.name] = {v["key"]: v["value"] for v in values if len(v) == 2}
        else:
            fields[field.name] = values if field.is_repeated else values[0]
    if "idempotency_key" in fields:
        fields["idempotency_key"] = str(chance.random())
    return fields


def test_odd_requests_break_nothing(bundle_path, shop, tmp_path):
    chance, answered = random.Random(0), Counter()
    known = {
        "product_id": shop.products["product_id"].to_list(),
        "retailer_id": shop.assortment["retailer_id"].unique().sort().to_list(),
    }
    methods = [
        method
        for name, service in SERVICES.items()
        for method in service.methods
        if name != "admin" and not method.client_streaming
    ]
    with serving(bundle_path, tmp_path) as sidecar:
        for method in methods * 40:
            path = f"/{method.containing_service.full_name}/{method.name}"
            fields = random_fields(chance, method.input_type, known)
            request = GetMessageClass(method.input_type)(**fields).SerializeToString()
            try:
                sidecar.client.channel.unary_unary(path)(request, timeout=120)
                answered[method] += 1
            except grpc.RpcError as error:
                assert error.code().name in ("INVALID_ARGUMENT", "NOT_FOUND"), (
                    fields,
                    sidecar.log_text()[-2000:],
                )
        assert set(answered) == set(methods)
        products = sidecar.status().product_count
        sidecar.client.reload(ReloadRequest())
        assert sidecar.status().product_count == products
        assert not sidecar.logged("reload failed")
    for kind, table in Export([sidecar.state]).tables.items():
        write_table(table, tmp_path / f"{kind}.csv")
        assert len(read_table(tmp_path / f"{kind}.csv", kind)) == len(table)
