"""The fixed part of a back constraint: from a row's principal components to the features that its weights act on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dimred_cli.fitting.optimizers import Coordinates, maximize
from dimred_cli.gp.arrays import Params
from dimred_cli.gp.latents import Encoded
from dimred_cli.gp.nearest import squared_distances

CENTERS = 500
HIDDEN = 64
START_STEPS = 300


@dataclass(frozen=True)
class Encoder:
    """
    Features are a constant and the components; the kernel kind adds Gaussian bumps at ``centers``. They are then
    whitened, so that each weight moves the map about as much as any other.
    """

    centers: np.ndarray
    width: float
    whitener: np.ndarray

    @classmethod
    def fit(cls, kind: str, components: np.ndarray, rng: np.random.Generator) -> Self:
        centers = components[rng.permutation(len(components))[: CENTERS if kind == "kernel" else 0]]
        if kind == "mlp":
            gains = np.full(components.shape[1], 2 * components.var(0).sum() ** -0.5)
            return cls(centers, 1.0, np.diag([1, *gains]))
        # A bump reaches about a tenth of the rows.
        width = max(np.quantile(squared_distances(centers, centers), 0.1), 1e-3 * components.var(0).sum())
        raw = cls(centers, float(width), np.empty(0))._raw(components)
        variances, axes = np.linalg.eigh(raw.T @ raw / len(raw))
        return cls(centers, float(width), axes / np.sqrt(variances.clip(0) + 1e-5))

    def _raw(self, components: np.ndarray) -> np.ndarray:
        squared = squared_distances(components, self.centers)
        return np.hstack(
            [np.ones_like(components[:, :1]), components / self.width**0.5, np.exp(-squared / self.width)]
        )

    def features(self, components: np.ndarray) -> np.ndarray:
        return self._raw(components) @ self.whitener

    def positions(self, components: np.ndarray, params: Params) -> np.ndarray:
        """The rows' positions. The whitener is folded into the weights, which are far narrower than the features."""
        folded = {
            name: self.whitener @ params[name] for name in ("weights", "hidden_weights") if name in params
        }
        return Encoded().positions(params | folded, self._raw(components)).mean


def start_weights(kind: str, features: np.ndarray, start: np.ndarray, rng: np.random.Generator) -> Params:
    """Weights under which the encoder gives ``start``, as nearly as it can."""
    ridge = 1e-3 * len(features) * np.eye(features.shape[1])
    weights = np.linalg.solve(features.T @ features + ridge, features.T @ start)
    if kind == "kernel":
        return {"weights": weights}

    def fit(p: Params) -> tuple[float, Params]:
        hidden = np.tanh(features @ p["hidden_weights"])
        error = start - features @ p["weights"] - hidden @ p["output_weights"]
        back = features.T @ (error @ p["output_weights"].T * (1 - hidden**2))
        gradient = {"weights": features.T @ error, "hidden_weights": back, "output_weights": hidden.T @ error}
        return -(error**2).sum() / 2, gradient

    hidden = rng.standard_normal((features.shape[1], HIDDEN)) / 2
    params = {
        "weights": weights,
        "hidden_weights": hidden,
        "output_weights": np.zeros((HIDDEN, start.shape[1])),
    }
    return maximize(fit, Coordinates(params, lambda path: 1.0), "lbfgsb", START_STEPS).params
