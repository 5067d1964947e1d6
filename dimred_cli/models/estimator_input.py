"""Arrays and data frames as the rows that models take."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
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


class Input:
    """A two-dimensional array or a data frame, read by column name. ``named`` if the names are its own."""

    def __init__(self, data: Any, estimator: Any, least_rows: int = 1) -> None:
        self._checks = {"ensure_all_finite": "allow-nan", "estimator": estimator, "input_name": "X"}
        self._checks["ensure_min_samples"] = least_rows
        if nw.dependencies.is_into_dataframe(data):
            self._frame: Any = nw.from_native(data, eager_only=True)
            self._length, names = len(self._frame), self._frame.columns
        else:
            self._frame, self._array = None, check_array(data, dtype=None, **self._checks)
            self._length, names = len(self._array), range(self._array.shape[1])
        self.named = all(isinstance(name, str) for name in names)
        self.call(names if self.named else map(made_up_name, range(len(names))))

    def call(self, names: Iterable[str]) -> None:
        self.header = tuple(names)
        self._position = {name: i for i, name in enumerate(self.header)}

    def _text_columns(self) -> set[str]:
        """A frame's columns that hold something other than numbers. An array has none."""

        def is_text(place: int, dtype: Any) -> bool:
            if dtype == nw.Object:
                return any(isinstance(cell, str) for cell in self._frame[:, place])
            return not dtype.is_numeric() and dtype != nw.Boolean

        dtypes = [] if self._frame is None else self._frame.schema.dtypes()
        return {self.header[place] for place, dtype in enumerate(dtypes) if is_text(place, dtype)}

    def rows(self, columns: Sequence[str], carried: Iterable[str]) -> Rows:
        """Columns that are absent become gaps."""
        present = [name in self._position for name in columns]
        places = [self._position[name] for name in columns if name in self._position]
        table = self._array if self._frame is None else self._frame
        if places != list(range(len(self.header))):
            table = table[:, places]
        values = np.empty((self._length, 0))
        if places:
            native = nw.to_native(table, pass_through=True)
            values = check_array(native, dtype=np.float64, order="C", **self._checks)
        if not all(present):
            given, values = values, np.full((self._length, len(columns)), np.nan)
            values[:, present] = given
        text = {name: self._text(self._position[name]) for name in carried if name in self._position}
        return Rows(values, tuple(columns), text, header=self.header, named=self.named)

    def _text(self, place: int) -> np.ndarray:
        if self._frame is None:
            return as_text(self._array[:, place])
        column = self._frame[:, place]
        return np.where(column.is_null().to_numpy(), "", as_text(column.to_list()))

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
        column = self._frame[:, self._position[name]]
        if column.dtype not in (nw.String, nw.Object):
            return
        numbers = Notation().numbers(cells := self._text(self._position[name]))
        if np.isfinite(numbers).sum() > np.isinf(numbers).sum():
            example = cells[np.isinf(numbers).argmax()]
            raise DimredError(
                f"column {name!r} holds numbers as text, such as {example!r}; "
                "make it numeric to model it, or categorical to carry it"
            )

    def match(
        self, trained: Sequence[str], named: bool, layouts: Iterable[Sequence[str]], owner: str
    ) -> None:
        """Names are matched in any order. Where either side has none, the width picks one of ``layouts``."""
        if self.named and (named or set(trained) <= set(self.header)):
            return
        for names in (layouts := list(layouts)):
            if len(names) == len(self.header):
                self.call(names)
                return
        raise DimredError(
            f"X has {len(self.header)} features, but {owner} is expecting {len(layouts[0])} features as input"
        )

    def require(self, columns: Sequence[str], optional: Iterable[Sequence[str]] = ()) -> None:
        missing = set(columns) - set(self.header)
        if missing != set(columns):
            missing -= {name for block in optional if missing >= set(block) for name in block}
        if missing:
            lacking = listed([name for name in columns if name in missing])
            raise DimredError(f"X lacks {lacking}; its columns are {listed(self.header)}")


def as_text(cells: Any) -> np.ndarray:
    """As a CSV would hold them, so that the label 3.0 from Python matches the label 3 in a file."""

    def spell(cell: Any) -> str:
        if isinstance(cell, float) and not np.isinf(cell):
            return "" if np.isnan(cell) else repr(float(cell)).removesuffix(".0")
        return "" if cell is None else str(cell)

    return np.array([spell(cell) for cell in np.asarray(cells, dtype=object).tolist()], dtype=object)


def with_labels(rows: Rows, y: Any) -> Rows:
    """``y`` wins over a column that is called like a label."""
    labels = None if y is None else np.asarray(y)
    if labels is None or labels.shape[1:] not in ((), (1,)):
        return replace(rows, label=next((name for name in rows.carried if name.lower() in LABEL_NAMES), None))
    check_consistent_length(rows.values, labels)
    name = "label" if "label" not in (*rows.columns, *rows.carried) else "label.1"
    return replace(rows, carried={**rows.carried, name: as_text(labels.ravel())}, label=name)
