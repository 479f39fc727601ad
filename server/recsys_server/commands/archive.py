"""Commands on what sidecars were told, and on the store that a fleet shares."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from recsys.cli.arguments import (
    Assortment,
    Bundle,
    Columns,
    Encodings,
    Events,
    Impressions,
    Mappings,
    Offers,
    Sets,
    column_names,
)
from recsys.cli.display import say
from recsys.errors import ConfigError
from recsys_server.commands.sidecar import DEFAULT_ADDRESS, Ca, Cert, Key, State, state_beside

ServedBundle = Annotated[Path | None, Argument(help="A bundle that was served without --state.")]


def export(
    out: Annotated[Path, Option(help="The folder to write the tables to.")],
    bundle: ServedBundle = None,
    state: State = None,
    events: Events = None,
    products: Annotated[Path | None, Option(help="The catalog.")] = None,
    offers: Offers = None,
    impressions: Impressions = None,
    assortment: Assortment = None,
    sets: Sets = None,
    extension: Annotated[
        Literal["csv", "tsv", "jsonl", "parquet", "xlsx"], Option("--format")
    ] = "csv",
    column: Columns = None,
    mapping: Mappings = None,
    encoding: Encodings = None,
) -> None:
    """Turn what sidecars were told into training tables. They may be running.

    Give the tables that the bundle was trained on, and each is written out whole, with the changes
    that it lacks. Any other table holds only the sidecars' rows.

    \b
    Example:
      recsys export --state /var/lib/recsys --products products.csv \\
        --impressions impressions.csv --out tables
    """
    from recsys.archive.export import Export

    sources: list[str | Path] = list(events or ())
    if state or bundle or not sources:
        sources.append(_state(state, bundle))
    paths = {"products": products, "offers": offers, "impressions": impressions}
    paths |= {"assortment": assortment, "sets": sets}
    earlier = {kind: path for kind, path in paths.items() if path}
    exported = Export(
        sources, earlier, column_names(column, mapping, encoding, list(earlier or paths))
    )
    for kind, target in exported.write(out, extension).items():
        say(f"Wrote {target}: {len(exported.tables[kind]):,} rows.")
    if not exported.tables:
        say("There is nothing to train on.")
    for note in exported.notes:
        say(f"Note: {note}")


def backup(
    out: Annotated[Path, Option(help="The file to write or replace.")],
    bundle: ServedBundle = None,
    state: State = None,
) -> None:
    """Copy a sidecar's journal to a file. The sidecar may be running.

    \b
    Example:
      recsys backup --state /var/lib/recsys --out journal.backup
    """
    from recsys_server.journal.files import back_up

    back_up(_state(state, bundle), out)
    say(f"Wrote {out}.")


def publish(
    bundle: Bundle, store: Annotated[str, Argument(help="A shared folder, or s3://BUCKET/PREFIX.")]
) -> None:
    """Have every sidecar that watches a store serve a bundle. An older one rolls them back.

    \b
    Example:
      recsys publish bundle s3://shop/recsys
    """
    from recsys.archive import publishing
    from recsys.archive.stores import open_store

    say(f"Published {publishing.publish(bundle, open_store(store))} to {store}.")


def forget(
    client_ids: Annotated[list[str], Argument(metavar="CLIENT_ID...", help="The ids to erase.")],
    address: Annotated[
        str,
        Option("--address", "--listen", envvar="RECSYS_LISTEN", help="A running sidecar to ask."),
    ] = DEFAULT_ADDRESS,
    state: Annotated[
        Path | None, Option(help="Instead, a sidecar's state folder, whether it runs or not.")
    ] = None,
    store: Annotated[str | None, Option(help="Instead, a fleet's store.")] = None,
    token_file: Annotated[Path | None, Option(help="The sidecar's admin token.")] = None,
    ca: Ca = None,
    cert: Cert = None,
    key: Key = None,
) -> None:
    """Erase clients from the served model, the journal and the archive.

    Every sidecar that shares the store follows, and training with --events leaves them out.

    \b
    Examples:
      recsys forget client-17 --address unix:/tmp/recsys.sock
      recsys forget client-17 client-18 --store s3://shop/recsys
    """
    from recsys.tables.cells import trimmed
    from recsys_server.commands import erasing

    client_ids = list(dict.fromkeys(map(trimmed, client_ids)))
    if "" in client_ids:
        raise ConfigError("a client's id may not be blank")
    if store:
        erasing.forget_in_fleet(store, client_ids)
    if state:
        erasing.forget_in_state(state, client_ids)
    if not (store or state):
        erasing.ask_sidecar(address, client_ids, token_file, (ca, cert, key))
    say(f"Clients forgotten: {len(client_ids):,}.")


def _state(state: Path | None, bundle: Path | None) -> Path:
    folder = state or (bundle and state_beside(bundle))
    if folder is None:
        raise ConfigError("name the journal's folder with --state, or the bundle that was served")
    return folder
