"""Writes a table batch by batch. The file appears under its name only once it is whole."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import polars as pl
from polars.datatypes import DataTypeClass

from recsys.errors import TableError
from recsys.tables.files import TableFile
from recsys.tables.problems import Unreadable, cause_of
from recsys.tables.sinks import Sink, Style, open_sink


class TableWriter:
    """Use in a `with` block. If the block fails, an earlier file at `path` stays as it was."""

    def __init__(
        self,
        path: str | Path,
        schema: Mapping[str, pl.DataType | DataTypeClass],
        mode: int | None = None,
        style: Style | None = None,
    ) -> None:
        """`mode` gives the file's permissions, which are otherwise those of the one it replaces."""
        self._mode, self._style = mode, style
        self._name = os.fspath(path)
        self._schema = pl.Schema(schema)
        target = Path(path).expanduser()
        with self._naming_failures():
            self._file = TableFile.named(target)
            self._target = target.resolve()  # a link keeps pointing at the file
            _check_target(self._file, self._target)
        self._sink: Sink | None = None
        self._resources = ExitStack()

    def __enter__(self) -> "TableWriter":
        with self._naming_failures():
            self._sink = self._resources.enter_context(self._draft())
        return self

    def write(self, frame: pl.DataFrame) -> None:
        """Appends rows. The frame has the schema's columns, in any order."""
        if self._sink is None:
            raise TableError(f"{self._name}: a TableWriter writes only inside its `with` block.")
        if set(frame.columns) != set(self._schema):
            raise TableError(
                f"{self._name}: the columns {frame.columns} are not the table's, "
                f"{self._schema.names()}."
            )
        with self._naming_failures():
            columns = [frame.get_column(name).cast(dtype) for name, dtype in self._schema.items()]
            self._sink(pl.DataFrame(columns))

    def __exit__(self, *failure: Any) -> None:
        self._sink = None
        with self._naming_failures():
            self._resources.__exit__(*failure)

    @contextmanager
    def _draft(self) -> Iterator[Sink]:
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=self._target.parent) as scratch:
            draft = Path(scratch) / "draft"
            with open_sink(self._file, draft, self._schema, self._style) as sink:
                yield sink
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if self._mode is not None:
                draft.chmod(self._mode)
            elif self._target.exists():
                draft.chmod(self._target.stat().st_mode)  # a private file stays private
            draft.replace(self._target)

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except (Unreadable, OSError, pl.exceptions.PolarsError) as error:
            raise TableError(f"{self._name} cannot be written: {cause_of(error)}") from None


def write_table(frame: pl.DataFrame, path: str | Path) -> None:
    """Writes a whole frame, in the format that the extension names."""
    with TableWriter(path, frame.schema) as writer:
        writer.write(frame)


def _check_target(file: TableFile, target: Path) -> None:
    if file.format in ("xml", "json"):
        formats = ".csv, .tsv, .jsonl, .parquet or .xlsx"
        raise Unreadable(f"{file.format.upper()} is only read. Choose {formats}.")
    if file.gzipped and file.format in ("parquet", "xlsx"):
        raise Unreadable(f"{file.format} is already compressed. Leave out .gz.")
    if not target.parent.is_dir():
        raise Unreadable(f"the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise Unreadable("it is a folder or a device, not a file.")
