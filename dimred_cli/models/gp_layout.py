"""How a table's columns become a GP model's arrays: views, targets, observed inputs and times."""

from dataclasses import astuple, dataclass, replace
from typing import Any, Self

import numpy as np

from dimred_cli.errors import DimredError, UsageError
from dimred_cli.gp.priors import Side
from dimred_cli.models.scaling import Scaling, row_blocks
from dimred_cli.models.settings import Settings
from dimred_cli.tables.columns import resolve_columns
from dimred_cli.tables.rows import Rows

MOST_CODES = 20  # a target of this few whole numbers is taken for classes
MOST_CLASSES = 200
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


def places(rows: Rows, wrong: np.ndarray) -> str:
    numbers = np.flatnonzero(wrong) + 1 if rows.lines is None else rows.lines[wrong]
    word = ("row" if rows.lines is None else "line") + "s" * (len(numbers) > 1)
    return f"{word} {', '.join(map(str, numbers[:6]))}{', …' * (len(numbers) > 6)}"


def _stripped(cells: np.ndarray) -> np.ndarray:
    return np.array([cell.strip() for cell in cells], object)


def _names(spec: str | None, rows: Rows) -> tuple[str, ...]:
    return tuple(resolve_columns(spec, rows.header or (*rows.columns, *rows.carried))) if spec else ()


def _one_name(spec: str | None, rows: Rows, option: str) -> str | None:
    names = _names(spec, rows)
    if len(names) > 1:
        raise UsageError(f"{option} takes one column, and {spec!r} names {len(names)}")
    return names[0] if names else None


def _complete_numbers(rows: Rows, name: str, option: str) -> np.ndarray:
    if name not in rows.carried:
        raise DimredError(f"the model needs the {option} column {name!r}, which these rows lack")
    numbers = rows.numbers(name)
    if np.isnan(numbers).any():
        raise DimredError(f"the {option} column {name!r} has no value on {places(rows, np.isnan(numbers))}")
    return numbers


def _input_cells(rows: Rows, names: tuple[str, ...]) -> np.ndarray:
    return np.stack([_complete_numbers(rows, name, "--inputs") for name in names], 1)


def _view_columns(rows: Rows, specs: tuple[str, ...] | None) -> dict[str, np.ndarray]:
    owners: dict[str, str] = {}
    named = [spec.partition("=")[::2] for spec in specs or ()]
    for name, spec in named:
        if [other for other, _ in named].count(name) > 1 or name == TARGETS:
            raise UsageError(f"the --view name {name!r} is taken; give each view its own")
        chosen = [column for column in _names(spec, rows) if column in rows.columns]
        if not chosen:
            raise DimredError(
                f"--view {name} has no modeled column: {spec!r} names only carried or empty ones"
            )
        for column in chosen:
            if owners.setdefault(column, name) != name:
                raise DimredError(f"column {column!r} is in both --view {owners[column]} and --view {name}")
    rest = "data" if not owners else "other" + "_" * ("other" in owners.values())
    owner = np.array([owners.get(column, rest) for column in rows.columns], object)
    return {
        name: np.flatnonzero(owner == name)
        for name in dict.fromkeys([*owners.values(), rest])
        if name in owner
    }


