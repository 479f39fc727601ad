"""The model being served, kept in step with the journal through writes and reloads."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from recsys.changes import Change
from recsys.errors import RecsysError
from recsys.model import Model, load
from recsys_server.errors import DeadlineError, JournalFullError
from recsys_server.journal.replay import replay
from recsys_server.journal.store import Journal, snapshot
from recsys_server.runtime import metrics
from recsys_server.runtime.logs import log, safe_text
from recsys_server.runtime.process import release_memory

_LINGER = 1.0  # seconds for requests to finish with a replaced model before it is collected


class Write(NamedTuple):
    """Changes that count once however often their key is sent. An empty key is always new."""

    key: str
    changes: Sequence[Change]


class Served:
    """A request reads `model` once and keeps it, so that a reload cannot split its answer."""

    def __init__(self, bundle: Path, journal: Journal) -> None:
        self.bundle, self.journal = bundle, journal
        self.started = time.time()
        self.writable = True  # False from a write that the journal refused until it has room again
        self.on_change: Callable[[], None] = lambda: None  # of the model or of `writable`
        self._writing = threading.Lock()
        self._reloading = threading.Lock()
        self._missed: list[Sequence[Change]] | None = None  # writes made during a replay
        self.model: Model
        self._load()

    def write(self, writes: Sequence[Write], timeout: float) -> int:
        """Journal and apply the new writes, all or none. Returns how many changes that was."""
        if not self._writing.acquire(timeout=timeout):
            raise DeadlineError("the deadline passed while the write waited. Nothing was written.")
        try:
            changes, keys = self._unseen(writes)
            if changes:
                self.model.check(changes)
                self._commit(changes, keys)
            return len(changes)
        finally:
            self._writing.release()

    def reload(self) -> tuple[str, str]:
        """Serve what is at the bundle's path now. Returns the old bundle's id and the new one's."""
        with self._reloading:
            previous = self.model.manifest.bundle_id
            try:
                self._load()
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

    def _commit(self, changes: list[Change], keys: set[str]) -> None:
        try:
            receipt = self.journal.append(changes, keys)
        except JournalFullError:
            self._set_writable(False)
            raise
        self._set_writable(True)
        try:
            self.model.apply(changes, check=False)
        except Exception:
            # A change that breaks a plugin would break every later start too. Take it back, and
            # replace the model, which may hold half of it.
            self.journal.undo(receipt)
            self.reload_in_background()
            raise
        if self._missed is not None:
            self._missed.append(changes)

    def _set_writable(self, writable: bool) -> None:
        if writable != self.writable:
            self.writable = writable
            self.on_change()

    def _load(self) -> None:
        """Load, verify, replay and warm up beside the old model. Writes wait only for the swap."""
        model = load(self.bundle.resolve())  # a link may be moved to another bundle meanwhile
        missed: list[Sequence[Change]] = []
        try:
            with ExitStack() as opened:
                with self._writing:
                    journal = opened.enter_context(snapshot(self.journal.folder))
                    self._missed = missed
                replay(journal, model)
            model.warm_up()
            for name, task in model.tasks.items():
                task.engine.on_stage = metrics.stage_timer(name)
            with self._writing:
                for changes in missed:
                    model.apply(changes, check=False)
                self.model = model
                self._prune(model)
        finally:
            self._missed = None
        metrics.BUNDLE.clear()
        metrics.BUNDLE.labels(model.manifest.bundle_id).set(1)
        self.on_change()

    def _prune(self, model: Model) -> None:
        if trained := model.manifest.journal_positions.get(self.journal.id):
            try:
                self.journal.prune(trained)
            except RecsysError as error:
                log.warning("trained events stay in the journal for now", cause=str(error))
            else:
                self.writable |= self.journal.feedback < self.journal.feedback_limit
