"""A pipeline's settings are a preset with the user's overrides on top."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from recsys.errors import ConfigError, choices

PIPELINES = ("selection", "replacement", "matching")  # in the order of training
_SECTIONS = (*PIPELINES, "facts")
INHERITED = "..."  # in a list, stands for the preset's own entries

ConfigSource = str | Path | Mapping[str, Any] | None
Presets = Mapping[str, Mapping[str, Mapping[str, Any]]]
Settings = TypeVar("Settings", bound=BaseModel)


def resolve(
    config: ConfigSource, chosen: Sequence[str], presets: Presets, pipelines: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """The settings of some pipelines. A chosen preset applies to those that have one so named."""
    overrides = read_config(config)
    for section, given in overrides.items():
        if section not in _SECTIONS:
            raise ConfigError(f"no pipeline is named {section!r}. {choices(section, _SECTIONS)}")
        if not isinstance(given, Mapping):
            raise ConfigError(f"{section} must be a table, as in [{section}]")
    names = {name for pipeline in PIPELINES for name in presets[pipeline]}
    for name in chosen:
        if name not in names:
            raise ConfigError(f"no preset is named {name!r}. {choices(name, names)}")
    resolved = {}
    for pipeline in pipelines:
        given, own = dict(overrides.get(pipeline, {})), presets[pipeline]
        name = str(given.pop("preset", "default"))
        name = next((each for each in reversed(chosen) if each in own), name)
        if name not in own:
            raise ConfigError(f"{pipeline} has no preset named {name!r}. {choices(name, own)}")
        resolved[pipeline] = _merged(own[name], given)
    return resolved


def validated(model: type[Settings], given: Mapping[str, Any], where: str) -> Settings:
    """Settings from a table, or an error that names the wrong one."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        path = ".".join(map(str, first["loc"]))
        problem = first["msg"]
        if first["type"] == "extra_forbidden" and len(first["loc"]) == 1:
            problem = f"there is no such setting. {choices(path, model.model_fields)}"
        raise ConfigError(f"{where}.{path}: {problem}") from None


def read_config(config: ConfigSource) -> Mapping[str, Any]:
    """A config's tables, as the user gave them."""
    if config is None or isinstance(config, Mapping):
        return config or {}
    try:
        return tomllib.loads(Path(config).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot read {config}: {error.strerror}") from None
    except ValueError as error:
        raise ConfigError(f"{config} is not valid UTF-8 TOML: {error}") from None


def _merged(preset: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(preset)
    for key, value in overrides.items():
        inherited = preset.get(key)
        if isinstance(value, Mapping) and isinstance(inherited, Mapping):
            value = _merged(inherited, value)
        elif isinstance(value, list) and INHERITED in value:
            at = value.index(INHERITED)
            value = [*value[:at], *(inherited or []), *value[at + 1 :]]
        merged[key] = value
    return merged
