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

_FORMATS = {"." + name: name for name in ("csv", "tsv", "jsonl", "json", "parquet", "xlsx", "xml")}
_FORMATS |= {".txt": "tsv", ".ndjson": "jsonl"}
_SAMPLE_BYTES = 1 << 16


@dataclass(slots=True)
class TableFile:
    """A file, and what its name says of its format."""

    path: Path
    format: str
    gzipped: bool
    encoding: str | None = None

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

    def open_text(self) -> IO[str]:
        """Line ends are left as they are, because a quoted cell may hold them."""
        return io.TextIOWrapper(self.open_bytes(), encoding=self.encoding, newline="")

    def detect_encoding(self) -> str:
        """The likeliest of all encodings. Where the bytes hardly tell, it is Windows-1252."""
        import chardet

        sample = self._sample()
        guesses = chardet.detect_all(
            sample, True, prefer_superset=True, compat_names=False, no_match_encoding=None
        )
        best = guesses[0]
        if best["encoding"] is None:
            raise Unreadable("it is not text. Check its extension, or give its --encoding.")
        western = max((g["confidence"] for g in guesses if g["encoding"] == "cp1252"), default=0)
        share = 0.9  # of the best guess's confidence, with which Windows-1252 wins
        if len({byte for byte in sample if byte > 127}) <= 2:
            share = 0 if best["encoding"].startswith("cp8") else 0.45  # DOS's pages are rare today
        if western > share * best["confidence"]:
            return "ascii" if sample.isascii() else "cp1252"
        return best["encoding"]

    def _sample(self) -> bytes:
        """The first line, which may declare the encoding, and some that are more than ASCII."""
        with self.open_bytes() as file:
            blocks = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(MAX_ROW_LENGTH), b"")
            first = next(blocks, b"")
            block = next((block for block in chain([first], blocks) if not block.isascii()), first)
        if b"\0" in block:  # UTF-16 or UTF-32, whose lines do not end in one byte
            return block
        lines = [line for line in block.splitlines() if not line.isascii()]
        return b"\n".join(dict.fromkeys([*first.splitlines()[:1], *lines, b""]))


def read_lines(text: IO[str]) -> Iterator[str]:
    """Without the byte order marks that files, also joined ones, start with."""
    while line := text.readline(MAX_ROW_LENGTH):
        if len(line) == MAX_ROW_LENGTH:
            raise Unreadable(f"a line is longer than {MAX_ROW_LENGTH:,} characters.")
        yield line.lstrip("\ufeff") or "\n"
