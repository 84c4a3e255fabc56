"""Progress on stderr: bars in a terminal, and an occasional line in a log."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_LOG_SECONDS = 30


@contextmanager
def progress(totals: Mapping[str, int], shown: bool) -> Iterator[Callable[[str, int], None]]:
    """Gives a function that advances one model's count of calls."""
    console = Console(stderr=True, quiet=not shown)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, refresh_per_second=2, redirect_stdout=False) as bars:
        tasks = {name: bars.add_task(name, total=total) for name, total in totals.items()}
        logged = time.monotonic()

        def advance(name: str, calls: int) -> None:
            nonlocal logged
            bars.advance(tasks[name], calls)
            if not console.is_terminal and time.monotonic() - logged > _LOG_SECONDS:
                console.print(f"{name}: {bars.tasks[tasks[name]].completed:.0f}/{totals[name]}", markup=False)
                logged = time.monotonic()

        yield advance
