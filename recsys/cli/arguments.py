"""Arguments that several commands take."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recsys.errors import ConfigError, choices
from recsys.limits import MAX_LIMIT

Bundle = Annotated[Path, Argument(help="A folder that `recsys train` wrote.")]
Out = Annotated[Path, Option(help="The file to write: .csv, .tsv, .jsonl, .parquet or .xlsx.")]
Limit = Annotated[int, Option(min=1, max=MAX_LIMIT, help="How many products to rank for each.")]
Ray = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="Run on Ray: local, auto or HOST:PORT. The input may then be a folder or a quoted "
        "glob, and --out names a new folder of Parquet files.",
    ),
]
WorkerCores = Annotated[
    int, Option(min=1, help="With --ray: cores for each worker, which holds a copy of the model.")
]
Offers = Annotated[Path | None, Option(help="Offers, with a product_id or a verdict each.")]
Labels = Annotated[
    list[Path] | None,
    Option("--offers", help="Offers, with a product_id or a verdict each. May be repeated."),
]
Unlabelled = Annotated[Path | None, Option(help="Offers whose products are unknown.")]
Impressions = Annotated[Path | None, Option(help="Substitutes shown, and whether approved.")]
Assortment = Annotated[Path | None, Option(help="What each retailer stocks, and its prices.")]
Sets = Annotated[Path | None, Option(help="Baskets or outfits, a row per item.")]
Events = Annotated[
    list[str] | None,
    Option(
        metavar="STATE_OR_STORE",
        help="A sidecar's state folder, or a fleet's store. May be repeated.",
    ),
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="[TABLE.]OURS=THEIRS",
        help="Read one of our columns from a column of another name. May be repeated.",
    ),
]
Mappings = Annotated[
    list[str] | None,
    Option(
        "--mapping",
        metavar="[TABLE=]NAME_OR_FILE",
        help="How a shop's own export gives our columns. See `recsys mappings`. May be repeated.",
    ),
]
Encodings = Annotated[
    list[str] | None,
    Option(
        "--encoding",
        metavar="[TABLE=]NAME",
        help="Such as cp1250 or shift_jis, instead of the detected one. May be repeated.",
    ),
]


def pairs(given: Sequence[str] | None, flag: str) -> dict[str, str]:
    """The values of a repeated NAME=VALUE option."""
    found = {}
    for entry in given or ():
        name, _, value = (part.strip() for part in entry.partition("="))
        if not (name and value):
            raise ConfigError(f"{flag} takes NAME=VALUE, not {entry!r}")
        found[name] = value
    return found


def column_names(
    given: Columns, mappings: Mappings, encodings: Encodings, tables: Sequence[str]
) -> dict[str, dict[str, str]]:
    """--column, --mapping and --encoding by table, which may be left out where only one is read.

    An encoding without a table is that of all the tables that are given none.
    """
    names: dict[str, dict[str, str]] = {table: {} for table in tables}
    for name, theirs in pairs(given, "--column").items():
        table, _, ours = name.rpartition(".")
        if not table and len(tables) == 1:
            table = tables[0]
        if table not in names:
            problem = f"--column {name} must start with its table, as in {tables[0]}.{ours}."
            raise ConfigError(f"{problem} {choices(table, tables)}")
        names[table][ours] = theirs
    for option, entries in {"mapping": mappings, "encoding": encodings}.items():
        for entry in sorted(entries or (), key=lambda entry: "=" in entry):
            table, _, value = entry.partition("=") if "=" in entry else ("", "", entry)
            if table not in names and (table or (option == "mapping" and len(tables) > 1)):
                problem = f"--{option} must start with its table, as in {tables[0]}={value}."
                raise ConfigError(f"{problem} {choices(table, tables)}")
            for each in [table] if table else tables:
                names[each][option] = value
    return names
