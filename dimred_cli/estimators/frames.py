"""Arrays and data frames as tables, whose columns then get their roles as those of any file do."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.utils import check_array, check_consistent_length

from dimred_cli.columns.roles.table import Table
from dimred_cli.errors import DimredError, UsageError
from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables.column_lists import resolve_columns
from dimred_cli.tables.formats.arrays import ArraySlab, ArraySource, matrix_source
from dimred_cli.tables.formats.h5ad import anndata_source
from dimred_cli.tables.lists import Lists
from dimred_cli.tables.rows import Rows
from dimred_cli.tables.source import CARRIED_NAMES, Schema, Slab
from dimred_cli.wording import listed

UNTYPED = (nw.Object, nw.Unknown)  # only their cells say what they hold; a sparse column is Unknown
MISSING = ("None", "nan", "<NA>", "NaT")  # how Python, NumPy and pandas print a missing value


class FrameSource(ArraySource):
    def __init__(self, data: Any, estimator: Any, least_rows: int) -> None:
        # The reader refuses an infinite cell, and says where it is.
        self._checked = partial(
            check_array,
            ensure_all_finite=False,
            ensure_min_samples=least_rows,
            estimator=estimator,
            input_name="X",
        )
        self._is_frame = nw.dependencies.is_into_dataframe(data)
        if self._is_frame:
            table: Any = nw.from_native(data, eager_only=True)
            names = table.columns
            dtypes = enumerate(table.schema.dtypes())
            text = frozenset(place for place, dtype in dtypes if _holds_text(table, place, dtype))
        else:
            given = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else data
            table = self._checked(given, dtype=None)
            names, text = range(table.shape[1]), frozenset()
        named = all(isinstance(name, str) for name in names)
        if not named and any(isinstance(name, str) for name in names):
            raise DimredError("the column names must all be text, or none; use X.rename(columns=str)")
        super().__init__(Schema(tuple(names) if named else ("",) * len(names), named, text=text), table)

    def comes_from_transformer(self, estimator: Any) -> bool:
        """
        Whether this frame is the work of an earlier step of a pipeline, which gives floats alone. A column of whole
        numbers that is called like a label speaks against that, unless frames were asked for with ``set_output`` or
        every cell has been brought within ±1.
        """
        if not self._is_frame or not all(dtype.is_float() for dtype in self.matrix.schema.dtypes()):
            return False
        asked = getattr(estimator, "_sklearn_output_config", {}).get("transform")
        if (asked or get_config()["transform_output"]) != "default":
            return True
        named = (self.matrix[name].to_numpy() for name in self.shown.names if name.lower() in CARRIED_NAMES)
        if all((cells % 1 > 0).any() for cells in named):
            return True
        return bool(np.nanmax(np.abs(self.matrix.to_numpy())) <= 1 + 1e-9)

    def slabs(self, schema: Schema, size: int) -> Iterator[Slab]:
        yield ArraySlab(self, np.arange(len(self.matrix)) + 1)

    def fetch(self, rows: np.ndarray, numeric: Sequence[int], text: Sequence[int]) -> tuple[np.ndarray, list]:
        table = self.matrix if len(rows) == len(self.matrix) else self.matrix[rows]

        def spelled(place: int) -> np.ndarray:
            return as_text(table[:, place].to_list() if self._is_frame else table[:, place])

        values = self._numbers(table, [place for place in numeric if place not in self.shown.text])
        for column, place in enumerate(numeric):
            if place in self.shown.text:
                values = np.insert(values, column, self.notation.numbers(spelled(place)), axis=1)
        return values, [spelled(place) for place in text]

    def lists(self, rows: np.ndarray, place: int) -> Lists:
        column = self.matrix[rows, place]
        cells = zip(column.to_numpy(), column.is_null(), strict=True)
        return Lists.of(None if is_gap else cell for cell, is_gap in cells)

    def _numbers(self, table: Any, places: list[int]) -> np.ndarray:
        if not places:
            return np.empty((len(table), 0))
        table = table if places == list(range(table.shape[1])) else table[:, places]
        if self._is_frame and any(dtype in UNTYPED for dtype in table.schema.dtypes()):
            # scikit-learn reads pandas' NA only in a typed column.
            table = np.where(table.select(nw.all().is_null()).to_numpy(), np.nan, table.to_numpy())
        return self._checked(nw.to_native(table, pass_through=True), dtype=np.float64, order="C")


def _holds_text(table: Any, place: int, dtype: Any) -> bool:
    if dtype in UNTYPED:
        kinds = set(map(type, table[:, place].drop_nulls().to_list()))
        return not all(issubclass(kind, Number | np.bool_) for kind in kinds)
    return not dtype.is_numeric() and dtype != nw.Boolean


def frame_table(
    data: Any, estimator: Any, options: ReadOptions | None = None, notes: list[str] | None = None
) -> Table:
    """
    The table in an array, a frame or AnnData. ``notes`` is given for fitting, and gets what a command would say.
    """
    options, least_rows = replace(options or ReadOptions(), use_last_row=True), 1 if notes is None else 2
    if hasattr(data, "obsm"):
        source = anndata_source(data, options)
    elif options.matrix and notes is not None:
        raise UsageError("matrix applies only to an AnnData object")
    elif issparse(data):
        matrix = check_array(data, "csr", ensure_all_finite=False, ensure_min_samples=least_rows)
        source = matrix_source(matrix, options)
    else:
        source = FrameSource(data, estimator, least_rows)
        if notes is not None and options.columns is None and source.comes_from_transformer(estimator):
            # That step took every column for a feature, whatever its name, and its inverse needs them all back.
            options = replace(options, columns="1-")
    source.is_file = False
    return Table(source, "X", options, ([] if notes is None else notes).append, ExitStack())


def warn_of_left_out(rows: Rows, data: Any, side: Sequence[str]) -> None:
    """Warn of a frame's numeric columns that ``rows`` only carries, unless the COLS lists in ``side`` name them."""
    if not nw.dependencies.is_into_dataframe(data):
        return
    used = {*rows.categories, *(name for spec in side for name in resolve_columns(spec, rows.header))}
    dtypes = zip(rows.header, nw.from_native(data, eager_only=True).schema.dtypes(), strict=True)
    numeric = (name for name, dtype in dtypes if dtype.is_numeric())
    if names := [name for name in numeric if name in rows.carried and name not in used]:
        warnings.warn(
            f"not modeled, as a label, an identifier, a date or a number beside vectors: {listed(names, len(names))}; "
            "drop them from X, or pass X.to_numpy() to model every column",
            stacklevel=4,
        )


def as_text(cells: Any) -> np.ndarray:
    """The cells as a CSV would hold them, so that the label 3.0 from Python matches the label 3 in a file."""

    def spell(cell: Any) -> str:
        if isinstance(cell, str):
            return str(cell)
        if isinstance(cell, np.ndarray):  # which would print only its ends
            return str(cell.tolist())
        text = str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
        return "" if text in MISSING else text

    return np.array([spell(cell) for cell in np.asarray(cells, dtype=object).tolist()], dtype=object)


def with_labels(rows: Rows, y: Any) -> Rows:
    """The rows with ``y`` as their label, in place of any column that is called like one."""
    labels = None if y is None else np.asarray(y, dtype=object)
    if labels is None or labels.shape[1:] not in ((), (1,)):
        return rows
    check_consistent_length(rows.values, labels)
    name = "label" if "label" not in (*rows.columns, *rows.carried) else "label.1"
    return replace(rows, carried={**rows.carried, name: as_text(labels.ravel())}, label=name)
