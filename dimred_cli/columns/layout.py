"""How a table's columns become a GP model's arrays: views, targets, observed inputs and times."""

from collections.abc import Collection
from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np

from dimred_cli.columns.classes import (
    MOST_CLASSES,
    class_names,
    classes_in,
    holds_classes,
    indicators,
    source_columns,
)
from dimred_cli.errors import DimredError, UsageError
from dimred_cli.numerics.scaling import Scaling
from dimred_cli.options.settings import Settings
from dimred_cli.tables.column_lists import resolve_columns
from dimred_cli.tables.rows import Rows

TARGETS = "targets"

Targets = dict[str, tuple[str, ...] | None]  # each one's classes, or None for a number


@dataclass(frozen=True)
class View:
    """``columns`` index the cells: the modeled columns, then the targets'. Dividing by ``unit`` gives variance 1."""

    name: str
    columns: np.ndarray
    unit: float

    @property
    def index(self) -> slice | np.ndarray:
        """A slice where one serves, since that copies nothing."""
        first, last = int(self.columns[0]), int(self.columns[-1])
        return slice(first, last + 1) if (np.diff(self.columns) == 1).all() else self.columns


def _names(spec: str | None, rows: Rows) -> tuple[str, ...]:
    return tuple(resolve_columns(spec, rows.header or (*rows.columns, *rows.carried))) if spec else ()


def one_column(spec: str | None, rows: Rows, option: str) -> str | None:
    """The column that an ``option`` names, if it was given."""
    names = _names(spec, rows)
    if len(names) > 1:
        raise UsageError(f"{option} takes one column, and {spec!r} names {len(names)}")
    return names[0] if names else None


def _complete_numbers(rows: Rows, name: str, option: str) -> np.ndarray:
    if name not in rows.carried:
        raise DimredError(f"the model needs the {option} column {name!r}, which these rows lack")
    numbers = rows.numbers(name)
    if np.isnan(numbers).any():
        raise DimredError(f"the {option} column {name!r} has no value on {rows.places(np.isnan(numbers))}")
    return numbers


def _input_cells(rows: Rows, names: tuple[str, ...]) -> np.ndarray:
    return np.stack([_complete_numbers(rows, name, "--inputs") for name in names], 1)


def view_columns(rows: Rows, specs: tuple[str, ...] | None) -> dict[str, np.ndarray]:
    """The places among the modeled columns of each view's."""
    owners: dict[str, str] = {}
    sources = source_columns(rows.columns, rows.categories)
    named = [spec.partition("=")[::2] for spec in specs or ()]
    for name, spec in named:
        if [other for other, _ in named].count(name) > 1 or name == TARGETS:
            raise UsageError(f"the --view name {name!r} is taken; give each view its own")
        chosen = [column for column in _names(spec, rows) if column in sources]
        if not chosen:
            raise DimredError(
                f"--view {name} has no modeled column: {spec!r} names only carried or empty ones"
            )
        for column in chosen:
            if owners.setdefault(column, name) != name:
                raise DimredError(f"column {column!r} is in both --view {owners[column]} and --view {name}")
    rest = "data" if not owners else "other" + "_" * ("other" in owners.values())
    owner = np.array([owners.get(column, rest) for column in sources], object)
    return {
        name: np.flatnonzero(owner == name)
        for name in dict.fromkeys([*owners.values(), rest])
        if name in owner
    }


def _classes(rows: Rows, name: str) -> tuple[str, ...] | None:
    """A target's classes, or ``None`` for a number."""
    classes = classes_in(rows, name)
    if len(classes) < 2:
        raise DimredError(
            f"the --target column {name!r} needs at least 2 different values, and has {len(classes)}"
        )
    if not holds_classes(rows, name, is_label=False):
        return None
    if len(classes) > MOST_CLASSES:
        raise DimredError(
            f"the --target column {name!r} has {len(classes)} classes; the limit is {MOST_CLASSES}"
        )
    return classes


def _target_cells(rows: Rows, targets: Targets) -> np.ndarray:
    """A column for each number and for each class. An absent target or an unknown class is a gap."""
    parts = [np.empty((len(rows), 0))]
    for name, classes in targets.items():
        if name not in rows.carried:
            parts.append(np.full((len(rows), len(classes or [name])), np.nan))
        elif classes is None:
            parts.append(rows.numbers(name)[:, None])
        else:
            parts.append(indicators(class_names(rows, name, classes), classes))
    return np.hstack(parts)


def _target_scaling(spread: Scaling, targets: Targets) -> Scaling:
    """
    The targets' scaling: a number is standardized, and a class is divided by ½, the most that its deviation can be.
    """
    widths = [1 if classes is None else len(classes) for classes in targets.values()]
    numeric = np.repeat([classes is None for classes in targets.values()], widths)
    return replace(spread, scale=np.where(numeric, spread.scale, 0.5))


