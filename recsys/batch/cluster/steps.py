"""What Ray's workers do. A row of a dataset is a `Parcel`, so Ray never splits a batch."""

import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import ray
from threadpoolctl import threadpool_limits

from recsys.batch.cluster.files import as_parquet
from recsys.batch.jobs import Job, SetJob
from recsys.model import Model, load
from recsys.tables import read_table

_PARCEL = pa.schema(
    {
        "name": pa.string(),
        "content": pa.large_binary(),
        "rows": pa.int64(),
        "problems": pa.list_(pa.string()),
        "bucket": pa.int64(),
    }
)


class Parcel(NamedTuple):
    """A batch of questions or of answers, as Parquet."""

    name: str  # the same whichever worker makes it, and sorted as the input is
    content: bytes
    rows: int
    problems: list[str]
    bucket: int  # parcels of one bucket share their sets

    @property
    def frame(self) -> pl.DataFrame:
        """The rows that it carries."""
        return pl.read_parquet(self.content)


def packed(
    name: str, frame: pl.DataFrame, problems: Iterable[str] = (), bucket: int = 0
) -> pa.Table:
    parcel = Parcel(name, as_parquet(frame), len(frame), list(problems), bucket)
    return pa.Table.from_pylist([parcel._asdict()], _PARCEL)


def unpacked(block: pa.Table) -> list[Parcel]:
    return [Parcel(**row) for row in block.to_pylist()]


def numbered(group: int, batches: Iterable[pl.DataFrame]) -> Iterator[tuple[str, pl.DataFrame]]:
    return ((f"{group:06}-{number:06}", batch) for number, batch in enumerate(batches))


class Reader:
    """Each file's batches, as the plain command reads them.

    It is an actor because Ray would start a new process for each file if it were a task.
    """

    def __init__(self, job: Job, columns: Mapping[str, str]) -> None:
        self._job, self._columns = job, columns

    def __call__(self, files: pa.Table) -> Iterator[pa.Table]:
        for file in files.to_pylist():
            problems: list[str] = []
            batches = self._job.read(Path(file["path"]), self._columns, problems.append)
            for name, batch in numbered(file["number"], batches):
                yield packed(name, batch, problems)
                problems.clear()


def scatter_sets(files: pa.Table, columns: Mapping[str, str], buckets: int) -> Iterator[pa.Table]:
    """Each file's rows, in buckets by their set."""
    for file in files.to_pylist():
        sets = read_table(Path(file["path"]), "sets", columns)
        # Every machine agrees on a checksum, which is not promised of a hash.
        bucket_of = {each: zlib.crc32(each.encode()) % buckets for each in sets["set_id"].unique()}
        chosen = pl.col("set_id").replace_strict(bucket_of, return_dtype=pl.Int64)
        for (bucket,), rows in list(sets.group_by(chosen.alias("\0bucket"))) or [((0,), sets)]:
            yield packed(f"{file['number']:06}", rows, bucket=bucket)


def gather_sets(bucket: pa.Table, job: SetJob) -> Iterator[pa.Table]:
    """One bucket's rows from every file, in batches of whole sets."""
    parcels = sorted(unpacked(bucket), key=lambda parcel: parcel.name)
    sets = pl.concat([parcel.frame for parcel in parcels], how="diagonal")
    for name, batch in numbered(parcels[0].bucket, job.batches(sets)):
        yield packed(name, batch)


class Answerer:
    """A worker. Its bundle comes through Ray's object store, as a reference to each file."""

    def __init__(self, job: Job, bundle: Mapping[str, Any]) -> None:
        self._job, self._bundle = job, bundle

    @cached_property
    def _model(self) -> Model:
        # Not in `__init__`, where Ray would report a missing plugin as a dead worker.
        with tempfile.TemporaryDirectory(prefix="recsys-bundle-") as folder:
            for name, reference in self._bundle.items():
                path = Path(folder, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(ray.get(reference))
            model = load(folder)
        threadpool_limits(1)  # as in `run_job`
        return model

    def __call__(self, block: pa.Table) -> Iterator[pa.Table]:
        for parcel in unpacked(block):
            answers = self._job.answer(self._model, parcel.frame, parcel.problems.append)
            yield packed(parcel.name, answers, parcel.problems)
