"""One JSON object a line, on standard error."""

import logging
import sys
import traceback
from typing import Any

import structlog
from structlog.typing import EventDict

from recsys.errors import RecsysError

log = structlog.stdlib.get_logger("recsys.sidecar")


def configure(level: str) -> None:
    """Route our own records, the library's and gRPC's through one handler.

    The standard handler drops what it cannot write, so a full disk fails no request.
    """
    stamps: list[Any] = [structlog.stdlib.add_log_level, structlog.processors.TimeStamper("iso")]
    structlog.configure(
        processors=[
            structlog.stdlib.filter_by_level,
            *stamps,
            structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
        ],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.stdlib.BoundLogger,
        cache_logger_on_first_use=True,
    )
    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=stamps,
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            _without_exception_text,
            structlog.processors.JSONRenderer(),
        ],
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("recsys").setLevel(level.upper())
    logging.captureWarnings(True)


def _without_exception_text(_logger: object, _method: str, event: EventDict) -> EventDict:
    """An exception's types and places. Its text may quote a request, and so a client's id."""
    error = event.pop("exc_info", None)
    error = error[1] if isinstance(error, tuple) else error
    while isinstance(error, BaseException):
        frames = traceback.extract_tb(error.__traceback__)
        described = {
            "type": type(error).__name__,
            "frames": [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames],
        }
        event.setdefault("exceptions", []).append(described)
        error = error.__cause__
    return event


def safe_text(error: BaseException) -> str:
    """What may be said of an error that was not caused by one request."""
    return str(error) if isinstance(error, RecsysError) else "internal error"
