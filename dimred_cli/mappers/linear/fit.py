"""Fitting PCA, probabilistic PCA (Tipping and Bishop 1999) and its dual (Lawrence 2005)."""

from bisect import bisect_left
from dataclasses import replace
from functools import cache

import numpy as np

from dimred_cli.columns.repeats import for_every_row
from dimred_cli.errors import DimredError
from dimred_cli.mappers.base import Placement
from dimred_cli.mappers.linear.mapper import LinearMapper
from dimred_cli.mappers.linear.outline import Outline
from dimred_cli.mappers.linear.projector import Projector, Subspace
from dimred_cli.mappers.training import TrainingSet
from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.numerics.scaling import Scaling, column_squares
from dimred_cli.options.settings import Settings
from dimred_cli.pca.gaps import Factors, fit_by_em, infer
from dimred_cli.pca.projection import Projection
from dimred_cli.pca.spectrum import Spectrum, decompose, dims_by_evidence, dims_for_variance, leading_axes
from dimred_cli.wording import count_of

MOST_AUTO_DIMS_WITH_GAPS = 50  # a step of EM costs cells × dims²
ROUGH = 1e-5  # EM's tolerance while the number of dimensions is being chosen


def fit_linear(training: TrainingSet, settings: Settings, is_fold: bool = False) -> LinearMapper:
    """The mapper of these rows. One that ``is_fold`` serves a calibration, which needs fewer digits and no outline."""
    rows, values = training.rows, training.rows.values
    scaling = Scaling.measure(values, settings.center, settings.scale, rows.is_indicator)
    if not scaling.varies.any():
        raise DimredError("every column is constant, so there is nothing to map")
    wanted = None if settings.variance is not None or settings.dims == "auto" else int(settings.dims or 2)
    if wanted is not None and wanted > len(rows):
        raise DimredError(
            f"{wanted} dimensions need at least {wanted} rows, and there are {len(rows)}; lower --dims"
        )

    gaps = int(np.count_nonzero(np.isnan(values)))
    notes, converged = [], True
    if gaps:
        found = _fit_with_gaps(values, scaling, settings, wanted)
        scaling, spectrum, converged = found.scaling, found.spectrum(), found.converged
        dims = len(spectrum.axes)
        how = "by EM" if settings.method == "ppca" else "by EM, as probabilistic PCA does"
        notes.append(f"modeled {gaps:,} missing cell{'s' * (gaps > 1)} {how}")
    else:
        spectrum = decompose(values, scaling, wanted, rough=is_fold)
        if settings.variance is not None:
            dims = dims_for_variance(spectrum.variances, settings.variance)
        else:
            dims = wanted or dims_by_evidence(spectrum.variances, len(rows), int(scaling.varies.sum()))
    if wanted is None:
        share = settings.variance
        reason = "by the evidence" if share is None else f"to explain {100 * share:g}% of the variance"
        notes.append(f"chose {count_of(dims, 'dimension')} {reason}")
    if (rank := int(np.count_nonzero(spectrum.variances[:dims]))) < dims:
        notes.append(f"the data vary in only {rank} of the {dims} dimensions; the others are zero")

    subspace = _subspace(spectrum, dims, len(rows), settings.method, bool(gaps))
    projector = Projector(scaling, subspace, settings.method == "dual-ppca")
    placement = projector.place(values, std=True)[0]
    assert placement.std is not None
    log_likelihood, kind = _log_likelihood(projector, values, placement)
    if log_likelihood is None:
        notes.append("the map leaves no residual, so the likelihood is undefined")
    errors, residuals = row_errors(projector, values, placement.position)
    record = training.record(
        placement.position,
        errors,
        notes,
        settings=replace(settings, dims=dims, device="cpu"),
        log_likelihood=log_likelihood,
        log_likelihood_kind=kind,
        stopped="converged" if converged else "max-iters",
    )
    outline = None if is_fold else Outline.measure(projector, values, placement.position)
    residuals = for_every_row(residuals[:, None], training.sources)[:, 0]
    return LinearMapper(record, projector, placement.std if gaps else placement.std[:1], residuals, outline)


def rough_projector(values: np.ndarray, scaling: Scaling, dims: int) -> Projector:
    """PCA of the rows under this ``scaling``, in a few passes: a rival to measure other maps by."""
    cells = scaling.apply(values, np.empty(values.shape, np.float32))
    if np.isnan(cells).any():
        cells = Projection.fit(cells).fill(cells)
    center = cells.mean(0, dtype=float)
    spectrum = leading_axes(cells - center.astype(np.float32), dims)
    return Projector(scaling.shifted(center), _subspace(spectrum, dims, len(values), "pca", gaps=True), False)


