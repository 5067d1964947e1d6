"""The arguments and options that several commands share."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from dimred_cli.errors import UsageError
from dimred_cli.options.declare import COMMON, RUNNING, option
from dimred_cli.options.reading import BuiltIn
from dimred_cli.wording import flag

ModelPath = Annotated[str, typer.Argument(metavar="MODEL", help="A file that fit wrote.")]
DataPath = Annotated[str | None, typer.Argument(metavar="DATA", help="A table; none or - is standard input.")]

OUTPUT = option(RUNNING, "FILE", "Write here; the extension picks the format.", "-o")
QUIET = option(RUNNING, None, "No notes or progress on standard error.", "-q")
STD = option(COMMON, None, "Add a standard deviation for each column written.")

Origin = str | BuiltIn  # where a table comes from: a path, - or a built-in data set


@dataclass(frozen=True)
class Printing:
    json: bool = option(RUNNING, None, "Print JSON.")
    csv: bool = option(RUNNING, None, "Print CSV.")

    def form(self, path: str | None = None) -> str:
        """``json``, ``csv`` or ``table``, by the flags and then by the extension of ``path``."""
        if self.json and self.csv:
            raise UsageError("choose one of --json and --csv")
        if self.json or self.csv:
            return "json" if self.json else "csv"
        suffix = Path(path or "").suffix.lower()[1:]
        if suffix not in ("json", "csv", "txt", ""):
            raise UsageError(f"-o writes .json, .csv or .txt here, not {path}")
        return suffix if suffix in ("json", "csv") else "table"


@dataclass(frozen=True)
class Running:
    quiet: bool = QUIET
    config: str | None = option(RUNNING, "FILE", "A TOML file with the same names as the flags; flags win.")
    data: Origin | None = option(RUNNING, "DATA", "The table, if none is named.", config_only=True)
    jobs: int = option(
        RUNNING, "N", "Worker processes (default 1); -1 is one for each core.", least=-1, default=1
    )
    scheduler: str | None = option(RUNNING, "ADDRESS", "Run on this Dask cluster.")


class Given(frozenset[str]):
    """The names of the options that the user gave, on the command line or in a config."""

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Refuse the first of ``names`` that was given: ``reason`` follows its flag in the message."""
        for name in names:
            if name in self:
                raise UsageError(f"{flag(name)} {reason}")
