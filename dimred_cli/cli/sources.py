"""Opening the tables and models that a command line or a config names."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from dimred_cli.cli.config import BuiltIn
from dimred_cli.cli.options import Given
from dimred_cli.cli.streams import Say
from dimred_cli.errors import UsageError
from dimred_cli.evaluation.metrics import dominant_column
from dimred_cli.models.base import Model
from dimred_cli.models.file import MAGIC
from dimred_cli.tables.columns import resolve_columns
from dimred_cli.tables.formats import check_standard_input
from dimred_cli.tables.options import Expected, ReadOptions
from dimred_cli.tables.read import Table, open_table
from dimred_cli.tables.rows import Rows

Source = str | BuiltIn


def data_source(path: str | None, given: Given) -> Source:
    """The argument, else the config's ``data``, else standard input."""
    source = path or given.get("data") or "-"
    if source == "-":
        check_standard_input()
    built_in = [table.name for table in (source, given.get("test")) if isinstance(table, BuiltIn)]
    if "source" in given and "mnist" not in built_in:
        raise UsageError("--source applies only where the config names the built-in mnist data")
    return source


def read_options(given: Given, side: Sequence[str] = ()) -> ReadOptions:
    """``side`` are the COLS lists that a model about to be fitted reads from the carried text."""
    values: dict[str, Any] = {f.name: given[f.name] for f in fields(ReadOptions) if f.name in given}
    values |= {"keep": (*given.get("keep", ()), *side), "na": tuple(given.get("na", ()))}
    return ReadOptions(**values)


@contextmanager
def opened(source: Source, given: Given, say: Say, side: Sequence[str] = ()) -> Iterator[Table]:
    options = read_options(given, side)
    if isinstance(source, str):
        yield open_table(source, options, say)
        return
    # Through a file, so that every column option means what it does for any other table.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = str(Path(folder) / "built-in.csv")
        write_built_in(source, given.get("source") if source.name == "mnist" else None, path, say)
        yield open_table(path, options, say)


def write_built_in(data: BuiltIn, folder: str | None, path: str | None, say: Say) -> None:
    from dimred_cli.tables.samples import sample_data
    from dimred_cli.tables.write import table_writer

    rows = sample_data(data.name, data.split, data.sample, data.seed, folder, say)
    whole = (rows.values == rows.values.round()).all()
    columns = dict(zip(rows.columns, (rows.values.astype(int) if whole else rows.values).T, strict=True))
    columns |= rows.carried
    with table_writer(path, say) as write:
        write({name: columns[name] for name in rows.header})


def advise_on_scale(rows: Rows, say: Say) -> None:
    if dominant := dominant_column(rows.values):
        name, share = rows.columns[dominant[0]], dominant[1]
        say(
            f"column {name!r} holds nearly all the variance ({share:.0%}) and will decide the map; "
            "--scale weighs the columns alike, and --keep carries an identifier through"
        )


def is_model(path: str) -> bool:
    """For arguments that may be a model or a table."""
    if Path(path).suffix == ".joblib":
        return True
    if not Path(path).is_file():  # looking into a pipe would use it up
        return False
    with Path(path).open("rb") as file:
        head = file.read(64)
    return head.startswith(b"\x80") and MAGIC.encode() in head


def expected_by(models: Sequence[Model], given: Given) -> Expected:
    """What new rows must have to suit all of ``models``, which have the same columns."""
    record = models[0].record
    labels = [given.get("label"), *(model.record.label for model in models)]
    return Expected(
        record.columns,
        record.named,
        label=next(filter(None, labels), None),
        carried=tuple(dict.fromkeys(name for model in models for name in model.record.carried)),
        side=tuple(dict.fromkeys(name for model in models for name in model.side_columns)),
        header=record.header,
        na=tuple(dict.fromkeys(word for model in models for word in model.record.notation.na)),
        optional=tuple(b for b in models[0].optional_columns if all(b in m.optional_columns for m in models)),
    )


def expected_like(rows: Rows, side: Sequence[str]) -> Expected:
    """What test rows must have to go with these training rows."""
    names = tuple(name for spec in side for name in resolve_columns(spec, rows.header))
    return Expected(rows.columns, rows.named, rows.label, tuple(rows.carried), names, header=rows.header)
