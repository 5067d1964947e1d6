"""Telling a file's format from its first bytes, so that pipes and misnamed files work too."""

import codecs
import csv
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from dimred_cli.errors import DimredError, UsageError
from dimred_cli.files import PathLike
from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables.arrays import read_h5ad, read_npy, read_parquet
from dimred_cli.tables.delimited import TextSource
from dimred_cli.tables.dialect import Dialect
from dimred_cli.tables.source import Source
from dimred_cli.wording import listed, suggest

_SIGNATURES = {
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"PAR1\x15": "Parquet",
    b"\x93NUMPY": "NumPy",
    b"\x89HDF": "AnnData",
}
_APPLIES_TO = {
    "delimiter": ("text",),
    "encoding": ("text",),
    "decimal": ("text", "workbook"),
    "header": ("text", "workbook"),
    "sheet": ("workbook",),
    "transpose": ("text", "workbook", "NumPy"),
}


@contextmanager
def reading(name: str, options: ReadOptions) -> Iterator[None]:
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
    """Whatever has to be closed afterwards goes into ``files``."""
    if options.decimal not in (None, ".", ","):
        raise UsageError(f"--decimal takes '.' or ',', not {options.decimal!r}")
    stream: Any = _standard_input(files) if path is None else files.enter_context(Path(path).open("rb"))  # noqa: SIM115
    on_disk = path if path is not None and stream.seekable() else None
    if stream.peek(2).startswith(b"\x1f\x8b"):
        stream = files.enter_context(gzip.GzipFile(fileobj=stream))
        on_disk = None
    start = stream.peek(8)
    kind = next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), "text")
    for option, kinds in _APPLIES_TO.items():
        if getattr(options, option) != getattr(ReadOptions, option) and kind not in kinds:
            raise UsageError(f"--{option} does not apply to {kind} input")
    if kind == "text":
        source = TextSource(files.enter_context(_decoded(stream, options.encoding)), options)
    else:
        file = Path(on_disk) if on_disk else io.BytesIO(stream.read())  # these formats need to seek
        if kind != "workbook":
            read = {"Parquet": read_parquet, "NumPy": read_npy, "AnnData": read_h5ad}[kind]
            return read(file, options, files)
        source = _read_workbook(file, options)
    return source.turned() if options.transpose else source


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


def _read_workbook(file: Path | io.BytesIO, options: ReadOptions) -> TextSource:
    """A sheet has titles and blank rows as text does, so it is read as text."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        # Given a path, calamine would go by the extension, and a misnamed file would fail.
        content = io.BytesIO(file.read_bytes()) if isinstance(file, Path) else file
        with CalamineWorkbook.from_filelike(content) as book:
            names = book.sheet_names
            shown = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
            ]
            name = (shown or names)[0] if options.sheet is None else _sheet_name(options.sheet, names)
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise DimredError(f"not a workbook that can be read ({error})") from None
    notes = []
    if len(shown) > 1 and options.sheet is None:
        notes.append(f"read the first sheet, {name}; --sheet picks another: {listed(shown[1:])}")
    decimal = options.decimal or "."

    def spell(cell: object) -> object:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", decimal)
        return str(cell).upper() if isinstance(cell, bool) else cell

    text = io.StringIO(newline="")
    csv.writer(text, delimiter="\t").writerows(map(spell, row) for row in rows)
    text.seek(0)
    return TextSource(text, options, Dialect("\t"), notes)


def _sheet_name(asked: str, names: list[str]) -> str:
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    if asked not in names and asked not in numbered:
        raise DimredError(f"no sheet {asked!r}; {suggest(asked, names)}")
    return asked if asked in names else numbered[asked]
