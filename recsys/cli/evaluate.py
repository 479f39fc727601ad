"""The command that measures a bundle."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from recsys.cli.arguments import (
    Bundle,
    Columns,
    Encodings,
    Impressions,
    Mappings,
    Offers,
    Sets,
    column_names,
)
from recsys.cli.display import say, show_table
from recsys.errors import ConfigError

if TYPE_CHECKING:
    from recsys.evaluation.results import Result


def evaluate(
    bundle: Bundle,
    offers: Offers = None,
    impressions: Impressions = None,
    sets: Sets = None,
    compare: Annotated[
        Path | None, Option(help="Another bundle: show the differences, with intervals.")
    ] = None,
    report: Annotated[Path | None, Option(help="Also write this .html page.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    seed: Annotated[int, Option(min=0, help="For held-out items and for intervals.")] = 0,
    column: Columns = None,
    mapping: Mappings = None,
    encoding: Encodings = None,
) -> None:
    """Measure a bundle on labelled rows that it was not trained on.

    \b
    Examples:
      recsys evaluate bundle --offers later-offers.csv --report report.html
      recsys evaluate new --compare old --sets later-sets.csv --json
    """
    paths = {"offers": offers, "impressions": impressions, "sets": sets}
    given = [kind for kind, path in paths.items() if path is not None]
    if not given:
        raise ConfigError("name a labelled file, with --offers, --impressions or --sets")
    columns = column_names(column, mapping, encoding, given)

    import recsys
    from recsys.compute.progress import show_progress
    from recsys.evaluation.run import check_report

    if report is not None:
        check_report(report)
    with show_progress():
        model, other = recsys.load(bundle), None if compare is None else recsys.load(compare)
        evaluation = recsys.evaluate(model, **paths, compare=other, columns=columns, seed=seed)
    if as_json:
        typer.echo(json.dumps(evaluation.as_dict(), indent=2, allow_nan=False))
    else:
        for pipeline, result in evaluation.items():
            _show(pipeline, result)
    if report is not None:
        files = {"bundle": bundle, "other": compare, **paths}
        with show_progress():
            evaluation.write_report(
                report, {name: path.name for name, path in files.items() if path}
            )
        say(f"Wrote {report}.", err=as_json)


def _show(pipeline: str, result: "Result") -> None:
    from recsys.evaluation import summaries

    name, cases = (
        pipeline.capitalize(),
        f"{result.cases:,} {result.measurement.evaluator.case_name}",
    )
    show_table(f"{name}, on {cases}", *summaries.headline(result))
    if result.slices:
        show_table(f"{name}, by slice", *summaries.by_slice(result))
    for title, summary in summaries.breakdowns(result).items():
        show_table(f"{name}, {title}", *summary)
    if result.comparison:
        show_table(f"{name}, against the other bundle", *summaries.comparison(result))
    for note in result.notes:
        say(f"Note: {note}")
