"""Prometheus metrics, and the small HTTP server that shows them."""

import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from prometheus_client import Counter, Gauge, Histogram, MetricsHandler, disable_created_metrics

from recsys_server.errors import StartError
from recsys_server.runtime.listening import Endpoint

disable_created_metrics()
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10)

REQUEST_SECONDS = Histogram(
    "recsys_request_seconds", "Time to answer a request.", ["method", "code"], buckets=_BUCKETS
)
STAGE_SECONDS = Histogram(
    "recsys_stage_seconds", "Time in an engine stage.", ["pipeline", "stage"], buckets=_BUCKETS
)
DECISIONS = Counter("recsys_decisions", "Offers by decision.", ["decision"])
FALLBACKS = Counter("recsys_fallbacks", "Answers that were a fallback.", ["pipeline"])
RELOADS = Counter("recsys_reloads", "Reloads by outcome.", ["outcome"])
BUNDLE = Gauge("recsys_bundle_info", "The bundle being served.", ["bundle_id"])
IN_PROGRESS = Gauge("recsys_in_progress", "Calls that are running or waiting.", ["sort"])
JOURNAL_ENTRIES = Gauge("recsys_journal_entries", "Changes held in the journal.")
JOURNAL_FEEDBACK = Gauge("recsys_journal_feedback", "Events that count towards --journal-limit.")
UNARCHIVED = Gauge("recsys_unarchived_events", "Acknowledged changes that the archive lacks.")
ARCHIVE_UP = Gauge("recsys_archive_up", "1 if the latest exchange with the archive went well.")
JOURNAL_BYTES = Gauge("recsys_journal_bytes", "The journal's size on disk.")

# Looking up a label costs more than recording a value.
request_seconds = cache(REQUEST_SECONDS.labels)
decisions = cache(DECISIONS.labels)
fallbacks = cache(FALLBACKS.labels)
_stage_seconds = cache(STAGE_SECONDS.labels)


def stage_timer(pipeline: str) -> Callable[[str, float], None]:
    return lambda stage, seconds: _stage_seconds(pipeline, stage).observe(seconds)


class _Handler(MetricsHandler):
    timeout = 10


class _Server(socketserver.ThreadingTCPServer):
    """Python's HTTP servers look up their own host name, which can send a DNS query."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, endpoint: Endpoint) -> None:
        self.address_family = socket.AF_INET6 if endpoint.host.version == 6 else socket.AF_INET
        super().__init__((str(endpoint.host), endpoint.port), _Handler)

    def handle_error(self, request: object, client_address: object) -> None:
        """A scraper that hangs up is not worth a traceback among the JSON logs."""


@contextmanager
def exposed(address: str, *, public: bool) -> Iterator[str]:
    """Serve the metrics over HTTP. Yields the address, with the port that was chosen."""
    endpoint = Endpoint.parse(address, "--metrics")
    if not (endpoint.host.is_loopback or public):
        raise StartError(
            f"metrics have no TLS or token, and {endpoint} can be reached from other hosts."
            " Add --public-metrics to allow that."
        )
    try:
        server = _Server(endpoint)
    except OSError as error:
        raise StartError(f"cannot serve metrics on {endpoint}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, name="recsys-metrics", daemon=True).start()
        try:
            yield str(endpoint._replace(port=server.server_address[1]))
        finally:
            server.shutdown()
