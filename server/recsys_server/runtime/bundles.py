"""Where the bundle to serve comes from: the store's latest publication, or else a path."""

import shutil
from pathlib import Path

from recsys.archive.publishing import Publication, fetch_bundle, published
from recsys.archive.stores import Store
from recsys.errors import StoreError
from recsys_server.errors import StartError


class Bundles:
    """The state keeps a copy of the published bundle, to start from while the store is down."""

    def __init__(self, path: Path | None, store: Store | None, state: Path) -> None:
        self._path, self._store = path, store
        self._copies = state.absolute() / "bundles"
        self._current = self._copies / "current"  # a link to the copy that was served last
        self._fetched: Publication | None = None

    def latest(self) -> Path:
        """The folder to load now. Raises a `StoreError` if the store is down."""
        if self._store is None or (publication := published(self._store)) is None:
            return self._given()
        folder = self._copies / publication.bundle_id
        known, self._fetched = self._fetched, publication
        try:
            if not self._is_current(folder):
                fetch_bundle(self._store, publication.bundle_id, folder)
        except StoreError:
            self._fetched = known  # worth trying again, which a bad bundle is not
            raise
        return folder

    def at_hand(self) -> Path:
        """The folder to load without the store."""
        return self._current.resolve() if self._store and self._current.exists() else self._given()

    def is_outdated(self, bundle_id: str) -> bool:
        """Whether another bundle has been published, and not been tried."""
        publication = published(self._store) if self._store else None
        if publication is None or publication == self._fetched:
            return False
        return publication.bundle_id != bundle_id or not self._current.exists()

    def keep(self, folder: Path) -> None:
        """Note that a folder is being served, and remove the copies of other bundles."""
        if not self._copies.is_dir():
            return
        is_copy = folder.resolve().parent == self._copies.resolve()
        if is_copy and not self._is_current(folder):
            link = self._copies / "next"
            link.unlink(missing_ok=True)
            link.symlink_to(folder.name)
            link.replace(self._current)
        for other in self._copies.iterdir():
            if not other.is_symlink() and not (is_copy and other.name == folder.name):
                shutil.rmtree(other, ignore_errors=True)

    def discard(self, folder: Path) -> None:
        """Give up a copy that did not load, so that it is fetched anew."""
        if self._is_current(folder):
            self._current.unlink()
            self._fetched = None

    def _is_current(self, folder: Path) -> bool:
        return self._current.exists() and self._current.resolve() == folder.resolve()

    def _given(self) -> Path:
        if self._path is None:
            raise StartError(f"{self._store} gave no bundle. Publish one, or name one to serve.")
        return self._path.resolve()  # a link may be moved to another bundle meanwhile
