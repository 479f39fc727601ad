"""Printing for people. Users' text is never read as markup or as terminal controls."""

import re
from collections.abc import Iterable, Sequence

import typer

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_MOST_PROBLEMS = 20


def say(message: str, *, err: bool = False) -> None:
    """Print a line."""
    typer.echo(_plain(message), err=err)


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows under a title and a header."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(title=Text(_plain(title), "bold"), title_justify="left", box=box.SIMPLE_HEAD)
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*(Text(_plain(_cell(value))) for value in row))
    table.min_width = len(title)
    console = Console()
    console.width = console.width if console.is_terminal else 120
    console.print(table)


class Problems:
    """Reports requests that could not be answered: the first few, then how many there were."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, problem: object) -> None:
        self.count += 1
        if self.count <= _MOST_PROBLEMS:
            say(f"Warning: {problem}", err=True)

    def close(self) -> None:
        """Say how many problems were not shown."""
        if self.count > _MOST_PROBLEMS:
            say(f"Warning: {self.count - _MOST_PROBLEMS:,} more problems are not shown", err=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value.is_integer() and value > 1 else f"{value:.3f}"
    return "" if value is None else str(value)


def _plain(text: str) -> str:
    return _CONTROLS.sub(" ", text)
