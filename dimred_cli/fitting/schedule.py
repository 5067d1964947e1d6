"""The order of work in a fit: rounds of steps, with gaps refilled, sets redrawn and rows relocated between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.fitting import newton
from dimred_cli.fitting.gaps import refill
from dimred_cli.fitting.optimizers import Coordinates, Outcome, maximize
from dimred_cli.fitting.preconditioner import step_sizes
from dimred_cli.fitting.relocation import can_relocate, relocate
from dimred_cli.fitting.run import Fit, Run
from dimred_cli.gp.arrays import Params

TOLERANCE = 5e-5  # nats per cell per step
CLOSE_TOLERANCE = 5e-6
CHEAP_EXPONENTIALS, CHEAP_PRODUCTS = 1e6, 2e7  # in a step
MOST_STEPS = 2500
LOOSE_STEPS = 500
LOOSE_NOISE, TIGHT_NOISE = 1e-2, 3e-4  # of a hidden layer, whose variance is 1
MOST_RELOCATIONS = 14
NEWTON_AFTER = 100
SHORT_ROUND, LONG_ROUND = 12, 200
SETTLED = 0.01  # the share of rows moving at which relocation ends


@dataclass(frozen=True)
class Plan:
    relocating: bool = False
    held: Callable[[tuple], bool] = lambda path: False  # parameters to leave alone, by path
    steps: int | None = None  # for a stage of set length
    most_steps: int = MOST_STEPS


def evaluate(fit: Fit, rng: np.random.Generator) -> tuple[float, float]:
    """The objective and the log-likelihood."""
    arrays = fit.structure.prepare(fit.params, fit.data, rng)
    for own in arrays["views"]:  # a reported figure deserves float64, where a step may not need it
        if "values" in own:
            own["values"] = np.asarray(own["values"], float)
    objective, likelihood = fit.structure.value_and_gradient(fit.params, arrays)[0]
    return float(objective), float(likelihood)


def stretched(params: Params, factor: float) -> Params:
    """With the views' lengthscales such that the positions span ``factor`` times as many of them."""

    def is_kernel(node: Any) -> bool:
        return isinstance(node, dict) and "lengthscale" in node

    def shrink(node: Any) -> Any:
        if not is_kernel(node):
            return node
        name = "period" if "period" in node else "lengthscale"
        return node | {name: node[name] / factor}

    return params | {"views": jax.tree.map(shrink, params["views"], is_leaf=is_kernel)}


def choose_lengthscale(fit: Fit, rng: np.random.Generator) -> Fit:
    """Halve the lengthscales for as long as that helps, for a start of unit spread."""
    # A few inducing points do best when they start nearly linear and bend as the fit goes on.
    least = 0.3 if fit.structure.views[0].kind == "bound" else 1.0
    arrays = fit.structure.prepare(fit.params, fit.data, rng)
    best = -np.inf
    factor = least / 2
    # Wider than this, rows are so far apart that the kernel passes for noise, which suits a poor start too well.
    dims = fit.structure.inputs(fit.params, fit.data.side).mean.shape[1]
    widest = max(2, len(fit.data) ** (1 / min(2, dims)) / 6)
    while 2 * factor <= widest:
        value = float(fit.structure.value_and_gradient(stretched(fit.params, 2 * factor), arrays)[0][0])
        if value <= best:
            break
        best, factor = max(best, value), 2 * factor
    return replace(fit, params=stretched(fit.params, factor))


def _round(fit: Fit, run: Run, rng: np.random.Generator, steps: int, plan: Plan) -> tuple[Fit, Outcome]:
    def objective(params: Params) -> tuple[float, Params]:
        (value, _), gradient = fit.structure.value_and_gradient(params, arrays)
        return value if fit.can_factor(params) else np.nan, gradient

    fit = replace(fit, data=refill(fit.structure, fit.params, fit.data, rng))
    arrays = fit.structure.prepare(fit.params, fit.data, rng)
    coordinates = Coordinates(fit.params, step_sizes(fit, plan.held))
    outcome = maximize(objective, coordinates, run.optimizer, steps, lambda v: run.step(v / fit.cells))
    return replace(fit, params=outcome.params), outcome


def settle_kernels(fit: Fit, run: Run, rng: np.random.Generator, plan: Plan) -> Fit:
    """
    On nearly noise-free data, fit the kernel to the start before any row moves. Otherwise the noise falls first,
    and the rows warp to suit a wrong lengthscale that they can then no longer leave. A start that is folded
    over looks noisy, and a kernel that agreed would keep it folded, so then the first guess stays.
    """
    if run.stopped:
        return fit

    def held(path: tuple) -> bool:
        return path[0] == "latent" or plan.held(path)

    settled = _round(fit, replace(run, trace=[], max_steps=np.inf), rng, 40, Plan(held=held))[0]
    before, after = (np.mean(own.params["views"][0]["noise"]) for own in (fit, settled))
    return settled if after < before else fit


