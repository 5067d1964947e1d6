"""Streaming a table through a model, for ``embed`` and ``reconstruct``."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

from dimred_cli.calibration.oddness import UNLIKE
from dimred_cli.cli.common import Running
from dimred_cli.cli.output_columns import Applied, OutputChunk
from dimred_cli.cli.streams import Say, as_file
from dimred_cli.cli.workers import workers
from dimred_cli.columns.roles.named import Expected
from dimred_cli.columns.roles.table import Table
from dimred_cli.models.model import Model
from dimred_cli.monitor import Monitor
from dimred_cli.parallel import parallel_map
from dimred_cli.report.progress import showing_progress
from dimred_cli.tables.formats.h5ad_output import h5ad_writer
from dimred_cli.tables.rows import Rows
from dimred_cli.tables.write import table_writer

Work = Callable[[Applied, Rows], OutputChunk]


@contextmanager
def chunk_writer(
    model: Model, path: str | None, say: Say, copied: Path | None = None
) -> Iterator[Callable[[OutputChunk], None]]:
    """A function that writes chunks as a table, or adds their computed columns to the ``copied`` input."""
    in_use = [*filter(None, [model.record.label]), *model.side_columns]
    with h5ad_writer(str(path), copied, say, in_use) if copied else table_writer(path, say) as write:
        yield lambda chunk: write(chunk.computed if copied else chunk.columns)


def _numbered(chunks: Iterable[Rows]) -> Iterator[tuple[int, Rows]]:
    """Each chunk, after the number of rows that came before it."""
    earlier = 0
    for rows in chunks:
        yield earlier, rows
        earlier += len(rows)


def _apply(shared: tuple[Work, Applied], chunk: tuple[int, Rows]) -> OutputChunk:
    (work, applied), (earlier, rows) = shared, chunk
    return work(replace(applied, earlier_rows=earlier), rows)


def stream(
    work: Work,
    applied: Applied,
    table: Table,
    expected: Expected,
    output: str | None,
    running: Running,
    say: Say,
    copied: Path | None = None,
) -> None:
    """Write what ``work`` makes of the table. An ``.h5ad`` output is the ``copied`` input with that added."""
    first = next(chunks := table.chunks(expected, whole=applied.model.needs_whole_table))
    for note in applied.model.remarks(first):
        say(note)
    output = as_file(output)
    # A bar would tear the rows that go to the same terminal, or to a pipeline that ends there.
    into_file = output is not None or (sys.stdout.seekable() and not sys.stdout.isatty())
    wants_bar = into_file and not running.quiet
    done, empty, unlike, is_estimate = 0, 0, 0.0, False
    with (
        workers(running),
        chunk_writer(applied.model, output, say, copied) as write,
        showing_progress(Monitor(), wants_bar) as monitor,
    ):
        for chunk in parallel_map(_apply, (work, applied), _numbered(chain([first], chunks))):
            for name in chunk.replaced:
                say(f"column {name!r} holds the model's values, in place of the input's")
            write(chunk)
            done += len(chunk.is_empty)
            empty += chunk.is_empty.sum()
            unlike += chunk.unlike
            is_estimate |= chunk.is_estimate
            monitor.report(f"{done:,} rows")
    if unlike:
        say(
            (f"about {unlike / done:.1%}" if is_estimate else f"{unlike:,.0f}")
            + f" of {done:,} rows are unlike the training data, where {UNLIKE:.0%} of ordinary ones would be"
            + ("" if applied.novelty else "; --novelty says which")
        )
    if empty:
        say(f"{empty} of {done} rows had nothing observed, and their cells are empty")
