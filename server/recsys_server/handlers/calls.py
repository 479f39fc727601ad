"""What every call goes through: access, timing, logging, and errors that become statuses."""

import logging
import secrets
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any, NoReturn

import grpc

from recsys.errors import RecsysError
from recsys_server.errors import DrainingError, JournalFullError
from recsys_server.handlers.access import Access, Level
from recsys_server.handlers.failures import Code, Failure
from recsys_server.handlers.wire import on_stream
from recsys_server.runtime import metrics
from recsys_server.runtime.capacity import Capacity
from recsys_server.runtime.logs import log

Handler = Callable[[Any, grpc.ServicerContext], Any]
_LONGEST_REQUEST_ID = 128


class Calls:
    """Wraps handlers, which take a request and return its response or raise."""

    def __init__(self, access: Access, capacity: Capacity) -> None:
        self.access, self.capacity = access, capacity
        self.draining = False  # new calls are refused with a status that clients retry
        self._unsent: set[object] = set()  # calls whose answer has not left yet
        self._log_all = log.isEnabledFor(logging.DEBUG)

    @property
    def busy(self) -> bool:
        """Whether a call is in progress, or an answer is still being sent."""
        return bool(self._unsent) or any(places.taken for places in self.capacity.calls)

    def unary(self, method: str, level: Level, handler: Handler) -> Handler:
        """A handler with access checked, failures made statuses, and its calls logged and timed."""
        # A line for every query would cost a tenth of its time.
        always_log = self._log_all or level is Level.WRITE

        def answer(request: Any, call: grpc.ServicerContext) -> Any:
            started, request_id = perf_counter(), ""
            try:
                headers: dict[str, Any] = dict(call.invocation_metadata())
                request_id = headers.get("x-request-id", "")
                self.access.check(level, headers.get("authorization", ""))
                self._check_serving()
                response = handler(request, call)
            except Exception as error:
                _abort(call, method, started, request_id, error)
            _succeeded(method, started, request_id, always_log or bool(request_id))
            self._note_unsent(call)
            return response

        return answer

    def stream(self, method: str, handler: Handler, outcome: Any) -> Handler:
        """A query's streamed form. `outcome` is the message that holds its response or error."""

        def answer(requests: Iterator[Any], call: grpc.ServicerContext) -> Iterator[Any]:
            headers: dict[str, Any] = dict(call.invocation_metadata())
            request_id = headers.get("x-request-id", "")
            if request_id:
                log.info("stream opened", method=method, request_id=_or_new(request_id))
            for message in requests:
                started = perf_counter()
                self._check_serving()
                try:
                    result = on_stream(handler(message.request, call))
                    _succeeded(method, started, request_id, self._log_all)
                except Exception as error:
                    failure = _failed(method, started, _or_new(request_id), error)
                    result = outcome(error=failure.as_message())
                self._unsent.add(call)
                try:
                    yield result  # returns once it is sent
                finally:
                    self._unsent.discard(call)

        return self.admitted(method, answer)

    def admitted(self, method: str, stream: Handler) -> Handler:
        """Any stream, for those who may read and while there is a place for it."""

        def guarded(requests: Iterator[Any], call: grpc.ServicerContext) -> Iterator[Any]:
            headers: dict[str, Any] = dict(call.invocation_metadata())
            try:
                self.access.check(Level.READ, headers.get("authorization", ""))
                with self.capacity.streams:
                    yield from stream(requests, call)
            except grpc.RpcError:
                return  # the client has gone
            except Exception as error:
                _abort(call, method, perf_counter(), headers.get("x-request-id", ""), error)

        return guarded

    def _check_serving(self) -> None:
        if self.draining:
            raise DrainingError("the sidecar is shutting down. Try again.")

    def _note_unsent(self, call: grpc.ServicerContext) -> None:
        self._unsent.add(call)
        if not call.add_callback(lambda: self._unsent.discard(call)):
            self._unsent.discard(call)


def _succeeded(method: str, started: float, request_id: str, logged: bool) -> None:
    seconds = perf_counter() - started
    metrics.request_seconds(method, "OK").observe(seconds)
    if logged:
        log.info("call", **_facts(method, "OK", seconds, _or_new(request_id)))


def _failed(method: str, started: float, request_id: str, error: Exception) -> Failure:
    failure, seconds = Failure.of(error), perf_counter() - started
    metrics.request_seconds(method, failure.code.name).observe(seconds)
    facts = _facts(method, failure.code.name, seconds, request_id)
    if failure.code is Code.INTERNAL or isinstance(error, JournalFullError):
        log.error("call", **facts, cause=failure.message, exc_info=error)
    else:
        log.info("call", **facts, field=failure.field)  # the message may quote the request
    if not isinstance(error, RecsysError):
        return failure._replace(message=f"internal error, logged with request id {request_id}")
    return failure


def _abort(
    call: grpc.ServicerContext, method: str, started: float, request_id: str, error: Exception
) -> NoReturn:
    request_id = _or_new(request_id)
    failure = _failed(method, started, request_id, error)
    call.set_trailing_metadata((("x-request-id", request_id), *failure.as_trailers()))
    call.abort(failure.code, failure.message)


def _facts(method: str, code: str, seconds: float, request_id: str) -> dict[str, Any]:
    return {"method": method, "code": code, "ms": round(seconds * 1e3, 3), "request_id": request_id}


def _or_new(request_id: str) -> str:
    """The caller's id if it can be sent back in a header, or else one of our own."""
    usable = request_id and request_id.isascii() and request_id.isprintable()
    return request_id[:_LONGEST_REQUEST_ID] if usable else secrets.token_hex(8)