def _with_hidden_noise(fit: Fit, noise: float) -> Fit:
    layers = fit.params["latent"]["layers"]
    return fit.with_latent(
        layers=[layer | {"map": layer["map"] | {"noise": np.array(noise)}} for layer in layers]
    )


def loosen_layers(fit: Fit, run: Run, rng: np.random.Generator, plan: Plan) -> Fit:
    """
    A deep model's hidden noise is held, since the bound prefers a hidden layer that ignores the one above. It is
    high at first, so that the layers can take shape, and then low, so that the top layer alone describes a row.
    """
    if not fit.params["latent"].get("layers"):
        return fit
    fit = refine(_with_hidden_noise(fit, LOOSE_NOISE), run, rng, replace(plan, steps=LOOSE_STEPS))
    return fit if run.stopped else _with_hidden_noise(fit, TIGHT_NOISE)


def _recover(fit: Fit) -> Fit:
    """More noise is the one change that always makes a covariance factor."""
    views = [view | {"noise": 10 * view["noise"]} for view in fit.params["views"]]
    if np.max(views[0]["noise"]) > 1e6:
        raise DimredError("the likelihood is not finite at these kernel parameters; try other start values")
    if layers := fit.params["latent"].get("layers"):
        fit = _with_hidden_noise(fit, min(10 * float(layers[0]["map"]["noise"]), 1.0))
    return replace(fit, params=fit.params | {"views": views})


def _tolerance(fit: Fit) -> float:
    """
    Free points under an exact or nearly exact likelihood go on to fit the noise; nothing else does. On inducing
    points a step has work for each row and pair of them, and the dearer it is the more it must gain.
    """
    structure = fit.structure
    if structure.views[0].kind != "bound":
        has_positions = structure.positions(fit.params, fit.data.side).mean.size
        return TOLERANCE if has_positions else CLOSE_TOLERANCE
    maps = [*fit.params["views"], *(layer["map"] for layer in fit.params["latent"].get("layers", ()))]
    pairs = len(fit.data) * sum(len(own["inducing"]) ** 2 / 2 for own in maps)
    cheap = CHEAP_EXPONENTIALS if structure.is_variational else CHEAP_PRODUCTS
    return CLOSE_TOLERANCE * float(np.clip(pairs / cheap, 1, 30))


def _longest_round(fit: Fit, relocating: bool) -> int:
    views = fit.structure.views
    if any(view.is_random for view in views):
        return SHORT_ROUND * (3 if fit.structure.is_variational else 1)
    gaps = any(b.gaps is not None and v.fills_gaps for v, b in zip(views, fit.data.blocks, strict=True))
    return 2 * SHORT_ROUND if gaps or relocating else LONG_ROUND


def refine(fit: Fit, run: Run, rng: np.random.Generator, plan: Plan) -> Fit:
    """
    Rounds, until the last few gained less than the tolerance. Progress is read at the start of each round, on
    freshly drawn sets, since within a round the positions also learn to exploit the old ones.
    """
    tolerance, first = _tolerance(fit), len(run.trace)
    window = 3 if any(view.is_random for view in fit.structure.views) else 1
    relocations = MOST_RELOCATIONS if plan.relocating and can_relocate(fit.structure, fit.data) else 0
    budget = plan.steps or plan.most_steps
    history: list[tuple[int, float]] = []
    while not run.stopped and (used := len(run.trace) - first) < budget:
        if relocations and history:
            run.monitor.report("relocating rows")
            boldness = (relocations - 1) / MOST_RELOCATIONS
            params, moved = relocate(fit.structure, fit.params, fit.data, rng, boldness)
            fit = replace(fit, params=params)
            relocations = relocations - 1 if moved > SETTLED * len(fit.data) else 0
        steps = min(_longest_round(fit, relocations > 0), max(30, used // 2), budget - used)
        fit, outcome = _round(fit, run, rng, steps, plan)
        if not np.isfinite(outcome.first_value):
            fit = _recover(fit)
            continue
        history.append((used, outcome.first_value))
        then, before = history[max(0, len(history) - 1 - window)]
        slow = len(history) > window and outcome.first_value - before < tolerance * fit.cells * (used - then)
        if relocations:
            continue
        if (slow or used >= NEWTON_AFTER) and newton.applies(fit):
            return newton.polish(fit, run, rng, tolerance)
        if slow:
            if outcome.failures > steps // 4:  # it is rounding that ended the climb, not the top
                run.reason = "max-iters"
            return fit
    if plan.steps is None:
        run.reason = run.reason or "max-iters"
    return fit
