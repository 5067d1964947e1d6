"""Results go to standard output or ``-o``, and everything else to standard error."""

import errno
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any, TextIO

from dimred_cli.cli.outputs import TABLE, check_kind
from dimred_cli.errors import UsageError
from dimred_cli.report import summary

Say = Callable[[str], None]


def is_closed_pipe(error: OSError) -> bool:
    """Whether the reader of a pipe has gone. Windows reports a write to one as an invalid argument."""
    on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None
    return on_windows or isinstance(error, BrokenPipeError)


def abandon(stream: TextIO) -> None:
    """Send a failed stream to nowhere, or Python would complain of it again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def tell(message: str) -> None:
    """Print a line on standard error. The work goes on even if nobody reads that any more."""
    try:
        print(f"dimred: {summary.printable(message)}", file=sys.stderr)
    except OSError:
        abandon(sys.stderr)


def shows_color(stream: TextIO) -> bool:
    if not stream.isatty() or os.environ.get("TERM") == "dumb":
        return False
    from rich.console import detect_legacy_windows

    return not detect_legacy_windows()  # that console prints the escape codes


def notes(quiet: bool) -> Say:
    """A function that tells each note once, or never under ``--quiet``."""
    told = set()

    def say(note: str) -> None:
        if note not in told and not quiet:
            told.add(note)
            tell(note)

    return say


def as_file(path: Any) -> str | None:
    """The path, or ``None`` for a standard stream."""
    return None if path == "-" else path


def check_outputs(outputs: Iterable[str | None], inputs: Sequence[Any], kinds: Sequence[str] = ()) -> None:
    """
    Refuse, before any long work, outputs that cannot be written, are inputs, are one another, or would replace a
    file of another kind. ``kinds`` are those of the first outputs, and the rest are tables.
    """
    from dimred_cli.files import check_writable

    seen = set()
    for path, kind in zip(map(as_file, outputs), chain(kinds, repeat(TABLE)), strict=False):
        if not path:
            continue
        check_writable(path, [source for source in inputs if isinstance(source, str)])
        if Path(path).resolve() in seen:
            raise UsageError(f"{path} is named for two different outputs")
        check_kind(path, kind)
        seen.add(Path(path).resolve())


def print_result(
    result: dict[str, Any] | list[dict[str, Any]],
    form: str,
    path: str | None = None,
    stream: TextIO | None = None,
    as_table: Callable[[int, bool], str] | None = None,
) -> None:
    """One result, or a ranked list of them. ``as_table`` gives another table, for a width and with or without color."""
    stream = stream or sys.stdout
    terminal = as_file(path) is None and stream.isatty()
    width = shutil.get_terminal_size().columns if terminal else 240
    color = terminal and shows_color(stream)
    if form == "json":
        text = summary.as_json(result)
    elif form == "csv":
        text = summary.as_csv(result if isinstance(result, list) else [result])
    elif as_table:
        text = as_table(width, color)
    elif isinstance(result, list):
        text = summary.as_ranked_table(summary.comparison_cells(result, result[0]["ranked_by"]), width, color)
    else:
        text = summary.as_table(result, width, color)
    encoded = text.encode(errors="backslashreplace")
    if file_name := as_file(path):
        from dimred_cli.files import atomic_write

        with atomic_write(file_name) as file:
            file.write(encoded)
    elif form == "table":
        stream.write(text)
    else:  # programs get UTF-8, as from every other command, whatever the locale
        stream.flush()
        stream.buffer.write(encoded)
        stream.buffer.flush()
