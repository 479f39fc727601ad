"""The model being served, kept in step with the journal through writes and reloads."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from recsys.archive.events import Event, dated
from recsys.archive.journal_file import JournalReader, snapshot
from recsys.changes import Change
from recsys.errors import ArchiveError, BundleError, JournalError, RecsysError, StoreError
from recsys.model import Model, load
from recsys_server.errors import DeadlineError
from recsys_server.journal.archiver import Archiver
from recsys_server.journal.replay import Replay
from recsys_server.runtime import metrics, outcomes
from recsys_server.runtime.bundles import Bundles
from recsys_server.runtime.heavy_writes import apply_write
from recsys_server.runtime.logs import log, safe_text
from recsys_server.runtime.process import release_memory

_LINGER = 1.0  # seconds for requests to finish with a replaced model before it is collected


class Write(NamedTuple):
    """Changes that count once however often their key is sent. An empty key is always new."""

    key: str
    changes: Sequence[Change]


class ModelHost:
    """A request reads `model` once and keeps it, so that a reload cannot split its answer."""

    def __init__(self, bundles: Bundles, archiver: Archiver) -> None:
        self.bundles, self.archiver, self.journal = bundles, archiver, archiver.journal
        self.started = time.time()
        self.writable = True  # False from a write that the journal refused until it has room again
        self.on_change: Callable[[], None] = lambda: None  # of the model or of `writable`
        self.upkeep = threading.RLock()  # held to load a bundle, or to use the archiver
        self._writing = self.journal.lock
        self._missed: list[Event] | None = None  # writes made during a replay
        self._replay: Replay | None = None
        self._refused_at = 0  # how much feedback the journal held at the latest refusal
        self.model: Model
        self.folder: Path  # of the model's bundle
        self._start()

    def write(self, writes: Sequence[Write], timeout: float) -> int:
        """Journal and apply the new writes, all or none. Returns how many changes that was."""
        if not self._writing.acquire(timeout=timeout):
            raise DeadlineError("the deadline passed while the write waited. Nothing was written.")
        try:
            changes, keys = self._unseen(writes)
            if changes:
                self._commit(self.model.check(changes), keys)
            return len(changes)
        finally:
            self._writing.release()

    def pull(self) -> None:
        """Apply the archive's events that the model lacks. The caller holds `upkeep`."""
        assert self._replay is not None
        self.archiver.pull(self._replay.trained, self._deliver)

    def check_room(self) -> None:
        """Take writes again if pruning has made room."""
        if not self.writable and self.journal.feedback < self._refused_at:
            self._set_writable(True)

    def reload(self, folder: Path | None = None) -> tuple[str, str]:
        """Serve a bundle, by default the latest. Returns the old one's id and the new one's."""
        with self.upkeep:
            previous = self.model.manifest.bundle_id
            try:
                self._load(folder or self._latest())
            except Exception as error:
                metrics.RELOADS.labels("failed").inc()
                log.error("reload failed", serving=previous, cause=safe_text(error), exc_info=error)
                raise
            finally:
                release_memory()
                cleaner = threading.Timer(_LINGER, release_memory)
                cleaner.daemon = True
                cleaner.start()
            current = self.model.manifest.bundle_id
            metrics.RELOADS.labels("ok").inc()
            log.info("reloaded", bundle_id=current, previous_bundle_id=previous)
            return previous, current

    def reload_in_background(self) -> None:
        """Start a reload, whose failure is only logged."""

        def reload() -> None:
            with suppress(Exception):  # logged, and the old bundle goes on serving
                self.reload()

        threading.Thread(target=reload, name="recsys-reload", daemon=True).start()

    def close(self) -> None:
        """Wait for the write in progress, and take no more."""
        self._writing.acquire()
        self.journal.close()

    def _unseen(self, writes: Sequence[Write]) -> tuple[list[Change], set[str]]:
        changes: list[Change] = []
        keys: set[str] = set()
        for write in writes:
            if write.key:
                if write.key in keys or self.journal.has_seen(write.key):
                    continue
                keys.add(write.key)
            changes += write.changes
        return changes, keys

    def _commit(self, changes: Sequence[Change], keys: set[str]) -> None:
        assert self._replay is not None
        catalog = self.model.catalog
        try:
            receipt = self.journal.append(changes, keys, lambda id_: catalog.find(id_) is None)
        except JournalError:
            self._refused_at = self.journal.feedback
            self._set_writable(False)
            raise
        self._set_writable(True)
        for change, event in zip(changes, receipt.events, strict=True):
            dated(change, event)
        try:
            apply_write(self.model, changes, receipt.size)
            self._replay.restock(self.journal, receipt.events)
        except Exception:
            # A change that breaks a plugin would break every later start too. Take it back, and
            # replace the model, which may hold half of it.
            self.journal.undo(receipt)
            self.reload_in_background()
            raise
        outcomes.count_feedback(changes)
        if self._missed is not None:
            self._missed += receipt.events

    def _deliver(self, events: Sequence[Event]) -> None:
        if self._replay is not None:
            try:
                self._replay.catch_up(self.journal, events)
            except Exception as error:
                log.error("changes from the archive were not applied", exc_info=error)
                self.reload_in_background()

    def _set_writable(self, writable: bool) -> None:
        if writable != self.writable:
            self.writable = writable
            self.on_change()

    def _latest(self) -> Path:
        try:
            return self.bundles.latest()
        except StoreError as error:
            log.warning("the published bundle cannot be fetched", cause=str(error))
            return self.bundles.at_hand()

    def _start(self) -> None:
        """A bad publication must not keep a sidecar down: it serves what it had, or its path."""
        if self.archiver.shared:
            with suppress(RecsysError):  # reported when it is next tried
                self.archiver.ship()  # which makes the store, if this is its first use
            for find in (self._latest, self.bundles.at_hand):
                folder = None
                try:
                    return self._load(folder := find())
                except (BundleError, ArchiveError) as error:
                    log.error("a bundle cannot be served", cause=str(error))
                    if folder:
                        self.bundles.discard(folder)
        return self._load(self.bundles.at_hand())

    def _load(self, folder: Path) -> None:
        """Load, verify, replay and warm up beside the old model. Writes wait only for the swap."""
        replay = Replay(model := load(folder))
        self._fetch_what_it_lacks(replay)
        try:
            with ExitStack() as opened:
                with self._writing:
                    db = opened.enter_context(snapshot(self.journal.folder))
                    missed = self._missed = self.journal.recent_events()
                replay.everything(JournalReader(db, self.journal.folder))
            model.warm_up()
            for name, task in model.tasks.items():
                task.engine.on_stage = metrics.stage_timer(name)
            with self._writing:
                replay.catch_up(self.journal, missed)
                self.model, self.folder, self._replay = model, folder, replay
        finally:
            self._missed = None
        try:
            self.bundles.keep(folder)
            self.journal.prune(replay.trained)
        except (RecsysError, OSError) as error:
            log.warning("the state folder was not tidied", cause=str(error))
        metrics.BUNDLE.clear()
        metrics.BUNDLE.labels(model.manifest.bundle_id).set(1)
        self.check_room()
        self.on_change()

    def _fetch_what_it_lacks(self, replay: Replay) -> None:
        """An older bundle needs feedback that has left the journal. Failing now, it comes later."""
        try:
            self.archiver.look_again()
            self.archiver.ship()  # first, since it prunes what the bundle being replaced has
            self.archiver.pull(replay.trained, self._deliver)
        except RecsysError as error:
            log.warning("loading without the archive", cause=str(error))
