"""Fitting a GP model: following the recipe from each restart, and keeping the best."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dimred_cli.columns.layout import Layout
from dimred_cli.errors import DimredError, UsageError
from dimred_cli.fitting import growth, schedule
from dimred_cli.fitting.gaps import refill
from dimred_cli.fitting.recipe import STRAY, Stage
from dimred_cli.fitting.run import Run
from dimred_cli.fitting.starts.compute import Placed, jittered, leading
from dimred_cli.gp.device import scope
from dimred_cli.gp.posterior import Fit
from dimred_cli.kernels.expression import parse_kernel
from dimred_cli.mappers.base import Mapper, Record
from dimred_cli.mappers.gplvm.assembly import assemble, scored, trace_of
from dimred_cli.mappers.gplvm.keeping import kept_map
from dimred_cli.mappers.gplvm.mapper import GPMapper
from dimred_cli.mappers.gplvm.parts import first_params, hidden_widths
from dimred_cli.mappers.gplvm.problem import Problem, pose
from dimred_cli.mappers.training import TrainingSet
from dimred_cli.memory import release_freed
from dimred_cli.monitor import Monitor
from dimred_cli.options.defaults import resolve
from dimred_cli.options.settings import SETTINGS, Settings
from dimred_cli.parallel import parallel_map, runs_here
from dimred_cli.tables.rows import Rows
from dimred_cli.wording import flag

KEPT = "kept the map of --init, whose rows are settled already; --max-iters lets them move"


class Attempt(NamedTuple):
    """One restart. It went on from the recipe's start number ``chosen``, which was ``start``."""

    fit: Fit
    run: Run
    chosen: int
    start: Placed | None
    objective: float
    log_likelihood: float


def _first_fit(problem: Problem, start: np.ndarray, run: Run, rng: np.random.Generator) -> Fit:
    settings, recipe, structure = problem.settings, problem.recipe, problem.structure
    data = problem.data.take(problem.sample) if recipe.growth else problem.data
    components = problem.components[problem.sample]
    hidden = [jittered(leading(components, size), rng) for size in hidden_widths(settings)]
    params = first_params(settings, problem.fixed.layout, structure, data, [start, *hidden], rng)
    if encoder := problem.fixed.encoder:
        params["latent"] = encoder.start_weights(components, start)
    fit = Fit(structure, params, data)
    if recipe.stretch:
        fit = schedule.choose_lengthscale(fit, recipe.stretch, rng)
    return schedule.settle_kernels(fit, run, rng, recipe.kernel) if recipe.kernel else fit


def _follow_recipe(
    problem: Problem, restart: int, run: Run, rng: np.random.Generator
) -> tuple[Fit, int, Placed]:
    """The fit, the number of the start that it went on from, and that start."""
    recipe = problem.recipe
    starts = [problem.placed(start, restart) for start in recipe.starts]
    fits = [_first_fit(problem, start.positions, run, rng) for start in starts]
    chosen = 0
    if len(fits) > 1:
        chosen = int(np.nan_to_num([schedule.evaluate(fit, rng)[0] for fit in fits], nan=-np.inf).argmax())
    fit = _optimize(problem, fits[chosen], run, rng, recipe.main[chosen])
    if not recipe.growth:
        return fit, chosen, starts[chosen]
    fit, nearest = growth.grow(fit, problem.data, problem.sample, problem.components, run, rng, recipe)
    if recipe.finish:
        fit = schedule.refine(fit, run, rng, recipe.finish)
    return fit, chosen, starts[chosen]._replace(positions=starts[chosen].positions[nearest])


def _optimize(problem: Problem, fit: Fit, run: Run, rng: np.random.Generator, stage: Stage) -> Fit:
    if problem.settings.engine == "gpy":
        from dimred_cli.fitting.gpy.engine import optimize

        return optimize(fit, run, stage)
    return schedule.refine(fit, run, rng, stage)


def _earlier_start(model: GPMapper) -> Placed | None:
    record = model.record
    if record.start is None:
        return None
    return Placed(record.start[model.fitted], (record.recipe or {}).get("residual_variance"))


def _attempt(
    shared: tuple[Problem, Run, tuple[Fit, Placed | None] | None, bool], restart: int
) -> Attempt | None:
    """One restart. ``shared`` has any fit to go on from, with its start."""
    problem, run, earlier, is_scored = shared
    run = replace(run, trace=[])
    rng = np.random.default_rng([problem.settings.seed, restart, 1])
    if restart and run.stopped in ("interrupted", "time-limit"):
        return None
    with scope(problem.settings.device):
        if earlier:
            fit, chosen, start = (
                _optimize(problem, earlier[0], run, rng, problem.recipe.main[0]),
                0,
                earlier[1],
            )
        else:
            fit, chosen, start = _follow_recipe(problem, restart, run, rng)
        same = np.random.default_rng(problem.settings.seed)
        fit = replace(fit, data=refill(fit.structure, fit.params, fit.data, same))
        return Attempt(fit, run, chosen, start, *(schedule.evaluate(fit, same) if is_scored else (0, 0)))


def _resumable(model: Mapper, given: Settings, rows: Rows) -> GPMapper:
    """``model``, if these settings and rows can carry its fit on."""
    old = model.record.settings
    for name, value in vars(resolve(given, *rows.values.shape)).items():
        if SETTINGS[name].on_resume == "fixed" and value != getattr(old, name):
            raise UsageError(
                f"--resume carries on with the model's own {flag(name)}, which is {getattr(old, name)}"
            )
    if (given.restarts or 1) > 1:
        raise UsageError("--restarts does not apply with --resume")
    if not (
        isinstance(model, GPMapper)
        and np.array_equal(model.raw, model.layout.raw_cells(rows), equal_nan=True)
    ):
        raise DimredError("--resume needs the rows that the model was fitted on, and these differ")
    return model


