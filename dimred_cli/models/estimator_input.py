"""Arrays and data frames as the rows that models take."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array, check_consistent_length

from dimred_cli.errors import DimredError
from dimred_cli.tables.columns import resolve_columns
from dimred_cli.tables.notation import Notation
from dimred_cli.tables.roles import CARRIED_NAMES, LABEL_NAMES, made_up_name
from dimred_cli.tables.rows import Rows
from dimred_cli.tables.source import listed

UNTYPED = (nw.Object, nw.Unknown)  # only their cells say what they hold; a sparse column is Unknown
MISSING = ("None", "nan", "<NA>", "NaT")  # how Python, NumPy and pandas print a missing value


class Input:
    """A two-dimensional array or a data frame, read by column name. ``named`` if the names are its own."""

    def __init__(self, data: Any, estimator: Any, least_rows: int = 1) -> None:
        self._checked = partial(
            check_array,
            ensure_all_finite="allow-nan",
            ensure_min_samples=least_rows,
            estimator=estimator,
            input_name="X",
        )
        self._is_frame = nw.dependencies.is_into_dataframe(data)
        if self._is_frame:
            self._table: Any = nw.from_native(data, eager_only=True)
            names = self._table.columns
        else:
            given = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else data
            self._table = self._checked(given, dtype=None)
            names = range(self._table.shape[1])
        self.named = all(isinstance(name, str) for name in names)
        if not self.named and any(isinstance(name, str) for name in names):
            raise DimredError("the column names must all be text, or none; use X.rename(columns=str)")
        self._rename(names if self.named else map(made_up_name, range(len(names))))

    def _rename(self, names: Iterable[str]) -> None:
        self.header = tuple(names)
        self._position = {name: i for i, name in enumerate(self.header)}

    def _text_columns(self) -> set[str]:
        """A frame's columns that hold something other than numbers. An array has none."""

        def is_text(place: int, dtype: Any) -> bool:
            if dtype in UNTYPED:
                cells = self._table[:, place].drop_nulls().to_list()
                return not all(issubclass(kind, Number | np.bool_) for kind in set(map(type, cells)))
            return not dtype.is_numeric() and dtype != nw.Boolean

        dtypes = self._table.schema.dtypes() if self._is_frame else []
        return {self.header[place] for place, dtype in enumerate(dtypes) if is_text(place, dtype)}

    def rows(self, columns: Sequence[str], carried: Iterable[str]) -> Rows:
        """Columns that are absent become gaps."""
        present = [name in self._position for name in columns]
        values = self._numbers([self._position[name] for name in columns if name in self._position])
        if not all(present):
            given = values
            values = np.full((len(values), len(columns)), np.nan)
            values[:, present] = given
        text = {name: self._text(name) for name in carried if name in self._position}
        return Rows(values, tuple(columns), text, header=self.header, named=self.named)

    def _numbers(self, places: list[int]) -> np.ndarray:
        if not places:
            return np.empty((len(self._table), 0))
        table = self._table if places == list(range(len(self.header))) else self._table[:, places]
        if self._is_frame and any(dtype in UNTYPED for dtype in table.schema.dtypes()):
            # scikit-learn reads pandas' NA only in a typed column.
            table = np.where(table.select(nw.all().is_null()).to_numpy(), np.nan, table.to_numpy())
        return self._checked(nw.to_native(table, pass_through=True), dtype=np.float64, order="C")

    def _text(self, name: str) -> np.ndarray:
        column = self._table[:, self._position[name]]
        return as_text(column.to_list() if self._is_frame else column)

    def for_fitting(self, side: Sequence[str]) -> Rows:
        """The commands' rule: model the numbers, and carry text, labels, ids and the ``side`` columns."""
        kept = {name for spec in side for name in resolve_columns(spec, self.header)}
        kept |= {name for name in self.header if name.lower() in CARRIED_NAMES}
        text = self._text_columns() - kept
        for name in sorted(text):
            self._refuse_stray_text(name)
        carried = [name for name in self.header if name in kept or name in text]
        columns = [name for name in self.header if name not in kept and name not in text]
        if not columns:
            raise DimredError(f"no numeric column to model among {listed(self.header)}")
        return self.rows(columns, carried)

    def _refuse_stray_text(self, name: str) -> None:
        """One cell such as ``n.d.`` makes a whole column text, and carrying it would lose a measurement."""
        if self._table[:, self._position[name]].dtype not in (nw.String, nw.Object):
            return
        cells = self._text(name)
        numbers = Notation().numbers(cells)  # infinite for text
        if np.isfinite(numbers).sum() > np.isinf(numbers).sum():
            example = cells[np.isinf(numbers).argmax()]
            raise DimredError(
                f"column {name!r} holds numbers as text, such as {example!r}; "
                "make it numeric to model it, or categorical to carry it"
            )

    def match(
        self, trained: Sequence[str], named: bool, layouts: Sequence[Sequence[str]], owner: str
    ) -> None:
        """Names are matched in any order. Where either side has none, the width picks one of ``layouts``."""
        if self.named and (named or set(trained) <= set(self.header)):
            return
        for names in layouts:
            if len(names) == len(self.header):
                self._rename(names)
                return
        raise DimredError(
            f"X has {len(self.header)} features, but {owner} is expecting {len(layouts[0])} features as input"
        )

    def require(self, columns: Sequence[str], optional: Iterable[Sequence[str]] = ()) -> None:
        """Any of the ``optional`` blocks may be absent as a whole, as long as some column is there."""
        missing = set(columns) - set(self.header)
        if missing != set(columns):
            missing -= {name for block in optional if missing >= set(block) for name in block}
        if missing:
            lacking = listed([name for name in columns if name in missing])
            raise DimredError(f"X lacks {lacking}; its columns are {listed(self.header)}")


def as_text(cells: Any) -> np.ndarray:
    """As a CSV would hold them, so that the label 3.0 from Python matches the label 3 in a file."""

    def spell(cell: Any) -> str:
        if isinstance(cell, str):
            return str(cell)
        text = str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
        return "" if text in MISSING else text

    return np.array([spell(cell) for cell in np.asarray(cells, dtype=object).tolist()], dtype=object)


def with_labels(rows: Rows, y: Any) -> Rows:
    """``y`` wins over a column that is called like a label."""
    labels = None if y is None else np.asarray(y, dtype=object)
    if labels is None or labels.shape[1:] not in ((), (1,)):
        return replace(rows, label=next((name for name in rows.carried if name.lower() in LABEL_NAMES), None))
    check_consistent_length(rows.values, labels)
    name = "label" if "label" not in (*rows.columns, *rows.carried) else "label.1"
    return replace(rows, carried={**rows.carried, name: as_text(labels.ravel())}, label=name)
