"""Progress bars. The library is silent unless a caller turns them on."""

from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

Step = TypeVar("Step")
_display: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def show_progress() -> Iterator[None]:
    """Draw bars on standard error, if it is a terminal, for the long work inside the block."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


def track(steps: Iterable[Step], description: str) -> Iterator[Step]:
    """Iterate, with a bar if bars are on."""
    display = _display.get()
    if display is None:
        yield from steps
        return
    bar = display.add_task(description, total=len(steps) if isinstance(steps, Sized) else None)
    try:
        for step in steps:
            yield step
            display.advance(bar)
    finally:
        display.remove_task(bar)
