"""Running a sidecar in a process of its own, and asking one how it is."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recsys.errors import ConfigError, RecsysError

if TYPE_CHECKING:
    from recsys_client import Tls


@contextmanager
def running_sidecar(bundle: Path, folder: Path) -> Iterator[str]:
    """The address of a sidecar in a process of its own. Its state and its log go in `folder`."""
    with sidecar_process(bundle, folder) as (address, _):
        yield address


@contextmanager
def sidecar_process(
    bundle: Path, folder: Path, flags: Sequence[object] = ()
) -> Iterator[tuple[str, "subprocess.Popen[bytes]"]]:
    """As `running_sidecar`, with further flags, and with the process."""
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "sidecar.log"
    # Settings meant for a real sidecar must not reach this one.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("RECSYS_") or name == "RECSYS_THREADS"
    }
    # `folder` may be too deep for a socket's path.
    with tempfile.TemporaryDirectory() as short, log.open("wb") as errors:
        address = f"unix:{short}/recsys.sock"
        command = [sys.executable, "-P", "-c", "from recsys.cli import main; main()", "serve"]
        command += map(str, [bundle, "--listen", address, "--state", folder / "state", *flags])
        with subprocess.Popen(command, stderr=errors, env=environment) as process:
            try:
                while (
                    not Path(short, "recsys.sock").exists() or health_status(address) != "SERVING"
                ):
                    if process.poll() is not None:
                        raise RecsysError(f"the sidecar did not start: {log.read_text().strip()}")
                    time.sleep(0.01)
                yield address, process
            finally:
                process.terminate()


def health_status(address: str, service: str = "", tls: "Tls | None" = None) -> str:
    import grpc
    from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
    from grpc_health.v1.health_pb2_grpc import HealthStub

    from recsys_client import Client

    try:
        with Client(address, tls=tls) as client:
            stub: Any = HealthStub(client.channel)
            answer = stub.Check(HealthCheckRequest(service=service), timeout=3)
    except grpc.RpcError as error:
        return f"{error.code().name} ({error.details()})"
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot use the TLS files: {error}") from None
    return HealthCheckResponse.ServingStatus.Name(answer.status)
