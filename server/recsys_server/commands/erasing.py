"""`recsys forget` through a sidecar's RPC, its state folder, or the store of a fleet."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import grpc

from recsys.archive import journal_file
from recsys.archive.erasures import forget_in_store
from recsys.archive.journal_file import ARCHIVE, JournalReader
from recsys.archive.publishing import published
from recsys.archive.segments import list_segments
from recsys.archive.stores import Folder, open_store
from recsys.changes import ForgetClient
from recsys.errors import ArchiveError, ConfigError, RecsysError
from recsys_api.v1.admin_pb2 import ForgetClientsRequest
from recsys_client import Client, Tls
from recsys_server.errors import StartError
from recsys_server.handlers.validation import MAX_ITEMS
from recsys_server.journal.archiver import Archiver
from recsys_server.journal.store import Journal
from recsys_server.runtime.listening import exclusive

_PATIENCE = 600  # seconds
_UNFINISHED = (
    "the erasure is recorded, but a file still holds the clients' events."
    " The sidecar keeps trying, and its log says what is in the way."
)


def ask_sidecar(
    address: str,
    client_ids: Sequence[str],
    token_file: Path | None,
    tls: tuple[Path | None, Path | None, Path | None],
) -> None:
    """Call `ForgetClients`. `tls` is the authority, the certificate and its key."""
    try:
        token = token_file.read_text().strip() if token_file else None
        secured = Tls(*tls) if any(tls) else None
        with Client(address, tls=secured, token=token, timeout=_PATIENCE) as client:
            for start in range(0, len(client_ids), MAX_ITEMS):
                request = ForgetClientsRequest(client_ids=client_ids[start : start + MAX_ITEMS])
                complete = client.forget_clients(request).complete
    except grpc.RpcError as error:
        problem = f"{address} answered {error.code().name} ({error.details()})"
        raise RecsysError(f"{problem}. With no sidecar running, use --state or --store.") from None
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot use the token or the TLS files: {error}") from None
    if not complete:
        raise RecsysError(_UNFINISHED)


def forget_in_fleet(url: str, client_ids: Sequence[str]) -> None:
    """Erase in a store that is in use. Any misspelt prefix of a bucket would pass for one."""
    store = open_store(url)
    if not (list_segments(store) or published(store)):
        problem = f"the store {store} has no events and no bundle"
        raise ArchiveError(f"{problem}. Check its name, or ask a sidecar with --address.")
    forget_in_store(store, client_ids)


def forget_in_state(state: Path, client_ids: Sequence[str]) -> None:
    """Do what the sidecar would, or if it is running, tell it through its archive."""
    with journal_file.naming_failures(state):
        journal_file.connect(state).close()  # a misspelt folder must not get a new journal
    with ExitStack() as held:
        try:
            held.enter_context(exclusive(state / "lock", f"the state folder {state}"))
        except StartError:
            _tell_running_sidecar(state, client_ids)
            return
        journal = held.enter_context(closing(Journal(state, feedback_limit=0)))
        journal.append([ForgetClient(client_id) for client_id in client_ids])
        journal.settle()
        Archiver(journal, open_store(journal.store) if journal.store else None).erase()


def _tell_running_sidecar(state: Path, client_ids: Sequence[str]) -> None:
    with journal_file.snapshot(state) as db:
        url = JournalReader(db, state).fact("store")
    last = forget_in_store(open_store(url) if url else Folder(state / ARCHIVE), client_ids)[-1]
    give_up = time.monotonic() + _PATIENCE
    while time.monotonic() < give_up:
        with journal_file.snapshot(state) as db:
            if last in JournalReader(db, state).events("removals", "WHERE NOT is_pending"):
                return
        time.sleep(0.1)
    raise RecsysError(_UNFINISHED)
