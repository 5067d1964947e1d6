"""Fitting a GP model: the start, the engine, restarts, and the record of what happened."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from dimred_cli.errors import DimredError, UsageError
from dimred_cli.fitting import growth, schedule
from dimred_cli.fitting.device import scope
from dimred_cli.fitting.gaps import refill
from dimred_cli.fitting.run import Fit, Run
from dimred_cli.fitting.starts import Start, compute_start, jittered
from dimred_cli.gp.expression import parse_kernel
from dimred_cli.gp.threads import threads_for
from dimred_cli.models.base import Model, Record, kept_rows
from dimred_cli.models.gp_assembly import assemble
from dimred_cli.models.gp_choices import check_size, resolve
from dimred_cli.models.gp_job import Job
from dimred_cli.models.gp_model import GPModel
from dimred_cli.models.gp_parts import build_structure, first_params, hidden_widths
from dimred_cli.models.rules import flag
from dimred_cli.models.settings import Settings
from dimred_cli.monitor import Monitor
from dimred_cli.spread import runs_here, spread
from dimred_cli.tables.rows import Rows

PER_RUN = ("max_iters", "time_limit", "restarts", "device", "optimizer", "seed")
NOISY_STEPS = 300  # past this, free positions on noisy data gain likelihood by fitting the noise


@dataclass
class Attempt:
    """One restart. ``init`` is the start that it went on from, and ``start`` that start's positions."""

    fit: Fit
    run: Run
    init: str | None
    start: np.ndarray | None
    objective: float = -math.inf
    log_likelihood: float = -math.inf


def _job(table: Rows, kept: np.ndarray, settings: Settings, starts: dict) -> Job:
    """Everything that can be refused is refused here, before any long work."""
    shape = int(kept.sum()), len(table.columns)
    job = Job(table, kept, resolve(settings, *shape), settings.init in (None, "auto"), starts)
    check_size(job.settings, *shape)
    if job.settings.engine == "gpy":
        from dimred_cli.models.gpy_models import check_supported

        kernel = parse_kernel(str(job.settings.kernel))
        check_supported(kernel, settings.method == "bgplvm", np.isnan(job.rows.values).any())
    return job


def _compute_starts(job: Job) -> None:
    build_structure(job.settings, job.data.blocks)
    for start in job.offered:
        job.positions(start, 0)


def prepare_start(table: Rows, kept: np.ndarray, settings: Settings, starts: dict) -> None:
    job = _job(table, kept, settings, starts)
    with scope(job.settings.device):
        _compute_starts(job)


def _plan(job: Job, init: str | None) -> schedule.Plan:
    held: list[tuple] = []
    if any(job.layout.targets.values()):  # the targets are the last view, and some are classes
        held.append(("views", len(job.layout.views) - 1, "noise"))
    held += [("latent", "layers", i, "map", "noise") for i in range(len(job.settings.layers or ()))]
    # t-SNE has already put each row beside its neighbors, and relocation then only blurs the map.
    plan = schedule.Plan(init not in ("tsne", None), held.__contains__)
    if job.settings.max_iters is not None:
        return replace(plan, most_steps=job.settings.max_iters)
    free = job.settings.dims and job.settings.solver != "inducing" and not job.settings.back_constraint
    return replace(plan, most_steps=NOISY_STEPS) if free and not job.is_quiet else plan


def _first_fit(job: Job, start: np.ndarray, run: Run, rng: np.random.Generator) -> Fit:
    settings = job.settings
    data = job.data if len(job.sample) == len(job.rows) else job.data.take(job.sample)
    structure = build_structure(settings, job.data.blocks)
    widths = hidden_widths(settings)
    hidden = [
        jittered(compute_start(Start("pca"), job.components[job.sample], size, 0, rng), rng)
        for size in widths
    ]
    fit = Fit(structure, first_params(settings, job.layout, structure, data, [start, *hidden], rng), data)
    if "lengthscale=" in str(settings.kernel) or "period=" in str(settings.kernel):
        return fit
    fit = schedule.choose_lengthscale(fit, rng)
    if job.is_quiet and settings.engine == "jax":
        fit = schedule.settle_kernels(fit, run, rng, _plan(job, None))
    return fit


def _from_start(job: Job, restart: int, run: Run, rng: np.random.Generator) -> Attempt:
    fits = {start: _first_fit(job, job.positions(start, restart), run, rng) for start in job.offered}
    start = job.offered[0]
    if len(fits) > 1:
        start = max(fits, key=lambda own: np.nan_to_num(schedule.evaluate(fits[own], rng)[0], nan=-np.inf))
    fit, positions = fits[start], job.positions(start, restart)
    plan = _plan(job, start.name)
    sampled = len(job.sample) < len(job.rows)
    if sampled and not (plan.relocating and job.settings.solver == "neighbors"):
        plan = replace(plan, steps=growth.SAMPLE_STEPS[fit.structure.views[0].kind])
    fit = _optimize(job, schedule.loosen_layers(fit, run, rng, plan), run, rng, plan)
    if sampled:
        fit, nearest = growth.grow(fit, job.data, job.sample, job.components, run, rng, _plan(job, None))
        positions = positions[nearest]
    return Attempt(fit, run, start.name, positions)


