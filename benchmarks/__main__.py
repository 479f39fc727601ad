"""Every benchmark, in one table."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import (
    cluster,
    curation,
    endurance,
    features,
    journal,
    matching,
    pressure,
    replacement,
    selection,
    sidecar,
)
from benchmarks.harness import Row, main


def run(data: Path | None, quick: bool) -> Iterator[Row]:
    parts = (
        matching,
        curation,
        replacement,
        selection,
        sidecar,
        pressure,
        journal,
        features,
        cluster,
        endurance,
    )
    for part in parts:
        yield from part.run(data, quick)


main(run)
