"""What the sync and asyncio clients share: channel settings, credentials and call defaults."""

import json
import re
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Self

import grpc

DEFAULT_TIMEOUT = 10.0
RELOAD_TIMEOUT = 300.0

# Reads, and writes that carry idempotency keys. Reload is neither.
_SAFE_TO_RETRY = [
    {"service": "recsys_api.v1.MatchingService"},
    {"service": "recsys_api.v1.ReplacementService"},
    {"service": "recsys_api.v1.SelectionService"},
    {"service": "recsys_api.v1.CatalogService"},
    {"service": "recsys_api.v1.FeedbackService"},
    {"service": "recsys_api.v1.AdminService", "method": "GetStatus"},
    {"service": "recsys_api.v1.AdminService", "method": "ListPlugins"},
]
_RETRY_POLICY = {
    "maxAttempts": 4,
    "initialBackoff": "0.05s",
    "maxBackoff": "1s",
    "backoffMultiplier": 3,
    "retryableStatusCodes": ["UNAVAILABLE"],
}
_SERVICE_CONFIG = {"methodConfig": [{"name": _SAFE_TO_RETRY, "retryPolicy": _RETRY_POLICY}]}

CHANNEL_OPTIONS = (
    ("grpc.service_config", json.dumps(_SERVICE_CONFIG)),
    # An explained batch can be far larger than the request for it.
    ("grpc.max_receive_message_length", -1),
    # gRPC retries only what it has buffered, by default far less than a full chunk.
    ("grpc.per_rpc_retry_buffer_size", 8 * 2**20),
    # gRPC would wait up to two minutes before it noticed a restarted sidecar.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # A proxy named in the environment must not see calls meant for this host.
    ("grpc.enable_http_proxy", 0),
)

_THIS_HOST = re.compile(r"unix:.+|(localhost|127(\.\d+){3}|\[::1\]):\d+")

File = str | PathLike[str]
Metadata = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Tls:
    """PEM files. Without `ca` gRPC's default roots apply. `cert` and `key` identify the client."""

    ca: File | None = None
    cert: File | None = None
    key: File | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        """Read the files into gRPC's credentials."""
        if (self.cert is None) != (self.key is None):
            raise ValueError("A client certificate needs both cert and key.")
        return grpc.ssl_channel_credentials(_read(self.ca), _read(self.key), _read(self.cert))


def _read(file: File | None) -> bytes | None:
    return None if file is None else Path(file).read_bytes()


@dataclass(frozen=True)
class CallDefaults:
    """What every call of one client carries."""

    timeout: float
    authorization: Metadata = field(repr=False)

    @classmethod
    def checked(cls, address: str, tls: Tls | None, token: str | None, timeout: float) -> Self:
        """Refuse a token that would leave this host without TLS."""
        if not token:
            return cls(timeout, ())
        if tls is None and not _THIS_HOST.fullmatch(address):
            raise ValueError(f"A token for {address} needs TLS: it would cross the network bare.")
        # A token read from a file ends in a newline, which no header may hold.
        return cls(timeout, (("authorization", f"Bearer {token.strip()}"),))

    def for_reload(self) -> Self:
        """The same, with time enough to load a large bundle."""
        return replace(self, timeout=max(self.timeout, RELOAD_TIMEOUT))

    def metadata(self, request_id: str | None) -> Metadata:
        """The headers of one call."""
        if request_id is None:
            return self.authorization
        return (*self.authorization, ("x-request-id", request_id))
