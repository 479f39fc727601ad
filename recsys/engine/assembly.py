"""Building the plugins of one pipeline from its settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

from recsys.engine.config import PIPELINES, validated
from recsys.engine.context import Context, Kind
from recsys.engine.kinds import Plugin, Scorer
from recsys.engine.registry import LABEL, Registered, Registry
from recsys.errors import ConfigError, PluginError, RecsysError, choices


@dataclass(kw_only=True)
class Assembly(Context):
    """The context, with what only the engine reads."""

    registry: Registry
    tasks: Mapping[str, Any]  # the pipelines trained before this one
    # By scorer, the features that the ensembler learned from. None stands for those it has now.
    learned_features: Mapping[str, list[str] | None] = field(default_factory=dict)
    plugins: dict[str, Plugin] = field(default_factory=dict)
    origins: dict[str, Registered] = field(default_factory=dict)

    def plugin(self, label: str, kind: type[Kind] | Any) -> Kind:
        """See `Context.plugin`."""
        where = f"{self.pipeline}.options.{label}"
        given = dict(self.settings.options.get(label, {}))
        name = str(given.pop("plugin", label))
        origin = self.registry.find(name, cast(type[Plugin], kind), self.pipeline)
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

    def task(self, pipeline: str) -> Any:
        """See `Context.task`."""
        earlier = PIPELINES[: PIPELINES.index(self.pipeline)]
        if pipeline not in earlier:
            problem = f"a plugin cannot read the pipeline {pipeline!r}"
            raise ConfigError(f"{self.pipeline}.options: {problem}. {choices(pipeline, earlier)}")
        return self.tasks.get(pipeline)

    def check_names(self) -> None:
        """Refuse settings for a plugin that does not exist, which would be ignored."""
        known = self.plugins.keys() | self.registry.plugins.keys()
        known |= {label for label, given in self.settings.options.items() if "plugin" in given}
        for setting in ("options", "shares", "optional", "baselines"):
            for label in getattr(self.settings, setting):
                if label not in known:
                    problem = f"no plugin is named {label!r}. {choices(label, self.plugins)}"
                    raise ConfigError(f"{self.pipeline}.{setting}: {problem}")
