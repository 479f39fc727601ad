"""Commands for the work between two trainings."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recsys.cli.arguments import (
    Assortment,
    Bundle,
    Columns,
    Encodings,
    Events,
    Mappings,
    Out,
    column_names,
)
from recsys.cli.display import say
from recsys.errors import TableError


def review(
    bundle: Bundle,
    offers: Annotated[Path, Argument(help="Offers, with an offer_id and a title each.")],
    out: Out,
    count: Annotated[int, Option(min=1, help="How many offers to ask about.")] = 300,
    seed: Annotated[int, Option(min=0, help="Another one draws other offers.")] = 0,
    column: Columns = None,
    mapping: Mappings = None,
    encoding: Encodings = None,
) -> None:
    """Write a sheet of offers for a person to label, with an audit of automatic matches.

    \b
    Example:
      recsys review bundle offers.csv --count 300 --out review.xlsx
      recsys train --products products.csv --offers review.xlsx --out bundle
    """
    import recsys
    from recsys.compute.progress import show_progress

    _check_distinct(offers, out)
    _check_unanswered(out)
    with show_progress():
        columns = column_names(column, mapping, encoding, ["offers"])["offers"]
        sheet = recsys.review(recsys.load(bundle), offers, count, seed=seed, columns=columns)
    recsys.write_sheet(sheet, out)
    say(f"Wrote {len(sheet):,} offers to {out}. Fill in its verdicts, then train with --offers.")


def group(
    bundle: Bundle,
    offers: Annotated[Path, Argument(help="Offers that have no product, or the output of match.")],
    out: Out,
    proposals: Annotated[
        Path | None, Option(help="Also write a products table, with a row for each group.")
    ] = None,
    column: Columns = None,
    mapping: Mappings = None,
    encoding: Encodings = None,
) -> None:
    """Put together the offers of each product that the catalog lacks.

    \b
    Example:
      recsys group bundle matches.csv --out groups.csv --proposals new-products.csv
    """
    import recsys
    from recsys.compute.progress import show_progress
    from recsys.tables import write_table

    _check_distinct(offers, out, proposals)
    with show_progress():
        columns = column_names(column, mapping, encoding, ["offers"])["offers"]
        groups = recsys.group(recsys.load(bundle), offers, columns=columns)
    write_table(groups, out)
    say(f"Wrote {len(groups):,} offers in {groups['group_id'].n_unique():,} groups to {out}.")
    if proposals:
        write_table(products := recsys.proposals(groups), proposals)
        say(f"Wrote {len(products):,} proposed products to {proposals}.")


def duplicates(bundle: Bundle, out: Out) -> None:
    """List the pairs of the catalog's products that are probably one, with reasons.

    \b
    Example:
      recsys duplicates bundle --out duplicates.xlsx
    """
    import recsys
    from recsys.compute.progress import show_progress
    from recsys.tables import write_table

    with show_progress():
        pairs = recsys.duplicates(recsys.load(bundle))
    write_table(pairs, out)
    say(f"Wrote {len(pairs):,} pairs to {out}.")


def update(
    bundle: Bundle,
    products: Annotated[Path, Option(help="The whole catalog. What it lacks is deleted.")],
    out: Annotated[Path, Option(help="The bundle folder to write. It may be the same one.")],
    assortment: Assortment = None,
    events: Events = None,
    column: Columns = None,
    mapping: Mappings = None,
    encoding: Encodings = None,
) -> None:
    """Give a bundle a new catalog and assortment, without training.

    \b
    Example:
      recsys update bundle --products products.csv --assortment assortment.csv --out bundle
    """
    from recsys.bundle.folder import check_target
    from recsys.compute.progress import show_progress
    from recsys.curation import updating

    check_target(out)
    columns = column_names(
        column, mapping, encoding, ["products", "assortment"] if assortment else ["products"]
    )
    with show_progress():
        model = updating.update(
            bundle, products, assortment=assortment, events=events or (), columns=columns
        )
        model.save(out)
    for note in model.manifest.notes:
        if note.startswith(updating.NOTE):
            say(f"Note: {note.removeprefix(updating.NOTE)}")
    say(f"Wrote {out}: {', '.join(model.tasks)} over {model.catalog.alive.sum():,} products.")


def _check_distinct(*paths: Path | None) -> None:
    """No output may replace the input, or another output."""
    named = [path.resolve() for path in paths if path]
    for path in named:
        if named.count(path) > 1:
            raise TableError(f"{path} is named twice, and would be replaced. Choose another name.")


def _check_unanswered(sheet: Path) -> None:
    """A person's verdicts may have no other copy."""
    from recsys.tables import read_table

    try:
        earlier = read_table(sheet, "offers")
    except TableError:
        return
    if "verdict" in earlier.columns and earlier["verdict"].count():
        raise TableError(f"{sheet} holds verdicts, which would be lost. Choose another name.")
