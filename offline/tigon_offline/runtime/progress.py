"""What a long run shows while it works."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)


class Advance(Protocol):
    def __call__(self, fraction: float, detail: str = "") -> None: ...


def unreported(fraction: float, detail: str = "") -> None:
    """The `Advance` of work that nobody watches."""


class Reporter:
    """Writes to standard error: bars on a terminal, and a line each tenth in a log file."""

    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, highlight=False, markup=False)

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    @contextmanager
    def stage(self, name: str, *, transient: bool = False) -> Iterator[Advance]:
        """A `transient` stage leaves no bar behind, so a brief one says nothing."""
        columns = (
            TextColumn(f"{name:<16}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}", markup=False),
        )
        is_hidden = transient and not self._console.is_terminal
        with Progress(
            *columns,
            console=self._console,
            refresh_per_second=2,
            transient=transient,
            disable=is_hidden,
        ) as bar:
            task = bar.add_task("", total=1)
            logged_at = 0.0

            def advance(fraction: float, detail: str = "") -> None:
                nonlocal logged_at
                bar.update(task, completed=fraction, description=detail or None)
                elapsed = bar.tasks[0].elapsed or 0
                due = fraction >= logged_at + 0.1 and elapsed > 5
                if due and not self._console.is_terminal:
                    logged_at = fraction
                    self.say(f"{name}: {fraction:.0%}, {elapsed:.0f} s {bar.tasks[0].description}")

            yield advance
            bar.update(task, completed=1)
