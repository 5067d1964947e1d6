"""Streaming a table through a model, for ``embed`` and ``reconstruct``."""

import sys
from collections.abc import Callable

from dimred_cli.cli.common import Running
from dimred_cli.cli.streams import Say, as_file
from dimred_cli.cli.workers import workers
from dimred_cli.evaluation.apply import Applied, OutputChunk, training_table
from dimred_cli.monitor import Monitor
from dimred_cli.parallel import parallel_map
from dimred_cli.report.progress import showing_progress
from dimred_cli.tables.read import Table
from dimred_cli.tables.roles import Expected
from dimred_cli.tables.rows import Rows
from dimred_cli.tables.write import table_writer
from dimred_cli.uncertainty.novelty import UNLIKE


def stream(
    work: Callable[[Applied, Rows], OutputChunk],
    applied: Applied,
    table: Table,
    expected: Expected,
    output: str | None,
    running: Running,
    say: Say,
) -> None:
    chunks = table.chunks(expected, whole=not applied.model.places_rows_alone)
    output = as_file(output)
    # A bar would tear the rows that go to the same terminal, or to a pipeline that ends there.
    into_file = output is not None or (sys.stdout.seekable() and not sys.stdout.isatty())
    wants_bar = into_file and not running.quiet
    done = empty = unlike = 0
    with (
        workers(running),
        table_writer(output, say) as write,
        showing_progress(Monitor(), wants_bar) as monitor,
    ):
        for chunk in parallel_map(work, applied, chunks):
            for name in chunk.replaced:
                say(f"column {name!r} holds the model's values, in place of the input's")
            write(chunk.columns)
            done, empty, unlike = done + chunk.rows, empty + chunk.empty, unlike + chunk.unlike
            monitor.report(f"{done:,} rows")
    if unlike:
        say(
            f"{unlike:,} of {done:,} rows are unlike the training data, where {UNLIKE:.0%} of ordinary ones would be"
            + ("" if applied.novelty else "; --novelty says which")
        )
    if empty:
        say(f"{empty} of {done} rows had nothing observed, and their cells are empty")


def write_training(applied: Applied, path: str | None, say: Say) -> None:
    columns = training_table(applied).columns
    with table_writer(path, say) as write:
        write(columns)
