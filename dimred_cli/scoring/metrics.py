"""Scores as functions of arrays. Those that would take long on many rows use a seeded sample."""

from typing import NamedTuple

import numpy as np

from dimred_cli.calibration.labeled import Labeled
from dimred_cli.columns.repeats import first_twins
from dimred_cli.numerics.nearest import TREE_DIMS, squared_distances

TRUST_NEIGHBORS = 5
TRUST_ROWS = 1000

# The work that scoring labels may take, beyond which rows are sampled.
MOST_NEIGHBORS = 1_200_000
MOST_PAIRS = 25_000_000
MOST_LEFT_OUT = 100_000
LEAST_SAMPLE = 500


class Estimate(NamedTuple):
    mean: float
    standard_error: float | None = None
    terms: float | None = None  # how many the mean is over


def average(totals: np.ndarray, counts: np.ndarray | None = None) -> Estimate | None:
    """Σ totals / Σ counts over rows. Cells of a row are not independent, so the error counts rows."""
    counts = np.ones(len(totals)) if counts is None else counts
    totals, counts = totals[counts > 0], counts[counts > 0]
    if not len(totals):
        return None
    mean = totals.sum() / counts.sum()
    if len(totals) < 2:
        return Estimate(float(mean), None, float(counts.sum()))
    residuals = (totals - mean * counts) / counts.mean()
    return Estimate(float(mean), float(residuals.std(ddof=1) / np.sqrt(len(totals))), float(counts.sum()))


def sample(size: int, most: int, seed: int) -> np.ndarray:
    """At most ``most`` of ``size`` row numbers, in order."""
    if size <= most:
        return np.arange(size)
    return np.sort(np.random.default_rng(seed).choice(size, most, replace=False))


def label_agreement(rows: Labeled, seed: int, leave_one_out: bool) -> dict[str, Estimate | None]:
    """``purity`` of labeled training rows and, if asked, their leave-one-out ``neighbor_accuracy``."""
    twins = first_twins(rows.positions.astype(np.float32))  # repeats share a position, to within rounding
    size, dims = len(set(twins.tolist())), rows.positions.shape[1]
    if size < 2:
        return {}

    def agreeing(count: int, most: int) -> Estimate | None:
        if dims > TREE_DIMS:  # with no tree, every chosen row is compared with every row
            most = min(most, max(LEAST_SAMPLE, MOST_PAIRS // size))
        return average(rows.agreement(sample(len(rows), most, seed), count, twins))

    count = max(5, size // 100)
    scores = {"purity": agreeing(count, max(LEAST_SAMPLE, MOST_NEIGHBORS // count))}
    if leave_one_out:
        scores["neighbor_accuracy"] = agreeing(1, MOST_LEFT_OUT)
    return scores


def trustworthiness(values: np.ndarray, positions: np.ndarray) -> Estimate | None:
    """
    One minus a penalty for map neighbors that rank far off in the data. A gap is its column's mean.
    scikit-learn's function gives the mean alone, and ranking needs each row's term for the standard error.
    """
    size, count = len(values), TRUST_NEIGHBORS
    if size <= 2 * count:
        return None
    # Tied rows take successive ranks. Giving them all the best one would flatter any map of discrete data.
    ranks = 1 + _distances_to_others(values).argsort().argsort()
    neighbors = np.argpartition(_distances_to_others(positions), count, axis=1)[:, :count]
    penalties = np.maximum(np.take_along_axis(ranks, neighbors, axis=1) - count, 0).sum(axis=1)
    worst = count * (2 * size - 3 * count - 1) / 2
    return average(1 - penalties / worst)


def _distances_to_others(points: np.ndarray) -> np.ndarray:
    means = np.nansum(points, axis=0) / np.maximum((~np.isnan(points)).sum(axis=0), 1)
    centered = np.nan_to_num(points - means, copy=False)
    distances = squared_distances(centered, centered)
    np.fill_diagonal(distances, np.inf)
    return distances
