"""Opening a file, a folder or standard input with the reader for its format."""

import codecs
import csv
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from dimred_cli.errors import DimredError, UsageError
from dimred_cli.files import PathLike
from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables.formats.arff import read_arff
from dimred_cli.tables.formats.detection import START, binary_format, text_format
from dimred_cli.tables.formats.feather import read_feather
from dimred_cli.tables.formats.h5ad import read_h5ad
from dimred_cli.tables.formats.hdf5 import hdf5_format
from dimred_cli.tables.formats.json_lines import read_json_lines
from dimred_cli.tables.formats.matrix_market import read_matrix_market
from dimred_cli.tables.formats.numpy_files import read_npy, read_npz
from dimred_cli.tables.formats.parquet import parquet_parts, read_parquet, read_parquet_folder
from dimred_cli.tables.formats.refusals import refusal
from dimred_cli.tables.formats.tenx import is_tenx_folder, load_folder, load_h5
from dimred_cli.tables.formats.workbook import read_workbook
from dimred_cli.tables.source import Source
from dimred_cli.tables.text.delimited import TextSource, first_lines
from dimred_cli.wording import flag

# The formats that each option has a meaning for
_APPLIES_TO = {
    "delimiter": ("text",),
    "encoding": ("text", "ARFF", "MatrixMarket", "JSON Lines"),
    "drop_flags": ("text", "workbook"),
    "decimal": ("text", "workbook"),
    "header": ("text", "workbook"),
    "sheet": ("workbook",),
    "matrix": ("AnnData", ".npz"),
    "transpose": ("text", "workbook", "NumPy", ".npz", "MatrixMarket"),
}


@contextmanager
def errors_naming(name: str, options: ReadOptions) -> Iterator[None]:
    """Turn whatever goes wrong with a file into one line that names it."""
    try:
        yield
    except UsageError:
        raise
    except DimredError as error:
        raise type(error)(f"{name}: {error}") from None
    except UnicodeError:
        raise DimredError(
            f"{name} is not {options.encoding or 'UTF-8'} text; name its encoding, "
            "such as --encoding cp1252 or --encoding utf-16"
        ) from None
    except MemoryError:
        raise DimredError(f"{name} does not fit in memory; use --sample or --columns") from None
    except BrokenPipeError:
        raise
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise DimredError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None


def open_source(path: PathLike | None, options: ReadOptions, files: ExitStack) -> Source:
    """The table at ``path``, or on standard input. Whatever has to be closed afterwards goes into ``files``."""
    if options.decimal not in (None, ".", ","):
        raise UsageError(f"--decimal takes '.' or ',', not {options.decimal!r}")
    if path is not None and Path(path).is_dir():
        source = _open_folder(Path(path), options)
    else:
        source = _open_file(path, options, files)
    if options.transpose and isinstance(source, TextSource):
        source = source.transpose()
    if path is not None and (Path(path).is_file() or Path(path).is_dir()):
        source.reopen = partial(open_source, path, options)
    return source


def _open_folder(folder: Path, options: ReadOptions) -> Source:
    if is_tenx_folder(folder):
        kind = "10x"
    elif (folder / "_delta_log").is_dir():  # its parts include rows that have been deleted
        kind = "Delta Lake"
    else:
        kind = "Parquet" if parquet_parts(folder) else "folder"
    readers = {"10x": lambda: load_folder(folder).source(), "Parquet": lambda: read_parquet_folder(folder)}
    return _read(kind, readers, options)


def _open_file(path: PathLike | None, options: ReadOptions, files: ExitStack) -> Source:
    stream: Any = _standard_input(files) if path is None else files.enter_context(Path(path).open("rb"))  # noqa: SIM115
    on_disk = path if path is not None and stream.seekable() else None
    if stream.peek(2).startswith(b"\x1f\x8b"):
        stream = files.enter_context(gzip.GzipFile(fileobj=stream))
        on_disk = None
    if not (kind := binary_format(stream.peek(START)[:START])):
        return _open_text(files.enter_context(_decoded(stream, options.encoding)), options)
    # The binary formats need to seek.
    file = Path(on_disk) if on_disk else io.BytesIO(stream.read())
    readers = {
        "Parquet": lambda: read_parquet(file),
        "Feather": lambda: read_feather(file),
        "NumPy": lambda: read_npy(file, options),
        ".npz": lambda: read_npz(file, options),
        "AnnData": lambda: read_h5ad(file, options, files),
        "Cell Ranger": lambda: load_h5(file).source(),
        "workbook": lambda: read_workbook(file, options),
    }
    return _read(hdf5_format(file) if kind == "HDF5" else kind, readers, options)


def _open_text(stream: io.TextIOWrapper, options: ReadOptions) -> Source:
    lines = first_lines(stream)
    readers = {
        "text": lambda: TextSource(stream, options, lines=lines),
        "MatrixMarket": lambda: read_matrix_market("".join(lines) + stream.read(), options),
        "ARFF": lambda: read_arff("".join(lines) + stream.read()),
        "JSON Lines": lambda: read_json_lines("".join(lines) + stream.read()),
    }
    return _read(text_format(lines), readers, options)


def _read(kind: str, readers: dict[str, Callable[[], Source]], options: ReadOptions) -> Source:
    """What the reader for a format gives. A format without one is refused, as is an option that does not apply."""
    if kind not in readers:
        raise refusal(kind)
    for option, kinds in _APPLIES_TO.items():
        if getattr(options, option) != getattr(ReadOptions, option) and kind not in kinds:
            raise UsageError(f"{flag(option)} does not apply to {kind} input")
    return readers[kind]()


def check_standard_input() -> None:
    if sys.stdin is not None and sys.stdin.closed:
        raise UsageError("standard input can hold only one table; name a file for the other")
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("no data: name a table, or pipe one in")


def _standard_input(files: ExitStack) -> io.BufferedReader:
    check_standard_input()
    stream: Any = sys.stdin.buffer
    return stream if hasattr(stream, "peek") else files.enter_context(io.BufferedReader(stream))


def _decoded(stream: Any, encoding: str | None) -> io.TextIOWrapper:
    try:
        utf8 = codecs.lookup(encoding or "utf-8").name == "utf-8"
        return io.TextIOWrapper(stream, "utf-8-sig" if utf8 else encoding, newline="")
    except LookupError:
        raise UsageError(
            f"unknown --encoding {encoding!r}; common ones are utf-8, cp1252 and utf-16"
        ) from None