def _optimize(job: Job, fit: Fit, run: Run, rng: np.random.Generator, plan: schedule.Plan) -> Fit:
    if job.settings.engine == "gpy":
        from dimred_cli.models.gpy_engine import optimize

        with threads_for(len(fit.data) ** 3):
            return optimize(fit, run)
    return schedule.refine(fit, run, rng, plan)


def _attempt(shared: tuple[Job, Run, GPModel | None], restart: int) -> Attempt | None:
    job, run, resumed = shared
    run = replace(run, trace=[])
    rng = np.random.default_rng([job.settings.seed, restart, 1])
    if restart and run.stopped in ("interrupted", "time-limit"):
        return None
    with scope(job.settings.device):
        if resumed:
            start = None if resumed.record.start is None else resumed.record.start[resumed.fitted]
            attempt = Attempt(
                _optimize(job, resumed.fit, run, rng, _plan(job, None)), run, job.settings.init, start
            )
        else:
            attempt = _from_start(job, restart, run, rng)
        fit = attempt.fit
        same = np.random.default_rng(job.settings.seed)
        attempt.fit = replace(fit, data=refill(fit.structure, fit.params, fit.data, same))
        attempt.objective, attempt.log_likelihood = schedule.evaluate(attempt.fit, same)
        return attempt


def _resumable(model: Model, job: Job) -> GPModel:
    old, rows = model.record.settings, job.rows
    for name, value in vars(job.settings).items():
        if name not in PER_RUN and value != getattr(old, name):
            raise UsageError(
                f"--resume carries on with the model's own {flag(name)}, which is {getattr(old, name)}"
            )
    if (job.settings.restarts or 1) > 1:
        raise UsageError("--restarts does not apply with --resume")
    if not (
        isinstance(model, GPModel) and np.array_equal(model.raw, model.layout.raw_cells(rows), equal_nan=True)
    ):
        raise DimredError("--resume needs the rows that the model was fitted on, and these differ")
    job.layout, job.sketch, job.encoder = model.layout, model.sketch, model.encoder
    return model


def _notes(given: Settings, model: GPModel) -> list[str]:
    settings, notes = model.record.settings, []
    chosen = ["dims"] if given.dims == "auto" else []
    for name in ("init", "solver"):
        if getattr(given, name) in (None, "auto") and getattr(settings, name):
            chosen.append(name)
    if settings.device == "gpu" and given.device != "gpu":
        chosen.append("device")
    if chosen:
        notes.append("chose " + ", ".join(f"{flag(name)} {getattr(settings, name)}" for name in chosen))
    if gaps := sum(int(block.gaps.sum()) for block in model.fit.data.blocks if block.gaps is not None):
        notes.append(f"modeled {gaps:,} gaps as unknowns; `dimred reconstruct --fill` predicts them")
    return notes


def _record_trace(record: Record, best: Attempt, resumed: GPModel | None) -> None:
    """In the data's own units, after the trace of the model that was resumed."""
    jacobian = (record.log_likelihood or 0) - best.log_likelihood
    trace = np.array(best.run.trace).reshape(-1, 2) * (1, best.fit.cells) + (0, jacobian)
    record.trace = trace[np.isfinite(trace[:, 1])]
    if resumed and resumed.record.trace is not None:
        record.fit_seconds = resumed.record.fit_seconds
        record.trace = np.vstack([resumed.record.trace, record.trace + np.array([record.fit_seconds, 0])])


def fit_gp(
    table: Rows, kept: np.ndarray, given: Settings, monitor: Monitor, resume: Model | None, starts: dict
) -> GPModel:
    started, settings = time.time(), given
    if settings.dims == "auto":
        from dimred_cli.models.gp_dims import choose_dims

        settings = replace(settings, dims=choose_dims(kept_rows(table, kept), settings, monitor))
    job = _job(table, kept, settings, starts)
    settings = job.settings
    resumed = None if resume is None else _resumable(resume, job)
    max_steps = math.inf if settings.max_iters is None else settings.max_iters
    run = Run(monitor, str(settings.optimizer), max_steps, started, settings.time_limit or math.inf)

    with scope(settings.device):
        monitor.report("starting")
        if not resumed:
            _compute_starts(job)
        restarts = list(range(settings.restarts or 1))
        if len(restarts) > 1 and not runs_here():
            found = spread(_attempt, (job, replace(run, monitor=Monitor()), resumed), restarts)
        else:
            found = (_attempt((job, run, resumed), restart) for restart in restarts)
        best = max(filter(None, found), key=lambda attempt: np.nan_to_num(attempt.objective, nan=-np.inf))
        if not np.isfinite(best.log_likelihood):
            raise DimredError("the likelihood is not finite; try another --kernel or --init")
        monitor.report("scoring")
        job.settings = resolve(
            replace(settings, init=best.init if settings.dims else None), *job.rows.values.shape
        )
        model = assemble(job, best.fit, best.log_likelihood)

    model.fitted = kept
    record = model.record
    record.notes[:0] = _notes(given, model)
    record.start = best.start
    record.stopped = "interrupted" if monitor.interrupted else best.run.reason or "converged"
    _record_trace(record, best, resumed)
    # A copy has no predictors yet. Those made on a GPU would be sent back at every call on the CPU.
    return replace(model) if settings.device == "gpu" else model
