"""Finding the installed plugins. A broken one is an error only for a config that needs it."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

import pluggy

from recsys.engine import hooks
from recsys.engine.config import PIPELINES
from recsys.engine.kinds import KINDS, Plugin
from recsys.engine.settings import Options
from recsys.engine.stored import StoredPipeline
from recsys.errors import ConfigError, choices

LABEL = r"[\w-]+"  # it names a folder of the bundle
_OWN_DISTRIBUTION = "recsys-sidecar"


@dataclass(frozen=True)
class Registered:
    """A plugin class, and where it came from."""

    factory: type[Plugin]
    distribution: str
    version: str

    @property
    def kinds(self) -> list[str]:
        """The names of the kinds that it is of."""
        return [kind for kind, base in KINDS.items() if issubclass(self.factory, base)]

    @property
    def options(self) -> dict[str, str]:
        """Each option's default, as text."""
        defaults = self.factory.Options.model_construct().model_dump(mode="json")
        return {
            name: json.dumps(defaults[name], ensure_ascii=False)
            if name in defaults
            else "(required)"
            for name in self.factory.Options.model_fields
        }


class Registry:
    """The plugins of the `recsys` entry-point group, and of `extra` objects that have hooks."""

    def __init__(self, extra: Iterable[object] = ()) -> None:
        self.plugins: defaultdict[str, list[Registered]] = defaultdict(list)
        self.presets: defaultdict[str, dict[str, Mapping[str, Any]]] = defaultdict(dict)
        self.preset_origins: dict[tuple[str, str], str] = {}  # distribution, by pipeline and name
        self.migrations: list[Mapping[int, Callable[[StoredPipeline], None]]] = []
        self.broken: dict[str, str] = {}  # what went wrong, by distribution
        entries = [
            (entry.dist.name, entry.dist.version, entry) if entry.dist else (entry.name, "", entry)
            for entry in entry_points(group="recsys")
        ]
        # Ours come first, so that another's preset of the same name cannot put them out of use.
        entries.sort(key=lambda each: (each[0] != _OWN_DISTRIBUTION, each[0]))
        for name, version, entry in entries:
            try:
                self._register(entry.load(), name, version)
            except Exception as error:
                self.broken[name] = f"{type(error).__name__}: {error}"
        for holder in extra:
            self._register(holder, getattr(holder, "__name__", type(holder).__name__), "")

    @property
    def clashes(self) -> dict[str, list[str]]:
        """The distributions behind each name that several plugins claim."""
        claimed = {name: found for name, found in self.plugins.items() if len(found) > 1}
        return {name: [each.distribution for each in found] for name, found in claimed.items()}

    def find(self, name: str, base: type[Plugin], pipeline: str) -> Registered:
        """The plugin of this name, which must be a `base` that serves the pipeline."""
        found = self.plugins.get(name, [])
        if len(found) > 1:
            claimants = " and ".join(self.clashes[name])
            raise ConfigError(f"{claimants} both have a plugin named {name!r}. Uninstall one.")
        usable = [
            other
            for other, (first, *_) in self.plugins.items()
            if issubclass(first.factory, base) and pipeline in first.factory.pipelines
        ]
        if name not in usable:
            kind = base.__name__.lower()
            problem = f"{pipeline} has no {kind} named {name!r}. {choices(name, usable)}"
            raise ConfigError(problem + self.failures())
        return found[0]

    def failures(self) -> str:
        """The end of a message about something missing, which a broken distribution may hold."""
        return "".join(f" {name} failed to load ({why})." for name, why in self.broken.items())

    def _register(self, holder: object, distribution: str, version: str) -> None:
        manager = pluggy.PluginManager("recsys")  # one each, so a fault stays with its owner
        manager.add_hookspecs(hooks)
        manager.register(holder)
        manager.check_pending()
        factories = [
            _checked(factory, base)
            for kind, base in KINDS.items()
            for handed in getattr(manager.hook, f"recsys_{kind}s")()
            for factory in handed
        ]
        presets = {
            (pipeline, name): settings
            for handed in manager.hook.recsys_presets()
            for pipeline, named in handed.items()
            for name, settings in named.items()
        }
        for pipeline, name in presets:
            _check_pipelines([pipeline], f"the preset {name!r}")
            if owner := self.preset_origins.get((pipeline, name)):
                raise ConfigError(f"{owner} has a {pipeline} preset named {name!r} already")
        # Nothing is taken in until all of it is known to be sound.
        self.migrations += manager.hook.recsys_migrations()
        for (pipeline, name), settings in presets.items():
            self.presets[pipeline][name] = settings
            self.preset_origins[pipeline, name] = distribution
        for factory in factories:
            if all(known.factory is not factory for known in self.plugins[factory.name]):
                self.plugins[factory.name].append(Registered(factory, distribution, version))


def _checked(factory: Any, base: type[Plugin]) -> type[Plugin]:
    if not (isinstance(factory, type) and issubclass(factory, base)):
        raise ConfigError(f"{factory!r} is not a subclass of {base.__name__}")
    title = factory.__name__
    if not re.fullmatch(LABEL, getattr(factory, "name", "")):
        raise ConfigError(f"{title} needs a `name` of letters, digits, - and _")
    if factory.__abstractmethods__:
        raise ConfigError(f"{title} lacks the method `{min(factory.__abstractmethods__)}`")
    if not issubclass(factory.Options, Options):
        raise ConfigError(f"{title}.Options is not a subclass of recsys.api.Options")
    for attribute in ("pipelines", "saved", "features"):
        if isinstance(getattr(factory, attribute, None), str):
            raise ConfigError(f"{title}.{attribute} must be a tuple of names. Is a comma missing?")
    _check_pipelines(factory.pipelines, title)
    return factory


def _check_pipelines(names: Iterable[str], whose: str) -> None:
    for name in set(names) - set(PIPELINES):
        raise ConfigError(f"{whose}: no pipeline is named {name!r}. {choices(name, PIPELINES)}")
