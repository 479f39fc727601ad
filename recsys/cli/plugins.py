"""The command that lists what is installed."""

import typer

from recsys.cli.display import say, show_table


def plugins() -> None:
    """List the installed plugins and presets. Exits 1 if one is broken or two share a name.

    \b
    Example:
      recsys plugins
    """
    from recsys.plugins.registry import Registry

    registry = Registry()
    rows = [
        (
            name,
            ", ".join(each.kinds),
            "\n".join(each.factory.pipelines),
            f"{each.distribution} {each.version}",
            "\n".join(f"{option} = {default}" for option, default in each.options.items()),
        )
        for name, found in registry.plugins.items()
        for each in found
    ]
    header = ["name", "kind", "pipelines", "origin", "options"]
    show_table("Plugins", header, sorted(rows, key=lambda row: (row[1], row[0])))
    presets = [(pipeline, ", ".join(sorted(named))) for pipeline, named in registry.presets.items()]
    show_table("Presets", ["pipeline", "presets"], sorted(presets))
    for distribution, why in registry.broken.items():
        say(f"Error: {distribution} failed to load: {why}", err=True)
    for name, distributions in registry.clashes.items():
        say(f"Error: {' and '.join(distributions)} both have a plugin named {name!r}", err=True)
    raise typer.Exit(bool(registry.broken or registry.clashes))
