"""Running a few calls at a time, in the order in which they came."""

import threading
import time
from collections import deque
from collections.abc import Hashable
from queue import Empty, SimpleQueue
from typing import Self

import grpc
import numpy as np

from recsys.compute.kernels import workspace
from recsys_server.errors import DeadlineError

Scratch = dict[Hashable, np.ndarray]

_FOREVER = 86_400.0  # a call without a deadline reports a time too long for a lock to wait
_LONGEST_TURN = 0.1  # seconds, for work that can pause


class Turns:
    """The kernels' scratch arrays go with the turn, not the thread, so there are few of them.

    A semaphore would let a batch take its own turn back, ahead of the calls that were waiting.
    """

    def __init__(self, count: int) -> None:
        self._free: list[Scratch] = [{} for _ in range(count)]  # the last is the warmest
        self._waiting: deque[SimpleQueue[Scratch]] = deque()
        self._lock = threading.Lock()

    def take(self, seconds: float) -> Scratch:
        """Wait for a turn, for this long at most."""
        with self._lock:
            if self._free:
                return self._free.pop()
            mine: SimpleQueue[Scratch] = SimpleQueue()
            self._waiting.append(mine)
        try:
            return mine.get(timeout=seconds)
        except Empty:
            with self._lock:
                if mine.empty():
                    self._waiting.remove(mine)
                    raise DeadlineError("the deadline passed while the request waited") from None
            return mine.get()

    def hand_on(self, arrays: Scratch) -> None:
        """End a turn."""
        with self._lock:
            if self._waiting:
                self._waiting.popleft().put(arrays)
            else:
                self._free.append(arrays)


class Turn:
    """`with Turn(turns, call):` waits for a turn, unless the caller stops waiting first."""

    def __init__(self, turns: Turns, call: grpc.ServicerContext) -> None:
        self.turns, self.call = turns, call
        self._held: Scratch | None = None
        self._since = 0.0

    def __enter__(self) -> Self:
        self._held = workspace.arrays = self.turns.take(time_left(self.call))
        self._since = time.monotonic()
        return self

    def __exit__(self, *_: object) -> None:
        if self._held is not None:
            self.turns.hand_on(self._held)
            self._held, workspace.arrays = None, {}

    def pause(self) -> None:
        """Between steps of long work: stop if the caller has gone, and let others have a turn."""
        time_left(self.call)
        if not self.call.is_active():
            raise DeadlineError("the call was cancelled")
        if time.monotonic() - self._since > _LONGEST_TURN:
            self.__exit__()
            self.__enter__()


def time_left(call: grpc.ServicerContext) -> float:
    """Seconds until the call's deadline, which must not have passed."""
    left = call.time_remaining()
    if left <= 0:
        raise DeadlineError("the deadline has passed")
    return min(left, _FOREVER)
