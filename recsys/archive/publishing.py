"""Bundles in a store: each packed under its id, and one file that names the one to serve."""

import json
import re
import shutil
import tarfile
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from recsys.archive.stores import Store
from recsys.bundle.manifest import MANIFEST, Manifest
from recsys.errors import ArchiveError, BundleError, StoreError

_POINTER = "published.json"


class Publication(NamedTuple):
    """Publishing a bundle again makes a new one."""

    bundle_id: str
    time: str


def publish(bundle: Path, store: Store) -> str:
    """Have every sidecar that watches the store serve a bundle. Returns its id."""
    folder = bundle.resolve()
    manifest = Manifest.read(folder)
    store.create()
    try:
        with tempfile.TemporaryFile() as packed:
            with tarfile.open(fileobj=packed, mode="w", dereference=True) as tar:
                for name in (MANIFEST, *manifest.files):
                    tar.add(folder / name, name)
            if Manifest.id_at(folder) != manifest.bundle_id:
                raise BundleError(f"{bundle} was replaced while it was being read. Try again.")
            packed.seek(0)
            store.upload(_packed(manifest.bundle_id), packed)
    except OSError as error:
        raise BundleError(f"cannot pack {bundle}: {error.strerror}") from None
    publication = Publication(manifest.bundle_id, datetime.now(UTC).isoformat())
    store.write(_POINTER, json.dumps(publication._asdict()).encode())
    return manifest.bundle_id


def published(store: Store) -> Publication | None:
    """The latest publication, if there has been one."""
    if (content := store.read(_POINTER)) is None:
        return None
    try:
        fields = json.loads(content)
        if re.fullmatch("[0-9a-f]+", fields["bundle_id"]):
            return Publication(fields["bundle_id"], fields["time"])
    except (ValueError, TypeError, KeyError):
        pass
    raise ArchiveError(f"{store}/{_POINTER} is damaged. Publish a bundle again.")


def fetch_bundle(store: Store, bundle_id: str, target: Path) -> None:
    """Unpack a published bundle into a folder, in place of what it holds. Loading verifies it."""
    place = f"{store}/{_packed(bundle_id)}"
    try:
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir(mode=0o700, parents=True)
        with tempfile.TemporaryFile(dir=target) as packed:
            if not store.download(_packed(bundle_id), packed):
                raise StoreError(f"{place} is missing. Publish the bundle again.")
            packed.seek(0)
            with tarfile.open(fileobj=packed, mode="r:") as tar:
                tar.extractall(target, filter="data")
    except tarfile.TarError:
        raise BundleError(f"{place} is damaged. Publish the bundle again.") from None
    except OSError as error:
        raise StoreError(f"cannot unpack {place} into {target}: {error.strerror}") from None


def _packed(bundle_id: str) -> str:
    return f"bundles/{bundle_id}.tar"
