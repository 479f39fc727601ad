"""What a plugin can reach, and how the plugins of one pipeline are built and shared."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from recsys.catalog.lock import ReadWriteLock
from recsys.catalog.products import Catalog
from recsys.catalog.stock import Stock
from recsys.engine.config import validated
from recsys.engine.kinds import Plugin, Scorer
from recsys.engine.registry import LABEL, Registered, Registry
from recsys.engine.settings import PipelineSettings
from recsys.errors import ConfigError, PluginError, RecsysError, choices

Kind = TypeVar("Kind", bound=Plugin)


@dataclass
class Context:
    """One pipeline's surroundings."""

    pipeline: str
    settings: PipelineSettings
    catalog: Catalog
    stock: Stock
    lock: ReadWriteLock
    registry: Registry
    tasks: Mapping[str, Any]  # the pipelines trained before this one: selection comes first
    feature_names: tuple[str, ...] = ()  # set before the ensembler is built
    plugins: dict[str, Plugin] = field(default_factory=dict)
    origins: dict[str, Registered] = field(default_factory=dict)

    def plugin(self, label: str, kind: type[Kind] | Any) -> Kind:
        """The plugin that the config calls `label`, built on first use and then shared.

        A label is a plugin's name, or any name whose options say `plugin = "NAME"`.
        """
        where = f"{self.pipeline}.options.{label}"
        given = dict(self.settings.options.get(label, {}))
        origin = self.registry.find(str(given.pop("plugin", label)), kind, self.pipeline)
        if label not in self.plugins:
            if label in self.origins:
                raise ConfigError(f"{where}: the plugin depends on itself")
            if not re.fullmatch(LABEL, label):
                raise ConfigError(f"{where}: a name may have only letters, digits, - and _")
            self.origins[label] = origin
            options = validated(origin.factory.Options, given, where)
            whose = f"plugin {label!r} of {origin.distribution}"
            try:
                self.plugins[label] = built = origin.factory(label, options, self)
            except RecsysError:
                raise
            except Exception as error:
                raise PluginError(f"{whose} raised {type(error).__name__} in setup") from error
            if isinstance(built, Scorer) and not hasattr(built, "features"):
                raise PluginError(f"{whose} is a scorer, and must name its `features`")
        return cast(Kind, self.plugins[label])

    def check_names(self) -> None:
        """Refuse settings for a plugin that does not exist, which would be ignored."""
        known = self.plugins.keys() | self.registry.plugins.keys()
        known |= {label for label, given in self.settings.options.items() if "plugin" in given}
        for setting in ("options", "shares", "optional"):
            for label in getattr(self.settings, setting):
                if label not in known:
                    problem = f"no plugin is named {label!r}. {choices(label, self.plugins)}"
                    raise ConfigError(f"{self.pipeline}.{setting}: {problem}")
