"""Telling raw counts from counts that have been normalized already."""

from collections.abc import Iterable
from typing import Any

import numpy as np

SAMPLE_ROWS = 200
# The bases of the logarithms in use.
_BASES = (np.e, 2, 10)
# No logarithm of a count is larger than this.
_LARGEST_LOG = 30
# This share of logged rows is enough, as when a logged table has been joined to a raw one.
_LEAST_LOGGED_SHARE = 0.1
# Counts vary at least as much as Poisson's, whose variance is their mean. Below this share of it, they are logs.
_LEAST_DISPERSION = 0.3
# The totals that counts are scaled to, such as a million for CPM and TPM.
_USUAL_TOTALS = (1, 100, 1e4, 1e5, 1e6)


def are_whole(values: Any) -> bool:
    """Whether a sample of a sparse matrix's rows holds only whole numbers."""
    return not (_sample(values).data % 1).any()


@np.errstate(all="ignore")
def normalization(values: Any) -> str | None:
    """
    What was done to a sparse matrix of counts, or ``None`` if they seem raw. Fractions alone prove nothing, since
    alevin, kallisto and SoupX estimate counts. Some signs outlast dropping genes, and some show in a single row.
    """
    if are_whole(values):
        return None
    sample = _sample(values)
    rows = [row[row > 0] for row in np.split(sample.data, sample.indptr[1:-1]) if row.any()]
    units = np.array([_unit(row) for row in rows])
    is_small = np.array([row.max() <= _LARGEST_LOG for row in rows])
    for base in _BASES:
        undone = [np.expm1(row * np.log(base)) for row in rows]
        were_counts = is_small & np.isnan(units) & ~np.isnan([_unit(row) for row in undone])
        if were_counts.mean() >= _LEAST_LOGGED_SHARE or (is_small.all() and _have_one_total(undone)):
            return "logarithms"
    # Scaling leaves a row's cells as multiples of one count's worth, and evens out the rows' totals.
    scaled = ~np.isnan(units)
    totals = np.array([row.sum() for row in rows])[scaled]
    evened = len(totals) >= max(5, len(rows) / 2) and np.log(totals).std() < np.log(units[scaled]).std() / 2
    if evened or _have_one_total(rows):
        return "scaled to a common total, as CPM and TPM are"
    return "logarithms" if is_small.all() and _vary_too_little(sample) else None


def holding_counts(matrices: Iterable[tuple[str, Any]]) -> list[str]:
    """The names of those ``matrices`` that seem to hold raw counts, with any that is called so first."""
    from scipy.sparse import csr_array

    found = []
    for name, matrix in matrices:
        if matrix.dtype.kind in "iuf":
            values = csr_array(matrix, dtype=float)
            if values.nnz and (values.data >= 0).all() and normalization(values) is None:
                found.append(name)
    return sorted(found, key=lambda name: "count" not in name.lower())


def _sample(values: Any) -> Any:
    """Rows from all over the matrix."""
    return values[np.unique(np.linspace(0, values.shape[0] - 1, SAMPLE_ROWS).astype(int))].astype(float)


def _unit(row: np.ndarray) -> float:
    """What one count became in a scaled row: its smallest number, if the next three are multiples of it, or NaN."""
    lowest = np.unique(row)[:4]
    multiples = lowest / lowest[:1]
    whole = multiples.round()
    fits = len(np.unique(whole)) == 4 and whole[-1] <= 20 and np.abs(multiples - whole).max() < 0.02
    return float(lowest[0]) if fits else np.nan


def _have_one_total(rows: list[np.ndarray]) -> bool:
    """Whether the rows add up to the same total, or to a usual one, or to nearly a million after dropping genes."""
    totals = np.array([row.sum() for row in rows])
    if np.isclose(totals[:, None], _USUAL_TOTALS, rtol=1e-5).any(axis=1).all():
        return True
    near_million = ((totals > 0.9e6) & (totals < 1.001e6)).all()
    return len(rows) >= 5 and bool(near_million or np.ptp(totals) < 1e-3 * totals.mean())


def _vary_too_little(sample: Any) -> bool:
    """Whether the columns with the highest means vary far less than counts of that size would."""
    top = sample[:, np.argsort(-sample.mean(axis=0))[:20]].toarray()
    return len(top) >= 10 and bool(np.median(top.var(axis=0) / top.mean(axis=0)) < _LEAST_DISPERSION)
