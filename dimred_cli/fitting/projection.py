"""Leading principal components: a cheap stand-in for the rows wherever only their distances matter."""

from dataclasses import dataclass

import numpy as np

COMPONENTS = 48
SAMPLE = 10_000
FILL_ROUNDS = 8


def _axes(centered: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading axes, (columns, count), and every variance, from the smaller of the two Gram matrices."""
    if min(centered.shape) > 1500:
        from sklearn.utils.extmath import randomized_svd

        _, roots, axes = randomized_svd(centered, count, random_state=0)
        return axes.T, roots**2 / len(centered)
    tall = len(centered) >= centered.shape[1]
    squares, vectors = np.linalg.eigh(
        (centered.T @ centered if tall else centered @ centered.T).astype(float)
    )
    squares = squares[::-1][:count].clip(0)
    axes = vectors[:, ::-1][:, :count]
    if not tall:
        axes = np.linalg.qr(centered.T @ axes.astype(centered.dtype))[0]
    return axes * np.sign(axes[np.abs(axes).argmax(0), np.arange(count)]), squares / len(centered)


@dataclass(frozen=True)
class Projection:
    center: np.ndarray  # (columns,)
    axes: np.ndarray  # (columns, components), orthonormal
    variances: np.ndarray  # (components,)
    noise: float  # per cell, for weighing the observed cells of a row with gaps

    @classmethod
    def fit(cls, values: np.ndarray, components: int = COMPONENTS) -> "Projection":
        """NaN is a gap. Gaps take their conditional means, for a few rounds."""
        sample = values
        if len(values) > SAMPLE:
            sample = values[np.random.default_rng(0).permutation(len(values))[:SAMPLE]]
        gaps, count = np.isnan(sample), min(components, *sample.shape)
        seen = np.maximum((~gaps).sum(0), 1)
        filled = sample
        if gaps.any():
            filled = np.where(gaps, np.nansum(sample, 0) / seen.astype(sample.dtype), sample)
        # Wide tables have many cells to a component, and settle at once.
        for _ in range(FILL_ROUNDS if sample.shape[1] < 4 * count else 1):
            center = filled.mean(0, dtype=float)
            centered = filled - center.astype(sample.dtype)
            axes, variances = _axes(centered, count)
            total = float(np.einsum("nd,nd->n", centered, centered).mean(dtype=float))
            noise = max(total - variances.sum(), 1e-2 * total, 1e-12) / sample.shape[1]
            projection = cls(center, axes.astype(float), variances, noise)
            if not gaps.any():
                break
            filled = projection.fill(sample)
        return projection

    def apply(self, values: np.ndarray) -> np.ndarray:
        """A row with gaps gets the posterior mean of its components, given the cells that it has."""
        axes, found = self.axes.astype(values.dtype), []
        outer = None
        for first in range(0, len(values), 2048):
            centered = values[first : first + 2048] - self.center.astype(values.dtype)
            gaps = np.isnan(centered)
            some = np.flatnonzero(gaps.any(1))
            centered[some] = np.nan_to_num(centered[some])
            scores = (centered @ axes).astype(float)
            if len(some):
                outer = (axes[:, :, None] * axes[:, None]).reshape(len(axes), -1) if outer is None else outer
                overlap = ((~gaps[some]).astype(axes.dtype) @ outer).reshape(len(some), axes.shape[1], -1)
                ridge = np.diag(self.noise / (self.variances + 1e-12 * self.noise))
                scores[some] = np.linalg.solve(overlap + ridge, scores[some, :, None])[..., 0]
            found.append(scores)
        return np.concatenate(found)

    def fill(self, values: np.ndarray) -> np.ndarray:
        guess = self.apply(values).astype(values.dtype) @ self.axes.T.astype(values.dtype)
        guess += self.center.astype(values.dtype)
        return np.where(np.isnan(values), guess, values)
