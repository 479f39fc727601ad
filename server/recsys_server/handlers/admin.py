"""The admin service."""

from importlib.metadata import version

from google.protobuf.timestamp_pb2 import Timestamp
from grpc import ServicerContext

from recsys.changes import ForgetClient
from recsys.engine.registry import Registered
from recsys.errors import RequestError
from recsys_api.v1 import admin_pb2 as admin
from recsys_server.errors import ForbiddenError
from recsys_server.handlers.validation import check, check_count, required
from recsys_server.runtime.capacity import Capacity, time_left
from recsys_server.runtime.host import ModelHost, Write
from recsys_server.runtime.syncing import Syncing

_TIME_TO_ANSWER = 0.5  # seconds before the deadline at which an erasure stops being waited for


class Admin:
    """The methods of `AdminService`."""

    def __init__(
        self, host: ModelHost, syncing: Syncing, capacity: Capacity, *, read_only: bool
    ) -> None:
        self.host, self.capacity, self.read_only = host, capacity, read_only
        self.syncing = syncing
        self.version = version("recsys-sidecar")

    def get_status(
        self, request: admin.GetStatusRequest, call: ServicerContext
    ) -> admin.GetStatusResponse:
        """What is served, and how the journal and the archive are doing."""
        model, journal = self.host.model, self.host.journal
        return admin.GetStatusResponse(
            bundle_id=model.manifest.bundle_id,
            pipelines=sorted(model.tasks),
            product_count=int(model.catalog.alive.sum()),
            journal_entries=journal.entries,
            journal_bytes=journal.size,
            start_time=Timestamp(seconds=int(self.host.started)),
            version=self.version,
            unarchived_count=journal.unarchived,
            archive_problem=self.syncing.problem,
        )

    def list_plugins(
        self, request: admin.ListPluginsRequest, call: ServicerContext
    ) -> admin.ListPluginsResponse:
        """Every installed plugin, once for each of its kinds."""
        return admin.ListPluginsResponse(
            plugins=[
                admin.Plugin(
                    name=name, kind=kind, distribution=each.distribution, options=_options(each)
                )
                for name, found in sorted(self.host.model.registry.plugins.items())
                for each in found
                for kind in each.kinds
            ]
        )

    def reload(self, request: admin.ReloadRequest, call: ServicerContext) -> admin.ReloadResponse:
        """Serve the latest bundle. If that fails, the old one goes on serving."""
        if self.read_only:
            raise ForbiddenError("this sidecar is read-only. Send it SIGHUP to reload.")
        with self.capacity.reloads:
            previous, current = self.host.reload()
        return admin.ReloadResponse(bundle_id=current, previous_bundle_id=previous)

    def forget_clients(
        self, request: admin.ForgetClientsRequest, call: ServicerContext
    ) -> admin.ForgetClientsResponse:
        """Erase at once from the model, then from the files, for as long as the caller waits."""
        if self.read_only:
            raise ForbiddenError("this sidecar is read-only. Erase through its store or its state.")
        check_count(request.client_ids, "client_ids")
        check(request)
        if not request.client_ids:
            raise RequestError("client_ids", "is required")
        erasures = [
            ForgetClient(required(client_id, f"client_ids[{position}]"))
            for position, client_id in enumerate(request.client_ids)
        ]
        with self.capacity.writes:
            self.host.write([Write("", erasures)], time_left(call))
            complete = self.syncing.finish_erasures(time_left(call) - _TIME_TO_ANSWER)
        return admin.ForgetClientsResponse(complete=complete)


def _options(plugin: Registered) -> list[admin.PluginOption]:
    defaults = plugin.options
    return [
        admin.PluginOption(
            name=name,
            type=field.annotation.__name__
            if type(field.annotation) is type
            else str(field.annotation),
            default_value="" if field.is_required() else defaults[name],
            description=field.description or "",
        )
        for name, field in plugin.factory.Options.model_fields.items()
    ]
