"""One sidecar, from start-up to drained."""

import os
import signal
from contextlib import ExitStack
from functools import partial

from recsys.archive.stores import Folder, open_store
from recsys.bundle.manifest import MANIFEST, Manifest
from recsys_server.errors import StartError
from recsys_server.handlers.access import Access
from recsys_server.handlers.calls import Calls
from recsys_server.handlers.services import Health, add_services
from recsys_server.journal.archiver import Archiver
from recsys_server.journal.store import Journal
from recsys_server.runtime import logs, metrics, process
from recsys_server.runtime.bundles import Bundles
from recsys_server.runtime.capacity import Capacity
from recsys_server.runtime.host import ModelHost
from recsys_server.runtime.listening import Listener, exclusive
from recsys_server.runtime.logs import log
from recsys_server.runtime.syncing import Syncing
from recsys_server.runtime.transport import new_server, wait_until_idle
from recsys_server.settings import Settings

_SPARE_THREADS = 16  # for status calls, and for refusing calls when every place is taken


def serve(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT. SIGHUP reloads. Call it on the main thread.

    End the process afterwards: only that closes the connections.
    """
    signals = _signal_pipe()
    _catch(signal.SIGHUP)
    logs.configure(settings.log_level)
    with ExitStack() as resources:
        access, listener = Access(settings), Listener(settings, resources)
        probes = Listener(settings, resources, health=True) if settings.health_listen else None
        facts = {}
        if settings.metrics:
            exposed = metrics.exposed(settings.metrics, public=settings.public_metrics)
            facts["metrics"] = resources.enter_context(exposed)
        host = _load(settings, resources)
        capacity = Capacity(settings.max_requests, settings.max_streams)
        syncing = Syncing(host, settings.sync_seconds, settings.drain_seconds)
        resources.callback(syncing.close)
        _report_on(host.journal, syncing, capacity)

        # Every admitted call has a thread, so none waits unseen in the pool's queue.
        threads = sum(places.count for places in (*capacity.calls, capacity.streams))
        server, calls = new_server(threads + _SPARE_THREADS, "recsys-call"), Calls(access, capacity)
        add_services(server, host, syncing, calls, read_only=settings.read_only)
        health = Health(server, host, read_only=settings.read_only)
        _catch(signal.SIGTERM, signal.SIGINT)
        facts["listen"] = listener.bind(server)
        server.start()
        if probes:
            facts["health_listen"] = _serve_health(health, probes)
        log.info("serving", bundle_id=host.model.manifest.bundle_id, **facts)

        while os.read(signals, 1)[0] == signal.SIGHUP:
            host.reload_in_background()
        calls.draining = True
        health.enter_graceful_shutdown()
        log.info("draining")
        wait_until_idle(lambda: calls.busy, settings.drain_seconds)
    log.info("stopped")


def _signal_pipe() -> int:
    """Where caught signals can be read. One that lands on another thread would not wake a wait."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing)
    return reading


def _catch(*numbers: int) -> None:
    for number in numbers:
        signal.signal(number, lambda *_: None)


def _load(settings: Settings, resources: ExitStack) -> ModelHost:
    state, bundle = settings.state, settings.bundle
    store = open_store(settings.store) if settings.store else None
    if bundle and not store and not (bundle / MANIFEST).is_file():
        Manifest.read(bundle)  # says why, before a misspelt name gets a state folder
    folders = {"--state": state} | ({"--store": store.root} if isinstance(store, Folder) else {})
    for flag, folder in folders.items():
        if bundle and folder.resolve().is_relative_to(bundle.resolve()):
            raise StartError(f"{flag} must be outside the bundle, which training replaces whole")
    if "--store" in folders and folders["--store"].resolve().is_relative_to(state.resolve()):
        raise StartError("--store must be outside --state, which is one sidecar's own")
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        problem = f"cannot make the state folder {state}: {error.strerror}"
        raise StartError(f"{problem}. Name another with --state.") from None
    resources.enter_context(exclusive(state / "lock", f"the state folder {state}"))
    journal = Journal(state, settings.journal_limit)
    process.prepare()
    with process.compiling_writes(lambda: host.folder):
        host: ModelHost = ModelHost(Bundles(bundle, store, state), Archiver(journal, store))
    resources.callback(host.close)
    process.release_memory()
    return host


def _report_on(journal: Journal, syncing: Syncing, capacity: Capacity) -> None:
    metrics.UNARCHIVED.set_function(lambda: journal.unarchived)
    metrics.ARCHIVE_UP.set_function(lambda: not syncing.problem)
    metrics.JOURNAL_ENTRIES.set_function(lambda: journal.entries)
    metrics.JOURNAL_FEEDBACK.set_function(lambda: journal.feedback)
    metrics.JOURNAL_BYTES.set_function(lambda: journal.size)
    for places in (*capacity.calls, capacity.streams):
        metrics.IN_PROGRESS.labels(places.what).set_function(partial(getattr, places, "taken"))


def _serve_health(health: Health, listener: Listener) -> str:
    server = new_server(1, "recsys-probe")
    health.add_to(server)
    address = listener.bind(server)
    server.start()
    return address
