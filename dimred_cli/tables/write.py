"""Writing a table a chunk at a time, in the format that the path's extension names."""

import csv
import gzip
import io
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

from dimred_cli.errors import DimredError, UsageError
from dimred_cli.files import PathLike, atomic_write, scratch_folder
from dimred_cli.memory import address_limit, require_room_to_load
from dimred_cli.wording import listed

Chunk = dict[str, np.ndarray]  # numeric arrays, or object arrays of ``str``
Write = Callable[[Chunk], None]

POLARS_FROM = 100_000  # cells: a smaller table is written sooner than polars is imported
WIDE = 10  # columns to a row, past which polars spends longer on making its columns than on writing them
_NOT_WRITTEN = (
    ".h5ad",
    ".xls",
    ".ods",
    ".json",
    ".npz",
    ".feather",
    ".zip",
    ".bz2",
    ".xz",
    ".zst",
    ".mtx",
    ".arff",
)


def check_format(path: PathLike) -> str:
    """The extension that picks the format. One that promises a format we cannot write is refused."""
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    if suffix in _NOT_WRITTEN:
        raise UsageError(
            f"cannot write a table as {suffix}; use .csv, .tsv, .csv.gz, .parquet, .xlsx or .npy"
        )
    return suffix


@contextmanager
def table_writer(path: PathLike | None, say: Callable[[str], None] = lambda note: None) -> Iterator[Write]:
    """A function that writes chunks. ``None`` or ``-`` is standard output; a file appears only if all goes well."""
    if path is None or str(path) == "-":
        sys.stdout.flush()
        with _delimited(sys.stdout.buffer, ",") as write:
            yield write
        return
    suffix = check_format(path)
    formats: dict[str, Callable[[BinaryIO], Any]] = {
        ".parquet": _parquet,
        ".xlsx": _workbook,
        ".npy": partial(_npy, say=say),
    }
    writer = formats.get(suffix, partial(_delimited, delimiter="\t" if suffix in (".tsv", ".tab") else ","))
    with ExitStack() as stack:
        file: Any = stack.enter_context(atomic_write(path))
        if str(path).lower().endswith(".gz"):
            # With no name or time inside, the same table gives the same bytes.
            file = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0))
        yield stack.enter_context(writer(file))


def _is_text(column: np.ndarray) -> bool:
    return column.dtype.kind not in "iuf"


def _frame(chunk: Chunk, empty_as_null: bool = False) -> Any:
    """The chunk as a polars frame, with positions for names, since polars reads some names as patterns."""
    import polars as pl

    def series(name: str, column: np.ndarray) -> Any:
        if _is_text(column):
            empty = None if empty_as_null else ""
            return pl.Series(name, [str(cell) or empty for cell in column.tolist()], pl.String)
        return pl.Series(name, column.astype(float) if column.dtype.kind == "f" else column, nan_to_null=True)

    return pl.DataFrame([series(str(i), column) for i, column in enumerate(chunk.values())])


def _cells(chunk: Chunk) -> Iterator[tuple]:
    """The chunk row by row, with ``None`` for NaN, which alone differs from itself."""
    columns = ([None if cell != cell else cell for cell in column.tolist()] for column in chunk.values())
    return zip(*columns, strict=True)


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
            lines: list[str] = []
            # After an empty cell, since the csv module would quote a lone one.
            writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=delimiter)
            writer.writerows(("", *cells) for cells in zip(*columns, strict=True))
            runs.append([line[1:].removesuffix("\r\n") for line in lines])
    return [delimiter.join(parts) for parts in zip(*runs, strict=True)]


@contextmanager
def _delimited(file: BinaryIO, delimiter: str) -> Iterator[Write]:
    started, cells = False, 0

    def write(chunk: Chunk) -> None:
        nonlocal started, cells
        lines: list[str] = []
        # The csv module quotes a lone carriage return only if its line ending holds one.
        writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=delimiter)
        if not started:
            writer.writerow(chunk)
            started = True
        cells += sum(map(len, chunk.values()))
        # polars is only quicker, which is not worth running into ulimit -v for.
        large = len(chunk) > 1 and cells >= POLARS_FROM and address_limit() is None
        if large and len(chunk) > WIDE * len(next(iter(chunk.values()))):
            lines += _wide_lines(chunk, delimiter)
            large = False
        elif not large:
            writer.writerows(_cells(chunk))
        data = io.BytesIO()
        data.write("".join(line.removesuffix("\r\n") + "\n" for line in lines).encode())
        if large:
            _frame(chunk, empty_as_null=True).write_csv(data, include_header=False, separator=delimiter)
        file.write(data.getbuffer())
        file.flush()

    yield write


@contextmanager
def _parquet(file: BinaryIO) -> Iterator[Write]:
    """A Parquet file cannot be appended to, so the chunks wait on disk and are then streamed into one."""
    require_room_to_load("polars")
    import polars as pl

    parts: list[Path] = []
    names: dict[str, str] = {}

    def write(chunk: Chunk) -> None:
        names.update({str(i): name for i, name in enumerate(chunk)})
        parts.append(Path(folder, f"{len(parts)}.arrow"))
        _frame(chunk).write_ipc(parts[-1])

    with scratch_folder() as folder:
        try:
            yield write
            (pl.scan_ipc(parts, glob=False).rename(names) if parts else pl.LazyFrame()).sink_parquet(file)
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error).partition("\n")[0]) from error


@contextmanager
def _workbook(file: BinaryIO) -> Iterator[Write]:
    import xlsxwriter

    count = 0

    def write(chunk: Chunk) -> None:
        nonlocal count
        header = [] if count else [tuple(chunk)]
        for row in chain(header, _cells(chunk)):
            for column, cell in enumerate(row):
                # Typed calls, so that text such as "=1+1" never becomes a formula.
                put = sheet.write_string if isinstance(cell, str) else sheet.write_number
                if cell not in (None, "") and put(count, column, cell) != 0:  # its way to refuse
                    raise DimredError(
                        "a worksheet holds 1,048,576 rows, 16,384 columns and 32,767 characters a cell; "
                        "write .csv or .parquet instead"
                    )
            count += 1

    with scratch_folder() as folder:
        packed = io.BytesIO()
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet = book.add_worksheet()
        yield write
        try:
            book.close()  # only after a success, since this packs the whole sheet
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps
        file.write(packed.getbuffer())


@contextmanager
def _npy(file: BinaryIO, say: Callable[[str], None]) -> Iterator[Write]:
    """The header states the number of rows, so the numbers wait on disk until it is known."""
    shape = (0, 0)

    def write(chunk: Chunk) -> None:
        nonlocal shape
        if (text := [name for name, column in chunk.items() if _is_text(column)]) and not shape[0]:
            say(f"a .npy file holds numbers only, so it leaves out {listed(text)}")
        values = np.column_stack([column for column in chunk.values() if not _is_text(column)])
        body.write(values.astype("<f8").tobytes())
        shape = (shape[0] + len(values), values.shape[1])

    with tempfile.TemporaryFile() as body:
        yield write
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
        body.seek(0)
        shutil.copyfileobj(body, file)
