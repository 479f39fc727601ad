"""Many files in, and a folder of Parquet files out."""

import glob
import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from recsys.errors import TableError

_NOT_DATA = (".", "_")  # as Spark and Hadoop name their markers and drafts


def input_files(source: Path) -> list[Path]:
    """The files of a path or a glob, by name. A folder stands for everything under it."""
    source = source.expanduser()
    named = [source] if source.exists() else glob.glob(str(source), recursive=True)  # noqa: PTH207
    files = sorted({file.absolute() for path in named for file in _files_under(Path(path))})
    if not files:
        raise TableError(f"{source}: there are no such files.")
    return files


def _files_under(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for entry in path.iterdir():
        if not entry.name.startswith(_NOT_DATA):
            yield from _files_under(entry)


class Parts:
    """The files of an output that is being written."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._schemas: dict[Path, pl.Schema] = {}

    def write(self, name: str, parquet: bytes) -> None:
        """Add one batch of answers as the next part."""
        path = self._folder / f"part-{name}.parquet"
        _write_durably(path, parquet)
        self._schemas[path] = pl.Schema(pl.read_parquet_schema(parquet))

    def finish(self) -> None:
        """Give every part the same columns, which inputs need not have had."""
        schemas = dict(sorted(self._schemas.items()))
        columns = {name: dtype for schema in schemas.values() for name, dtype in schema.items()}
        whole = pl.Schema(columns)
        for path in (path for path, schema in schemas.items() if schema != whole):
            widened = pl.concat(
                [whole.to_frame(), pl.read_parquet(path, glob=False)], how="diagonal"
            )
            _write_durably(path, as_parquet(widened))
        _write_durably(self._folder / "_SUCCESS", b"")


@contextmanager
def output_folder(target: Path) -> Iterator[Parts]:
    """Parts that appear under the target's name all at once, if the block succeeds."""
    folder = target.expanduser().resolve()
    draft = folder.with_name(f".{folder.name}.{secrets.token_hex(4)}.unfinished")
    with _naming_failures(target):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise TableError(f"{target} exists already. With --ray, --out names a new folder.")
        draft.mkdir()
    try:
        parts = Parts(draft)
        yield parts
        parts.finish()
        with _naming_failures(target):
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def as_parquet(frame: pl.DataFrame) -> bytes:
    content = io.BytesIO()
    frame.write_parquet(content)
    return content.getvalue()


def _write_durably(path: Path, content: bytes) -> None:
    with _naming_failures(path), path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TableError(f"{path} cannot be written: {error.strerror}.") from None
