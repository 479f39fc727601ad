"""Everything that a bundle holds, read into memory and brought up to date."""

import hashlib
import logging
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from recsys.bundle import format_1, state
from recsys.bundle.manifest import FORMAT_VERSION, Manifest
from recsys.engine.registry import Registry
from recsys.engine.stored import State, StoredPipeline
from recsys.errors import BundleError

_log = logging.getLogger(__name__)


@dataclass
class Contents:
    """A bundle of any format, as if it were of the latest."""

    manifest: Manifest
    states: dict[str, State]  # by place, such as `catalog` or `matching/plugins/lexical`
    rebuild: bool  # the derived layer is absent, or other code made it

    @classmethod
    def read(cls, folder: Path, registry: Registry) -> "Contents":
        """Check that the bundle is whole and that its plugins are installed, then read it."""
        manifest = Manifest.read(folder)
        for name, origin in manifest.plugins.items():
            if name not in registry.plugins:
                needed = f"the plugin {name!r} of {origin['distribution']} {origin['version']}"
                problem = f"{folder} needs {needed.strip()}. Install it."
                raise BundleError(problem + registry.failures())
        rebuild = manifest.derived_by != code_digest(manifest, registry)
        if rebuild:
            _log.info("%s is from another release: rebuilding its indexes", folder)
        layers = [layer for layer in state.LAYERS if not (rebuild and layer == "derived")]
        if manifest.format_version == 1:
            states = format_1.read(folder, manifest)
        else:
            places = {_place(name) for name in manifest.files}
            states = {place: state.read(folder, place, layers) for place in places}
        if Manifest.id_at(folder) != manifest.bundle_id:
            raise BundleError(f"{folder} was replaced while it was being read. Try again.")
        contents = cls(manifest, states, rebuild)
        contents._migrate_plugins(registry)
        return contents

    def _migrate_plugins(self, registry: Registry) -> None:
        manifest = self.manifest
        for name in manifest.config if manifest.format_version < FORMAT_VERSION else ():
            config, start = manifest.config[name], f"{name}/plugins/"
            plugins = {
                place.removeprefix(start): own
                for place, own in self.states.items()
                if place.startswith(start)
            }
            task = self.states[f"{name}/task"]
            stored = StoredPipeline(name, config, manifest.features[name], task, plugins)
            for version in range(manifest.format_version, FORMAT_VERSION):
                for migrations in registry.migrations:
                    if version in migrations:
                        migrations[version](stored)
            self.states |= {start + label: own for label, own in plugins.items()}
        manifest.format_version = FORMAT_VERSION


def code_digest(manifest: Manifest, registry: Registry) -> str:
    """A digest of the code and vocabularies that make a bundle's derived layer."""
    factories = [each.factory for name in manifest.plugins for each in registry.plugins[name]]
    modules = {__name__, *(factory.__module__ for factory in factories if factory.derived)}
    packages = sorted({module.partition(".")[0] for module in modules})
    return hashlib.sha256(b"".join(map(_package_digest, packages))).hexdigest()[:16]


@cache
def _package_digest(name: str) -> bytes:
    module, digest = sys.modules.get(name), hashlib.sha256()
    files = [path for root in getattr(module, "__path__", ()) for path in Path(root).rglob("*")]
    for path in sorted(files) or [Path(getattr(module, "__file__", None) or "")]:
        if path.suffix in (".py", ".toml") and path.is_file():
            digest.update(path.read_bytes())
    return digest.digest()


def _place(file: str) -> str:
    """Whose state a file is part of: its path without the layer and its own name."""
    return file.partition("/")[2].rpartition("/")[0]
