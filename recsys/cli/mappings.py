"""The command that shows the built-in mappings."""

from typing import Annotated

from typer import Argument

from recsys.cli.display import say, show_table
from recsys.errors import ConfigError, choices


def mappings(
    name: Annotated[str | None, Argument(help="Print this one, to copy and edit.")] = None,
) -> None:
    """List the shops' exports that are read as they are.

    \b
    Examples:
      recsys mappings woocommerce > merchant.toml
      recsys match bundle feed.csv --mapping merchant.toml --out matches.csv
    """
    from recsys.tables.mapping import BUILT_IN, built_in_mappings

    if name is None:
        rows = [(each, ", ".join(found.tables)) for each, found in built_in_mappings().items()]
        show_table("Mappings", ["name", "tables"], rows)
    elif name in BUILT_IN:
        say(BUILT_IN[name].read_text("utf-8").rstrip())
    else:
        raise ConfigError(f"no mapping is named {name!r}. {choices(name, BUILT_IN)}")
