"""Where segments and published bundles are kept: a folder, or a bucket of S3."""

import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from io import BytesIO
from pathlib import Path
from typing import IO

from recsys.bundle.folder import flush
from recsys.errors import ArchiveError, StoreError

EVENTS = "events"


class Store(ABC):
    """Files by name. Each appears whole or not at all. A failure is a `StoreError`."""

    url: str

    def __str__(self) -> str:
        return self.url

    def create(self) -> None:  # noqa: B027
        """Make it ready for its first file."""

    @abstractmethod
    def names(self, folder: str, after: str = "") -> list[str]:
        """The files at any depth of a folder whose names sort after `after`, in order."""

    @abstractmethod
    def download(self, name: str, into: IO[bytes]) -> bool:
        """Copy a file out. False if there is none of that name."""

    @abstractmethod
    def upload(self, name: str, content: IO[bytes]) -> None:
        """Add or replace a file. It is safe from a crash when this returns."""

    def read(self, name: str) -> bytes | None:
        """A small file, or None if there is none of that name."""
        content = BytesIO()
        return content.getvalue() if self.download(name, content) else None

    def write(self, name: str, content: bytes) -> None:
        """Add or replace a small file."""
        self.upload(name, BytesIO(content))


class Folder(Store):
    """A folder that only its owner can read, on a local disk or a shared one."""

    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.url = str(self.root)

    def exists(self) -> bool:
        """False too for the empty mount point of a share that is down."""
        return (self.root / EVENTS).is_dir()

    def create(self) -> None:
        """Make the folder if it is missing."""
        with self._failures():
            self.root.parent.mkdir(parents=True, exist_ok=True)
            _make_folder(self.root)
            _make_folder(self.root / EVENTS)

    def names(self, folder: str, after: str = "") -> list[str]:
        """The files at any depth of a folder whose names sort after `after`, in order."""
        with self._reached():
            return sorted(self._walk(folder, after))

    def download(self, name: str, into: IO[bytes]) -> bool:
        """Copy a file out. False if there is none of that name."""
        with self._reached():
            if not (self.root / name).is_file():
                return False
            with (self.root / name).open("rb") as file:
                shutil.copyfileobj(file, into)
            return True

    def upload(self, name: str, content: IO[bytes]) -> None:
        """Add or replace a file. It is safe from a crash when this returns."""
        target = self.root / name
        with self._reached():
            _make_folder(target.parent)
            descriptor, draft = tempfile.mkstemp(prefix=".unfinished-", dir=target.parent)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    shutil.copyfileobj(content, file)
                _hand_over(Path(draft))
                flush(Path(draft))
                Path(draft).replace(target)
            finally:
                Path(draft).unlink(missing_ok=True)
            flush(target.parent)

    def delete(self, name: str) -> None:
        """Remove a file that has been copied elsewhere."""
        with self._reached():
            (self.root / name).unlink(missing_ok=True)

    def _walk(self, folder: str, after: str) -> Iterator[str]:
        with os.scandir(self.root / folder) as entries:
            for entry in entries:
                name = f"{folder}/{entry.name}"
                if entry.is_dir():
                    if name >= after[: len(name)]:
                        yield from self._walk(name, after)
                elif name > after:
                    yield name

    @contextmanager
    def _reached(self) -> Iterator[None]:
        with self._failures():
            if not self.exists():
                problem = f"it has no folder {EVENTS!r}. Is the name right, and is it mounted?"
                raise StoreError(f"cannot use the store {self}: {problem}")
            yield

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"cannot use the store {self}: {error.strerror or error}") from None


class Bucket(Store):
    """`s3://BUCKET/PREFIX`, with its endpoint and credentials in the standard AWS variables."""

    def __init__(self, url: str) -> None:
        from obstore.store import S3Store

        self.url = url.rstrip("/")
        with self._failures():
            # Callers try again later, so a store that is down must say so soon.
            self._bucket = S3Store.from_url(
                self.url,
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
                client_options={
                    "allow_http": True,  # for an endpoint that is written so
                    "connect_timeout": "5s",
                    "read_timeout": "20s",
                    "timeout": "1h",
                },
            )

    def names(self, folder: str, after: str = "") -> list[str]:
        """The files at any depth of a folder whose names sort after `after`, in order."""
        with self._failures():
            pages = self._bucket.list(folder, offset=after or None, chunk_size=1000)
            return sorted(found["path"] for page in pages for found in page)

    def download(self, name: str, into: IO[bytes]) -> bool:
        """Copy a file out. False if there is none of that name."""
        with self._failures():
            try:
                found = self._bucket.get(name)
            except FileNotFoundError:
                return False
            for chunk in found:
                into.write(chunk)
            return True

    def upload(self, name: str, content: IO[bytes]) -> None:
        """Add or replace a file. It is safe from a crash when this returns."""
        with self._failures():
            self._bucket.put(name, content, max_concurrency=4)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise StoreError(f"cannot use the store {self}: {cause}") from None


def _make_folder(path: Path) -> None:
    if not path.is_dir():
        path.mkdir(mode=0o700, exist_ok=True)
        _hand_over(path)
        flush(path.parent)


def _hand_over(path: Path) -> None:
    """Give what root makes to its folder's owner, or `sudo` would lock the sidecars out."""
    if os.geteuid() == 0:
        folder = path.parent.stat()
        with suppress(PermissionError):  # a share may take root for nobody
            os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)


def open_store(place: str | Path) -> Store:
    """The store at a path, a `file://` URL or an `s3://` URL. It is not reached yet."""
    scheme, is_url, rest = str(place).partition("://")
    if not is_url or scheme == "file":
        return Folder(Path(rest if is_url else place).expanduser())
    if scheme != "s3":
        raise ArchiveError(f"a store is a folder or s3://BUCKET/PREFIX, not {scheme}://")
    return Bucket(str(place))
