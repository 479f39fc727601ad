"""How much runs at once, what is turned away, and how bulk work gives way to single requests."""

import time
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import grpc

from recsys.compute.kernels import workspace
from recsys.compute.threads import cores, in_parallel
from recsys_server.errors import DeadlineError, OverloadedError

Item = TypeVar("Item")
Result = TypeVar("Result")

SMALL_BATCH = 32  # items; a larger batch is bulk work
_SLICE = 100  # items of bulk work between chances to give way
_QUIET_SLICE = 500  # the same when no query has come lately: small slices cost a quarter more
_LATELY = 1.0  # seconds
_LONGEST_COURTESY = 0.01  # seconds that a slice waits, so that bulk work is never starved either
_FOREVER = 86_400.0  # a call without a deadline reports a time too long for a lock to wait


class Places:
    """`with places:` admits a call, or refuses it at once. A queue is the quickest semaphore."""

    def __init__(self, count: int, what: str) -> None:
        self.count, self.what = count, what
        self._free: SimpleQueue[None] = SimpleQueue()
        for _ in range(count):
            self._free.put(None)

    @property
    def taken(self) -> int:
        return self.count - self._free.qsize()

    def __enter__(self) -> None:
        try:
            self._free.get_nowait()
        except Empty:
            problem = f"overloaded: {self.count} {self.what} are in progress. Try again later."
            raise OverloadedError(problem) from None

    def __exit__(self, *_: object) -> None:
        self._free.put(None)


class _Turns:
    """Runs a few calls at a time. The kernels' scratch arrays go with the turn, not the thread."""

    def __init__(self, count: int) -> None:
        self._free: SimpleQueue[None] = SimpleQueue()
        self._scratch: list[dict[str, Any]] = [{} for _ in range(count)]  # the last is the warmest
        for _ in range(count):
            self._free.put(None)

    def run(self, work: Callable[[], Result], call: grpc.ServicerContext) -> Result:
        try:
            self._free.get(timeout=time_left(call))
        except Empty:
            raise DeadlineError("the deadline passed while the request waited") from None
        arrays = workspace.arrays = self._scratch.pop()
        try:
            return work()
        finally:
            workspace.arrays = {}
            self._scratch.append(arrays)
            self._free.put(None)


class Capacity:
    """Each sort of call has places of its own, so that none can crowd out another."""

    def __init__(self, max_requests: int, max_streams: int) -> None:
        self.queries = Places(max_requests, "queries")
        self.batches = Places(max(1, max_requests // 4), "large batches")
        self.writes = Places(max_requests, "writes")
        self.reloads = Places(4, "reloads")
        self.streams = Places(max_streams, "streams")
        self.calls = (self.queries, self.batches, self.writes, self.reloads)
        self._quick_turns = _Turns(max(4, cores()))
        self._bulk_turns = _Turns(cores())
        self._last_query = -_LATELY

    def run(
        self, work: Callable[[], Result], call: grpc.ServicerContext, *, bulk: bool = False
    ) -> Result:
        if bulk:
            with self.batches:
                return self._in_bulk(work, call)
        self._last_query = time.monotonic()
        with self.queries:
            return self._quick_turns.run(work, call)

    def each(
        self,
        work: Callable[[Sequence[Item]], list[Result]],
        items: Sequence[Item],
        call: grpc.ServicerContext,
    ) -> list[Result]:
        """`work(items)`. A large batch runs in slices, and stops if its caller has gone."""
        if len(items) <= SMALL_BATCH:
            return self.run(lambda: work(items), call)

        size = _SLICE if time.monotonic() - self._last_query < _LATELY else _QUIET_SLICE

        def run_slice(start: int) -> list[Result]:
            return self._in_bulk(lambda: work(items[start : start + size]), call)

        with self.batches:
            slices = in_parallel(run_slice, range(0, len(items), size))
            return [result for results in slices for result in results]

    def _in_bulk(self, work: Callable[[], Result], call: grpc.ServicerContext) -> Result:
        def after_queries() -> Result:
            until = time.monotonic() + _LONGEST_COURTESY
            while self.queries.taken and time.monotonic() < until:
                time.sleep(0.0002)
            return work()

        if not call.is_active():
            raise DeadlineError("the call was cancelled")
        return self._bulk_turns.run(after_queries, call)


def time_left(call: grpc.ServicerContext) -> float:
    """Seconds until the call's deadline, which must not have passed."""
    left = call.time_remaining()
    if left <= 0:
        raise DeadlineError("the deadline has passed")
    return min(left, _FOREVER)
