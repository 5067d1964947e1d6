"""How a table's columns become a GP model's arrays: views, targets, observed inputs and times."""

from dataclasses import dataclass, replace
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


def _names(spec: str | None, rows: Rows, option: str, single: bool = False) -> tuple[str, ...]:
    names = tuple(resolve_columns(spec, rows.header or (*rows.columns, *rows.carried))) if spec else ()
    if single and len(names) > 1:
        raise UsageError(f"{option} takes one column, and {spec!r} names {len(names)}")
    return names


def _complete_numbers(rows: Rows, name: str, option: str) -> np.ndarray:
    if name not in rows.carried:
        raise DimredError(f"the model needs the {option} column {name!r}, which these rows lack")
    numbers = rows.numbers(name)
    if np.isnan(numbers).any():
        raise DimredError(f"the {option} column {name!r} has no value on {places(rows, np.isnan(numbers))}")
    return numbers


def _view_columns(rows: Rows, specs: tuple[str, ...] | None) -> dict[str, np.ndarray]:
    owners: dict[str, str] = {}
    named = [spec.partition("=")[::2] for spec in specs or ()]
    for name, spec in named:
        if [other for other, _ in named].count(name) > 1 or name == TARGETS:
            raise UsageError(f"the --view name {name!r} is taken; give each view its own")
        chosen = [column for column in _names(spec, rows, "--view") if column in rows.columns]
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
    cells, numbers = rows.carried[name][~rows.gaps(name)], rows.notation.numbers(rows.carried[name])
    classes, numbers = tuple(sorted({cell.strip() for cell in cells})), numbers[~np.isnan(numbers)]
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


def _target_cells(rows: Rows, targets: dict[str, tuple[str, ...] | None]) -> np.ndarray:
    """A column for each number and for each class. An absent target or an unknown class is a gap."""
    parts = [np.empty((len(rows), 0))]
    for name, classes in targets.items():
        if name not in rows.carried:
            parts.append(np.full((len(rows), len(classes or [name])), np.nan))
        elif classes is None:
            parts.append(rows.numbers(name)[:, None])
        else:
            member = np.array([cell.strip() for cell in rows.carried[name]], object)[:, None] == np.array(
                classes, object
            )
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
        sums, squares, counts = (
            sums + part.sum(0),
            squares + np.einsum("nd,nd->d", part, part),
            counts + len(part) - gaps.sum(0),
        )
    return np.where(scaling.varies, (squares / counts - (sums / counts) ** 2).clip(0), 0) / scaling.scale**2


@dataclass(frozen=True)
class Layout:
    """``scaling`` takes the cells all the way to the model's units, each view's ``unit`` included."""

    scaling: Scaling
    views: tuple[View, ...]
    targets: dict[str, tuple[str, ...] | None]
    inputs: tuple[str, ...] = ()
    input_scaling: Scaling | None = None
    time: str | None = None
    sequence: str | None = None
    time_step: float | None = None  # the typical step; None for a model without dynamics

    @classmethod
    def measure(cls, rows: Rows, settings: Settings) -> Self:
        targets = {name: _classes(rows, name) for name in _names(settings.target, rows, "--target")}
        columns = _view_columns(rows, settings.view)
        # Correlated outputs have a variance and a noise for each column, so scaling them changes nothing.
        scaling = Scaling.measure(
            rows.values, settings.center, settings.scale or settings.outputs != "independent"
        )
        variances = _variances(rows.values, scaling)
        if targets:
            cells = _target_cells(rows, targets)
            own = Scaling.measure(cells, scale=True)
            numeric = np.repeat(
                [c is None for c in targets.values()], [len(c or [0]) for c in targets.values()]
            )
            own = replace(own, scale=np.where(numeric, own.scale, 0.5))
            columns[TARGETS] = len(rows.columns) + np.arange(cells.shape[1])
            variances = np.concatenate([variances, _variances(cells, own)])
            scaling = Scaling(*(np.concatenate([a, own.state()[key]]) for key, a in scaling.state().items()))
        views, scale = [], scaling.scale.copy()
        for name, own_columns in columns.items():
            views.append(View(name, own_columns, float(np.sqrt(variances[own_columns].mean()))))
            if not views[-1].unit:
                raise DimredError(
                    f"every column{f' of --view {name}' * (len(columns) > 1)} is constant, so there is nothing to map"
                )
            scale[own_columns] *= views[-1].unit
        layout = cls(replace(scaling, scale=scale), tuple(views), targets)

        if inputs := _names(settings.inputs, rows, "--inputs"):
            observed = np.stack([_complete_numbers(rows, name, "--inputs") for name in inputs], 1)
            layout = replace(layout, inputs=inputs, input_scaling=Scaling.measure(observed, scale=True))
        if settings.dynamics:
            (time,), (sequence,) = (
                _names(spec, rows, option, single=True) or (None,)
                for spec, option in ((settings.time, "--time"), (settings.sequence, "--sequence"))
            )
            layout = replace(layout, time=time, sequence=sequence, time_step=1.0)
            times, sequences = layout._clock(rows)
            order = np.lexsort((times, sequences))
            steps = np.diff(times[order])[np.diff(sequences[order]) == 0]
            if not len(steps):
                raise DimredError(
                    f"every --sequence in column {sequence!r} has one row, so there are no dynamics"
                )
            layout = replace(layout, time_step=float(np.median(steps)))
        return layout

    def raw_cells(self, rows: Rows) -> np.ndarray:
        return np.hstack([rows.values, _target_cells(rows, self.targets)]) if self.targets else rows.values

    def sequence_names(self, rows: Rows) -> np.ndarray:
        if self.sequence not in rows.carried:
            return np.full(len(rows), "", object)
        if (gaps := rows.gaps(self.sequence)).any():
            raise DimredError(f"the --sequence column {self.sequence!r} has no value on {places(rows, gaps)}")
        return np.array([cell.strip() for cell in rows.carried[self.sequence]], object)

    def _clock(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Times, in typical steps, and sequence codes. Without a time column, rows are one step apart."""
        sequences = np.unique(self.sequence_names(rows), return_inverse=True)[1]
        if self.time is None:
            return sequences.argsort(kind="stable").argsort().astype(float), sequences
        times = _complete_numbers(rows, self.time, "--time") / self.time_step
        pairs = np.unique(np.stack([sequences, times], 1), axis=0, return_inverse=True, return_counts=True)
        if (repeated := pairs[2][pairs[1].ravel()] > 1).any():
            remedy = (
                ""
                if self.sequence
                else "; if these are separate recordings, name their column with --sequence"
            )
            where = places(rows, pairs[1].ravel() == pairs[1].ravel()[repeated][0])
            raise DimredError(
                f"the --time column {self.time!r} repeats within a sequence, on {where}{remedy}"
            )
        return times, sequences

    def observed_inputs(self, rows: Rows) -> np.ndarray | None:
        if self.input_scaling is None:
            return None
        return self.input_scaling.apply(
            np.stack([_complete_numbers(rows, n, "--inputs") for n in self.inputs], 1)
        )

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
