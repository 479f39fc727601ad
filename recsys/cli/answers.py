"""Commands that answer a file of questions."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from recsys.cli.arguments import (
    Bundle,
    Columns,
    Encodings,
    Limit,
    Mappings,
    Out,
    Ray,
    WorkerCores,
    column_names,
    pairs,
)
from recsys.cli.display import Problems, say
from recsys.errors import ConfigError
from recsys.requests import PrefillRequest, SetRequest

if TYPE_CHECKING:
    from recsys.batch.jobs import Job, OnAnswers


def match(
    bundle: Bundle,
    offers: Annotated[Path, Argument(help="Offers, with an offer_id and a title each.")],
    out: Out,
    previous: Annotated[
        Path | None, Option(help="The last run's output. Its decisions that still hold are kept.")
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add what speaks for and against each candidate.")
    ] = False,
    column: Columns = None,
    mapping: Mappings = None,
    encoding: Encodings = None,
    ray: Ray = None,
    worker_cores: WorkerCores = 1,
) -> None:
    """Decide which product each offer is: match, review, no_match or unusable.

    \b
    Examples:
      recsys match bundle offers.csv --out matches.csv
      recsys match bundle offers.csv --previous matches.csv --out matches.csv
      recsys match bundle 'feeds/*.csv' --ray local --out matches
    """
    from recsys.batch.cluster.files import input_files
    from recsys.batch.jobs import MatchJob
    from recsys.cli.summary import show_summary
    from recsys.matching.previous import Previous
    from recsys.matching.summary import MatchSummary

    earlier = (
        Previous(*(input_files(previous) if previous.is_dir() else [previous]))
        if previous
        else None
    )
    job, summary = MatchJob(explain, earlier), MatchSummary(earlier.table if earlier else None)
    _run(job, bundle, offers, out, (column, mapping, encoding), ray, worker_cores, summary.add)
    show_summary(summary)


def replace(
    bundle: Bundle,
    out: Out,
    requests: Annotated[
        Path | None, Argument(help="A source_id per row. Without it: every product, everywhere.")
    ] = None,
    limit: Limit = 10,
    column: Columns = None,
    mapping: Mappings = None,
    encoding: Encodings = None,
    ray: Ray = None,
    worker_cores: WorkerCores = 1,
) -> None:
    """Rank substitutes for products that are out of stock.

    \b
    Examples:
      recsys replace bundle requests.csv --limit 5 --out substitutes.csv
      recsys replace bundle --out weekly.parquet
    """
    from recsys.batch.jobs import ReplaceJob

    _run(ReplaceJob(limit), bundle, requests, out, (column, mapping, encoding), ray, worker_cores)


def score(
    bundle: Bundle,
    file: Annotated[
        Path, Argument(metavar="PAIRS", help="Offers or requests, each with a candidate_id.")
    ],
    out: Out,
    column: Columns = None,
    mapping: Mappings = None,
    encoding: Encodings = None,
    ray: Ray = None,
    worker_cores: WorkerCores = 1,
) -> None:
    """Judge given pairs: an offer with a product, or a source with the item in hand.

    \b
    Example:
      recsys score bundle pairs.csv --out judged.csv
    """
    from recsys.batch.cluster.files import input_files
    from recsys.batch.jobs import score_job

    names = {ours.rpartition(".")[2]: theirs for ours, theirs in pairs(column, "--column").items()}
    job = score_job(file if ray is None else input_files(file)[0], names)
    _run(job, bundle, file, out, (column, mapping, encoding), ray, worker_cores)


def complete(
    bundle: Bundle,
    sets: Annotated[Path, Argument(help="Partial sets, a row per item.")],
    out: Out,
    limit: Limit = 10,
    column: Columns = None,
    mapping: Mappings = None,
    encoding: Encodings = None,
    ray: Ray = None,
    worker_cores: WorkerCores = 1,
) -> None:
    """Rank what to add to each basket or outfit.

    \b
    Example:
      recsys complete bundle baskets.csv --limit 5 --out suggestions.csv
    """
    from recsys.batch.jobs import CompleteJob

    _run(CompleteJob(limit), bundle, sets, out, (column, mapping, encoding), ray, worker_cores)


def prefill(
    bundle: Bundle,
    sets: Annotated[Path, Argument(help="The locked items of each set, a row per item.")],
    size: Annotated[int, Option(help="Items in a finished set, locked ones included.")],
    out: Out,
    retailer: Annotated[str | None, Option(help="Use this retailer's stock and prices.")] = None,
    budget: Annotated[float | None, Option(help="The most that a whole set may cost.")] = None,
    max_per_category: Annotated[int | None, Option(help="The most items of one category.")] = None,
    category_limit: Annotated[
        list[str] | None, Option(metavar="CATEGORY=N", help="May be repeated.")
    ] = None,
    count: Annotated[int, Option(help="How many sets to build for each.")] = 1,
    temperature: Annotated[float, Option(help="0 builds the best set; above 0 samples.")] = 0.0,
    seed: Annotated[int, Option(help="For sampling.")] = 0,
    nudge: Annotated[float, Option(help="How hard to tilt towards what a client keeps.")] = 0.0,
    column: Columns = None,
    mapping: Mappings = None,
    encoding: Encodings = None,
    ray: Ray = None,
    worker_cores: WorkerCores = 1,
) -> None:
    """Build whole sets around locked items.

    \b
    Example:
      recsys prefill bundle locked.csv --size 5 --budget 200 --out outfits.csv
    """
    from recsys.batch.jobs import PrefillJob

    limits = pairs(category_limit, "--category-limit")
    if not all(limit.isdecimal() for limit in limits.values()):
        raise ConfigError("--category-limit takes a whole number, as in Shoes=1")
    template = PrefillRequest(
        SetRequest(retailer_id=retailer, nudge=nudge),
        size,
        {category: int(limit) for category, limit in limits.items()},
        max_per_category,
        budget,
        count,
        temperature,
        seed,
    )
    _run(PrefillJob(template), bundle, sets, out, (column, mapping, encoding), ray, worker_cores)


def _run(
    job: "Job",
    bundle: Path,
    source: Path | None,
    out: Path,
    reading: tuple[Columns, Mappings, Encodings],
    ray: str | None,
    worker_cores: int,
    on_answers: "OnAnswers | None" = None,
) -> None:
    import recsys
    from recsys.batch.jobs import run_job
    from recsys.compute.progress import show_progress

    columns, problems = column_names(*reading, [job.table])[job.table], Problems()
    if ray is None and worker_cores != 1:
        raise ConfigError("--worker-cores needs --ray")
    if ray is not None and not (find_spec("ray") and find_spec("pyarrow")):
        raise ConfigError("--ray needs the ray extra: pip install 'recsys-sidecar[ray]'")
    with show_progress():
        if ray is None:
            rows = run_job(job, recsys.load(bundle), source, out, columns, problems, on_answers)
        else:
            from recsys.batch.cluster.run import run_on_ray

            rows = run_on_ray(
                job, bundle, source, out, columns, problems, ray, worker_cores, on_answers
            )
    problems.close()
    say(f"Wrote {rows:,} rows to {out}.")
