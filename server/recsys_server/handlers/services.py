"""Puts every method of the API, with health and reflection, on a gRPC server."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from recsys_api.v1 import (
    admin_pb2,
    catalog_pb2,
    feedback_pb2,
    matching_pb2,
    replacement_pb2,
    selection_pb2,
)
from recsys_server.handlers.access import Level
from recsys_server.handlers.admin import Admin
from recsys_server.handlers.calls import Calls
from recsys_server.handlers.queries import QueryHandlers
from recsys_server.handlers.wire import serialised
from recsys_server.handlers.writes import Writes
from recsys_server.runtime.host import ModelHost
from recsys_server.runtime.syncing import Syncing

_FILES = (matching_pb2, replacement_pb2, selection_pb2, catalog_pb2, feedback_pb2, admin_pb2)
SERVICES = {
    name.removesuffix("Service").lower(): service
    for file in _FILES
    for name, service in file.DESCRIPTOR.services_by_name.items()
}


def add_services(
    server: grpc.Server, host: ModelHost, syncing: Syncing, calls: Calls, *, read_only: bool
) -> None:
    queries = QueryHandlers(host, calls.capacity)
    writes = Writes(host, calls.capacity, read_only=read_only)
    owners = {
        "matching": (queries, Level.READ),
        "replacement": (queries, Level.READ),
        "selection": (queries, Level.READ),
        "catalog": (writes, Level.WRITE),
        "feedback": (writes, Level.WRITE),
        "admin": (Admin(host, syncing, calls.capacity, read_only=read_only), Level.ADMIN),
    }
    for name, service in SERVICES.items():
        handlers = {each.name: _handler(each, calls, *owners[name]) for each in service.methods}
        server.add_registered_method_handlers(service.full_name, handlers)
    _add_reflection(server, calls, [service.full_name for service in SERVICES.values()])


def _handler(method: MethodDescriptor, calls: Calls, owner: object, level: Level) -> Any:
    """`MatchOffers` and `StreamMatchOffers` are both answered by the owner's `match_offers`."""
    name = re.sub(r"\B([A-Z])", r"_\1", method.name.removeprefix("Stream")).lower()
    handler = getattr(owner, name)
    request, response = GetMessageClass(method.input_type), GetMessageClass(method.output_type)
    codec = (request.FromString, serialised)
    if method.client_streaming:
        stream = calls.stream(method.name, handler, response)
        return grpc.stream_stream_rpc_method_handler(stream, *codec)
    unary = calls.unary(method.name, Level.READ if name == "get_product" else level, handler)
    return grpc.unary_unary_rpc_method_handler(unary, *codec)


def _add_reflection(server: grpc.Server, calls: Calls, names: Sequence[str]) -> None:
    servicer: Any = reflection.ReflectionServicer(
        [*names, health.SERVICE_NAME, reflection.SERVICE_NAME]
    )
    handler = grpc.stream_stream_rpc_method_handler(
        calls.admitted("Reflection", servicer.ServerReflectionInfo),
        reflection_pb2.ServerReflectionRequest.FromString,
        reflection_pb2.ServerReflectionResponse.SerializeToString,
    )
    for version in ("v1", "v1alpha"):  # their messages are the same, and gRPC ships only v1alpha's
        service = f"grpc.reflection.{version}.ServerReflection"
        server.add_registered_method_handlers(service, {"ServerReflectionInfo": handler})


class Health(health.HealthServicer):
    """The standard health service. It needs no token, and has threads that no other call takes."""

    def __init__(self, server: grpc.Server, host: ModelHost, *, read_only: bool) -> None:
        threads = ThreadPoolExecutor(2, "recsys-health")
        super().__init__(experimental_thread_pool=threads)
        vars(health.HealthServicer.Check)["experimental_thread_pool"] = threads
        self.host, self.read_only = host, read_only
        self.refresh()
        host.on_change = self.refresh
        self.add_to(server)

    def add_to(self, server: grpc.Server) -> None:
        """Answer on this server too."""
        health_pb2_grpc.add_HealthServicer_to_server(self, server)

    def refresh(self) -> None:
        """Set each service's status from the model's pipelines and the journal's state."""
        working = {*self.host.model.tasks, "admin"}
        if self.host.writable and not self.read_only:
            working |= {"catalog", "feedback"}
        status = health_pb2.HealthCheckResponse
        for name, service in SERVICES.items():
            self.set(service.full_name, status.SERVING if name in working else status.NOT_SERVING)
