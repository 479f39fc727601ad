"""How one sidecar is set up. `recsys serve --help` describes each setting."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A field for each flag of `recsys serve`."""

    bundle: Path | None
    listen: str
    health_listen: str | None
    state: Path
    store: str | None
    sync_seconds: float
    socket_mode: int
    socket_group: str | None
    tls_cert: Path | None
    tls_key: Path | None
    tls_client_ca: Path | None
    token_file: Path | None
    write_token_file: Path | None
    admin_token_file: Path | None
    read_only: bool
    metrics: str | None
    public_metrics: bool
    max_requests: int
    max_streams: int
    journal_limit: int
    drain_seconds: float
    log_level: str
