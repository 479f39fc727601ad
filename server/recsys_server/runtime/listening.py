"""Addresses, TLS, and the locks that keep a second sidecar off this one's socket and state."""

import fcntl
import grp
import ipaddress
import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import grpc

from recsys_server.errors import StartError
from recsys_server.settings import Settings

_LONGEST_SOCKET_PATH = 107


class Endpoint(NamedTuple):
    """A TCP address. Names other than localhost are refused, as looking them up would call out."""

    host: ipaddress.IPv4Address | ipaddress.IPv6Address
    port: int

    @classmethod
    def parse(cls, address: str, flag: str) -> "Endpoint":
        """From `HOST:PORT`. An error names the `flag` that gave it."""
        host, _, port = address.rpartition(":")
        try:
            number = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[]"))
            if 0 <= int(port) < 2**16:
                return cls(number, int(port))
        except ValueError:
            pass
        expected = "HOST:PORT, where HOST is an IP address or localhost"
        other = "unix:PATH or " if flag.endswith("listen") else ""
        raise StartError(f"{flag} takes {other}{expected}, not {address!r}")

    def __str__(self) -> str:
        return (
            f"[{self.host}]:{self.port}" if self.host.version == 6 else f"{self.host}:{self.port}"
        )


class Listener:
    """Checks the settings and takes the socket's lock at once. Callers can connect after `bind`."""

    def __init__(self, settings: Settings, resources: ExitStack, *, health: bool = False) -> None:
        """With `health`, the address for probes, which gives nothing away and so needs no guard."""
        self._mode = settings.socket_mode
        self._group = _group_id(settings.socket_group)
        self._resources = resources
        if health:
            self._place = _place(settings.health_listen or "", "--health-listen")
            self._credentials = None
        else:
            self._place = _place(settings.listen, "--listen")
            _check_guarded(self._place, settings)
            self._credentials = _credentials(settings)
        if isinstance(self._place, Path):
            resources.enter_context(exclusive(Path(f"{self._place}.lock"), str(self._place)))
            _check_vacant(self._place)

    def bind(self, server: grpc.Server) -> str:
        """Returns the address, with the port that was chosen if it was 0."""
        if isinstance(self._place, Endpoint):
            return str(self._place._replace(port=self._add(server, str(self._place))))
        umask = os.umask(0o177)  # so that the socket is never open wider than was asked
        try:
            self._add(server, f"unix:{self._place}")
            self._resources.callback(self._place.unlink, missing_ok=True)
            os.chown(self._place, -1, self._group)
            self._place.chmod(self._mode)
        except OSError as error:
            raise StartError(f"cannot set the group of {self._place}: {error.strerror}") from None
        finally:
            os.umask(umask)
        return f"unix:{self._place}"

    def _add(self, server: grpc.Server, address: str) -> int:
        try:
            if self._credentials is None:
                return server.add_insecure_port(address)
            return server.add_secure_port(address, self._credentials)
        except RuntimeError:
            problem = "it is in use, or is not one of this host's addresses"
            raise StartError(f"cannot listen on {address}: {problem}") from None


@contextmanager
def exclusive(lock: Path, what: str) -> Iterator[None]:
    """Hold a lock file. The kernel frees it however the process ends."""
    try:
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except OSError as error:
        raise StartError(f"cannot use {what}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StartError(f"another sidecar is using {what}") from None
        yield
    finally:
        os.close(descriptor)


def _place(address: str, flag: str) -> Path | Endpoint:
    if not address.startswith("unix:"):
        return Endpoint.parse(address, flag)
    path = address.removeprefix("unix:").removeprefix("//")
    # gRPC reads the address as a URI, and would bind to another path than the one we guard.
    if not 0 < len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH or set(path) & set("%?#"):
        rule = f"1 to {_LONGEST_SOCKET_PATH} bytes, without %, ? or #"
        raise StartError(f"{flag}: a socket's path must have {rule}")
    return Path(path)


def _check_guarded(place: Path | Endpoint, settings: Settings) -> None:
    guarded = settings.tls_cert and (settings.tls_client_ca or settings.token_file)
    if isinstance(place, Endpoint) and not (place.host.is_loopback or guarded):
        raise StartError(
            f"{place} can be reached from other hosts, so it needs TLS (--tls-cert and"
            " --tls-key) and either --tls-client-ca or --token-file"
        )


def _credentials(settings: Settings) -> grpc.ServerCredentials | None:
    cert, key, authority = settings.tls_cert, settings.tls_key, settings.tls_client_ca
    if not (cert or key or authority):
        return None
    if not (cert and key):
        raise StartError("TLS needs both --tls-cert and --tls-key")
    pair = read_secret(key), read_secret(cert)
    roots = read_secret(authority) if authority else None
    try:  # gRPC would only say that it cannot listen
        trial = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        trial.load_cert_chain(cert, key, password="")
        if authority:
            trial.load_verify_locations(authority)
    except ssl.SSLError:
        rule = "must be PEM, and the key must be the certificate's own, without a password"
        raise StartError(f"the TLS files {rule}") from None
    return grpc.ssl_server_credentials([pair], roots, require_client_auth=roots is not None)


def _group_id(group: str | None) -> int:
    if group is None:
        return -1
    try:
        return int(group) if group.isdecimal() else grp.getgrnam(group).gr_gid
    except KeyError:
        raise StartError(f"--socket-group: there is no group {group!r}") from None


def _check_vacant(path: Path) -> None:
    """gRPC replaces any socket that it finds, even one that another program is serving."""
    if not path.exists():
        return
    if not path.is_socket():
        raise StartError(f"cannot listen on {path}: it exists and is not a socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            return  # left behind by a process that was killed
        except OSError:
            pass
    raise StartError(f"another program is using {path}")


def read_secret(path: Path | str) -> bytes:
    """A key, certificate or token, or an error that names its file."""
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise StartError(f"cannot read {path}: {error.strerror}") from None
