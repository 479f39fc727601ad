"""File names and bytes: which format a path names, and its text."""

import gzip
import io
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from recsys.errors import choices
from recsys.tables.problems import Unreadable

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
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_SAMPLE_BYTES = 1 << 18


@dataclass(frozen=True, slots=True)
class TableFile:
    path: Path
    format: str
    gzipped: bool

    @classmethod
    def named(cls, path: Path) -> "TableFile":
        name = path.name.lower()
        extension = Path(name.removesuffix(".gz")).suffix
        if extension not in _FORMATS:
            cause = (
                f"the extension {extension!r} is unknown" if extension else "it has no extension"
            )
            raise Unreadable(f"{cause}. {choices(extension, _FORMATS)} Add .gz for gzip.")
        return cls(path, _FORMATS[extension], name.endswith(".gz"))

    def open_bytes(self) -> IO[bytes]:
        return cast(IO[bytes], gzip.open(self.path)) if self.gzipped else self.path.open("rb")

    def encoding(self) -> str:
        from charset_normalizer import from_bytes

        match = from_bytes(self._sample(), cp_isolation=_ENCODINGS, threshold=10).best()
        if match is None:
            raise Unreadable("it is not text in a known encoding. Save it as UTF-8.")
        return match.encoding

    def open_text(self, encoding: str) -> IO[str]:
        """Line ends are left as they are, because a quoted cell may hold them."""
        return io.TextIOWrapper(self.open_bytes(), encoding=encoding, newline="")

    def _sample(self) -> bytes:
        """The first stretch of whole lines that says anything about the encoding."""
        with self.open_bytes() as file:
            while block := file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES):
                if not block.isascii():
                    return block + b"\n" * (len(block) % 2)  # UTF-16 comes in pairs of bytes
        return b""
