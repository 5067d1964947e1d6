"""A few principal axes in a few passes over the rows, where a full decomposition would be felt."""

import numpy as np

SPARE_AXES, PASSES = 10, 4


def leading_axes(centered: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """
    The variances along the first ``count`` axes, and those axes as rows, by subspace iteration from a seeded start.
    They are exact if the table has at most ``SPARE_AXES`` more columns than that.
    """
    width = min(count + SPARE_AXES, *centered.shape)
    basis = np.random.default_rng(0).standard_normal((centered.shape[1], width)).astype(centered.dtype)
    for _ in range(PASSES):
        basis = np.linalg.qr(centered.T @ (centered @ basis))[0]
    projected = centered @ basis
    squares, turn = np.linalg.eigh(projected.T @ projected)
    return squares[::-1][:count].clip(0) / len(centered), (basis @ turn[:, ::-1][:, :count]).T
