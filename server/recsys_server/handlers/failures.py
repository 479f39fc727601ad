"""The one place where an exception becomes a status. Only our own messages reach a client."""

from typing import NamedTuple

import grpc
from google.protobuf.any_pb2 import Any as Packed
from google.rpc import error_details_pb2, status_pb2

from recsys import errors as library
from recsys_api.v1.common_pb2 import Error
from recsys_server import errors as sidecar
from recsys_server.runtime.logs import safe_text

Code = grpc.StatusCode
_CODES: dict[type, Code] = {
    library.UnknownIdError: Code.NOT_FOUND,
    library.RequestError: Code.INVALID_ARGUMENT,
    library.PluginError: Code.INTERNAL,
    library.RecsysError: Code.FAILED_PRECONDITION,  # a missing pipeline, or a bad bundle
    sidecar.JournalFullError: Code.RESOURCE_EXHAUSTED,
    sidecar.OverloadedError: Code.RESOURCE_EXHAUSTED,
    sidecar.DeadlineError: Code.DEADLINE_EXCEEDED,
    sidecar.DrainingError: Code.UNAVAILABLE,
    sidecar.UnauthenticatedError: Code.UNAUTHENTICATED,
    sidecar.ForbiddenError: Code.PERMISSION_DENIED,
    BaseException: Code.INTERNAL,
}


class Failure(NamedTuple):
    code: Code
    field: str
    message: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        code = next(_CODES[kind] for kind in type(error).__mro__ if kind in _CODES)
        field = error.field if isinstance(error, library.RequestError) else ""
        # A status travels in a header, and clients drop those that are too long.
        return cls(code, field[:200], safe_text(error)[:600])

    def as_message(self) -> Error:
        return Error(code=self.code.value[0], field=self.field, message=self.message)

    def as_trailers(self) -> list[tuple[str, str | bytes]]:
        """The field at fault, as a standard `google.rpc.BadRequest`."""
        if not self.field:
            return []
        detail = Packed()
        detail.Pack(error_details_pb2.BadRequest(field_violations=[{"field": self.field}]))
        status = status_pb2.Status(code=self.code.value[0], message=self.message, details=[detail])
        return [("grpc-status-details-bin", status.SerializeToString())]
