"""A job as a Ray dataset: files -> batches -> answers. Ray schedules and retries every step."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import ray
from ray.data import ActorPoolStrategy, Dataset
from ray.data.exceptions import ExecutionTimeoutError
from ray.exceptions import RayError, RayTaskError

from recsys.batch.cluster import steps
from recsys.batch.cluster.files import input_files, output_folder
from recsys.batch.cluster.session import connected
from recsys.batch.jobs import Job, OnAnswers, SetJob
from recsys.bundle.manifest import MANIFEST, Manifest
from recsys.compute.progress import track
from recsys.engine.task import OnProblem
from recsys.errors import RecsysError
from recsys.model import load

_CORES_PER_READER = 4
_FILE_BYTES_PER_BUCKET = 32 << 20
_ARROW: dict[str, Any] = {"batch_format": "pyarrow", "batch_size": None}


def run_on_ray(
    job: Job,
    bundle: Path,
    source: Path | None,
    out: Path,
    columns: Mapping[str, str],
    on_problem: OnProblem,
    address: str,
    worker_cores: int = 1,
    on_answers: OnAnswers | None = None,
) -> int:
    """Write the answers to a folder, which appears only when it is whole. Returns its row count.

    Only this process writes, so a worker that dies leaves nothing behind.
    """
    manifest = Manifest.read(bundle)
    files = None if source is None else input_files(source)
    rows = 0
    with output_folder(out) as parts, connected(address, worker_cores) as workers:
        shipped = {
            name: ray.put(np.fromfile(bundle / name, np.uint8))
            for name in [MANIFEST, *manifest.files]
        }
        try:
            questions = _questions(job, bundle, files, columns, workers * worker_cores)
            answers = _answers(questions, job, shipped, workers, worker_cores)
            for parcel in track(answers, f"Answering {job.table}"):
                parts.write(parcel.name, parcel.content)
                rows += parcel.rows
                if on_answers:
                    on_answers(parcel.frame)
                for problem in parcel.problems:
                    on_problem(problem)
        except (RayError, ExecutionTimeoutError) as error:
            if isinstance(error, RayTaskError) and isinstance(error.cause, RecsysError):
                raise error.cause from error
            raise RecsysError(f"the job failed on Ray: {error}") from None
    return rows


def _questions(
    job: Job, bundle: Path, files: Sequence[Path] | None, columns: Mapping[str, str], cores: int
) -> Dataset:
    """A block for each batch."""
    if files is None:
        batches = steps.numbered(0, job.everything(load(bundle)))
        return ray.data.from_arrow([steps.packed(name, batch) for name, batch in batches])
    listed = [{"number": number, "path": str(file)} for number, file in enumerate(files)]
    dataset = ray.data.from_items(listed, override_num_blocks=len(listed))
    if isinstance(job, SetJob):
        size = sum(file.stat().st_size for file in files if file.exists())
        return _whole_sets(dataset, job, columns, max(cores, ceil(size / _FILE_BYTES_PER_BUCKET)))
    dataset.context.target_max_block_size = 1  # pass each batch on as soon as it is read
    # Reading is a small share of the work, so it reserves no core that could be answering.
    readers = ActorPoolStrategy(size=min(len(files), ceil(cores / _CORES_PER_READER)))
    return dataset.map_batches(
        steps.Reader, fn_constructor_args=(job, columns), compute=readers, num_cpus=0, **_ARROW
    )


def _whole_sets(files: Dataset, job: SetJob, columns: Mapping[str, str], buckets: int) -> Dataset:
    """A set's rows may be in any files, so they are shuffled before the workers take the cores."""
    scatter = partial(steps.scatter_sets, columns=columns, buckets=buckets)
    grouped = files.map_batches(scatter, **_ARROW).groupby("bucket", num_partitions=buckets)
    gathered = grouped.map_groups(partial(steps.gather_sets, job=job), batch_format="pyarrow")
    return gathered.repartition(target_num_rows_per_block=1).materialize()


def _answers(
    questions: Dataset, job: Job, bundle: Mapping[str, Any], workers: int, worker_cores: int
) -> Iterator[steps.Parcel]:
    answers = questions.map_batches(
        steps.Answerer,
        fn_constructor_args=(job, bundle),
        compute=ActorPoolStrategy(size=workers),
        num_cpus=worker_cores,
        **_ARROW,
    )
    for block in answers.iter_batches(**_ARROW):
        yield from steps.unpacked(block)