def _fit_with_gaps(values: np.ndarray, scaling: Scaling, settings: Settings, dims: int | None) -> Factors:
    """Probabilistic PCA by EM, in ``dims`` dimensions or as many as ``--variance`` or the evidence asks for."""
    rows, columns = values.shape
    means = Scaling.measure(values).offset
    start = decompose(np.where(np.isnan(values), means, values), scaling, dims)

    def fit(dims: int, tolerance: float = 1e-8) -> Factors:
        return fit_by_em(values, Factors.first_guess(scaling, start, dims), settings.center, tolerance)

    if dims is not None:
        return fit(dims)
    if settings.variance is not None:
        # Means in the gaps flatten the spectrum, so the number that they suggest is a ceiling.
        ceiling = dims_for_variance(start.variances, settings.variance)
        variances = fit(ceiling, ROUGH).spectrum().variances
        return fit(min(ceiling, dims_for_variance(variances, settings.variance)))

    @cache
    def evidence(dims: int) -> float:  # by the Bayesian information criterion
        found = fit(dims, ROUGH)
        penalty = (columns * dims - dims * (dims - 1) / 2) * np.log(rows) / 2
        return found.log_likelihood - penalty if found.noise else np.inf

    def enough(dims: int) -> bool:
        return dims >= most or evidence(dims + 1) <= evidence(dims)

    most = min(MOST_AUTO_DIMS_WITH_GAPS, int(scaling.varies.sum()) - 1, rows - 2)
    # Every trial is a fit, so double until there are enough, and then bisect.
    ceiling = 1
    while not enough(ceiling):
        ceiling *= 2
    return fit(bisect_left(range(ceiling), True, lo=ceiling // 2 + 1, key=enough))


def _subspace(spectrum: Spectrum, dims: int, rows: int, method: str, gaps: bool) -> Subspace:
    """The leading ``dims`` axes, with the units and the noise that ``method`` gives them."""
    variances = spectrum.variances[:dims]
    axes = spectrum.signed_axes(dims)
    residual = spectrum.beyond(dims)
    columns = axes.shape[1]
    noise = residual / (columns - dims) if residual else 0.0
    varies = variances > 0
    divisor = np.where(varies, variances, 1.0)
    defined = noise > 0 or (dims == columns and varies.all())
    density_noise = noise if defined else None
    cell_noise, leverage = noise, np.zeros(dims)

    if method == "pca":
        encode = varies.astype(float)
        decode = np.ones(dims)
        prior_deviation = np.sqrt(variances)
        if noise and not gaps:
            # scikit-learn spreads the residual over the directions that the rows span, not over all columns.
            density_noise = residual / (min(rows, columns) - dims)
    elif method == "ppca":
        decode = np.sqrt(np.maximum(variances - noise, 0.0))
        encode, prior_deviation = decode / divisor, np.ones(dims)
    else:
        # With Y Yᵀ / columns = U Λ Uᵀ, the positions are U (Λ − noise)^½, and the decoder is the GP's mean.
        ratio = (rows - 1) / columns
        cell_noise = ratio * residual / (rows - dims) if residual and rows > dims else 0.0
        kept = np.sqrt(np.maximum(1 - cell_noise / (ratio * divisor), 0.0)) * varies
        encode = kept / np.sqrt(columns)
        decode = kept * np.sqrt(columns)
        prior_deviation = encode * np.sqrt(variances)
        leverage = varies / (ratio * divisor)
        density_noise = cell_noise or None
    return Subspace(
        axes, variances, noise, encode, decode, prior_deviation, cell_noise, leverage, density_noise
    )


def row_errors(
    projector: Projector, values: np.ndarray, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's squared error, summed over its observed cells, and the length of each row's residual."""
    squares, residuals = np.zeros(values.shape[1]), np.empty(len(values), np.float32)
    for rows in row_blocks(len(values), values.shape[1], 1 << 18):
        errors = projector.predict(positions[rows]).mean - values[rows]
        squares += column_squares(errors)
        residuals[rows] = projector.residual_lengths(errors)
    return squares, residuals


def _log_likelihood(
    projector: Projector, values: np.ndarray, placement: Placement
) -> tuple[float | None, str | None]:
    """The training rows' log-likelihood, and its kind."""
    if placement.log_density is None:
        return None, None
    if not projector.is_dual:
        return float(placement.log_density.sum()), "marginal"
    # Each column is a draw from probabilistic PCA over the rows, with the positions as its loadings.
    columns = infer(projector.scaling.apply(values).T, placement.position, projector.subspace.cell_noise)
    jacobian = projector.scaling.log_jacobian((~np.isnan(values)).sum(0))
    return float(columns.log_density.sum() + jacobian), "exact"
