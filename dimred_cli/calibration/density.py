"""The density of rows under a GP model, with their positions summed out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dimred_cli.calibration.folds import Fold
from dimred_cli.calibration.mixture import Mixture, variance_factors
from dimred_cli.calibration.stored import Calibration, ColumnSummary
from dimred_cli.mappers.base import Mapper
from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.numerics.nearest import Index
from dimred_cli.tables.rows import Rows

MIXTURE_CELLS = 1_000_000
COMPONENTS_WITH_INPUTS = 64  # each row then needs its own
HELD_CELLS = 50_000  # of each fold, on which the factors are fitted


def mixture_of(mapper: Mapper, rows: Rows, columns: ColumnSummary) -> Mixture:
    """The model's predictions at points drawn around its training positions, in ``weighed`` units."""
    rng, known = np.random.default_rng(0), mapper.record.carried_rows.values
    known = known[np.isfinite(known).all(1)]
    has_inputs = bool(mapper.record.settings.inputs)
    count = (
        COMPONENTS_WITH_INPUTS if has_inputs else int(np.clip(MIXTURE_CELLS / len(columns.means), 50, 3000))
    )
    points = np.empty((1, 0))
    if mapper.dims:
        points = known[np.resize(rng.permutation(len(known)), count)]
        spacing = np.linalg.norm(
            points - known[Index(known).nearest(points, 3)[:, -1]], axis=1, keepdims=True
        )
        points = points + spacing / np.sqrt(2 * mapper.dims) * rng.standard_normal(points.shape)
    latent, shape = Rows(points, ()), (len(points), -1)
    if has_inputs:
        repeated = rows.take(np.repeat(np.arange(len(rows)), len(points)))
        latent = replace(repeated, values=np.tile(points, (len(rows), 1)))
    prediction = mapper.reconstruct(latent, std=True)
    assert prediction.std is not None
    parts = weighed(prediction.mean, columns), (prediction.std * columns.gains)[:, columns.varies] ** 2
    return Mixture(*(part.reshape(len(rows), *shape) if has_inputs else part for part in parts))


def weighed(values: np.ndarray, columns: ColumnSummary) -> np.ndarray:
    """The columns that vary, centered and times their gains."""
    return ((values - columns.means) * columns.gains)[:, columns.varies]


def _varying(fold: Fold) -> tuple:
    """What folds must share to be fitted together. A column may be empty or constant in just one."""
    return fold.mapper.record.columns, fold.columns.varies.tobytes()


def measure_factors(folds: Sequence[Fold], names: tuple[str, ...], columns: ColumnSummary) -> np.ndarray:
    """For each varying column, the factor on the mixture's variances that suits the held-out rows."""
    factors, counts = np.zeros((2, len(names)))
    for alike in dict.fromkeys(map(_varying, folds)):
        some = [fold for fold in folds if _varying(fold) == alike]
        summary, mixtures = some[0].columns, []
        for fold in some:
            rows = fold.asked.ready.take(slice(max(20, HELD_CELLS // len(names))))
            mixtures.append((mixture_of(fold.mapper, rows, summary), weighed(rows.values, summary)))
        found = np.full(len(summary.means), np.nan)
        found[summary.varies] = variance_factors(mixtures)
        found = some[0].in_columns(found, names)
        factors, counts = factors + len(some) * np.nan_to_num(found), counts + len(some) * ~np.isnan(found)
    usual = np.median(factors[counts > 0] / counts[counts > 0])
    return np.where(counts > 0, factors / counts.clip(1), usual)[columns.varies]


def row_densities(mapper: Mapper, calibration: Calibration | None, rows: Rows) -> np.ndarray | None:
    """Each row's log density, with its position summed out, over its observed cells in the columns that vary."""
    exact = mapper.log_density(rows)
    if exact is not None or calibration is None or calibration.density_factors is None:
        return exact
    columns, density, mixture = calibration.columns, np.empty(len(rows)), None
    for block in row_blocks(len(rows), max(3000, 64 * len(columns.means)), 1 << 23):
        if mixture is None or mixture.means.ndim == 3:
            mixture = mixture_of(mapper, rows.take(block), columns)
        cells = weighed(rows.values[block], columns)
        density[block] = mixture.posterior(cells, calibration.density_factors)[0]
    seen = ~np.isnan(rows.values[:, columns.varies])
    return np.where(seen.any(1), density + seen @ np.log(columns.gains[columns.varies]), np.nan)
