"""What a product's events come to, in whatever order they were read."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from recsys.archive.events import Event


@dataclass(slots=True)
class ProductHistory:
    """The events that still count for one product."""

    upsert: Event | None = None  # the latest
    addition: Event | None = None  # the latest that brought it into a catalog
    deletion: Event | None = None  # one that no upsert follows
    stock: list[Event] = field(default_factory=list)  # in order


def product_histories(events: Iterable[Event]) -> dict[str, ProductHistory]:
    """By product, in the order of their first events. All must be events of the catalog."""
    histories: dict[str, ProductHistory] = {}
    for event in sorted(events, key=lambda event: event[:3]):
        history = histories.setdefault(event.change["product_id"], ProductHistory())
        if event.kind == "stock":
            history.stock.append(event)
        elif event.kind == "deletion":
            history.deletion = event
        else:
            history.upsert, history.deletion = event, None
            if event.kind == "addition":
                history.addition = event
    return histories
