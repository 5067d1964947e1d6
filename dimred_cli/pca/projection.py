"""Leading principal components: a cheap stand-in for the rows wherever only their distances matter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.numerics.scaling import Scaling
from dimred_cli.numerics.threads import over_blocks
from dimred_cli.pca.gaps import Factors, fit_by_em, infer
from dimred_cli.pca.spectrum import decompose

COMPONENTS = 48
SAMPLE = 10_000
MOST_EM_STEPS, EM_WORK = 8, 5e9  # multiplications: wide tables have many cells to a component, and need none


@dataclass(frozen=True)
class Projection:
    center: np.ndarray  # (columns,)
    axes: np.ndarray  # (columns, components), orthonormal
    variances: np.ndarray  # (components,)
    noise: float  # per cell, for weighing the observed cells of a row with gaps

    @classmethod
    def fit(cls, values: np.ndarray, components: int = COMPONENTS) -> Self:
        """The leading axes of a sample of the rows, in which NaN is a gap."""
        sample = values
        if len(values) > SAMPLE:
            sample = values[np.random.default_rng(0).permutation(len(values))[:SAMPLE]]
        (rows, columns), gaps, count = sample.shape, np.isnan(sample), min(components, *sample.shape)
        filled = (
            np.where(gaps, np.nansum(sample, 0) / np.maximum((~gaps).sum(0), 1), sample)
            if gaps.any()
            else sample
        )
        scaling = Scaling(filled.mean(0, dtype=float), np.ones(columns), np.full(columns, np.nan))
        spectrum = decompose(filled, scaling, count, rough=True)
        steps = min(MOST_EM_STEPS, int(EM_WORK / (rows * count**2 * (columns + count))))
        if gaps.any() and steps and spectrum.variances[0]:
            found = fit_by_em(sample, Factors.first_guess(scaling, spectrum, count), True, 1e-4, steps)
            scaling, spectrum = found.scaling, found.spectrum()
        noise = max(spectrum.beyond(count), 1e-2 * spectrum.beyond(0), 1e-12) / columns
        return cls(scaling.offset, spectrum.signed_axes(count).T, spectrum.variances[:count], noise)

    def apply(self, values: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """The rows' components. A row with gaps gets their posterior mean given its cells, or with ``rng`` a draw."""
        center, axes = self.center.astype(values.dtype), self.axes.astype(values.dtype)
        parts = over_blocks(lambda rows: (values[rows] - center) @ axes, *values.shape)
        scores, deviations = np.concatenate(parts, dtype=float), np.sqrt(self.variances)
        gappy = np.flatnonzero(np.isnan(scores[:, 0]))
        for block in row_blocks(len(gappy), 1, cells=2048):
            posterior = infer(values[gappy[block]] - center, self.axes * deviations, self.noise)
            scores[gappy[block]] = (posterior.mean if rng is None else posterior.draw(rng)) * deviations
        return scores

    def fill(self, values: np.ndarray) -> np.ndarray:
        guess = self.apply(values).astype(values.dtype) @ self.axes.T.astype(values.dtype)
        guess += self.center.astype(values.dtype)
        return np.where(np.isnan(values), guess, values)


@dataclass(frozen=True)
class ViewProjection:
    """The rows' principal components, with every view given the same total variance."""

    weights: np.ndarray | None
    projection: Projection

    @classmethod
    def fit(cls, cells: np.ndarray, views: Sequence[np.ndarray]) -> ViewProjection:
        """The projection of the ``views``, given as the columns of each. Other columns are not looked at."""
        weights = None
        if len(views[0]) < cells.shape[1]:
            weights = np.zeros(cells.shape[1], cells.dtype)
            for columns in views:
                weights[columns] = len(columns) ** -0.5
        return cls(weights, Projection.fit(cells if weights is None else cells * weights))

    def apply(self, cells: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        if self.weights is None:
            return self.projection.apply(cells, rng)
        return self.projection.apply(np.where(self.weights > 0, cells * self.weights, 0), rng)
