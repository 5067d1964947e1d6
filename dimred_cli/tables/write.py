"""Writing a table a chunk at a time, in the format that the path's extension names."""

import gzip
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from dimred_cli.errors import UsageError
from dimred_cli.files import PathLike, atomic_write
from dimred_cli.tables.formats.chunks import Write
from dimred_cli.tables.formats.delimited_output import delimited_writer
from dimred_cli.tables.formats.numpy_files import npy_writer
from dimred_cli.tables.formats.parquet import parquet_writer
from dimred_cli.tables.formats.workbook import workbook_writer

_NOT_WRITTEN = (
    ".h5ad",
    ".xls",
    ".ods",
    ".json",
    ".jsonl",
    ".h5",
    ".npz",
    ".feather",
    ".zip",
    ".bz2",
    ".xz",
    ".zst",
    ".mtx",
    ".arff",
)


def _extension(path: PathLike) -> str:
    """The extension that picks the format, which is the one before any ``.gz``."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def check_format(path: PathLike) -> None:
    """Refuse an extension that promises a format that is not written."""
    if (suffix := _extension(path)) in _NOT_WRITTEN:
        raise UsageError(
            f"cannot write a table as {suffix}; use .csv, .tsv, .csv.gz, .parquet, .xlsx or .npy"
        )


def writes_text(path: PathLike | None) -> bool:
    """Whether a table at this path has no types, so that a number can be written in any spelling."""
    return path is None or _extension(path) not in (".parquet", ".xlsx", ".npy")


@contextmanager
def table_writer(path: PathLike | None, say: Callable[[str], None] = lambda note: None) -> Iterator[Write]:
    """A function that writes chunks. ``None`` or ``-`` is standard output; a file appears only if all goes well."""
    if path is None or str(path) == "-":
        sys.stdout.flush()
        with delimited_writer(sys.stdout.buffer) as write:
            yield write
        return
    check_format(path)
    writers: dict[str, Callable[[BinaryIO], Any]] = {
        ".parquet": parquet_writer,
        ".xlsx": workbook_writer,
        ".npy": partial(npy_writer, say=say),
        ".tsv": partial(delimited_writer, delimiter="\t"),
        ".tab": partial(delimited_writer, delimiter="\t"),
    }
    writer = writers.get(_extension(path), delimited_writer)
    with ExitStack() as stack:
        file: Any = stack.enter_context(atomic_write(path))
        if str(path).lower().endswith(".gz"):
            # With no name or time inside, the same table gives the same bytes.
            file = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=3, fileobj=file, mtime=0))
        yield stack.enter_context(writer(file))
