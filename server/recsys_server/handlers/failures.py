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
    sidecar.JournalBusyError: Code.UNAVAILABLE,
    sidecar.OverloadedError: Code.RESOURCE_EXHAUSTED,
    sidecar.DeadlineError: Code.DEADLINE_EXCEEDED,
    sidecar.DrainingError: Code.UNAVAILABLE,
    sidecar.UnauthenticatedError: Code.UNAUTHENTICATED,
    sidecar.ForbiddenError: Code.PERMISSION_DENIED,
    BaseException: Code.INTERNAL,
}
# A status travels in a header, which clients drop above 8 KiB. The message is there twice, and
# once with three bytes for each that is not ASCII.
_MESSAGE_BYTES = 1_000
_FIELD_BYTES = 200


class Failure(NamedTuple):
    """An error as a client may see it."""

    code: Code
    field: str
    message: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        """With the code of the error's nearest class, and texts that fit in a trailer."""
        code = next(_CODES[kind] for kind in type(error).__mro__ if kind in _CODES)
        field = error.field if isinstance(error, library.RequestError) else ""
        return cls(code, _cut(field, _FIELD_BYTES), _cut(safe_text(error), _MESSAGE_BYTES))

    def as_message(self) -> Error:
        """For one item of a batch or a stream."""
        return Error(code=self.code.value[0], field=self.field, message=self.message)

    def as_trailers(self) -> list[tuple[str, str | bytes]]:
        """The field at fault, as a standard `google.rpc.BadRequest`."""
        if not self.field:
            return []
        detail = Packed()
        detail.Pack(error_details_pb2.BadRequest(field_violations=[{"field": self.field}]))
        status = status_pb2.Status(code=self.code.value[0], message=self.message, details=[detail])
        return [("grpc-status-details-bin", status.SerializeToString())]


def _cut(text: str, most_bytes: int) -> str:
    return text.encode(errors="replace")[:most_bytes].decode(errors="ignore")
