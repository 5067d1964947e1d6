"""A GP model from its fitted parts, with its scores on the training rows."""

import math

import numpy as np

from dimred_cli.fitting import growth
from dimred_cli.fitting.atlas import Atlas
from dimred_cli.fitting.run import Fit
from dimred_cli.gp.solvers.base import Block
from dimred_cli.models.base import Record
from dimred_cli.models.gp_job import Job
from dimred_cli.models.gp_model import GPModel
from dimred_cli.models.scaling import row_blocks


def _explains_nothing(job: Job, model: GPModel, gain: float) -> bool:
    """
    ``gain`` is in log-likelihood, over calling everything noise. Free coordinates win a few nats each from
    nothing at all, so a modest gain counts only if rows are closer than they are with each column shuffled.
    """
    if model.fit.structure.is_variational or not model.dims or not job.settings.center:
        return bool(job.settings.center and gain < 2)
    if gain > 4 * model.record.positions.size:
        return False
    values = np.hstack([block.values[:1000] for block in model.fit.data.blocks])
    shuffled = np.random.default_rng(0).permuted(values, axis=0)
    return gain < 2 or Block(values).nearest_variance > 0.85 * Block(shuffled).nearest_variance


def _squared_error(model: GPModel, reconstructed: np.ndarray) -> float:
    """The sum over the observed cells of the modeled columns, in their own units."""
    scaling = model.layout.scaling
    squares = np.zeros(reconstructed.shape[1])
    for rows in row_blocks(*reconstructed.shape):
        error = reconstructed[rows] - model.training_cells[rows]
        error[np.isnan(model.raw[rows])] = 0
        squares += np.einsum("nd,nd->d", error, error)
    return float((squares * scaling.varies * scaling.scale**2)[: len(model.record.columns)].sum())


def assemble(job: Job, fit: Fit, log_likelihood: float) -> GPModel:
    """A model from fitted parts. ``log_likelihood`` is of the standardized cells."""
    rows, layout, solver = job.rows, job.layout, fit.structure.views[0]
    raw = layout.raw_cells(rows)
    counts = np.full(raw.shape[1], len(raw))
    for view, block in zip(layout.views, fit.data.blocks, strict=True):
        counts[view.columns] -= 0 if block.gaps is None else block.gaps.sum(0)
    has_gaps = (counts < len(raw)).any()
    record = Record(
        settings=job.settings,
        columns=rows.columns,
        named=rows.named,
        label=rows.label,
        carried=rows.carried,
        positions=np.empty(0),
        mse=math.nan,
        log_likelihood=log_likelihood + float(layout.scaling.log_jacobian(counts)),
        log_likelihood_kind="bound"
        if solver.kind == "exact" and solver.fills_gaps and has_gaps
        else solver.kind,
    )
    model = GPModel(record, layout, raw, np.ones(len(raw), bool), fit, job.sketch, job.encoder)
    record.positions = model.positions.mean / model.units
    reconstructed = model.reconstructed_cells()
    record.mse = _squared_error(model, reconstructed) / counts[: len(rows.columns)].sum()
    if len(raw) > growth.LARGE and len(layout.views) == 1 and not (layout.inputs or job.encoder):
        model.atlas = Atlas.build(reconstructed)
    if _explains_nothing(job, model, log_likelihood + counts.sum() * (1 + math.log(2 * math.pi)) / 2):
        record.notes.append("warning: this fit explains no more than it would of pure noise")
    elif model.dims and model.positions.mean.std(0).max() < 1e-6:
        record.notes.append("warning: the positions have collapsed to a point; try another --init")
    return model
