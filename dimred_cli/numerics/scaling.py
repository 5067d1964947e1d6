"""Centering and scaling of columns, and the way back to the data's own units."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.numerics.threads import over_blocks

ROUNDING = 2e-13  # about a thousand units in the last place
# Not a class's own deviation, which would make the rarest count most. Rows of different classes then lie as far
# apart as two typical values of a scaled column.
INDICATOR_SCALE = 1.0
LARGEST = 1e100  # sums of squares, and products of two of them, must stay inside float64


@dataclass(frozen=True)
class Scaling:
    """Models see ``(values - offset) / scale``. ``constant`` is NaN but for the columns that do not vary."""

    offset: np.ndarray
    scale: np.ndarray
    constant: np.ndarray

    @classmethod
    def measure(
        cls, values: np.ndarray, center: bool = True, scale: bool | None = False, indicators: Any = False
    ) -> Self:
        """
        The scaling of ``values``, in which every column has an observed cell. ``indicators`` marks those of
        classes.
        """
        rows, columns = values.shape
        lows, highs, totals, gaps = zip(
            *over_blocks(lambda block: _summary(values[block]), rows, columns), strict=True
        )
        low, high = (
            np.fmin.reduce(lows, dtype=float, initial=np.inf),
            np.fmax.reduce(highs, dtype=float, initial=-np.inf),
        )
        with np.errstate(over="ignore", invalid="ignore"):
            total, count = sum(totals), rows - sum(gaps)
        constant = _constants(low, high)
        varies = np.isnan(constant)
        mean = np.where(varies, total / count, constant)
        deviation = np.ones(columns)
        if scale:
            squares = sum(over_blocks(lambda block: column_squares(values[block] - mean), rows, columns))
            deviation = np.where(varies, np.sqrt(squares / count), 1.0)
        return cls(mean, deviation, constant).only(center, scale, indicators)

    def only(self, center: bool = True, scale: bool | None = True, indicators: Any = False) -> Self:
        """What ``measure`` gives with these options, from a scaling by every column's mean and deviation."""
        return replace(
            self,
            offset=self.offset if center else np.zeros(len(self.offset)),
            scale=np.where(indicators, INDICATOR_SCALE, self.scale) if scale else np.ones(len(self.scale)),
        )

    @property
    def variances(self) -> np.ndarray:
        """The columns' variances, if they are scaled by their deviations."""
        return self.varies * self.scale**2

    @property
    def varies(self) -> np.ndarray:
        return np.isnan(self.constant)

    def shifted(self, shift: np.ndarray) -> Self:
        """The same scaling with the origin moved by ``shift``, which is in scaled units."""
        return replace(self, offset=self.offset + np.where(self.varies, shift, 0.0) * self.scale)

    def widened(self, added: np.ndarray, count: int, scale: bool | None) -> Self:
        """The scaling with no column taken for constant in which ``added`` rows vary. There are ``count`` in all."""
        constant = np.flatnonzero(~self.varies)
        cells = np.vstack([self.constant[constant], added[:, constant]])
        varying = constant[Scaling.measure(np.column_stack([cells, np.ones(len(cells))])).varies[:-1]]
        if not len(varying):
            return self
        marks, scales = self.constant.copy(), self.scale.copy()
        if scale:
            scales[varying] *= np.sqrt(column_squares(added[:, varying] - marks[varying]) / count)
        marks[varying] = np.nan
        return replace(self, scale=scales, constant=marks)

    def apply(self, values: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """The scaled cells, in ``out`` if given. They are centered before any rounding, since offsets may be large."""
        scaled = np.empty(values.shape) if out is None else out
        exact = np.result_type(values, scaled)
        offset, scale = self.offset.astype(exact), self.scale.astype(exact)
        rounding, is_scaled = (self.offset - offset).astype(exact), (self.scale != 1).any()

        def apply_to(block: slice) -> None:
            cells = np.subtract(values[block], offset, out=scaled[block] if scaled.dtype == exact else None)
            if rounding.any():
                cells -= rounding
            if is_scaled:
                cells /= scale
            if scaled.dtype != exact:
                scaled[block] = cells

        over_blocks(apply_to, len(values), len(self.scale))
        return scaled

    def restore(self, mean: np.ndarray) -> np.ndarray:
        """Scaled cells in original units, with constant columns exact. NaN stays NaN."""
        restored = mean * np.where(self.varies, self.scale, 0.0)
        restored += np.where(self.varies, self.offset, self.constant)
        return restored

    def restore_std(self, std: np.ndarray) -> np.ndarray:
        """Deviations, (rows, columns) or (rows, 1), in original units. A constant column has none."""
        return std * np.where(self.varies, self.scale, 0.0)

    def log_jacobian(self, observed: np.ndarray) -> Any:
        """
        What to add to a log density of scaled cells to make it one of the original cells:
        one number for each row of a (rows, columns) mask, or the total for (columns,) counts.
        """
        return -(observed @ np.log(self.scale))


def _summary(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | int]:
    """Each column's least and greatest cell, its sum and its number of gaps."""
    with np.errstate(over="ignore", invalid="ignore"):
        sums, gaps = values.sum(axis=0, dtype=np.float64), 0
        if np.isnan(sums).any():
            sums, gaps = np.nansum(values, axis=0, dtype=np.float64), np.isnan(values).sum(axis=0)
    return np.fmin.reduce(values), np.fmax.reduce(values), sums, gaps


def column_squares(centered: np.ndarray) -> np.ndarray:
    """Each column's sum of squares, without its gaps."""
    squares = np.einsum("nd,nd->d", centered, centered)
    return np.nansum(centered**2, axis=0) if np.isnan(squares).any() else squares


def _constants(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    size = np.maximum(np.abs(low), np.abs(high))
    if size.max() > LARGEST:
        raise DimredError(f"a value of size {size.max():.3g} is too large to model; the limit is {LARGEST:g}")
    if 0 < size.max() < 1 / LARGEST:
        raise DimredError(f"every value is below {1 / LARGEST:g} in size; give the data in smaller units")
    spread = high - low
    # Rounding around zero, such as sin(π), is tiny beside both 1 and the other columns, and takes either sign.
    around_zero = np.where((low <= 0) & (high >= 0), min(ROUNDING * spread.max(), 5e-13), 0).clip(
        LARGEST**-1.5
    )
    return np.where(spread <= np.maximum(ROUNDING * size, around_zero), low + spread / 2, np.nan)
