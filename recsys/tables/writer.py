"""Writes a table batch by batch. The file appears under its name only once it is whole."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import TracebackType

import polars as pl
from polars.datatypes import DataTypeClass

from recsys.errors import TableError
from recsys.tables.files import TableFile
from recsys.tables.problems import Unreadable, cause_of
from recsys.tables.sinks import Sink, open_sink


class TableWriter:
    """Use in a `with` block. If the block fails, an earlier file at `path` stays as it was."""

    def __init__(
        self,
        path: str | Path,
        schema: Mapping[str, pl.DataType | DataTypeClass],
        mode: int | None = None,
    ) -> None:
        """`mode` gives the file's permissions, which are otherwise those of the one it replaces."""
        self._mode = mode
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
        with self._naming_failures(), ExitStack() as resources:
            scratch = tempfile.TemporaryDirectory(prefix=".unfinished-", dir=self._target.parent)
            self._draft = Path(resources.enter_context(scratch)) / "draft"
            self._sink = open_sink(self._file, self._draft, self._schema)
            resources.callback(self._sink.abandon)
            self._resources = resources.pop_all()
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
            self._sink.write(pl.DataFrame(columns))

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        sink, self._sink = self._sink, None
        with self._naming_failures(), self._resources:
            if error is None and sink is not None:
                sink.finish()
                self._put_in_place()

    def _put_in_place(self) -> None:
        with self._draft.open("rb+") as draft:
            os.fsync(draft.fileno())
        if self._mode is not None:
            self._draft.chmod(self._mode)
        elif self._target.exists():
            self._draft.chmod(self._target.stat().st_mode)  # a private file stays private
        self._draft.replace(self._target)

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
    if file.format == "xml":
        raise Unreadable("XML is only read. Choose .csv, .tsv, .jsonl, .parquet or .xlsx.")
    if file.gzipped and file.format in ("parquet", "xlsx"):
        raise Unreadable(f"{file.format} is already compressed. Leave out .gz.")
    if not target.parent.is_dir():
        raise Unreadable(f"the folder {target.parent} does not exist.")
    if target.exists() and not target.is_file():
        raise Unreadable("it is a folder or a device, not a file.")
