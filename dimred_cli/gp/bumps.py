"""
An RBF kernel's statistics where all rows have one variance, or none. Each is then made of Gaussian bumps at the
inducing points, so Ψ₂ takes M exponentials for a row and not M²/2, and the gradients are short enough to write out.
"""

from typing import NamedTuple

import numpy as np

from dimred_cli.gp.arrays import Params
from dimred_cli.gp.expectations import LOG_NOTHING, Statistics
from dimred_cli.kernels.expression import Kernel


def is_plain_rbf(kernel: Kernel) -> bool:
    return [leaf.name for leaf in kernel.leaves] == ["rbf"]


class _BumpGradients(NamedTuple):
    points: np.ndarray
    centers: np.ndarray
    precision: np.ndarray
    log_height: np.ndarray


class _Bumps:
    """``values`` is exp(log_height − ½ Σ_q precision (point − center)²), for each point and center."""

    def __init__(self, points: np.ndarray, centers: np.ndarray, precision: np.ndarray, log_height: float):
        self._points, self._centers, self.precision = points, centers, precision
        rows = np.column_stack([points, np.ones(len(points)), log_height - points**2 @ precision / 2])
        columns = np.column_stack([centers * precision, -(centers**2) @ precision / 2, np.ones(len(centers))])
        exponents = rows @ columns.T
        self.values = np.exp(np.maximum(exponents, LOG_NOTHING, out=exponents), out=exponents)

    def backward(self, by_values: np.ndarray) -> _BumpGradients:
        points, centers, by_exponents = self._points, self._centers, by_values * self.values
        by_row, by_column = by_exponents.sum(1, keepdims=True), by_exponents.sum(0)[:, None]
        to_centers = by_exponents @ centers - by_row * points
        to_points = by_exponents.T @ points - by_column * centers
        by_precision = ((points * to_centers).sum(0) + (centers * to_points).sum(0)) / 2
        return _BumpGradients(
            to_centers * self.precision, to_points * self.precision, by_precision, by_row.sum()
        )


class RbfExpectations:
    """``Expectations`` in NumPy, for a ``variance`` of (dims,) or ``None``."""

    def __init__(self, given: Params) -> None:
        (self._params,), mean, inducing = given["kernel"], given["mean"], given["inducing"]
        variance, log_height = given["variance"], np.log(self._params["variance"])
        self._squared = squared = np.broadcast_to(self._params["lengthscale"] ** 2, mean.shape[1])
        self._prior = _Bumps(inducing, inducing, 1 / squared, log_height)
        wide = squared if variance is None else squared + variance
        self._first = _Bumps(mean, inducing, 1 / wide, log_height + np.log(squared / wide).sum() / 2)
        self._zeroth, self._uncertain = len(mean) * self._params["variance"], variance is not None
        if self._uncertain:
            # E k(z, x) k(x, z') is a bump at z, times one at z', times a factor of their distance.
            wider = wide + variance
            self._ends = _Bumps(mean, inducing, 1 / wider, log_height + np.log(squared / wider).sum() / 4)
            self._apart = _Bumps(inducing, inducing, variance / wider / squared, 0.0)
            self._overlaps = self._ends.values.T @ self._ends.values

    def statistics(self) -> Statistics:
        second = self._overlaps * self._apart.values if self._uncertain else None
        return Statistics(self._prior.values, self._zeroth, self._first.values, second)

    def gradient(self, by: Statistics) -> Params:
        prior, first, squared = self._prior.backward(by.prior), self._first.backward(by.first), self._squared
        by_mean, by_inducing = first.points, first.centers + prior.points + prior.centers
        by_log_height = by.zeroth * self._zeroth + prior.log_height + first.log_height
        by_wide = -self._first.precision * (first.precision * self._first.precision + first.log_height / 2)
        by_squared = by_wide + (first.log_height / 2 - prior.precision / squared) / squared
        by_variance = None
        if self._uncertain:
            ends = self._ends.backward(self._ends.values @ ((by.second + by.second.T) * self._apart.values))
            apart, precision = self._apart.backward(by.second * self._overlaps), self._ends.precision
            by_mean = by_mean + ends.points
            by_inducing = by_inducing + ends.centers + apart.points + apart.centers
            by_log_height += ends.log_height
            by_wider = precision * ((apart.precision / 2 - ends.precision) * precision - ends.log_height / 4)
            by_squared += by_wider + (ends.log_height / 4 - apart.precision / (2 * squared)) / squared
            by_variance = by_wide + 2 * by_wider
        lengthscale = self._params["lengthscale"]
        by_kernel = {
            "lengthscale": 2 * lengthscale * by_squared.reshape(len(lengthscale), -1).sum(1),
            "variance": by_log_height / self._params["variance"],
        }
        return {"kernel": [by_kernel], "inducing": by_inducing, "mean": by_mean, "variance": by_variance}
