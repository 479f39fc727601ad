"""Bringing a freshly loaded model up to date."""

from collections.abc import Iterable, Iterator

from recsys.changes import Change, UpsertProduct
from recsys.model import Model
from recsys_server.journal.entries import TRAINED_FROM
from recsys_server.journal.store import Snapshot

# Products come first and deletions last, so that the rest find the products that they name.
_ORDER = (
    ("product",),
    ("stock",),
    ("set",),
    ("impression",),
    ("confirmation", "rejection"),
    ("deletion",),
)
_BATCH = 5_000
_BATCH_COLUMNS = 200  # products with attributes of their own would make one huge, empty table


def replay(journal: Snapshot, model: Model) -> None:
    """Apply every change that the model's bundle was not trained on."""
    positions = model.manifest.journal_positions.get(journal.id, {})
    trained = {
        kind: positions.get(table, 0) for table, kinds in TRAINED_FROM.items() for kind in kinds
    }
    for kinds in _ORDER:
        found = journal.changes({kind: trained.get(kind, 0) for kind in kinds})
        for batch in _batches(change for _, change in found):
            model.apply(batch, check=False)


def _batches(changes: Iterable[Change]) -> Iterator[list[Change]]:
    batch: list[Change] = []
    columns: set[str] = set()
    for change in changes:
        batch.append(change)
        if isinstance(change, UpsertProduct):
            columns.update(change.fields)
        if len(batch) == _BATCH or len(columns) > _BATCH_COLUMNS:
            yield batch
            batch, columns = [], set()
    if batch:
        yield batch
