"""Fitting a GP model: choices, start, engine, restarts, and the record of what happened."""

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dimred_cli.errors import DimredError, UsageError
from dimred_cli.fitting import growth, schedule
from dimred_cli.fitting.device import scope
from dimred_cli.fitting.encoder import Encoder
from dimred_cli.fitting.gaps import refill
from dimred_cli.fitting.run import Fit, Run
from dimred_cli.fitting.starts import compute_start, jittered
from dimred_cli.gp.objective import Data
from dimred_cli.gp.solvers.neighbors import Neighbors
from dimred_cli.models.base import Model, Record
from dimred_cli.models.gp_choices import check_size, resolve
from dimred_cli.models.gp_layout import TARGETS, Layout
from dimred_cli.models.gp_model import GPModel
from dimred_cli.models.gp_parts import Sketch, build_structure, first_blocks, first_params, standardize
from dimred_cli.models.rules import flag
from dimred_cli.models.settings import STARTS, Settings
from dimred_cli.monitor import Monitor
from dimred_cli.spread import runs_here, spread
from dimred_cli.tables.rows import Rows

PER_RUN = ("max_iters", "time_limit", "restarts", "device", "optimizer", "seed")
START_KEYS = (
    "init",
    "dims",
    "neighbors",
    "seed",
    "center",
    "scale",
    "view",
    "target",
    "outputs",
    "engine",
    "solver",
)


