"""``--engine gpy``: GPy's own models and optimizers take a fit from our start to its end."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import GPy
import numpy as np
from GPy.inference.optimization import get_optimizer

from dimred_cli.errors import DimredError
from dimred_cli.fitting.run import Fit, Run
from dimred_cli.gp.solvers.inducing import JITTER
from dimred_cli.models.gpy_models import build_gpy, effective_view, read_gpy

DEFAULT_STEPS = 1000  # GPy's own default
OPTIMIZERS = {"lbfgsb": "lbfgsb", "scg": "scg", "tnc": "fmin_tnc"}
STALLED = 1e-9  # nats per cell that a fresh start of the optimizer must gain
FAILED_STEP = (np.linalg.LinAlgError, ValueError, ZeroDivisionError)  # paramz raises these after ten in a row


class _StopError(Exception):
    """GPy's optimizers have no callback that could stop them."""


class _Watch:
    """Counts the steps that GPy's optimizer asks for, keeps the best, and ends the run on our terms."""

    def __init__(self, run: Run, cells: int, start: np.ndarray) -> None:
        self.run, self.cells, self.best, self.lowest = run, cells, start, math.inf
        self.failures = 0
        self._last: tuple[np.ndarray, float, np.ndarray] | None = None

    def evaluate(self, function: Callable, vector: np.ndarray) -> tuple[float, np.ndarray]:
        if self._last is None or not np.array_equal(vector, self._last[0]):  # SCG asks twice at each point
            value, gradient = function(vector)
            value = np.asarray(value).item()
            if not (np.isfinite(value) and np.isfinite(gradient).all()):
                value, gradient = math.inf, np.nan_to_num(gradient)
                self.failures += 1
            self._last = vector.copy(), value, gradient.copy()
            if value < self.lowest:
                self.best, self.lowest = vector.copy(), value
            if not self.run.step(-self.lowest / self.cells):
                raise _StopError
        return self._last[1], self._last[2].copy()

    def optimizer(self) -> Any:
        optimizer = get_optimizer(OPTIMIZERS[self.run.optimizer])(max_iters=10**9)
        plain = optimizer.opt

        def watched(start: np.ndarray, f_fp: Callable, f: Callable, fp: Callable) -> None:
            def both(vector: np.ndarray) -> tuple[float, np.ndarray]:
                return self.evaluate(f_fp, vector)

            plain(start, f_fp=both, f=lambda x: both(x)[0], fp=lambda x: both(x)[1])

        optimizer.opt = watched
        return optimizer


def _climb(model: Any, watch: _Watch) -> None:
    """The optimizers also end at a point that cannot be factored, so an end counts only if it repeats."""
    run = watch.run
    while not run.stopped:
        before = watch.lowest
        first_step = len(run.trace)
        watch.failures = 0
        try:
            # The GP classes' override adds nothing here, but prints to standard output on Ctrl-C.
            GPy.core.Model.optimize(model, watch.optimizer(), start=watch.best.copy())
            blocked = watch.failures > (len(run.trace) - first_step) // 4
        except _StopError:
            return
        except FAILED_STEP:
            blocked = True
        if not before - watch.lowest > STALLED * watch.cells:
            if blocked:  # it is rounding that ended the climb, not the top
                run.reason = "max-iters"
            return


def optimize(fit: Fit, run: Run) -> Fit:
    if run.stopped:
        return fit
    if run.max_steps == math.inf and run.time_limit == math.inf:
        run.max_steps = DEFAULT_STEPS
    (solver,), (block,), (view,) = fit.structure.views, fit.data.blocks, fit.params["views"]
    values = block.values if block.gaps is None else np.where(block.gaps, np.nan, block.values)
    if "inducing" not in view:  # GPy's exact model adds its jitter to the noise
        view = view | {"noise": max(view["noise"] - JITTER, 1e-3 * JITTER)}

    # A line search tries wild points, at which GPy warns of overflows that do no harm.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)
        model = build_gpy(
            solver.kernel, fit.params["latent"], view, values, getattr(solver, "jitter", JITTER)
        )
        if fit.structure.priors and not fit.structure.is_variational:
            model.X.set_prior(GPy.priors.Gaussian(0, 1), warning=False)
        watch = _Watch(run, fit.cells, model.optimizer_array.copy())
        _climb(model, watch)
        if watch.lowest == math.inf:
            raise DimredError(
                "GPy's likelihood is not finite at these kernel parameters; try other start values"
            )
        model.optimizer_array = watch.best
    latent = fit.params["latent"] | read_gpy(model)[0]
    return replace(fit, params=fit.params | {"latent": latent, "views": [effective_view(model)]})