def _scaled_views(
    rows: Rows, spread: Scaling, settings: Settings, targets: Targets
) -> tuple[Scaling, tuple[View, ...]]:
    columns = view_columns(rows, settings.view)
    # Correlated outputs have a variance and a noise for each column, so scaling them changes nothing.
    scaling = spread.only(settings.center, settings.scale or settings.correlates_outputs, rows.is_indicator)
    variances = spread.variances / scaling.scale**2
    if targets:
        spread = Scaling.measure(_target_cells(rows, targets), scale=True)
        part = _target_scaling(spread, targets)
        columns[TARGETS] = len(rows.columns) + np.arange(len(part.scale))
        variances = np.concatenate([variances, spread.variances / part.scale**2])
        scaling = Scaling(*map(np.concatenate, zip(astuple(scaling), astuple(part), strict=True)))
    views = tuple(View(name, part, float(np.sqrt(variances[part].mean()))) for name, part in columns.items())
    scale = scaling.scale.copy()
    for view in views:
        if not view.unit:
            whose = f" of --view {view.name}" if len(views) > 1 else ""
            raise DimredError(f"every column{whose} is constant, so there is nothing to map")
        scale[view.columns] *= view.unit
    return replace(scaling, scale=scale), views


@dataclass(frozen=True)
class Layout:
    """``scaling`` takes the cells all the way to the model's units, each view's ``unit`` included."""

    scaling: Scaling
    views: tuple[View, ...]
    targets: Targets
    inputs: tuple[str, ...] = ()
    input_scaling: Scaling | None = None
    time: str | None = None
    sequence: str | None = None
    time_step: float | None = None  # the typical step; None for a model without dynamics

    @classmethod
    def measure(cls, rows: Rows, spread: Scaling, settings: Settings) -> Self:
        """The layout of these rows, whose columns have the means and deviations in ``spread``."""
        targets = {name: _classes(rows, name) for name in _names(settings.target, rows)}
        layout = cls(*_scaled_views(rows, spread, settings, targets), targets)
        if inputs := _names(settings.inputs, rows):
            scaling = Scaling.measure(_input_cells(rows, inputs), scale=True)
            layout = replace(layout, inputs=inputs, input_scaling=scaling)
        return layout._with_clock(rows, settings) if settings.dynamics else layout

    def _with_clock(self, rows: Rows, settings: Settings) -> Self:
        time = one_column(settings.time, rows, "--time")
        sequence = one_column(settings.sequence, rows, "--sequence")
        layout = replace(self, time=time, sequence=sequence, time_step=1.0)
        times, sequences = layout.clock(rows)
        order = np.lexsort((times, sequences))
        steps = np.diff(times[order])[np.diff(sequences[order]) == 0]
        if not len(steps):
            raise DimredError(
                f"every --sequence in column {sequence!r} has one row, so there are no dynamics"
            )
        return replace(layout, time_step=float(np.median(steps)))

    def raw_cells(self, rows: Rows) -> np.ndarray:
        return np.hstack([rows.values, _target_cells(rows, self.targets)]) if self.targets else rows.values

    def sequence_names(self, rows: Rows, known: Collection[str] = ()) -> np.ndarray:
        return class_names(rows, self.sequence or "", known)

    def frame_numbers(self, rows: Rows) -> np.ndarray:
        """The times of a table with no time column: the rows of a sequence are one step apart."""
        return self.sequence_names(rows).argsort(kind="stable").argsort().astype(float)

    def clock(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Times, in typical steps, and sequence codes."""
        if self.sequence in rows.carried and (gaps := rows.gaps(self.sequence)).any():
            raise DimredError(f"the --sequence column {self.sequence!r} has no value on {rows.places(gaps)}")
        sequences = np.unique(self.sequence_names(rows), return_inverse=True)[1]
        if self.time is None:
            return self.frame_numbers(rows), sequences
        times = _complete_numbers(rows, self.time, "--time") / self.time_step
        _, moments, counts = np.unique(
            np.stack([sequences, times], 1), axis=0, return_inverse=True, return_counts=True
        )
        if (repeated := counts[moments] > 1).any():
            where = rows.places(moments == moments[repeated][0])
            remedy = "; if these are separate recordings, name their column with --sequence"
            raise DimredError(
                f"the --time column {self.time!r} repeats within a sequence, on {where}"
                + ("" if self.sequence else remedy)
            )
        return times, sequences

    def observed_inputs(self, rows: Rows) -> np.ndarray:
        """The rows' standardized ``--inputs``, with no columns if the model has none."""
        if self.input_scaling is None:
            return np.empty((len(rows), 0))
        return self.input_scaling.apply(_input_cells(rows, self.inputs))
