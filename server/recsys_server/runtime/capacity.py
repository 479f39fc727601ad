"""How much runs at once, what is turned away, and how bulk work gives way to single requests."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from queue import Empty, SimpleQueue
from typing import NamedTuple, TypeVar

import grpc

from recsys.compute.threads import cores, in_parallel
from recsys_server.errors import OverloadedError
from recsys_server.runtime.turns import Turn, Turns
from recsys_server.runtime.turns import time_left as time_left

Item = TypeVar("Item")
Result = TypeVar("Result")

SMALL_BATCH = 32  # queries; a call that costs more is bulk work
_SLICE = 100  # queries of bulk work between chances to give way
_QUIET_SLICE = 500  # the same when no query has come lately: small slices cost a quarter more
_LATELY = 1.0  # seconds
_LONGEST_COURTESY = 0.01  # seconds that a slice waits, so that bulk work is never starved either
_LARGE_ANSWER = 1_000  # explained products
_LARGE_ANSWERS_AT_ONCE = 2


class Cost(NamedTuple):
    """What a request takes."""

    queries: int  # its time, in plain queries
    explained: int = 0  # products in its answer, which is where the memory goes


_PLAIN = Cost(1)


class Places:
    """`with places:` admits a call, or refuses it at once. A queue is the quickest semaphore."""

    def __init__(self, count: int, what: str) -> None:
        self.count, self.what = count, what
        self._free: SimpleQueue[None] = SimpleQueue()
        for _ in range(count):
            self._free.put(None)

    @property
    def taken(self) -> int:
        """How many are in use."""
        return self.count - self._free.qsize()

    def __enter__(self) -> None:
        try:
            self._free.get_nowait()
        except Empty:
            problem = f"overloaded: {self.count} {self.what} are in progress. Try again later."
            raise OverloadedError(problem) from None

    def __exit__(self, *_: object) -> None:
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
        self._quick_turns = Turns(max(4, cores()))
        self._bulk_turns = Turns(cores())
        self._large_answers = Turns(_LARGE_ANSWERS_AT_ONCE)
        self._last_query = -_LATELY

    def run(
        self, work: Callable[[], Result], call: grpc.ServicerContext, cost: Cost = _PLAIN
    ) -> Result:
        """`work()`, once it is admitted and has a turn."""
        with self.turn(call, cost):
            return work()

    @contextmanager
    def turn(self, call: grpc.ServicerContext, cost: Cost) -> Iterator[Turn]:
        """As `run`, for work that can `pause` between its steps."""
        if cost.queries <= SMALL_BATCH:
            self._last_query = time.monotonic()
            with self.queries, Turn(self._quick_turns, call) as turn:
                yield turn
        else:
            with self._as_batch(call, cost), self._bulk_turn(call) as turn:
                yield turn

    def each(
        self,
        work: Callable[[Sequence[Item]], Result],
        items: Sequence[Item],
        costs: Sequence[Cost],
        call: grpc.ServicerContext,
        collect: Callable[[Result], object],
    ) -> None:
        """`collect(work(items))`. A costly batch runs in slices, which are collected in order."""
        total = Cost(sum(each.queries for each in costs), sum(each.explained for each in costs))
        if total.queries <= SMALL_BATCH:
            collect(self.run(lambda: work(items), call))
            return

        def run_slice(part: slice) -> Result:
            with self._bulk_turn(call):
                return work(items[part])

        quiet = time.monotonic() - self._last_query > _LATELY
        most = _QUIET_SLICE if quiet and not total.explained else _SLICE
        parts = list(slices([each.queries for each in costs], most))
        # Explaining holds the GIL, so more threads would only take more memory.
        mapped = map if total.explained else in_parallel
        with self._as_batch(call, total):
            for result in mapped(run_slice, parts):
                collect(result)

    @contextmanager
    def _as_batch(self, call: grpc.ServicerContext, cost: Cost) -> Iterator[None]:
        with self.batches, ExitStack() as held:
            if cost.explained > _LARGE_ANSWER:
                held.enter_context(Turn(self._large_answers, call))
            yield

    @contextmanager
    def _bulk_turn(self, call: grpc.ServicerContext) -> Iterator[Turn]:
        with Turn(self._bulk_turns, call) as turn:
            until = time.monotonic() + _LONGEST_COURTESY
            while self.queries.taken and time.monotonic() < until:
                time.sleep(0.0002)
            turn.pause()
            yield turn


def slices(costs: Sequence[int], most: int) -> Iterator[slice]:
    """Runs of items that cost up to `most` between them, or one item that costs more."""
    start = filled = 0
    for position, cost in enumerate(costs):
        if position > start and filled + cost > most:
            yield slice(start, position)
            start, filled = position, 0
        filled += cost
    yield slice(start, len(costs))