def _classes(rows: Rows, name: str) -> tuple[str, ...] | None:
    """A target's classes, or ``None`` for a number."""
    cells = rows.carried[name][~rows.gaps(name)]
    classes = tuple(sorted(set(_stripped(cells))))
    numbers = rows.notation.numbers(rows.carried[name])
    numbers = numbers[~np.isnan(numbers)]
    if len(classes) < 2:
        raise DimredError(
            f"the --target column {name!r} needs at least 2 different values, and has {len(classes)}"
        )
    coded = (numbers == numbers.round()).all() and len(classes) <= min(MOST_CODES, len(cells) // 2)
    if np.isfinite(numbers).all() and not coded:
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
            member = _stripped(rows.carried[name])[:, None] == np.array(classes, object)
            parts.append(np.where(member.any(1, keepdims=True), member, np.nan))
    return np.hstack(parts)


def _variances(values: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Of each scaled column, about its own mean."""
    sums, squares, counts = np.zeros((3, values.shape[1]))
    origin = np.nan_to_num(values[0], nan=0.0)
    for block in row_blocks(*values.shape):
        part = values[block] - origin
        gaps = np.isnan(part)
        part[gaps] = 0
        sums += part.sum(0)
        squares += np.einsum("nd,nd->d", part, part)
        counts += len(part) - gaps.sum(0)
    return np.where(scaling.varies, (squares / counts - (sums / counts) ** 2).clip(0), 0) / scaling.scale**2


def _target_scaling(cells: np.ndarray, targets: Targets) -> Scaling:
    """A number is standardized. A class is divided by ½, the most that its deviation can be."""
    scaling = Scaling.measure(cells, scale=True)
    widths = [1 if classes is None else len(classes) for classes in targets.values()]
    numeric = np.repeat([classes is None for classes in targets.values()], widths)
    return replace(scaling, scale=np.where(numeric, scaling.scale, 0.5))


def _scaled_views(rows: Rows, settings: Settings, targets: Targets) -> tuple[Scaling, tuple[View, ...]]:
    columns = _view_columns(rows, settings.view)
    # Correlated outputs have a variance and a noise for each column, so scaling them changes nothing.
    scaling = Scaling.measure(
        rows.values, settings.center, settings.scale or settings.outputs != "independent"
    )
    variances = _variances(rows.values, scaling)
    if targets:
        cells = _target_cells(rows, targets)
        own = _target_scaling(cells, targets)
        columns[TARGETS] = len(rows.columns) + np.arange(cells.shape[1])
        variances = np.concatenate([variances, _variances(cells, own)])
        scaling = Scaling(*map(np.concatenate, zip(astuple(scaling), astuple(own), strict=True)))
    views = tuple(View(name, own, float(np.sqrt(variances[own].mean()))) for name, own in columns.items())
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
    def measure(cls, rows: Rows, settings: Settings) -> Self:
        targets = {name: _classes(rows, name) for name in _names(settings.target, rows)}
        layout = cls(*_scaled_views(rows, settings, targets), targets)
        if inputs := _names(settings.inputs, rows):
            scaling = Scaling.measure(_input_cells(rows, inputs), scale=True)
            layout = replace(layout, inputs=inputs, input_scaling=scaling)
        return layout._with_clock(rows, settings) if settings.dynamics else layout

    def _with_clock(self, rows: Rows, settings: Settings) -> Self:
        time = _one_name(settings.time, rows, "--time")
        sequence = _one_name(settings.sequence, rows, "--sequence")
        layout = replace(self, time=time, sequence=sequence, time_step=1.0)
        times, sequences = layout._clock(rows)
        order = np.lexsort((times, sequences))
        steps = np.diff(times[order])[np.diff(sequences[order]) == 0]
        if not len(steps):
            raise DimredError(
                f"every --sequence in column {sequence!r} has one row, so there are no dynamics"
            )
        return replace(layout, time_step=float(np.median(steps)))

    def raw_cells(self, rows: Rows) -> np.ndarray:
        return np.hstack([rows.values, _target_cells(rows, self.targets)]) if self.targets else rows.values

    def sequence_names(self, rows: Rows) -> np.ndarray:
        if self.sequence not in rows.carried:
            return np.full(len(rows), "", object)
        return _stripped(rows.carried[self.sequence])

    def frame_numbers(self, rows: Rows) -> np.ndarray:
        """The times of a table with no time column: the rows of a sequence are one step apart."""
        return self.sequence_names(rows).argsort(kind="stable").argsort().astype(float)

    def _clock(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Times, in typical steps, and sequence codes."""
        if self.sequence in rows.carried and (gaps := rows.gaps(self.sequence)).any():
            raise DimredError(f"the --sequence column {self.sequence!r} has no value on {places(rows, gaps)}")
        sequences = np.unique(self.sequence_names(rows), return_inverse=True)[1]
        if self.time is None:
            return self.frame_numbers(rows), sequences
        times = _complete_numbers(rows, self.time, "--time") / self.time_step
        _, moments, counts = np.unique(
            np.stack([sequences, times], 1), axis=0, return_inverse=True, return_counts=True
        )
        if (repeated := counts[moments] > 1).any():
            where = places(rows, moments == moments[repeated][0])
            remedy = "; if these are separate recordings, name their column with --sequence"
            raise DimredError(
                f"the --time column {self.time!r} repeats within a sequence, on {where}"
                + ("" if self.sequence else remedy)
            )
        return times, sequences

    def observed_inputs(self, rows: Rows) -> np.ndarray | None:
        if self.input_scaling is None:
            return None
        return self.input_scaling.apply(_input_cells(rows, self.inputs))

    def side(self, rows: Rows) -> Side:
        times, sequences = (None, None) if self.time_step is None else self._clock(rows)
        return Side(inputs=self.observed_inputs(rows), times=times, sequences=sequences)

    def state(self) -> dict[str, Any]:
        inputs = self.input_scaling and self.input_scaling.state()
        plain = {
            "scaling": self.scaling.state(),
            "views": [vars(view) for view in self.views],
            "input_scaling": inputs,
        }
        return vars(self) | plain

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        inputs = state["input_scaling"] and Scaling.from_state(state["input_scaling"])
        views = tuple(View(**view) for view in state["views"])
        built: dict[str, Any] = {
            "scaling": Scaling.from_state(state["scaling"]),
            "views": views,
            "input_scaling": inputs,
        }
        return cls(**state | built)
