"""A pipeline as a bundle holds it, before any plugin is built."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


class State(dict[str, Any]):
    """One object's stored attributes, by name. An inner object's are a `State` too."""

    @classmethod
    def of(cls, owner: Any, names: Iterable[str] | None = None) -> "State":
        """Some attributes of an object, by default those that it lists in `saved`."""
        state = cls()
        for name in owner.saved if names is None else names:
            value = getattr(owner, name)
            state[name] = cls.of(value) if hasattr(value, "saved") else value
        return state


@dataclass
class StoredPipeline:
    """What a migration changes."""

    name: str
    config: dict[str, Any]
    # By scorer, the features that the ensembler learned from, in order. None is "as they are now".
    features: dict[str, list[str] | None]
    task: State
    plugins: dict[str, State]  # by the name that the config gives each

    def labels(self, plugin: str) -> list[str]:
        """The names under which the config uses a plugin."""
        options = self.config["options"]
        return [label for label in self.plugins if options[label]["plugin"] == plugin]
