"""A progress bar that appears only on a terminal, and only once the work has proved long."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING

from gekernel_core.cli._terminal import inert

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE_SECONDS = 1.0


@contextmanager
def progress_bar(*, wanted: bool) -> Iterator[Callable[[str, int, int], None]]:
    """A callback for `Options.progress`. The bar is erased when the block ends."""
    visible = wanted and sys.stderr is not None and sys.stderr.isatty()
    due = monotonic() + _PATIENCE_SECONDS
    bar: Progress | None = None
    shown = None

    def advance(stage: str, done: int, total: int) -> None:
        nonlocal bar, shown
        if bar is None:
            if not visible or done >= total or monotonic() < due:
                return
            bar = _new_bar()
            bar.add_task(inert(stage), completed=done, total=total)
            bar.start()
        elif stage == shown:
            bar.update(bar.task_ids[0], completed=done, total=total)
        else:
            bar.reset(bar.task_ids[0], description=inert(stage), completed=done, total=total)
        shown = stage

    try:
        yield advance
    finally:
        if bar is not None:
            bar.stop()


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=5,
        redirect_stdout=False,
    )
