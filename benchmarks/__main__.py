"""Every benchmark, in one table."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import (
    cluster,
    endurance,
    features,
    matching,
    pressure,
    replacement,
    selection,
    sidecar,
)
from benchmarks.harness import Row, main


def run(data: Path | None, quick: bool) -> Iterator[Row]:
    for part in (matching, replacement, selection, sidecar, pressure, features, cluster, endurance):
        yield from part.run(data, quick)


main(run)
