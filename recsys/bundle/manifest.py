"""What a bundle says about itself, and the check that its files are whole."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from recsys.errors import BundleError

FORMAT_VERSION = 2
MANIFEST = "manifest.json"


@dataclass
class Manifest:
    """A bundle's `manifest.json`."""

    config: dict[str, dict[str, Any]]  # the full settings of each trained pipeline
    format_version: int = FORMAT_VERSION
    recsys_version: str = field(default_factory=lambda: version("recsys-sidecar"))
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat())
    plugins: dict[str, dict[str, str]] = field(default_factory=dict)  # distribution and version
    # By pipeline, then by scorer: the features that the ensembler learned from, in order.
    features: dict[str, dict[str, list[str] | None]] = field(default_factory=dict)
    derived_by: str = ""  # see `code_digest`
    validation: dict[str, dict[str, float]] = field(default_factory=dict)  # by pipeline
    notes: list[str] = field(default_factory=list)  # what the user should know about the training
    # By writer, then by table: the first and last number of each run of events that training saw.
    journal_positions: dict[str, dict[str, list[list[int]]]] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # SHA-256, by path
    bundle_id: str = ""  # a digest of all the above

    def write(self, folder: Path) -> None:
        """Record the files that are in the folder, and seal it."""
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        names = [path.relative_to(folder).as_posix() for path in paths]
        self.files = dict(zip(names, _checksums(paths), strict=True))
        self.bundle_id = _digest(asdict(self))
        (folder / MANIFEST).write_text(json.dumps(asdict(self), indent=1), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """The manifest of a bundle whose every file is as it was written."""
        if not (folder / MANIFEST).is_file():
            problem = f"it has no {MANIFEST}" if folder.is_dir() else "there is no such folder"
            raise BundleError(f"{folder} is not a bundle: {problem}. `recsys train` makes one.")
        try:
            fields = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
            if fields["format_version"] > FORMAT_VERSION:
                newer = f"has format {fields['format_version']}, from a newer release"
                raise BundleError(f"{folder} {newer}. This one reads up to {FORMAT_VERSION}.")
            manifest = cls(**fields)
        except (ValueError, TypeError, KeyError):
            raise BundleError(f"{folder} is damaged: {MANIFEST} cannot be read") from None
        if manifest.bundle_id != _digest(fields):
            raise BundleError(f"{folder} is damaged: {MANIFEST} was changed after training")
        for name in manifest.files:
            if not (folder / name).is_file():
                raise BundleError(f"{folder} is damaged: {name} is missing")
        found = _checksums([folder / name for name in manifest.files])
        for (name, expected), checksum in zip(manifest.files.items(), found, strict=True):
            if checksum != expected:
                raise BundleError(f"{folder} is damaged: {name} does not match its checksum")
        return manifest

    @staticmethod
    def id_at(folder: Path) -> str:
        """The id of the bundle that is in a folder now, unchecked."""
        return json.loads((folder / MANIFEST).read_text(encoding="utf-8"))["bundle_id"]


def _digest(fields: dict[str, Any]) -> str:
    text = json.dumps(fields | {"bundle_id": ""}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _checksums(paths: list[Path]) -> list[str]:
    def checksum(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(checksum, paths))
