"""The thread that keeps a sidecar in step with its archive, and with the published bundle."""

import threading
import time
from contextlib import suppress

from recsys.errors import ArchiveError, RecsysError, StoreError
from recsys_server.errors import JournalBusyError
from recsys_server.runtime.host import ModelHost
from recsys_server.runtime.logs import log, safe_text

# An archive beside the journal is no safer than the journal, so it gets few and large segments.
_LOCAL_SECONDS = 600
_LOCAL_EVENTS = 20_000
_DAMAGE_SECONDS = 600


class Syncing:
    """While the archive cannot be used, writes wait in the journal and nothing else changes."""

    def __init__(self, host: ModelHost, seconds: float, drain_seconds: float) -> None:
        self.host = host
        self.problem = ""  # what was wrong in the latest round
        self._seconds, self._drain_seconds = seconds, drain_seconds
        self._shipped = time.monotonic()
        self._erase_after, self._erasure_problem = 0.0, ""
        self._wake, self._stopping = threading.Event(), False
        self._rounds = threading.Condition()
        self._started = self._finished = 0
        self._thread = threading.Thread(target=self._run, name="recsys-sync", daemon=True)
        self._wake.set()
        self._thread.start()

    def finish_erasures(self, timeout: float) -> bool:
        """Run a round now. Whether, within the time, no file holds a forgotten client."""
        with self._rounds:
            wanted, self._erase_after = self._started + 1, 0.0
            self._wake.set()
            if not self._rounds.wait_for(lambda: self._finished >= wanted, timeout):
                return False
        journal = self.host.journal
        journal.settle()
        return not journal.pending_erasures()

    def close(self) -> None:
        """Ship what is left, if the store takes it in time."""
        self._stopping = True
        self._wake.set()
        self._thread.join(max(self._drain_seconds, 1))

    def _run(self) -> None:
        while True:
            self._wake.wait(self._seconds)
            with self._rounds:
                self._wake.clear()
                self._started += 1
            if self._stopping:
                break
            self._report(self._round())
            with self._rounds:
                self._finished = self._started
                self._rounds.notify_all()
        try:
            with self.host.upkeep:
                self.host.archiver.ship()
        except RecsysError as error:
            log.warning("writes stay in the journal until the next start", cause=str(error))

    def _round(self) -> str:
        """Returns the first problem. Only a store that is down stops the later steps."""
        problems = []
        with self.host.upkeep:
            for step in (self._exchange, self._erase, self._follow_publication):
                try:
                    step()
                except Exception as error:
                    problems.append(safe_text(error))
                    if isinstance(error, StoreError):
                        break
                    if not isinstance(error, RecsysError):
                        log.error("sync failed", exc_info=error)
            problems += self.host.archiver.unreadable.values()
        self.host.check_room()
        return next(filter(None, [*problems, self._erasure_problem]), "")

    def _exchange(self) -> None:
        journal, archiver = self.host.journal, self.host.archiver
        journal.settle()
        with suppress(JournalBusyError):  # an export is reading it
            journal.wipe()
        self.host.pull()  # first, so that no client is shipped who was forgotten elsewhere
        waited = time.monotonic() - self._shipped
        if archiver.shared or waited > _LOCAL_SECONDS or journal.unarchived > _LOCAL_EVENTS:
            archiver.ship()
            self._shipped = time.monotonic()

    def _follow_publication(self) -> None:
        if self.host.bundles.is_outdated(self.host.model.manifest.bundle_id):
            folder = self.host.bundles.latest()
            with suppress(Exception):  # logged, and the old bundle goes on serving
                self.host.reload(folder)

    def _erase(self) -> None:
        if time.monotonic() >= self._erase_after:
            try:
                self._erasure_problem = ""
                self.host.archiver.erase()
            except StoreError:
                raise
            except ArchiveError as error:  # a damaged segment, and each try reads all the others
                self._erasure_problem = str(error)
                self._erase_after = time.monotonic() + _DAMAGE_SECONDS

    def _report(self, problem: str) -> None:
        if problem and not self.problem:
            log.error("archive failing", cause=problem)
        elif self.problem and not problem:
            log.info("archive working")
        self.problem = problem
