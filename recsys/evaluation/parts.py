"""Reading a labelled table in parts that fit in memory."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from recsys.tables import TableKind, TableSource, read_batches

ROW = "table row"  # no column that is read has a space in its name
PART_ROWS = 100_000


def parts_of(
    source: TableSource, kind: TableKind, columns: Mapping[str, str] | None, together: str | None
) -> Iterator[pl.DataFrame]:
    """Parts of about `PART_ROWS`, with each row's number in `ROW`.

    Rows that are equal in the column `together` share a part, wherever they are in the table.
    """
    batches = _numbered(read_batches(source, kind, columns, PART_ROWS))
    if together is None:
        yield from batches
        return
    first = list(islice(batches, 2))
    if len(first) == 1:
        yield first[0]
        return
    with TemporaryDirectory(prefix="recsys-") as folder:
        files: list[Path] = []
        for batch in chain(first, batches):
            files.append(Path(folder) / f"{len(files)}.parquet")
            batch.write_parquet(files[-1])
        for part in range(len(files)):
            own = pl.col(together).hash() % len(files) == part
            yield pl.scan_parquet(files, glob=False).filter(own).collect()


def _numbered(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    rows = 0
    for batch in batches:
        yield batch.with_columns(pl.int_range(rows, rows + len(batch)).alias(ROW))
        rows += len(batch)
