"""A GP model from its fitted parts, with its scores on the training rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from dimred_cli.columns.layout import Layout
from dimred_cli.fitting.recipe import is_indexed
from dimred_cli.fitting.run import Run
from dimred_cli.fitting.schedule import evaluate
from dimred_cli.gp.arrays import batch_size
from dimred_cli.gp.device import current_device, map_on_devices, scope
from dimred_cli.gp.gaussian import LOG_2PI
from dimred_cli.gp.local import Local
from dimred_cli.gp.objective import Data, with_observed
from dimred_cli.gp.posterior import Fit, Posterior
from dimred_cli.gp.predictors import CHUNK
from dimred_cli.gp.solvers.base import Block
from dimred_cli.mappers.gplvm.mapper import GPMapper, by_view
from dimred_cli.mappers.gplvm.parts import FixedParts
from dimred_cli.mappers.gplvm.stored import RawBlock
from dimred_cli.mappers.training import TrainingSet
from dimred_cli.numerics.nearest import close_rows
from dimred_cli.options.settings import Settings
from dimred_cli.pca.projection import Projection
from dimred_cli.placing.decoding import Decoder
from dimred_cli.placing.search import INDEX_COMPONENTS, INDEX_SAMPLE, ReconstructionIndex

# The training error of a larger table is measured on so many rows, which tell it to about 1%.
SCORED_ROWS = 5000


def observed_counts(layout: Layout, data: Data) -> np.ndarray:
    """How many cells each column has."""
    counts = np.full(len(layout.scaling.scale), len(data))
    for view, block in zip(layout.views, data.blocks, strict=True):
        counts[view.columns] -= 0 if block.gaps is None else block.gaps.sum(0)
    return counts


def trace_of(run: Run, fit: Fit, layout: Layout) -> np.ndarray:
    """(steps, 2): the seconds of a run's steps, and their objectives in the data's units."""
    jacobian = layout.scaling.log_jacobian(observed_counts(layout, fit.data))
    trace = np.array(run.trace).reshape(-1, 2) * (1, fit.cells) + (0, jacobian)
    return trace[np.isfinite(trace[:, 1])]


def _explains_nothing(posterior: Posterior, gain: float) -> bool:
    """
    Whether the fit is no better than one of noise. ``gain`` is its log-likelihood over calling everything noise.
    Free coordinates win a few nats each from nothing at all, so a modest gain counts only if rows are closer than
    they are with each column shuffled.
    """
    free = 0 if posterior.fit.structure.is_variational else posterior.positions.mean.size
    if gain < 2 or gain > 4 * free:
        return gain < 2
    values = np.hstack([block.take(slice(1000)).values for block in posterior.fit.data.blocks])
    shuffled = np.random.default_rng(0).permuted(values, axis=0)
    return Block(values).nearest_variance > 0.85 * Block(shuffled).nearest_variance


def _remarks(posterior: Posterior, settings: Settings, log_likelihood: float, cells: int) -> list[str]:
    notes = []
    if gaps := sum(int(block.gaps.sum()) for block in posterior.fit.data.blocks if block.gaps is not None):
        notes.append(f"modeled {gaps:,} gaps as unknowns; `dimred reconstruct --fill` predicts them")
    if settings.center and _explains_nothing(posterior, log_likelihood + cells * (1 + LOG_2PI) / 2):
        notes.append("warning: this fit explains no more than it would of pure noise")
    elif settings.dims and posterior.positions.mean.std(0).max() < 1e-6:
        notes.append("warning: the positions have collapsed to a point; try another --init")
    return notes


def _by_close_rows[Answer](function: Callable[[np.ndarray], Answer], points: np.ndarray) -> list[Answer]:
    """``function`` of the numbers of each block of close ``points``, so that all their means are never held."""
    return map_on_devices(function, close_rows(points, batch_size(CHUNK)), [current_device()])


def _squared_errors(layout: Layout, posterior: Posterior, raw: np.ndarray) -> np.ndarray:
    """Each column's squared error in the data's units, summed over its observed cells. A sample stands for many."""
    some = np.random.default_rng(0).permutation(len(raw))[:SCORED_ROWS]
    full = with_observed(posterior.positions, posterior.fit.data.side.inputs).mean[some]
    decoder = Decoder(by_view(layout, posterior.predictors), raw.shape[1])

    def squares(rows: np.ndarray) -> np.ndarray:
        cells = RawBlock(layout, raw).take(some[rows]).values
        return ((cells - decoder.means(full[rows], cells.dtype)) ** 2).sum(0, where=~np.isnan(cells))

    errors = np.sum(_by_close_rows(squares, full), 0, dtype=float) * len(raw) / len(some)
    return errors * layout.scaling.varies * layout.scaling.scale**2


def _index(posterior: Posterior, device: str | None) -> ReconstructionIndex:
    positions = posterior.positions.mean
    with scope(device):
        (predictor,) = posterior.predictors
        sample = np.random.default_rng(0).permutation(len(positions))[:INDEX_SAMPLE]
        projection = Projection.fit(
            predictor.predict(positions[sample])[0].astype(np.float32), INDEX_COMPONENTS
        )
        axes = projection.axes.astype(np.float32)
        points = np.empty((len(positions), axes.shape[1]), np.float32)

        def project(rows: np.ndarray) -> None:
            if isinstance(predictor, Local):
                points[rows] = predictor.rough_means(rows, axes)
            else:
                points[rows] = predictor.predict(positions[rows])[0] @ axes

        _by_close_rows(project, positions)
        points -= projection.center @ axes
        return ReconstructionIndex.of(points, projection=projection)


def assemble(
    training: TrainingSet,
    fixed: FixedParts,
    fit: Fit,
    settings: Settings,
    notes: list[str],
    is_fold: bool = False,
    **history: Any,
) -> GPMapper:
    """The mapper, not yet ``scored``. ``history`` goes into its record. One that ``is_fold`` gets no index."""
    layout, posterior = fixed.layout, Posterior(fit)
    raw, is_large = layout.raw_cells(training.rows), is_indexed(settings, fit.data)
    has_gaps = any(block.gaps is not None for block in fit.data.blocks)
    record = training.record(
        posterior.positions.mean / fixed.units_of(posterior),
        np.full(len(training.table.columns), np.nan),
        notes,
        settings=settings,
        log_likelihood=None,
        log_likelihood_kind=fit.structure.views[0].likelihood_kind(has_gaps),
        **history,
    )
    with scope(settings.device):
        reads_few_rows = is_large and posterior.predictors[0].is_local and not has_gaps
    if reads_few_rows:  # so the mapper lets go of its standardized copy
        posterior = Posterior(replace(fit, data=replace(fit.data, blocks=(RawBlock(layout, raw),))))
    index = cache(partial(_index, replace(posterior), settings.device)) if is_large and not is_fold else None
    return GPMapper(record, fixed, raw, training.sources, posterior, index, settings.device).on(None)


def scored(mapper: GPMapper, log_likelihood: float | None = None) -> GPMapper:
    """The mapper with its scores on the training rows. Any ``log_likelihood`` is that of the standardized cells."""
    record, layout, width = mapper.record, mapper.layout, len(mapper.record.columns)
    settings, posterior = record.settings, mapper.on(record.settings.device).posterior
    counts = observed_counts(layout, posterior.fit.data)
    with scope(settings.device):
        if log_likelihood is None:
            log_likelihood = evaluate(posterior.fit, np.random.default_rng(settings.seed))[1]
        errors = _squared_errors(layout, posterior, mapper.raw)[:width] / counts[:width].sum()
    record = replace(
        record,
        mse=float(errors.sum()),
        relative_mse=float(errors @ record.weights),
        log_likelihood=log_likelihood + float(layout.scaling.log_jacobian(counts)),
        notes=[*record.notes, *_remarks(posterior, settings, log_likelihood, counts.sum())],
    )
    return replace(mapper, record=record)
