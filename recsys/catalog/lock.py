"""Many queries at once, or one live change."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class ReadWriteLock:
    """`with lock:` reads and `with lock.writing():` writes. Neither may be nested in the other.

    A waiting writer holds back new readers, so that constant queries cannot starve it.
    """

    def __init__(self) -> None:
        self._turn = threading.Lock()  # held by a writer from when it starts to wait
        self._counting = threading.Lock()
        self._idle = threading.Condition(self._counting)
        self._readers = 0

    def __enter__(self) -> None:
        with self._turn, self._counting:
            self._readers += 1

    def __exit__(self, *_: object) -> None:
        with self._counting:
            self._readers -= 1
            if not self._readers and self._turn.locked():
                self._idle.notify()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Wait for the readers to leave, and keep all others out."""
        with self._turn:
            with self._idle:
                self._idle.wait_for(lambda: not self._readers)
            yield
