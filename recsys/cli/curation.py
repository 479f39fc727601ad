"""Commands for the work between two trainings."""

from pathlib import Path
from typing import Annotated

from typer import Option

from recsys.cli.arguments import (
    Assortment,
    Bundle,
    Columns,
    Encodings,
    Events,
    Mappings,
    column_names,
)
from recsys.cli.display import say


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
