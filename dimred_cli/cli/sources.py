"""Opening the tables and models that a command line or a config names."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dimred_cli.cli.common import Origin, Running
from dimred_cli.cli.streams import Say
from dimred_cli.columns.roles.named import Expected
from dimred_cli.columns.roles.table import Table, open_table
from dimred_cli.columns.vectors import as_one_column, vector_among
from dimred_cli.errors import UsageError
from dimred_cli.gp.device import choose_device
from dimred_cli.models.file import load_model, starts_like_model
from dimred_cli.models.model import Model, expected_by
from dimred_cli.options.declare import LINEAR_METHODS
from dimred_cli.options.reading import BuiltIn, ReadOptions
from dimred_cli.tables.column_lists import resolve_columns
from dimred_cli.tables.formats.opening import check_standard_input
from dimred_cli.tables.rows import Rows


def data_origin(
    path: Origin | None, running: Running, reading: ReadOptions, test: Origin | None = None
) -> Origin:
    """Where the table is: the argument, else the config's ``data``, else standard input."""
    origin = path or running.data or "-"
    if origin == "-":
        check_standard_input()
    has_mnist = any(isinstance(table, BuiltIn) and table.name == "mnist" for table in (origin, test))
    if reading.source and not has_mnist:
        raise UsageError("--source applies only where the config names the built-in mnist data")
    return origin


def load_models(paths: Sequence[str], device: str | None, running: Running, say: Say) -> list[Model]:
    """Saved models, set to compute on ``--device``."""
    models = [load_model(path) for path in paths]
    if all(model.record.settings.method in LINEAR_METHODS for model in models):
        if device == "gpu":
            raise UsageError(f"--device gpu does not apply to a {models[0].record.settings.method} model")
        return models
    rows = max(model.dense_rows for model in models)
    # A cluster's workers choose for themselves.
    if not running.scheduler and choose_device(device, rows) == "gpu" and device != "gpu":
        say("chose --device gpu")
    return [model.on(device) for model in models]


@contextmanager
def opened(
    origin: Origin, reading: ReadOptions, say: Say, model: Model | None = None, side: Sequence[str] = ()
) -> Iterator[Table]:
    """
    The table at ``origin``. Rows for a fitted ``model`` come from the matrix that it was fitted on. ``side`` are the
    COLS lists that a model about to be fitted needs carried.
    """
    matrix = model.record.matrix if model else None
    reading = replace(reading, keep=(*reading.keep, *side), fitted_matrix=matrix)
    if isinstance(origin, str):
        yield open_table(origin, reading, say)
        return
    # Through a file, so that every column option means what it does for any other table.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = str(Path(folder) / "built-in.csv")
        write_built_in(origin, reading.source if origin.name == "mnist" else None, path, say)
        yield open_table(path, reading, say)


def read_for(models: Sequence[Model], origin: Origin, reading: ReadOptions, say: Say) -> Rows:
    """The whole table at ``origin``, with the columns that these models read."""
    with opened(origin, reading, say, models[0]) as table:
        return table.matched(expected_by(models, reading.label))


def write_built_in(data: BuiltIn, folder: str | None, path: str | None, say: Say) -> None:
    from dimred_cli.datasets import sample_data
    from dimred_cli.tables.write import table_writer

    rows = sample_data(data.name, data.split, data.sample, data.seed, folder, say)
    whole = (rows.values == rows.values.round()).all()
    columns = dict(zip(rows.columns, (rows.values.astype(int) if whole else rows.values).T, strict=True))
    columns |= rows.carried
    with table_writer(path, say) as write:
        write({name: columns[name] for name in rows.header})


def is_model(path: str) -> bool:
    """Whether an argument that may be a model or a table is a model."""
    if Path(path).suffix == ".joblib":
        return True
    if not Path(path).is_file():  # looking into a pipe would use it up
        return False
    with Path(path).open("rb") as file:
        return starts_like_model(file.read(64))


def expected_like(rows: Rows, side: Sequence[str]) -> Expected:
    """What test rows must have to go with these training rows."""
    names = tuple(name for spec in side for name in resolve_columns(spec, rows.header))
    vector = vector_among(rows.columns, rows.header)
    numeric = as_one_column(rows.columns[: (~rows.is_indicator).sum()], vector)
    return Expected(
        numeric,
        rows.named,
        rows.label,
        tuple(rows.carried),
        names,
        header=rows.header,
        na=rows.notation.na,
        categories=rows.categories,
        counts=rows.is_sparse,
        vector_length=vector.length if vector else 0,
    )
