"""The command that lists what is installed."""

import inspect
from typing import TYPE_CHECKING, Annotated

import typer

from recsys.cli.display import say, show_table
from recsys.errors import ConfigError, choices

if TYPE_CHECKING:
    from recsys.engine.registry import Registry


def plugins(
    name: Annotated[str | None, typer.Argument(help="Describe only this plugin.")] = None,
) -> None:
    """List the installed plugins and presets. Exits 1 if one is broken or two share a name.

    \b
    Examples:
      recsys plugins
      recsys plugins lexical
    """
    from recsys.engine.registry import Registry

    registry = Registry()
    if name is None:
        _show_plugins(registry, list(registry.plugins))
        presets = [(*preset, origin) for preset, origin in registry.preset_origins.items()]
        show_table("Presets", ["pipeline", "name", "origin"], sorted(presets))
    elif name in registry.plugins:
        _show_plugins(registry, [name])
        for each in registry.plugins[name]:
            say(inspect.cleandoc(each.factory.__doc__ or ""))
    else:
        problem = f"no plugin is named {name!r}. {choices(name, registry.plugins)}"
        raise ConfigError(problem + registry.failures())
    for distribution, why in registry.broken.items():
        say(f"Error: {distribution} failed to load: {why}", err=True)
    for clash, distributions in registry.clashes.items():
        say(f"Error: {' and '.join(distributions)} both have a plugin named {clash!r}", err=True)
    raise typer.Exit(bool(registry.broken or registry.clashes))


def _show_plugins(registry: "Registry", names: list[str]) -> None:
    rows = [
        (
            name,
            ", ".join(each.kinds),
            "\n".join(each.factory.pipelines),
            f"{each.distribution} {each.version}",
            "\n".join(f"{option} = {default}" for option, default in each.options.items()),
        )
        for name in names
        for each in registry.plugins[name]
    ]
    header = ["name", "kind", "pipelines", "origin", "options"]
    show_table("Plugins", header, sorted(rows, key=lambda row: (row[1], row[0])))
