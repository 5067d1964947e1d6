"""The order of work in a fit: rounds of steps, with gaps refilled, sets redrawn and rows relocated between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import jax
import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.fitting import newton
from dimred_cli.fitting.gaps import refill
from dimred_cli.fitting.optimizers import Coordinates, maximize
from dimred_cli.fitting.preconditioner import step_sizes
from dimred_cli.fitting.relocation import can_relocate, relocate
from dimred_cli.fitting.run import Fit, Run
from dimred_cli.gp.arrays import Params

TOLERANCE = 1.5e-4  # nats per cell per step
BOUND_TOLERANCE = 5e-6  # a bound switches dimensions off slowly, and does not overfit
MOST_STEPS = 5000
SHORT_ROUND, LONG_ROUND = 9, 200
SETTLED = 0.02  # the share of rows moving at which relocation ends


@dataclass(frozen=True)
class Plan:
    relocating: bool = False
    held: Callable[[tuple], bool] = lambda path: False  # parameters to leave alone, by path
    most_steps: int = MOST_STEPS
    tolerance: float | None = None


def evaluate(fit: Fit, rng: np.random.Generator) -> tuple[float, float]:
    """The objective and the log-likelihood."""
    arrays = fit.structure.prepare(fit.params, fit.data, rng)
    objective, likelihood = fit.structure.value_and_gradient(fit.params, arrays)[0]
    return float(objective), float(likelihood)


def stretched(params: Params, factor: float) -> Params:
    """With the views' lengthscales such that the positions span ``factor`` times as many of them."""

    def leaf(own: Params) -> Params:
        name = "period" if "period" in own else "lengthscale"
        return own | {name: own[name] / factor} if name in own else own

    def is_leaf(node: object) -> bool:
        return isinstance(node, dict) and "lengthscale" in node

    return params | {
        "views": jax.tree.map(lambda n: leaf(n) if is_leaf(n) else n, params["views"], is_leaf=is_leaf)
    }


def choose_lengthscale(fit: Fit, rng: np.random.Generator) -> Fit:
    """The best power of two, for a start of unit spread."""
    arrays, best, factor = fit.structure.prepare(fit.params, fit.data, rng), -np.inf, 0.5
    while factor < len(fit.data):
        value = fit.structure.value_and_gradient(stretched(fit.params, 2 * factor), arrays)[0][0]
        if value <= best:
            break
        best, factor = max(best, float(value)), 2 * factor
    return replace(fit, params=stretched(fit.params, factor))


def climb(fit: Fit, run: Run, rng: np.random.Generator, steps: int, plan: Plan) -> tuple[Fit, float, bool]:
    """One round. Gives also the objective before it, and whether the optimizer ended by itself."""
    fit = replace(fit, data=refill(fit.structure, fit.params, fit.data, rng))
    arrays = fit.structure.prepare(fit.params, fit.data, rng)

    def objective(params: Params) -> tuple[float, Params]:
        (value, _), gradient = fit.structure.value_and_gradient(params, arrays)
        return value, gradient

    coordinates = Coordinates(fit.params, step_sizes(fit, plan.held))
    outcome = maximize(
        objective, coordinates, run.optimizer, steps, lambda value: run.step(value / fit.cells)
    )
    return replace(fit, params=outcome.params), outcome.first_value, outcome.stalled


def _recover(fit: Fit) -> Fit:
    """More noise is the one change that always makes a covariance factor."""
    views = [view | {"noise": 10 * view["noise"]} for view in fit.params["views"]]
    if np.max(views[0]["noise"]) > 1e6:
        raise DimredError("the likelihood is not finite at these kernel parameters; try other start values")
    return replace(fit, params=fit.params | {"views": views})


def refine(fit: Fit, run: Run, rng: np.random.Generator, plan: Plan) -> Fit:
    """
    Rounds, until the last few gained less than the tolerance. Progress is read at the start of each round, on
    freshly drawn sets, since within a round the positions also learn to exploit the old ones.
    """
    bound = any(view.kind == "bound" for view in fit.structure.views)
    tolerance = plan.tolerance or (
        BOUND_TOLERANCE if bound or not fit.params["latent"].get("mean", np.ones(1)).size else TOLERANCE
    )
    stale = any(view.is_random for view in fit.structure.views)
    gaps = any(
        b.gaps is not None and v.fills_gaps for v, b in zip(fit.structure.views, fit.data.blocks, strict=True)
    )
    relocating, first, history = plan.relocating and can_relocate(fit.structure, fit.data), len(run.trace), []
    for round_number in count():
        used = len(run.trace) - first
        if run.stopped or used >= plan.most_steps:
            if plan.most_steps == MOST_STEPS:
                run.reason = run.reason or "max-iters"
            break
        if relocating and round_number:
            run.monitor.report("relocating rows")
            params, moved = relocate(fit.structure, fit.params, fit.data, rng)
            fit, relocating = (
                replace(fit, params=params),
                moved > SETTLED * len(fit.data) and round_number < 20,
            )
        elif used >= 200 and newton.applies(fit):
            return newton.polish(fit, run, rng, tolerance)
        longest = (
            (3 * SHORT_ROUND if bound else SHORT_ROUND) if stale else 20 if gaps or relocating else LONG_ROUND
        )
        steps = min(longest, max(30, used // 2), plan.most_steps - used)
        fit, value, stalled = climb(fit, run, rng, steps, plan)
        if not np.isfinite(value):
            fit = _recover(fit)
            continue
        history.append((used, value))
        window = 3 if stale else 1
        if len(history) > window and not relocating:
            then, before = history[-1 - window]
            if value - before < tolerance * fit.cells * (used - then) and not newton.applies(fit):
                break
        if stalled and newton.applies(fit):
            return newton.polish(fit, run, rng, tolerance)
    return fit
