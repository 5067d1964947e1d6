"""Sparse matrices with the same number of entries in every row."""

import numpy as np
from scipy.sparse import csr_array


def sparse_rows(entries: np.ndarray, columns: np.ndarray, width: int) -> csr_array:
    """The matrix whose row i has ``entries[i]`` in ``columns[i]``. Entries that share a place add up."""
    firsts = np.arange(len(columns) + 1) * columns.shape[1]
    return csr_array((entries.ravel(), columns.ravel(), firsts), (len(columns), width))
