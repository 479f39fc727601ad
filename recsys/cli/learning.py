"""Commands that read training tables."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from recsys.cli.arguments import (
    Assortment,
    Columns,
    Encodings,
    Events,
    Impressions,
    Labels,
    Mappings,
    Sets,
    Unlabelled,
    column_names,
)
from recsys.cli.display import say, show_table
from recsys.errors import ConfigError


def train(
    products: Annotated[Path, Option(help="The catalog.")],
    out: Annotated[Path, Option(help="The bundle folder to write or replace.")],
    offers: Labels = None,
    unlabelled: Unlabelled = None,
    impressions: Impressions = None,
    assortment: Assortment = None,
    sets: Sets = None,
    events: Events = None,
    only: Annotated[
        list[str] | None, Option(help="matching, replacement or selection. May be repeated.")
    ] = None,
    preset: Annotated[
        list[str] | None, Option(help="For the pipelines that have one so named. May be repeated.")
    ] = None,
    config: Annotated[Path | None, Option(help="A TOML file of overrides.")] = None,
    column: Columns = None,
    mapping: Mappings = None,
    encoding: Encodings = None,
) -> None:
    """Fit every pipeline that the tables allow, and write a bundle.

    \b
    Examples:
      recsys train --products products.csv --out bundle
      recsys train --products products.csv --events s3://shop/recsys --out bundle
      recsys train --products products.csv --sets orders.xlsx --only selection \\
        --column sets.set_id=Invoice --out bundle
    """
    import recsys
    from recsys.bundle.folder import check_target
    from recsys.compute.progress import show_progress

    check_target(out)
    tables = _given(offers=offers, impressions=impressions, assortment=assortment, sets=sets)
    tables |= _given(unlabelled=unlabelled)
    with show_progress():
        model = recsys.train(
            products,
            **tables,
            events=events or (),
            only=[name.strip() for names in only or () for name in names.split(",")],
            preset=preset or (),
            config=config,
            columns=column_names(column, mapping, encoding, ["products", *tables]),
        )
        model.save(out)
    figures = [
        (pipeline, name, value)
        for pipeline, named in model.manifest.validation.items()
        for name, value in named.items()
    ]
    if figures:
        show_table("On validation data", ["pipeline", "figure", "value"], figures)
    for note in model.manifest.notes:
        say(f"Note: {note}")
    say(f"Wrote {out}: {', '.join(model.tasks)} over {len(model.catalog):,} products.")


def validate(
    products: Annotated[Path | None, Option(help="The catalog.")] = None,
    offers: Labels = None,
    impressions: Impressions = None,
    assortment: Assortment = None,
    sets: Sets = None,
    requests: Annotated[Path | None, Option(help="Replacement requests.")] = None,
    column: Columns = None,
    mapping: Mappings = None,
    encoding: Encodings = None,
) -> None:
    """List what is wrong with input files, by line. Exits 1 if anything is.

    \b
    Example:
      recsys validate --products products.csv --offers offers.csv
    """
    from recsys.tables import validate

    tables = _given(products=products, offers=offers, impressions=impressions)
    tables |= _given(assortment=assortment, sets=sets, requests=requests)
    if not tables:
        raise ConfigError("name a file to check, as in --products products.csv")
    columns: Any = column_names(column, mapping, encoding, list(tables))
    turns: list[Any] = [tables | {"offers": path} for path in offers or ()] or [tables]
    problems = list(dict.fromkeys(str(each) for turn in turns for each in validate(turn, columns)))
    for problem in problems:
        say(problem)
    say(f"Problems found: {len(problems):,}." if problems else "No problems found.")
    raise typer.Exit(bool(problems))


def _given(**paths: Path | list[Path] | None) -> dict[str, Any]:
    return {kind: path for kind, path in paths.items() if path}
