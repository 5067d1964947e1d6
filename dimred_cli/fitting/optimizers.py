"""Maximizing a function of a tree of parameters. Nothing here knows about models."""

from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from io import StringIO

import jax
import numpy as np

from dimred_cli.gp.arrays import Params

POSITIVE = {"variance", "variances", "lengthscale", "period", "power", "weight_variance", "bias_variance"}
POSITIVE |= {"noise", "spread", "own_variance"}
NOISE_FLOOR = 2e-9  # of the data's variance: near the least at which float64 still factors a smooth kernel
LOG_LIMIT = 30.0


class Coordinates:
    """
    The flat vector that an optimizer sees: logarithms of the positive parameters, each entry over its step size,
    measured from ``params``. ``step`` gives that size from a parameter's path; a size of 0 holds it fixed.
    """

    def __init__(self, params: Params, step: Callable[[tuple], float | np.ndarray]) -> None:
        entries, self._tree = jax.tree.flatten_with_path(params)
        paths = [tuple(getattr(key, "key", getattr(key, "idx", None)) for key in path) for path, _ in entries]
        names = [path[-1] for path in paths]
        leaves = [np.asarray(leaf) for _, leaf in entries]
        self._shapes = [leaf.shape for leaf in leaves]
        sizes = [leaf.size for leaf in leaves]
        self._ends = np.cumsum(sizes)[:-1]
        self._positive = np.repeat([name in POSITIVE for name in names], sizes)
        self._floor = np.repeat([NOISE_FLOOR * (name == "noise") for name in names], sizes)[self._positive]
        self.steps = self.flatten(
            [np.broadcast_to(step(p), a.shape) for p, a in zip(paths, leaves, strict=True)]
        )
        self._origin = self.flatten(leaves)
        above = self._origin[self._positive] - self._floor
        self._origin[self._positive] = np.log(above.clip(np.exp(-LOG_LIMIT)))

    @staticmethod
    def flatten(tree: object) -> np.ndarray:
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)], dtype=float)

    def __len__(self) -> int:
        return len(self._origin)

    def at(self, vector: np.ndarray) -> tuple[Params, np.ndarray]:
        """The parameters, and the derivative of each entry in its coordinate."""
        flat = self._origin + self.steps * vector
        slope = self.steps.copy()
        logs = flat[self._positive]
        grown = np.exp(logs.clip(-LOG_LIMIT, LOG_LIMIT))
        flat[self._positive] = grown + self._floor
        slope[self._positive] *= grown * (logs < LOG_LIMIT)
        leaves = [
            part.reshape(shape) for part, shape in zip(np.split(flat, self._ends), self._shapes, strict=True)
        ]
        return jax.tree.unflatten(self._tree, leaves), slope


@dataclass
class Outcome:
    """The best finite point seen, and how many evaluations were not finite."""

    params: Params
    value: float = -np.inf
    first_value: float = -np.inf
    failures: int = 0


class _BudgetSpentError(Exception):
    pass


def _run(
    optimizer: str, function: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray
) -> None:
    from scipy.optimize import minimize  # slow to import, and applying a model seldom needs it

    endless = 10**9  # the function itself ends the run
    if optimizer == "lbfgsb":
        options = {"maxiter": endless, "maxfun": endless, "ftol": 1e-12, "gtol": 1e-9, "maxcor": 10}
        minimize(function, start, jac=True, method="L-BFGS-B", options=options)
    elif optimizer == "tnc":
        # From a start of zeros its scale is 1 already. Given `scale` alone, it would leave `offset` uninitialized.
        minimize(function, start, jac=True, method="TNC", options={"maxfun": endless})
    else:
        from paramz.optimization.scg import SCG

        with redirect_stdout(StringIO()):
            SCG(
                lambda x: function(x)[0],
                lambda x: function(x)[1],
                start,
                maxiters=endless,
                ftol=1e-12,
                xtol=1e-12,
            )


def maximize(
    objective: Callable[[Params], tuple[float, Params]],
    coordinates: Coordinates,
    optimizer: str,
    steps: int,
    proceed: Callable[[float], bool] = lambda value: True,
) -> Outcome:
    """At most ``steps`` evaluations of the value and gradient, each followed by ``proceed(best value)``."""
    start = np.zeros(len(coordinates))
    outcome, used = Outcome(coordinates.at(start)[0]), 0
    best = last = (start, 0.0, start)

    def negated(vector: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal used, best, last
        if used and np.array_equal(vector, last[0]):  # SCG asks for the value and the gradient apart
            return last[1], last[2].copy()
        params, slope = coordinates.at(vector)
        value, gradient = objective(params)
        value = float(value)
        flat = coordinates.flatten(gradient) * slope
        used += 1
        if np.isfinite(value) and np.isfinite(flat).all():
            if used == 1:
                outcome.first_value = value
            last = (vector.copy(), outcome.first_value - value, -flat)
            if value > outcome.value:
                outcome.params, outcome.value, best = params, value, last
        else:
            # A failed Cholesky gives NaN, which a line search takes for the end. A parabola that rises
            # from the best point makes it step back instead.
            outcome.failures += 1
            descent = abs(best[2] @ (vector - best[0]))
            last = (vector.copy(), best[1] + 2 * descent + 1e-9, -5 * best[2])
        if not proceed(outcome.value) or used >= steps or outcome.value == -np.inf:
            raise _BudgetSpentError
        return last[1], last[2].copy()

    with suppress(_BudgetSpentError):
        _run(optimizer, negated, start)
    return outcome
