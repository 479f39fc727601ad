"""Commands that run a sidecar and ask after it."""

import gc
import os
import re
import time
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from recsys.cli.display import say
from recsys.errors import ConfigError, RecsysError
from recsys_server.commands.processes import health_status

DEFAULT_ADDRESS = "unix:recsys.sock"


def _setting(name: str, text: str, **rules: Any) -> Any:
    """A flag that the environment can give too."""
    variable = f"RECSYS_{name.upper().replace('-', '_')}"
    return Option(f"--{name}", envvar=variable, help=text, **rules)


State = Annotated[
    Path | None, _setting("state", "The journal's folder. By default BUNDLE.state, beside it.")
]
Ca = Annotated[Path | None, Option(help="Use TLS, and trust this authority.")]
Cert = Annotated[Path | None, Option(help="A client certificate.")]
Key = Annotated[Path | None, Option(help="Its private key.")]


def serve(
    bundle: Annotated[
        Path | None,
        Argument(
            envvar="RECSYS_BUNDLE",
            help="A folder that `recsys train` wrote. One published to --store takes its place.",
        ),
    ] = None,
    listen: Annotated[str, _setting("listen", "unix:PATH or HOST:PORT.")] = DEFAULT_ADDRESS,
    health_listen: Annotated[
        str | None, _setting("health-listen", "A second address, for health checks without TLS.")
    ] = None,
    state: State = None,
    store: Annotated[
        str | None, _setting("store", "What a fleet shares: a folder, or s3://BUCKET/PREFIX.")
    ] = None,
    sync_seconds: Annotated[
        float, _setting("sync-seconds", "How often to exchange news with the store.", min=0.05)
    ] = 5,
    socket_mode: Annotated[
        str | None, _setting("socket-mode", "In octal. By default 600, or 660 with a group.")
    ] = None,
    socket_group: Annotated[str | None, _setting("socket-group", "A name or a number.")] = None,
    tls_cert: Annotated[Path | None, _setting("tls-cert", "The certificate chain, in PEM.")] = None,
    tls_key: Annotated[Path | None, _setting("tls-key", "Its private key, in PEM.")] = None,
    tls_client_ca: Annotated[
        Path | None, _setting("tls-client-ca", "Require client certificates that this has signed.")
    ] = None,
    token_file: Annotated[
        Path | None, _setting("token-file", "A token that every call needs.")
    ] = None,
    write_token_file: Annotated[
        Path | None, _setting("write-token-file", "A token that writes and admin calls need.")
    ] = None,
    admin_token_file: Annotated[
        Path | None, _setting("admin-token-file", "A token that admin calls need.")
    ] = None,
    read_only: Annotated[bool, _setting("read-only", "Refuse writes and Reload.")] = False,
    metrics: Annotated[str | None, _setting("metrics", "HOST:PORT for Prometheus.")] = None,
    public_metrics: Annotated[
        bool, _setting("public-metrics", "Allow --metrics beyond loopback, in plain HTTP.")
    ] = False,
    max_requests: Annotated[
        int, _setting("max-requests", "Queries in progress before more are refused.", min=1)
    ] = 64,
    max_streams: Annotated[int, _setting("max-streams", "Open streams.", min=1)] = 256,
    journal_limit: Annotated[
        int, _setting("journal-limit", "Feedback events kept until they are trained on.", min=1)
    ] = 1_000_000,
    drain_seconds: Annotated[
        float, _setting("drain-seconds", "How long calls may finish after SIGTERM.", min=0)
    ] = 10,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        _setting("log-level", "debug logs every call."),
    ] = "info",
) -> None:
    """Answer over gRPC. SIGHUP reloads the bundle, and SIGTERM drains.

    \b
    Examples:
      recsys serve bundle --listen unix:/tmp/recsys.sock
      recsys serve bundle --listen 0.0.0.0:50051 --state /var/lib/recsys \\
        --tls-cert server.pem --tls-key server.key --token-file token
    """
    given = dict(locals())
    if not (bundle or (store and state)):
        raise ConfigError("name the bundle to serve, or give --store and --state")
    given["state"] = state or (bundle and state_beside(bundle))
    given["socket_mode"] = _mode(socket_mode or ("660" if socket_group else "600"))
    # These pools follow the host's cores, not a container's quota, and a request needs one thread.
    for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ.setdefault(pool, "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its C++ core does not log in JSON
    gc.disable()  # until the imports are done: see recsys_server.runtime.process

    from recsys_server import sidecar
    from recsys_server.settings import Settings

    sidecar.serve(Settings(**given))
    os._exit(0)  # Python would wait for any call that outlasted the drain


def health(
    address: Annotated[
        str,
        Argument(envvar=["RECSYS_HEALTH_LISTEN", "RECSYS_LISTEN"], help="unix:PATH or HOST:PORT."),
    ] = DEFAULT_ADDRESS,
    service: Annotated[
        Literal["matching", "replacement", "selection", "catalog", "feedback", "admin"] | None,
        Option(help="Ask about one service."),
    ] = None,
    wait: Annotated[float, Option(min=0, help="Keep asking for this many seconds.")] = 0,
    ca: Ca = None,
    cert: Cert = None,
    key: Key = None,
) -> None:
    """Ask a sidecar whether it is serving. Exits 1 if it is not.

    \b
    Example:
      recsys health unix:/tmp/recsys.sock --service replacement
    """
    from recsys_client import Tls

    name = f"recsys_api.v1.{service.title()}Service" if service else ""
    tls = Tls(ca, cert, key) if ca or cert or key else None
    give_up = time.monotonic() + wait
    while (status := health_status(address, name, tls)) != "SERVING":
        if time.monotonic() >= give_up:
            raise RecsysError(f"{address} is not serving: {status}")
        time.sleep(0.1)
    say(status)


def state_beside(bundle: Path) -> Path:
    """A link is not followed, so the state stays where it is when the link is moved."""
    return Path(f"{os.path.abspath(bundle)}.state")  # noqa: PTH100


def _mode(octal: str) -> int:
    if not re.fullmatch("0?[0-7]{3}", octal):
        raise ConfigError(f"--socket-mode takes octal permissions such as 660, not {octal!r}")
    return int(octal, 8)
