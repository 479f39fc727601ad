"""Timing, and the table that every benchmark prints."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

RECSYS = str(Path(sys.executable).with_name("recsys"))


@dataclass
class Row:
    """One measured figure, with its goal if it has one."""

    what: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    def __str__(self) -> str:
        goal = ""
        if self.at_least is not None:
            goal = (
                f"at least {self.at_least:,g}: {'met' if self.value >= self.at_least else 'MISSED'}"
            )
        if self.at_most is not None:
            goal = f"at most {self.at_most:,g}: {'met' if self.value <= self.at_most else 'MISSED'}"
        value = f"{self.value:,.0f}" if abs(self.value) >= 100 else f"{self.value:.3g}"
        return f"| {self.what} | {value} {self.unit} | {goal} | {self.detail} |"


Benchmark = Callable[[Path | None, bool], Iterator[Row]]
HEADER = "| What | Measured | Goal | Detail |\n|---|---|---|---|"


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    """The median wall time of some runs."""
    return float(np.median(latencies(lambda _: work(), range(repeats), warm_up=0)))


def latencies(ask: Callable[[Any], Any], requests: Iterable[Any], warm_up: int = 50) -> np.ndarray:
    """The seconds that each request took, leaving out the first few."""
    times = []
    for request in requests:
        started = time.perf_counter()
        ask(request)
        times.append(time.perf_counter() - started)
    return np.array(times[warm_up:])


def run_process(command: Sequence[Any]) -> tuple[float, float]:
    """Run a command to its end. Returns its wall seconds and its peak memory in GB."""
    started = time.perf_counter()
    # A process starts with its parent's peak, so a small one stands in between and reports.
    reporter = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
    reporter += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    output = subprocess.check_output([sys.executable, "-S", "-c", reporter, *map(str, command)])
    return time.perf_counter() - started, int(output.split()[-1]) * 1024 / 1e9


def main(run: Benchmark) -> None:
    parser = argparse.ArgumentParser(description=sys.modules[run.__module__].__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("RECSYS_DATA") or None)
    parser.add_argument("--quick", action="store_true", help="small sizes only")
    arguments = parser.parse_args()
    print(HEADER)
    for row in run(arguments.data, arguments.quick):
        print(row, flush=True)
