"""The table's columns as the model decodes them across the map. NumPy alone."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from dimred_cli.columns.classes import source_columns
from dimred_cli.errors import DimredError
from dimred_cli.models.model import Model
from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.numerics.threads import in_threads, one_thread
from dimred_cli.report.map.plane import lift, sampled_points
from dimred_cli.tables.column_lists import resolve_columns
from dimred_cli.wording import listed

BLOCK_CELLS = 400_000
SURVEYED_ROWS, SURVEYED_CELLS = 2000, 4_000_000
NEAR_COPY, MOST_RIVALS = 0.95, 1000  # a correlation, and the columns among which it is looked for


def _numeric_targets(model: Model) -> tuple[str, ...]:
    return tuple(name for name in model.target_columns if name not in model.class_columns)


def each_decoded[Answer](
    function: Callable[[np.ndarray, np.ndarray], Answer],
    model: Model,
    axes: tuple[int, ...],
    points: np.ndarray,
    columns: np.ndarray,
) -> list[Answer]:
    """``function`` of the means and deviations of ``decode_at``, a block of points at a time."""
    latent, targets = lift(model, axes, points), _numeric_targets(model)

    def decoded(block: slice) -> Answer:
        found = model.decode(latent.take(block), std=True)
        assert found.std is not None
        mean = np.column_stack([found.mean, *(found.targets[name] for name in targets)])
        std = np.column_stack([found.std, *(found.targets_std[name] for name in targets)])
        return function(mean.take(columns, axis=1), std.take(columns, axis=1))

    first, *others = row_blocks(len(latent), len(model.columns), BLOCK_CELLS)
    with one_thread():
        return [decoded(first), *in_threads(decoded, others)]  # the first fills the model's caches


def decode_at(model: Model, axes: tuple[int, ...], points: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Means and deviations, (2, points, columns), at points of the shown axes. ``columns`` index a ``Survey``'s."""
    return np.hstack(each_decoded(lambda *moments: np.stack(moments), model, axes, points, columns))


def leading_columns(values: np.ndarray, count: int) -> np.ndarray:
    """
    The places of the ``count`` columns that vary most, in that order. A near copy of an earlier one would show
    nothing new, so it is passed over for a later column, if that has at least half the deviation of the last one.
    """
    variances = values.var(axis=0)
    ranked = np.argsort(-variances, kind="stable")[: (variances > 1e-12 * variances.max()).sum()]
    if len(ranked) <= count:
        return ranked
    rivals = ranked[variances[ranked] >= variances[ranked[count - 1]] / 4][:MOST_RIVALS]
    alike = np.atleast_2d(np.corrcoef(values[:, rivals].T)) > NEAR_COPY
    is_copy = np.zeros(len(rivals), bool)
    for rank in range(len(rivals)):
        is_copy[rank] = (alike[rank, :rank] & ~is_copy[:rank]).any()
    return rivals[np.sort(np.argsort(is_copy, kind="stable")[:count])]


@dataclass(frozen=True)
class Survey:
    """
    The decoded columns, then any numeric ``--target``, at the places of a sample of training rows.
    Dividing a column by its ``unit`` makes it comparable with the others, as it was in the fit.
    """

    names: tuple[str, ...]
    sources: tuple[str, ...]  # the table's column behind each: itself, or the category that it indicates
    mean: np.ndarray  # (rows, columns)
    std: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, model: Model, axes: tuple[int, ...]) -> Self:
        modeled = model.columns
        names = (*modeled, *_numeric_targets(model))
        sources = tuple(source_columns(names, model.record.categories))
        points = sampled_points(model, axes, min(SURVEYED_ROWS, max(100, SURVEYED_CELLS // len(names))))
        mean, std = decode_at(model, axes, points, np.arange(len(names)))
        units = np.sqrt(mean.var(axis=0) + (std**2).mean(axis=0))  # which is what a target keeps
        units[: len(modeled)] = model.scaling.scale
        units[np.array(names) != sources] /= 2  # an indicator's deviation is at most ½
        return cls(names, sources, mean, std, units)

    def ranked(self) -> np.ndarray:
        """The columns' places, those that vary most over the map first."""
        return np.argsort(-self.mean.var(axis=0) / self.units**2, kind="stable")

    def leading(self, count: int, among: Collection[str]) -> list[str]:
        """The ``leading_columns`` of those in the table that are ``among`` these. A category counts once."""
        highest = {
            self.sources[place]: place for place in self.ranked()[::-1] if self.sources[place] in among
        }
        if not highest:
            return []
        places = np.sort(list(highest.values()))
        chosen = leading_columns(self.mean[:, places] / self.units[places], count)
        return [self.sources[places[index]] for index in chosen]

    def places(self, name: str) -> np.ndarray:
        """Where a column is, or all the indicators of a category."""
        return np.flatnonzero((np.array(self.names) == name) | (np.array(self.sources) == name))

    def named_by(self, spec: str, header: tuple[str, ...]) -> list[str]:
        """The columns and categories that ``--columns`` names. Its positions count in the table's ``header``."""
        known = dict.fromkeys([*self.sources, *self.names])
        asked = resolve_columns(spec, tuple(dict.fromkeys([*header, *known])))
        written = {part.strip() for part in spec.split(",")}  # a range or a glob may sweep up other columns
        chosen = [name for name in asked if name in known]
        if others := [name for name in asked if name not in known and (name in written or not chosen)]:
            raise DimredError(
                f"--columns: the model does not decode {listed(others)}; its columns are {listed(known)}"
            )
        return chosen
