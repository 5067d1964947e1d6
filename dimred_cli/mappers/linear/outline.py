"""What a linear model keeps of its training rows in their place, so that new ones can be drawn."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dimred_cli.mappers.linear.projector import Projector
from dimred_cli.numerics.marginals import Marginals, covering_sample, shares_below
from dimred_cli.numerics.scaling import column_squares
from dimred_cli.pca.spectrum import leading_axes

MEASURED_CELLS, LEAST_MEASURED = 400_000, 200  # a larger table is sampled, down to this many rows
KEPT_CELLS = 50_000  # in the quantiles, and again in the factors
LEAST_LEVELS, MOST_LEVELS, MOST_FACTORS = 10, 200, 30


@dataclass(frozen=True)
class Outline:
    """The columns' ``marginals``, and what the map misses of a row: normal ``factors``, and each column's ``noise``."""

    marginals: Marginals
    factors: np.ndarray  # (factors, columns), in the data's units
    noise: np.ndarray  # (columns,), as deviations

    @classmethod
    def measure(cls, projector: Projector, values: np.ndarray, positions: np.ndarray) -> Self:
        width, order = values.shape[1], np.random.default_rng(0).permutation(len(values))
        some = covering_sample(values, order, max(MEASURED_CELLS // width, LEAST_MEASURED))
        values = values[some]
        missed = values - projector.predict(positions[some]).mean
        deviations = np.sqrt(column_squares(missed) / (~np.isnan(missed)).sum(0))
        standard = np.nan_to_num(missed) / np.where(deviations > 0, deviations, 1)
        # With as many factors as rows, they would span the rows themselves.
        spectrum = leading_axes(standard, min(MOST_FACTORS, KEPT_CELLS // width, len(values) // 4))
        factors = spectrum.axes * np.sqrt(spectrum.variances * (1 - 1 / len(values)))[:, None]
        noise = np.sqrt((1 - column_squares(factors)).clip(0))
        marginals = Marginals.measure(values, int(np.clip(KEPT_CELLS // width, LEAST_LEVELS, MOST_LEVELS)))
        return cls(marginals, factors * deviations, noise * deviations)

    @classmethod
    def gaussian(cls, projector: Projector, positions: np.ndarray) -> Self:
        """The outline of the model's own Gaussian, for when the rows are not at hand."""
        rng = np.random.default_rng(0)
        placed = positions[np.isfinite(positions).all(1)]
        drawn = projector.predict(rng.choice(placed, LEAST_MEASURED), 0.0)
        assert drawn.std is not None
        values = drawn.mean + drawn.std * rng.standard_normal(drawn.mean.shape)
        return cls(Marginals.measure(values, MOST_LEVELS), values[:0], drawn.std.mean(0))

    def _drawn(self, means: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(0)
        shared = rng.standard_normal((len(means), len(self.factors))) @ self.factors
        return means + shared + rng.standard_normal(means.shape) * self.noise

    def around(self, means: np.ndarray, typical: np.ndarray) -> np.ndarray:
        """
        Rows drawn around these ``means``. Each cell gets the value of its rank among rows drawn around ``typical``
        ones, which stand for the whole table.
        """
        return self.marginals.at(shares_below(self._drawn(means), np.sort(self._drawn(typical).T, axis=1)))
