"""File names and bytes: which format a path names, and its text."""

import gzip
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, cast

from recsys.errors import choices
from recsys.tables.problems import Unreadable

MAX_ROW_LENGTH = 10_000_000  # characters
BYTE_ORDER_MARK = "\ufeff"

_FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".txt": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
    ".xml": "xml",
}
# Left to choose among all code pages, a detector often takes a short cp1252 file for another.
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS = [*_UNICODE, "cp1252", "cp1251"]
_SAMPLE_BYTES = 1 << 16


@dataclass(frozen=True, slots=True)
class TableFile:
    """A file, and what its name says of its format."""

    path: Path
    format: str
    gzipped: bool

    @classmethod
    def named(cls, path: Path) -> "TableFile":
        """Read the format from the extension, or refuse one that is unknown."""
        name = path.name.lower()
        extension = Path(name.removesuffix(".gz")).suffix
        if extension not in _FORMATS:
            cause = (
                f"the extension {extension!r} is unknown" if extension else "it has no extension"
            )
            raise Unreadable(f"{cause}. {choices(extension, _FORMATS)} Add .gz for gzip.")
        return cls(path, _FORMATS[extension], name.endswith(".gz"))

    def open_bytes(self) -> IO[bytes]:
        """The content, decompressed if need be."""
        return cast(IO[bytes], gzip.open(self.path)) if self.gzipped else self.path.open("rb")

    def encoding(self) -> str:
        """The text encoding, detected from a sample."""
        import chardet

        sample = self._sample()
        found = chardet.detect(
            sample, include_encodings=_ENCODINGS, no_match_encoding=None, max_bytes=len(sample) + 1
        )
        if found["encoding"] is None:
            raise Unreadable(
                "it is not text in a known encoding. Check its extension, or save it as UTF-8."
            )
        return found["encoding"]

    def open_text(self, encoding: str) -> IO[str]:
        """Line ends are left as they are, because a quoted cell may hold them."""
        return io.TextIOWrapper(self.open_bytes(), encoding=encoding, newline="")

    def _sample(self) -> bytes:
        """The first stretch that is more than ASCII, since ASCII fits nearly every encoding."""
        with self.open_bytes() as file:
            blocks = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(MAX_ROW_LENGTH), b"")
            first = next(blocks, b"")
            return next((block for block in chain([first], blocks) if not block.isascii()), first)


def read_line(text: IO[str]) -> str:
    line = text.readline(MAX_ROW_LENGTH)
    if len(line) == MAX_ROW_LENGTH:
        raise Unreadable(f"a line is longer than {MAX_ROW_LENGTH:,} characters.")
    return line


def read_lines(text: IO[str]) -> Iterator[str]:
    return iter(lambda: read_line(text), "")
