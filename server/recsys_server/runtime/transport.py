"""gRPC servers, set up and stopped so that a caller is never told `CANCELLED`.

No client retries that status, and gRPC's core gives it to calls that wait for Python to take them.
"""

import atexit
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import grpc

_NO_LIMIT = 2**31 - 1
_LAST_SENDS = 0.25  # seconds without a call in progress, which end a drain
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # or a second server would silently share the port
    ("grpc.max_receive_message_length", 4 * 2**20),
    # The core would cancel waiting calls past 1,000, or after 30 s. We refuse them ourselves.
    ("grpc.server.max_pending_requests", _NO_LIMIT),
    ("grpc.server.max_pending_requests_hard_limit", _NO_LIMIT),
    ("grpc.server_max_unrequested_time_in_server", 86_400),
    # It would drop a client that pings more often than every five minutes.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 100),
)


def new_server(threads: int, name: str) -> grpc.Server:
    """A server that runs until the process ends.

    `stop` cancels the calls that are arriving at that moment, and so does collecting the server.
    When a process ends its connections close, which callers see as `UNAVAILABLE`.
    """
    server = grpc.server(ThreadPoolExecutor(threads, name), options=_OPTIONS)
    atexit.register(server.stop, None)
    return server


def wait_until_idle(busy: Callable[[], bool], seconds: float) -> None:
    """Let the calls in progress finish, for this long at most."""
    started = quiet_since = time.monotonic()
    while (now := time.monotonic()) - started < seconds and now - quiet_since < _LAST_SENDS:
        time.sleep(0.02)
        if busy():
            quiet_since = time.monotonic()
