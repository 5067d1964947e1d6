"""Writing CSV and TSV."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from types import SimpleNamespace
from typing import BinaryIO

import numpy as np

from dimred_cli.memory import address_limit
from dimred_cli.tables.formats.chunks import Chunk, Write, as_polars, cells_by_row, with_lists_spelled

# A table of fewer cells is written in less time than polars takes to import.
POLARS_FROM = 100_000
# With more columns than this for each row, polars spends longer on making its columns than on writing them.
WIDE = 10


def _lines(rows: Iterable[Iterable], delimiter: str) -> list[str]:
    """Each row as a line, without its ending."""
    lines: list[str] = []
    # The csv module quotes a lone carriage return only if its line ending holds one.
    csv.writer(SimpleNamespace(write=lines.append), delimiter=delimiter).writerows(rows)
    return [line.removesuffix("\r\n") for line in lines]


def _wide_lines(chunk: Chunk, delimiter: str) -> list[str]:
    """The lines of a few rows. polars spells each row's run of floats as if it were one column."""
    import polars as pl

    def spelled(cells: np.ndarray) -> str:
        numbers = pl.Series(cells, nan_to_null=True).cast(pl.String)
        return numbers.fill_null("").str.join(delimiter).item()

    runs = []
    for is_float, columns in groupby(chunk.values(), lambda column: column.dtype.kind == "f"):
        if is_float:
            runs.append([spelled(cells) for cells in np.array(list(columns), float).T.copy()])
        else:
            # After an empty cell, since the csv module would quote a lone one.
            rows = (("", *cells) for cells in zip(*columns, strict=True))
            runs.append([line[1:] for line in _lines(rows, delimiter)])
    return [delimiter.join(parts) for parts in zip(*runs, strict=True)]


@contextmanager
def delimited_writer(file: BinaryIO, delimiter: str = ",") -> Iterator[Write]:
    started, cells = False, 0

    def write(chunk: Chunk) -> None:
        nonlocal started, cells
        chunk, body = with_lists_spelled(chunk), io.BytesIO()
        lines = [] if started else _lines([chunk], delimiter)
        started, cells = True, cells + sum(map(len, chunk.values()))
        # Under ulimit -v polars may abort, so the slower csv module does the work.
        if len(chunk) == 1 or cells < POLARS_FROM or address_limit() is not None:
            lines += _lines(cells_by_row(chunk), delimiter)
        elif len(chunk) > WIDE * len(next(iter(chunk.values()))):
            lines += _wide_lines(chunk, delimiter)
        else:
            as_polars(chunk, empty_as_null=True).write_csv(body, include_header=False, separator=delimiter)
        file.write("".join(f"{line}\n" for line in lines).encode())
        file.write(body.getbuffer())
        file.flush()

    yield write
