"""Adding rows to a fitted map."""

from dataclasses import replace
from typing import Any

import numpy as np

from dimred_cli.columns.layout import Layout
from dimred_cli.fitting import growth, schedule
from dimred_cli.fitting.gaps import refill
from dimred_cli.fitting.recipe import Stage, is_indexed
from dimred_cli.fitting.regions import new_region
from dimred_cli.fitting.run import Run
from dimred_cli.gp.device import scope
from dimred_cli.gp.objective import Data
from dimred_cli.gp.posterior import Fit, Posterior
from dimred_cli.mappers.base import Placement, blind
from dimred_cli.mappers.gplvm.assembly import assemble, scored, trace_of
from dimred_cli.mappers.gplvm.mapper import GPMapper
from dimred_cli.mappers.gplvm.parts import FixedParts, standardize
from dimred_cli.mappers.gplvm.problem import Problem, pose
from dimred_cli.mappers.gplvm.stored import RawBlock
from dimred_cli.mappers.training import TrainingSet
from dimred_cli.monitor import Monitor
from dimred_cli.numerics.nearest import Index
from dimred_cli.numerics.scaling import column_squares
from dimred_cli.options.settings import GRAPH_STARTS
from dimred_cli.tables.rows import Rows

# Added rows that are at most this share of all stay where they are placed.
FEW_ADDED = 0.02
# Otherwise all rows settle for so many steps, or in an update, where they may be of a new kind, the added ones alone.
SETTLING_STEPS, UPDATE_STEPS = 6, 12
# The most that an update takes where a fit goes on until it converges, as on a surface with little noise
CONVERGING_STEPS = 120


def _with_regions(
    mapper: GPMapper, layout: Layout, raw: np.ndarray, positions: np.ndarray, kinds: np.ndarray
) -> np.ndarray:
    """
    The ``positions`` of all the ``raw`` rows, with each added one of a new kind in that kind's region. A region that
    the map has already takes a row that was placed elsewhere beside the most similar of its own.
    """
    settings, positions = mapper.record.settings, positions / mapper.posterior.units
    is_added, rng = np.arange(len(raw)) >= len(mapper.raw), np.random.default_rng(settings.seed)
    start = str(settings.init) if settings.init in GRAPH_STARTS else "tsne"
    for kind in np.unique(kinds[is_added & (kinds >= 0)]):
        added, earlier = (np.flatnonzero((kinds == kind) & mask) for mask in (is_added, ~is_added))
        cells = standardize(layout, raw[added])
        if not len(earlier):
            taken, wanted = np.delete(positions, added, 0), np.median(positions[added], 0)
            positions[added] = new_region(taken, cells, wanted, start, rng)
            continue
        strays = kinds[Index(positions[~is_added]).nearest(positions[added], 1)[:, 0]] != kind
        known = Index(np.nan_to_num(standardize(layout, raw[earlier])))
        mates = earlier[known.nearest(np.nan_to_num(cells), 3, ~np.isnan(cells))[strays]]
        positions[added[strays]] = (
            positions[mates[:, 0]] + (positions[mates].mean(1) - positions[mates[:, 0]]) / 2
        )
    return positions * mapper.posterior.units


def _keeping_map(stage: Stage, fit: Fit, is_added: np.ndarray) -> Stage:
    """The stage with all held that decides where the earlier rows are."""
    latent = (("latent", name) for name in fit.params["latent"] if name not in growth.PER_ROW)
    steps = UPDATE_STEPS if stage.ending == "completed" else CONVERGING_STEPS
    return replace(stage, held=(*stage.held, *latent), pinned=~is_added, steps=steps, reseats=False)


def _settled(fit: Fit, problem: Problem, run: Run, takes_steps: bool, moving: np.ndarray | None) -> Fit:
    """The fit on the ``problem``'s data, with its gaps filled. Any steps move the rows of a mask, or else all."""
    fit = replace(fit, structure=problem.structure, data=problem.data)
    stage = replace(problem.recipe.main[0], relocations=0, newton_steps=0)
    stage = replace(stage, steps=SETTLING_STEPS) if moving is None else _keeping_map(stage, fit, moving)
    rng = np.random.default_rng(problem.settings.seed)
    with scope(problem.settings.device):
        fit = schedule.refine(fit, run, rng, stage) if takes_steps else fit
        return replace(fit, data=refill(fit.structure, fit.params, fit.data, rng))


def _reads_few_rows(mapper: GPMapper, added: Rows) -> bool:
    """Whether the map is large and plain, is read a few rows at a time, and has no gaps to fill with these rows."""
    settings, data = mapper.record.settings, mapper.posterior.fit.data
    is_plain = settings.solver == "neighbors" and not settings.discriminative and mapper.places_rows_alone
    is_complete = data.blocks[0].gaps is None and not np.isnan(mapper.layout.raw_cells(added)).any()
    return is_indexed(settings, data) and is_plain and is_complete


