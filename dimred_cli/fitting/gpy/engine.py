"""``--engine gpy``: GPy's own models and optimizers take a fit from our start to its end."""

import math
import warnings
from dataclasses import replace
from typing import Any

import GPy
import numpy as np
from GPy.inference.optimization import get_optimizer

from dimred_cli.errors import DimredError
from dimred_cli.fitting.gpy.models import build_gpy, effective_view, read_gpy
from dimred_cli.fitting.optimizers import StopError, Watcher
from dimred_cli.fitting.recipe import Stage
from dimred_cli.fitting.run import Run
from dimred_cli.gp.posterior import Fit
from dimred_cli.gp.solvers.inducing import JITTER
from dimred_cli.numerics.threads import threads_for

OPTIMIZERS = {"lbfgsb": "lbfgsb", "scg": "scg", "tnc": "fmin_tnc"}
# The nats per cell that a fresh start of the optimizer must gain.
STALLED = 1e-9
# paramz raises these after ten failed steps in a row.
FAILED_STEP = (np.linalg.LinAlgError, ValueError, ZeroDivisionError)


def _watched_optimizer(name: str, watcher: Watcher) -> Any:
    """GPy's optimizer, with its function replaced by the watched one."""
    optimizer = get_optimizer(OPTIMIZERS[name])(max_iters=10**9)
    plain = optimizer.opt
    optimizer.opt = lambda start, **_: plain(
        start, f_fp=watcher, f=lambda x: watcher(x)[0], fp=lambda x: watcher(x)[1]
    )
    return optimizer


def _climb(model: Any, run: Run, cells: int) -> Watcher:
    """Restart GPy's optimizer until it gains nothing, since it also stops at a point that cannot be factored."""
    start = model.optimizer_array.copy()
    watcher = Watcher(model._objective_grads, start, lambda lowest: run.step(-lowest / cells))
    while not run.stopped:
        before, steps, failures = watcher.lowest, watcher.evaluations, watcher.failures
        try:
            optimizer = _watched_optimizer(run.optimizer, watcher)
            # The GP classes' override adds nothing here, but prints to standard output on Ctrl-C.
            GPy.core.Model.optimize(model, optimizer, start=watcher.best.copy())
            blocked = watcher.failures - failures > (watcher.evaluations - steps) // 4
        except StopError:
            break
        except FAILED_STEP:
            blocked = True
        if not before - watcher.lowest > STALLED * cells:
            run.ending = "stalled" if blocked else "converged"
            break
    return watcher


def optimize(fit: Fit, run: Run, stage: Stage) -> Fit:
    if run.stopped:
        return fit
    run.max_steps = stage.steps
    (solver,), (block,), (view,) = fit.structure.views, fit.data.blocks, fit.params["views"]
    values = block.values if block.gaps is None else np.where(block.gaps, np.nan, block.values)
    if "inducing" not in view:  # GPy's exact model adds its jitter to the noise
        view = view | {"noise": max(view["noise"] - JITTER, 1e-3 * JITTER)}

    # A line search tries wild points, at which GPy warns of overflows that do no harm.
    with warnings.catch_warnings(), np.errstate(all="ignore"), threads_for(len(values) ** 3):
        warnings.simplefilter("ignore", RuntimeWarning)
        model = build_gpy(solver.kernel, fit.params["latent"], view, values, solver.jitter or JITTER)
        if fit.structure.priors and not fit.structure.is_variational:
            model.X.set_prior(GPy.priors.Gaussian(0, 1), warning=False)
        watcher = _climb(model, run, fit.cells)
        if watcher.lowest == math.inf:
            raise DimredError(
                "GPy's likelihood is not finite at these kernel parameters; try other start values"
            )
        model.optimizer_array = watcher.best
    latent = fit.params["latent"] | read_gpy(model)[0]
    return replace(fit, params=fit.params | {"latent": latent, "views": [effective_view(model)]})