@dataclass
class Job:
    """A table made ready for fitting under resolved settings."""

    rows: Rows
    settings: Settings

    @cached_property
    def layout(self) -> Layout:
        return Layout.measure(self.rows, self.settings)

    @cached_property
    def cells(self) -> np.ndarray:
        return standardize(self.layout, self.layout.raw_cells(self.rows))

    @cached_property
    def sketch(self) -> Sketch:
        """Of what a new row will have: the targets are left out."""
        return Sketch.fit(self.layout, self.cells, targets=False)

    @cached_property
    def components(self) -> np.ndarray:
        return self.sketch.apply(self.cells)

    @cached_property
    def encoder(self) -> Encoder | None:
        kind = self.settings.back_constraint
        return Encoder.fit(kind, self.components, np.random.default_rng(self.settings.seed)) if kind else None

    @cached_property
    def data(self) -> Data:
        features = self.encoder.features(self.components) if self.encoder else None
        side = self.layout.side(self.rows)._replace(features=features, classes=self._classes())
        return Data(first_blocks(self.layout, self.cells), side)

    def _classes(self) -> np.ndarray | None:
        if not self.settings.discriminative:
            return None
        if self.rows.label is None:
            raise UsageError("--discriminative needs classes; name their column with --label")
        gaps, cells = self.rows.gaps(self.rows.label), self.rows.carried[self.rows.label]
        names, codes = np.unique([cell.strip() for cell in cells[~gaps]], return_inverse=True)
        if not 2 <= len(names) <= min(200, len(codes) // 2):
            raise DimredError(
                f"--discriminative needs 2 to 200 classes of several rows each, and the {len(codes)} labeled rows "
                f"of column {self.rows.label!r} have {len(names)}"
            )
        classes = np.full(len(cells), -1)
        classes[~gaps] = codes
        return classes

    @cached_property
    def sample(self) -> np.ndarray:
        """The rows that are fitted first."""
        settings, count = self.settings, len(self.rows)
        whole = (
            settings.solver == "exact"
            or settings.engine == "gpy"
            or settings.dynamics
            or settings.init not in STARTS
        )
        if whole or count <= 2 * growth.SAMPLE:
            return np.arange(count)
        return np.sort(np.random.default_rng(settings.seed).permutation(count)[: growth.SAMPLE])

    def start(self, restart: int, dims: int | None = None) -> np.ndarray:
        """For the sample, with unit spread. Later restarts of a start with no randomness of its own are shaken."""
        settings, rng = self.settings, np.random.default_rng([self.settings.seed, restart])
        dims = int(settings.dims) if dims is None else dims
        if not dims:
            return np.empty((len(self.sample), 0))
        points = (
            Sketch.fit(self.layout, self.cells, targets=True).apply(self.cells)
            if settings.target
            else self.components
        )
        name = "torn" if settings.init == "isomap" and restart % 2 else str(settings.init)
        start = jittered(compute_start(name, points[self.sample], dims, settings.neighbors or 0, rng), rng)
        return jittered(start, rng, 0.1) if restart and name in ("pca", "isomap", "spectral") else start


def _file_start(job: Job, kept: np.ndarray) -> np.ndarray:
    from dimred_cli.tables.options import ReadOptions
    from dimred_cli.tables.read import open_table

    table, dims = open_table(job.settings.init, ReadOptions(), lambda note: None).rows(), job.settings.dims
    latent = [i for i, name in enumerate(table.columns) if name[:1] == "z" and name[1:].isdigit()]
    start = table.values[:, latent] if latent else table.values
    start = start[kept] if len(start) == len(kept) else start
    if start.shape != (len(job.rows), dims) or np.isnan(start).any():
        raise DimredError(
            f"--init {job.settings.init} must have {len(job.rows)} rows of {dims} numbers with no gaps, "
            f"and has {len(start)} rows of {start.shape[1]}"
        )
    return jittered(start, np.random.default_rng(job.settings.seed))


def _cached_start(job: Job, kept: np.ndarray, starts: dict) -> np.ndarray:
    key = (len(job.sample), *(getattr(job.settings, name) for name in START_KEYS))
    if key not in starts:
        starts[key] = job.start(0) if job.settings.init in (*STARTS, None) else _file_start(job, kept)
    return starts[key]


def prepare_start(rows: Rows, kept: np.ndarray, settings: Settings, starts: dict) -> None:
    settings = resolve(settings, *rows.values.shape)
    with scope(settings.device):
        _cached_start(Job(rows, settings), kept, starts)


def _plan(job: Job) -> schedule.Plan:
    classes = [
        i
        for i, view in enumerate(job.layout.views)
        if view.name == TARGETS and any(job.layout.targets.values())
    ]
    # t-SNE has already put each row beside its neighbors, and relocation then only blurs the map.
    return schedule.Plan(
        job.settings.init != "tsne",
        lambda path: path[0] == "views" and path[1] in classes and path[-1] == "noise",
    )


def _from_start(job: Job, start: np.ndarray, run: Run, rng: np.random.Generator) -> Fit:
    settings, whole = job.settings, len(job.sample) == len(job.rows)
    structure, data = (
        build_structure(settings, job.data.blocks),
        job.data if whole else job.data.take(job.sample),
    )
    hidden = [
        jittered(compute_start("pca", job.components[job.sample], width, 0, rng), rng)
        for width in (settings.layers or ())[-2::-1]
    ]
    fit = Fit(structure, first_params(settings, job.layout, structure, data, start, rng, hidden), data)
    if "lengthscale=" not in str(settings.kernel) and "period=" not in str(settings.kernel):
        fit = schedule.choose_lengthscale(fit, rng)
    fit = _optimize(job, fit, run, rng, _plan(job))
    if not whole:
        fit = growth.grow(fit, job.data, job.sample, job.components, rng)
        fit = schedule.refine(fit, run, rng, replace(_plan(job), relocating=False, most_steps=45))
    return fit


def _optimize(job: Job, fit: Fit, run: Run, rng: np.random.Generator, plan: schedule.Plan) -> Fit:
    if job.settings.engine == "gpy":
        from dimred_cli.models.gpy_engine import optimize

        return optimize(fit, run)
    return schedule.refine(fit, run, rng, plan)


@dataclass
class Attempt:
    fit: Fit
    run: Run
    start: np.ndarray
    objective: float
    log_likelihood: float


def _attempt(shared: tuple[Job, np.ndarray, Fit | None, Run], restart: int) -> Attempt | None:
    job, start, resumed, run = shared
    run, rng = replace(run, trace=[]), np.random.default_rng([job.settings.seed, restart, 1])
    if restart and run.stopped in ("interrupted", "time-limit"):
        return None
    with scope(job.settings.device):
        if restart:
            start = job.start(restart) if job.settings.init in (*STARTS, None) else jittered(start, rng, 0.1)
        if resumed:
            fit = _optimize(job, resumed, run, rng, replace(_plan(job), relocating=False))
        else:
            fit = _from_start(job, start, run, rng)
        same = np.random.default_rng(job.settings.seed)
        fit = replace(fit, data=refill(fit.structure, fit.params, fit.data, same))
        return Attempt(fit, run, start, *schedule.evaluate(fit, same))


def _resumable(model: Model, rows: Rows, settings: Settings) -> GPModel:
    old = model.record.settings
    for name, value in vars(settings).items():
        if name not in PER_RUN and value != getattr(old, name):
            raise UsageError(
                f"--resume carries on with the model's own {flag(name)}, which is {getattr(old, name)}"
            )
    if (settings.restarts or 1) > 1:
        raise UsageError("--restarts does not apply with --resume")
    if not isinstance(model, GPModel) or not np.array_equal(
        model.raw[:, : len(rows.columns)], rows.values, equal_nan=True
    ):
        raise DimredError("--resume needs the rows that the model was fitted on, and these differ")
    return model


def _notes(given: Settings, model: GPModel) -> list[str]:
    settings, notes = model.record.settings, []
    chosen = [
        name
        for name in ("dims", "init", "solver")
        if getattr(given, name) == "auto" or (name != "dims" and getattr(given, name) is None)
    ]
    chosen = [name for name in chosen if getattr(settings, name) is not None] + ["device"] * (
        settings.device == "gpu" != given.device
    )
    if chosen:
        notes.append("chose " + ", ".join(f"{flag(name)} {getattr(settings, name)}" for name in chosen))
    if (
        gaps := int(np.isnan(model.raw[:, : len(model.record.columns)]).sum())
        if model.raw.dtype.kind == "f"
        else 0
    ):
        notes.append(f"modeled {gaps:,} gaps as unknowns; `dimred reconstruct --fill` predicts them")
    return notes


def fit_gp(
    rows: Rows, kept: np.ndarray, given: Settings, monitor: Monitor, resume: Model | None, starts: dict
) -> GPModel:
    started, settings = time.time(), given
    if settings.dims == "auto":
        from dimred_cli.models.gp_dims import choose_dims

        settings = replace(settings, dims=choose_dims(rows, settings, monitor))
    settings = resolve(settings, *rows.values.shape)
    check_size(settings, *rows.values.shape)
    resumed = None if resume is None else _resumable(resume, rows, settings)
    job, max_steps = Job(rows, settings), math.inf if settings.max_iters is None else settings.max_iters
    run = Run(monitor, str(settings.optimizer), max_steps, started, settings.time_limit or math.inf)

    with scope(settings.device):
        monitor.report("starting")
        if resumed:
            job.sketch, job.encoder = resumed.sketch, resumed.encoder
            earlier = replace(resumed.fit, data=Data(resumed.fit.data.blocks, job.data.side))
            shared = (job, resumed.fitted_rows(resumed.record.start), earlier, run)
        else:
            build_structure(settings, job.data.blocks)  # refuses bad input before the start is computed
            shared = (job, _cached_start(job, kept, starts), None, run)
        restarts = list(range(settings.restarts or 1))
        if len(restarts) > 1 and not runs_here():
            found = spread(_attempt, (*shared[:3], replace(run, monitor=Monitor())), restarts)
        else:
            found = (_attempt(shared, restart) for restart in restarts)
        best = max(filter(None, found), key=lambda attempt: np.nan_to_num(attempt.objective, nan=-np.inf))
        monitor.report("scoring")
        model = _finish(job, best, "interrupted" if monitor.interrupted else best.run.reason or "converged")
    model.record.notes[:0] = _notes(given, model)
    if resumed and resumed.record.trace is not None:
        model.record.fit_seconds = resumed.record.fit_seconds
        model.record.trace = np.vstack(
            [resumed.record.trace, model.record.trace + np.array([resumed.record.fit_seconds, 0])]
        )
    return model


def _finish(job: Job, best: Attempt, stopped: str) -> GPModel:
    if not np.isfinite(best.log_likelihood):
        raise DimredError("the likelihood is not finite; try another --kernel or --init")
    model = assemble(job, best.fit, best.log_likelihood)
    record, start = model.record, best.start
    if len(start) < len(job.rows):
        from dimred_cli.gp.nearest import Index

        start = start[Index(job.components[job.sample].astype(np.float32)).nearest(job.components, 1)[:, 0]]
    trace = np.array(best.run.trace).reshape(-1, 2) * (1, best.fit.cells) + (
        0,
        record.log_likelihood - best.log_likelihood,
    )
    record.start, record.trace, record.stopped = start, trace[np.isfinite(trace[:, 1])], stopped
    return model


def assemble(job: Job, fit: Fit, log_likelihood: float) -> GPModel:
    """A model from fitted parts. ``log_likelihood`` is of the standardized cells."""
    rows, layout = job.rows, job.layout
    raw = layout.raw_cells(rows)
    counts = np.full(raw.shape[1], len(raw))
    for view, block in zip(layout.views, fit.data.blocks, strict=True):
        counts[view.columns] -= 0 if block.gaps is None else block.gaps.sum(0)
    solver = fit.structure.views[0]
    bounded = solver.fills_gaps and (counts < len(raw)).any() and not isinstance(solver, Neighbors)
    log_likelihood += float(layout.scaling.log_jacobian(counts))
    record = Record(
        job.settings,
        rows.columns,
        rows.named,
        rows.label,
        rows.carried,
        np.empty((0, 0)),
        math.nan,
        log_likelihood,
        "bound" if bounded else solver.kind,
    )
    model = GPModel(record, layout, raw, fit, job.sketch, job.encoder)
    record.positions = model.positions.mean / model.units
    record.mse, explained = model.training_error()
    if explained < 0.05:
        record.notes.append("warning: this fit explains almost nothing, and takes the data for noise")
    elif model.dims and record.positions.std(0).max() < 1e-3:
        record.notes.append("warning: the positions have collapsed to a point; try another --init")
    return model