def _appended(
    mapper: GPMapper,
    training: TrainingSet,
    fixed: FixedParts,
    fit: Fit,
    placement: Placement,
    **history: Any,
) -> GPMapper:
    """The mapper with a few last rows more, at a cost that grows with those alone: earlier rows keep their scores."""
    record, raw, earlier = mapper.record, training.rows.values, len(mapper.raw)
    posterior = Posterior(fit)
    with scope(mapper.device):
        means = posterior.predictors[0].predict(posterior.positions.mean[earlier:])[0]
    assert mapper.index and placement.log_density is not None
    grown = training.record(
        posterior.positions.mean / mapper.units,
        column_squares(fixed.layout.scaling.restore(means) - raw[earlier:]),
        [],
        settings=record.settings,
        log_likelihood=(record.log_likelihood or 0) + placement.log_density.sum(),
        log_likelihood_kind=record.log_likelihood_kind,
        **history,
    )
    share = earlier / len(raw)
    grown = replace(
        grown,
        mse=grown.mse + share * record.mse,
        relative_mse=record.relative_mse and (grown.relative_mse or 0) + share * record.relative_mse,
    )
    index = mapper.index().with_rows(np.arange(earlier, len(raw)), means)
    return GPMapper(grown, fixed, raw, training.sources, posterior, lambda: index)


def with_rows(
    mapper: GPMapper,
    training: TrainingSet,
    notes: list[str],
    monitor: Monitor,
    kinds: np.ndarray | None = None,
    is_fold: bool = False,
    placement: Placement | None = None,
) -> GPMapper:
    """
    The mapper of all the rows of ``training``, from one that lacks some of them: those that have no position in its
    record. They start at their ``placement`` as new rows. An update gives every row's new kind, or -1, in ``kinds``.
    Its rows come last, and the others then stay where they are. A fit's mapper is left to be ``scored``.
    """
    record, settings = mapper.record, mapper.record.settings
    nearest = np.pad(mapper.sources, (0, len(training.kept) - len(mapper.sources)), constant_values=-1)
    nearest = nearest[training.kept]
    is_added, is_update = nearest < 0, kinds is not None
    added, layout, units = training.rows.take(is_added), mapper.layout, mapper.units
    layout = replace(
        layout, scaling=layout.scaling.widened(layout.raw_cells(added), len(nearest), settings.scale)
    )
    placement = placement or mapper.on(settings.device).embed(blind(mapper, added))
    points = mapper.posterior.positions.mean
    nearest[is_added] = Index(points).nearest(placement.position * units, 1)[:, 0] if mapper.dims else 0
    positions = points[nearest]
    positions[is_added] = placement.position * units
    if kinds is not None and mapper.makes_room:
        with scope(settings.device):
            raw = layout.raw_cells(training.rows)
            positions = _with_regions(mapper, layout, raw, positions, kinds[training.kept])
    fit = growth.extended(mapper.posterior.fit, mapper.posterior.fit.data, nearest)
    if "mean" in fit.params["latent"]:
        fit.params["latent"]["mean"][is_added] = positions[is_added]
    history = {
        "start": None if record.start is None else record.start[mapper.fitted][nearest],
        "stopped": record.stopped,
        # The earlier objectives are of fewer rows, so they are shown at this table's size.
        "trace": None if record.trace is None else record.trace * (1, len(nearest) / len(mapper.raw)),
        "recipe": record.recipe,
    }
    fixed = replace(mapper.fixed, layout=layout, units=units if is_update else mapper.fixed.units)
    is_few = is_added.mean() <= FEW_ADDED
    run = Run(monitor, str(settings.optimizer), started=training.started)
    if is_few and _reads_few_rows(mapper, added):
        fit = replace(fit, data=Data((RawBlock(layout, training.rows.values),)))
        if is_update:
            return _appended(mapper, training, fixed, fit, placement, **history)
    else:
        is_finished = record.stopped in ("completed", "converged") and not settings.max_iters
        settles, moving = not is_few and (is_update or is_finished), is_added if is_update else None
        fit = _settled(fit, pose(training, settings, resumed=fixed), run, settles, moving)
    if record.trace is not None:
        history["trace"] = np.vstack([history["trace"], trace_of(run, fit, layout)])
    history["stopped"] = "interrupted" if monitor.interrupted else record.stopped
    grown = assemble(training, fixed, fit, settings, notes, is_fold, **history)
    return scored(grown) if is_update and not is_fold else grown
