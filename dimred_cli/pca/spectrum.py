"""The principal axes of a complete table, and how many of them to keep."""

from dataclasses import dataclass
from math import lgamma, log, pi

import numpy as np

from dimred_cli.numerics.blocks import row_blocks
from dimred_cli.numerics.scaling import Scaling
from dimred_cli.numerics.threads import one_thread

EPS = float(np.finfo(float).eps)
SVD_WORK = 2e9  # rows × columns × the smaller of them, up to which the more accurate SVD is as good as free
ROUGH_SVD_WORK = 1e8
SPARE_AXES, PASSES = 10, 4
LANCZOS_SIDE = 2000  # with both sides longer than this, a full spectrum costs more than a few axes


@dataclass(frozen=True)
class Spectrum:
    variances: np.ndarray  # falling; exactly 0 where only rounding is left
    axes: np.ndarray  # (at least the dimensions asked for, columns)
    rest: float = 0.0  # the variance that ``variances`` leaves out

    def signed_axes(self, dims: int) -> np.ndarray:
        """The first axes, each pointing the way of its largest entry as in scikit-learn. Rounding settles ties."""
        axes = self.axes[:dims]
        return axes * np.sign(np.take_along_axis(axes, np.abs(axes).round(9).argmax(1, keepdims=True), 1))

    def beyond(self, dims: int) -> float:
        return float(self.variances[dims:].sum()) + self.rest


def decompose(values: np.ndarray, scaling: Scaling, dims: int | None, rough: bool = False) -> Spectrum:
    """
    The variances (over rows − 1, as in scikit-learn) and the first ``dims`` axes, or all for ``None``. A ``rough``
    spectrum comes sooner, with fewer digits and perhaps only the first variances.
    """
    rows, columns = values.shape
    side = min(rows, columns)
    if rough and dims and rows * columns * side > ROUGH_SVD_WORK:
        return leading_axes(scaling.apply(values, np.empty(values.shape, np.float32)), dims)
    if dims is not None and side > max(LANCZOS_SIDE, 20 * dims):
        return leading_axes(scaling.apply(values), dims, rough=False)
    if rows * columns * side <= SVD_WORK:
        variances, axes = _by_svd(scaling.apply(values))
        precision = variances[0] * (max(rows, columns) * EPS) ** 2
    else:
        variances, axes = _by_products(values, scaling, dims)
        precision = variances[0] * max(side, 100) * EPS
    # A cell far from zero was rounded before it was centered.
    precision += np.sum((4 * EPS * scaling.offset / scaling.scale)[scaling.varies] ** 2)
    return Spectrum(np.where(variances > precision, variances, 0.0), axes)


def _by_svd(scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Variances and axes as from scikit-learn's PCA, whose import takes longer than a small table's fit."""
    tall = len(scaled) > scaled.shape[1]
    _, roots, axes = np.linalg.svd(np.linalg.qr(scaled, mode="r") if tall else scaled, full_matrices=False)
    return roots**2 / (len(scaled) - 1), axes


@one_thread()
def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return np.linalg.qr(columns)[0]


def leading_axes(scaled: np.ndarray, dims: int, rough: bool = True) -> Spectrum:
    """
    The first ``dims`` axes of centered rows, without a full decomposition. ``rough`` ones come from a few passes of
    subspace iteration, and are exact only if the table has at most ``SPARE_AXES`` more columns than that.
    """
    if rough:
        width = min(dims + SPARE_AXES, *scaled.shape)
        basis = np.random.default_rng(0).standard_normal((scaled.shape[1], width)).astype(scaled.dtype)
        is_wide = scaled.shape[1] > len(scaled)
        for _ in range(PASSES):  # the basis is kept orthonormal on the shorter side, where that costs little
            scores = _orthonormal(scaled @ basis) if is_wide else scaled @ basis
            basis = scaled.T @ scores if is_wide else _orthonormal(scaled.T @ scores)
        basis = _orthonormal(basis) if is_wide else basis
        projected = (scaled @ basis).astype(float)
        squares, turn = np.linalg.eigh(projected.T @ projected)
        squares, axes = squares[::-1][:dims], (basis @ turn[:, ::-1][:, :dims]).T
    else:
        from sklearn.decomposition import TruncatedSVD

        fitted = TruncatedSVD(dims, algorithm="arpack", random_state=0).fit(scaled)
        squares, axes = fitted.singular_values_**2, fitted.components_
    total = float(np.einsum("nd,nd->n", scaled, scaled).sum(dtype=float))
    precision = total * len(scaled) * EPS
    rest = total - squares.sum() if dims < scaled.shape[1] else 0.0
    variances = np.where(squares > precision, squares, 0.0) / (len(scaled) - 1)
    return Spectrum(variances, axes, rest / (len(scaled) - 1) if rest > precision else 0.0)


def _products(values: np.ndarray, scaling: Scaling) -> np.ndarray:
    """(columns, columns): the inner products of the scaled columns."""
    products = np.zeros((values.shape[1],) * 2)
    for block in row_blocks(len(values), values.shape[1], 1 << 22):
        scaled = scaling.apply(values[block])
        products += scaled.T @ scaled
    return products


def _by_products(values: np.ndarray, scaling: Scaling, dims: int | None) -> tuple[np.ndarray, np.ndarray]:
    """
    The variances and axes of a large table. scikit-learn's covariance solver centers after squaring, which cancels
    digits, needs a copy to scale, and is cubic in the columns.
    """
    rows, columns = values.shape
    if rows >= columns:
        squares, vectors = np.linalg.eigh(_products(values, scaling))
        axes = vectors[:, ::-1].T
    else:
        scaled = scaling.apply(values)
        squares, vectors = np.linalg.eigh(scaled @ scaled.T)
        # QR, unlike dividing by the singular values, also gives unit axes where those are zero.
        axes = np.linalg.qr((vectors[:, ::-1][:, :dims].T @ scaled).T)[0].T
    return squares[::-1] / (rows - 1), axes


def dims_for_variance(variances: np.ndarray, share: float) -> int:
    cumulative = np.cumsum(variances)
    return int(np.searchsorted(cumulative, share * cumulative[-1] * (1 - 4 * EPS))) + 1


def dims_by_evidence(variances: np.ndarray, rows: int, columns: int) -> int:
    """
    Minka's Laplace approximation to the evidence of probabilistic PCA (2000), as in scikit-learn's
    ``n_components="mle"``, but in quadratic time, and for wide tables too, where rows and columns swap roles.
    """
    spectrum = variances[variances > 0] / variances[0]
    size, samples = len(spectrum), max(rows, columns)
    if size == 1 or size <= min(rows - 1, columns) / 2:
        return size  # free of noise; a few zeros only mean that some columns repeat others

    evidence, prior, pairs = [], 0.0, 0.0
    for rank in range(1, size):
        kept = spectrum[:rank]
        last = spectrum[rank - 1]
        noise = spectrum[rank:].mean()
        if last <= spectrum[rank] * (1 + 1e-9):
            break  # the approximation has no value at a tie
        half = (size - rank + 1) / 2
        prior += lgamma(half) - half * log(pi) - log(2)
        pairs += np.log(last - spectrum[rank:]).sum() + np.log(1 / last - 1 / kept[:-1]).sum()
        curvature = pairs + (size - rank) * np.log(1 / noise - 1 / kept).sum()
        free = size * rank - rank * (rank - 1) / 2
        fit = np.log(kept).sum() + (size - rank) * log(noise)
        evidence.append(prior - (samples * fit + curvature + free * log(samples / (2 * pi))) / 2)
    return int(np.argmax(evidence)) + 1 if evidence else min(2, size)
