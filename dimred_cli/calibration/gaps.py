"""Error bars for gaps and the best way to fill them, from held-out rows with some of their cells hidden."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dimred_cli.calibration.bars import FEW_GAPS, MANY_GAPS, GapBars
from dimred_cli.calibration.folds import Fold
from dimred_cli.calibration.stored import Calibration, ColumnSummary, GapCalibration
from dimred_cli.columns.hiding import hidden_cells
from dimred_cli.mappers.base import Mapper, Placement, Prediction
from dimred_cli.tables.rows import Rows

GAP_TRIALS, GAP_CELLS = 600, 50_000  # the most rows, and cells, that get gaps
MOST_REPEATS = 5  # of a held-out row, with other gaps each time
RIDGES = (0.01, 0.1, 0.3, 1.0, 3.0, 30.0)
# The frames of a series that are left with only a time
BLANK_FRAMES = np.array([0, 0, 1, 1, 1, 1, 1, 0, 0, 1], bool)


def _trial(
    fold: Fold, block: Sequence[str] | None, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """The hidden cells of ``count`` rows, each row's share of gaps, and their plain and local means and deviations."""
    mapper, rows = fold.mapper, fold.asked.ready
    # Frames keep their sequences, so they cannot go round twice.
    repeats = block is None and mapper.places_rows_alone
    rows = rows.take(
        np.resize(np.arange(len(rows)), min(count, len(rows) * (MOST_REPEATS if repeats else 1)))
    )
    shares = np.resize([FEW_GAPS] * 4 + [*MANY_GAPS] * (block is None), len(rows))
    if block is None:
        hidden = hidden_cells(rows, shares, rng)
    else:
        hidden = np.isin(rows.columns, block) & ~np.isnan(rows.values)
        if set(block) >= set(rows.columns):
            hidden &= np.resize(BLANK_FRAMES, len(rows))[:, None]
    gappy = replace(rows, values=np.where(hidden, np.nan, rows.values))
    placement, prediction = mapper.round_trip(gappy, std=True)
    assert prediction.std is not None
    placed = np.isfinite(prediction.mean).all(1)
    plain = np.stack([prediction.mean, prediction.std])[:, None, placed]
    local = (
        mapper.regress_gaps(gappy.take(placed), placement.position[placed], RIDGES) if placed.any() else None
    )
    local = np.repeat(plain, len(RIDGES), 1) if local is None else local
    return np.where(hidden, rows.values, np.nan)[placed], shares[placed], plain, local


def measure_gaps(
    folds: Sequence[Fold],
    names: tuple[str, ...],
    block: np.ndarray | None,
    columns: ColumnSummary,
    widths: np.ndarray,
) -> GapCalibration | None:
    """The bars and the blend for scattered gaps, or for the absence of a ``block`` of the columns in ``names``."""
    rng, count = np.random.default_rng(0), int(np.clip(GAP_CELLS / len(names), 20, GAP_TRIALS)) // len(folds)
    trials = []
    for fold in folds:
        truth, shares, plain, local = _trial(
            fold, None if block is None else [names[i] for i in block], count, rng
        )
        trials.append((shares[:, None], *(fold.in_columns(part, names) for part in (truth, plain, local))))
    shares, truth, plain, local = (np.concatenate(part, -2) for part in zip(*trials, strict=True))
    if not len(truth):
        return None
    truth = np.where(columns.varies, truth, np.nan)
    ridge, share = _best_blend(
        np.where(shares == FEW_GAPS, truth, np.nan), plain[0, 0], local[0], columns.gains
    )
    plain_bars, filled_bars = (
        GapBars.measure(mean - truth, std, shares[:, 0], columns.variances, widths)
        for mean, std in (plain[:, 0], blend(plain[:, 0], local[:, ridge], share))
    )
    return GapCalibration(block, plain_bars, filled_bars, RIDGES[ridge], share)


def blend(plain: np.ndarray, local: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation that take ``share`` from a ``local`` pair of them, and the rest from a ``plain`` one."""
    return plain[0] + share * (local[0] - plain[0]), np.sqrt(
        (1 - share) * plain[1] ** 2 + share * local[1] ** 2
    )


def _best_blend(
    truth: np.ndarray, plain: np.ndarray, by_ridge: np.ndarray, gains: np.ndarray
) -> tuple[int, float]:
    """The number of the ridge, and its share, with the least error on the cells of ``truth`` that are not NaN."""
    missed = np.nan_to_num((truth - plain) * gains).ravel()
    apart = np.nan_to_num((by_ridge - plain) * gains * ~np.isnan(truth)).reshape(len(by_ridge), -1)
    shares = np.clip(apart @ missed / ((apart**2).sum(1) + 1e-300), 0, 1)
    best = int(((missed - shares[:, None] * apart) ** 2).sum(1).argmin())
    return best, float(shares[best])


def _kinds_of_gap(
    calibration: Calibration, gaps: np.ndarray
) -> Iterator[tuple[GapCalibration, np.ndarray, np.ndarray]]:
    """Each kind, its cells among ``gaps``, and each row's share of scattered gaps in what it has otherwise."""
    scattered, blocks = gaps.copy(), []
    for kind in calibration.gaps:
        if kind.columns is not None:
            cells = gaps[:, kind.columns].all(1, keepdims=True) & np.isin(
                np.arange(gaps.shape[1]), kind.columns
            )
            scattered &= ~cells
            blocks.append((kind, cells))
    shares = scattered.sum(1) / (scattered | ~gaps).sum(1).clip(1)
    for kind, cells in [(kind, scattered) for kind in calibration.gaps if kind.columns is None] + blocks:
        if cells.any():
            yield kind, cells, shares


def with_gaps_calibrated(
    mapper: Mapper, calibration: Calibration, rows: Rows, trip: tuple[Placement, Prediction], fill: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The means and calibrated deviations of the rows' round ``trip``. With ``fill``, gaps get the best prediction."""
    placement, raw = trip
    plain = np.stack([raw.mean, np.zeros_like(raw.mean) if raw.std is None else raw.std])
    mean, deviation = plain[0].copy(), plain[1] * calibration.widths
    for kind, cells, shares in _kinds_of_gap(calibration, np.isnan(rows.values) & np.isfinite(raw.mean)):
        some = np.flatnonzero(cells.any(1))
        found, local = (plain[0, some], plain[1, some]), None
        if fill and kind.share:
            local = mapper.regress_gaps(rows.take(some), placement.position[some], [kind.ridge])
        if local is not None:
            found = blend(plain[:, some], local[:, 0], kind.share)
        bars = (kind.filled if fill else kind.plain).apply(
            found[1], shares[some], calibration.columns.variances
        )
        mean[cells], deviation[cells] = found[0][cells[some]], bars[cells[some]]
    return mean, deviation
