"""Events as files of training tables, alone or merged into the tables that a bundle came from."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl

from recsys.archive import stamps
from recsys.archive.events import CATALOG_TABLES
from recsys.archive.reading import EventLog
from recsys.archive.tables import MERGES, merged, missing_events
from recsys.errors import TableError
from recsys.tables import TableKind, TableSource, TableWriter, read_table


class Export:
    """Each `earlier` table with the events that it lacks. Other tables hold only events."""

    def __init__(
        self,
        sources: Iterable[str | Path],
        earlier: Mapping[str, TableSource] | None = None,
        columns: Mapping[str, Mapping[str, str]] | None = None,
    ) -> None:
        self.tables: dict[TableKind, pl.DataFrame] = {}  # none of them empty
        self._log, self._earlier = EventLog(sources), earlier or {}
        self.notes = list(self._log.notes)
        self._held = self._log.coverage.only()
        for kind in MERGES:
            base = read_table(self._earlier.get(kind, []), kind, (columns or {}).get(kind))
            self._held |= stamps.coverage_of(base, kind)
            table = merged(self._log, kind, base)
            if len(table):
                self.tables[kind] = table
            self.notes += missing_events(self._log, kind, base)
            if len(table) and kind not in self._earlier and kind in CATALOG_TABLES:
                self.notes.append(
                    f"{kind}: these are only the changed rows. Pass --{kind} for a whole table."
                )

    def write(self, folder: Path, extension: str) -> dict[TableKind, Path]:
        """Write files that only their owner can read, or none if a file would lose something."""
        targets = {kind: folder / f"{kind}.{extension}" for kind in self.tables}
        for kind, target in targets.items():
            if target.exists() and not self._can_replace(kind, target):
                raise TableError(
                    f"{target} holds rows or changes that this export lacks."
                    f" Add to it with --{kind} {target}, or choose another --out."
                )
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise TableError(f"cannot make the folder {folder}: {error.strerror}") from None
        for kind, table in self.tables.items():
            with TableWriter(targets[kind], table.schema, mode=0o600) as writer:
                writer.write(table)
        return targets

    def _can_replace(self, kind: TableKind, target: Path) -> bool:
        """Whether all that a file holds came from what this export has read."""
        source = self._earlier.get(kind)
        if isinstance(source, str | Path) and target.samefile(Path(source).expanduser()):
            return True
        try:
            table = read_table(target, kind)
        except TableError:
            return False
        if not all(self._held.covers(*run) for run in stamps.coverage_of(table, kind)):
            return False
        if source is not None:
            return True
        if kind not in CATALOG_TABLES:
            return bool(stamps.is_stamped(table).all())
        key = [name for name in ("retailer_id", "product_id") if name in table.columns]
        changed = {tuple(map(event.change.get, key)) for event in self._log.of(kind)}
        return changed.issuperset(table.select(key).iter_rows())