def _notes(given: Settings, settings: Settings, best: Attempt) -> list[str]:
    """What was chosen for the user."""
    chosen = ["dims"] if given.dims == "auto" else []
    chosen += [
        name
        for name in ("init", "solver")
        if getattr(given, name) in (None, "auto") and getattr(settings, name)
    ]
    if settings.device == "gpu" and given.device != "gpu":
        chosen.append("device")
    notes = (
        ["chose " + ", ".join(f"{flag(name)} {getattr(settings, name)}" for name in chosen)] if chosen else []
    )
    if best.start and (residual := best.start.residual_variance):
        left = residual[: int(settings.dims or 0)][-1]
        notes.append(f"the Isomap start has a residual variance of {left:.2g}; see `dimred plot scree`")
    if given.dims == "auto":
        notes.append("--dims auto counted the dimensions that a separate bgplvm with an rbf kernel uses")
    if given.optimizer and best.run.newton_steps:
        notes.append(f"the last {best.run.newton_steps} steps were Newton steps, which suit so little noise")
    return notes


def _trace(best: Attempt, layout: Layout, earlier: Record | None) -> np.ndarray:
    """Seconds and the objective in the data's units, after those of the fit that was resumed."""
    trace = trace_of(best.run, best.fit, layout)
    if earlier is None or earlier.trace is None:
        return trace
    return np.vstack([earlier.trace, trace + np.array([earlier.fit_seconds, 0])])


def _without_strays(model: GPMapper, rows: Rows) -> tuple[Fit, float]:
    """The fit with the rows that ``embed`` finds elsewhere moved there, and its log-likelihood."""
    mean, variance = model.posterior.positions
    found = model.embed(rows).position * model.units
    strays = ((found - mean) ** 2 > STRAY**2 * variance).any(1, keepdims=True)
    fit = model.posterior.fit.with_latent(mean=np.where(strays, found, mean))
    with scope(model.device):
        return fit, schedule.evaluate(fit, np.random.default_rng(model.record.settings.seed))[1]


def fit_gp(
    training: TrainingSet,
    given: Settings,
    monitor: Monitor,
    resume: Mapper | None = None,
    starts: dict | None = None,
    chosen_dims: int | None = None,
    is_fold: bool = False,
) -> GPMapper:
    """The best model of all the restarts. ``chosen_dims`` stands for ``--dims auto``. A fold is not scored."""
    settings = replace(given, dims=chosen_dims or given.dims)
    resumed = None if resume is None else _resumable(resume, settings, training.rows)
    release_freed()
    problem = pose(training, settings, starts, resumed=resumed.fixed if resumed else None)
    settings = problem.settings
    if settings.engine == "gpy":
        from dimred_cli.fitting.gpy.models import check_supported

        check_supported(
            parse_kernel(str(settings.kernel)),
            settings.method == "bgplvm",
            np.isnan(training.rows.values).any(),
        )
    max_steps = math.inf if settings.max_iters is None else settings.max_iters
    run = Run(monitor, str(settings.optimizer), max_steps, training.started, settings.time_limit or math.inf)

    monitor.report("starting")
    problem.compute_starts()
    release_freed()
    earlier = (resumed.posterior.fit, _earlier_start(resumed)) if resumed else None
    if kept := None if resumed else kept_map(problem, run):
        problem, earlier = kept[0], (kept[1], Placed(problem.file_start.positions))
    restarts = list(range(settings.restarts or 1))
    if len(restarts) > 1 and not runs_here():
        found = parallel_map(_attempt, (problem, replace(run, monitor=Monitor()), earlier, True), restarts)
    else:
        is_scored = len(restarts) > 1 or not is_fold
        found = (_attempt((problem, run, earlier, is_scored), restart) for restart in restarts)
    best = max(filter(None, found), key=lambda attempt: np.nan_to_num(attempt.objective, nan=-np.inf))
    if not np.isfinite(best.log_likelihood):
        raise DimredError("the likelihood is not finite; try another --kernel or --init")

    monitor.report("scoring")
    release_freed()
    init = problem.recipe.starts[best.chosen].name or settings.init
    settings = resolve(replace(settings, init=init), *training.rows.values.shape)
    recipe = problem.recipe.describe(best.chosen)
    if best.start and best.start.residual_variance:
        recipe["residual_variance"] = best.start.residual_variance
    stopped = "interrupted" if monitor.interrupted else best.run.reason or best.run.ending

    def model_of(fit: Fit, log_likelihood: float) -> GPMapper:
        model = assemble(
            training,
            problem.fixed,
            fit,
            settings,
            _notes(given, settings, best) + [KEPT] * bool(kept and given.max_iters is None),
            is_fold,
            start=best.start and best.start.positions,
            stopped=stopped,
            trace=_trace(best, problem.fixed.layout, resumed.record if resumed else None),
            earlier_seconds=resumed.record.fit_seconds if resumed else 0,
            recipe=recipe,
        )
        return model if is_fold else scored(model, log_likelihood)

    model = model_of(best.fit, best.log_likelihood)
    if problem.recipe.main[best.chosen].reseats and stopped not in ("interrupted", "time-limit"):
        model = model_of(*_without_strays(model.on(settings.device), training.rows))
    return model
