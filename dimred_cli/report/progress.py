"""A progress bar on standard error, where that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from dimred_cli.monitor import Monitor
from dimred_cli.report.summary import printable


@contextmanager
def showing_progress(monitor: Monitor, wanted: bool = True) -> Iterator[Monitor]:
    if not (wanted and sys.stderr.isatty()):
        yield monitor
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    # Results must reach standard output untouched, even while the bar is drawn.
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=None)

        def show(stage: str, fraction: float | None) -> None:
            text = "stopping; interrupt again to abort" if monitor.interrupted else printable(stage)
            bar.tasks[0].total = None if fraction is None else 1  # `update` cannot make a total unknown again
            # A task that reaches its total stops its clock, and later stages still need it.
            bar.update(task, description=text, completed=min(fraction or 0, 0.999))

        monitor.on_progress = show
        try:
            yield monitor
        finally:
            monitor.on_progress = None
