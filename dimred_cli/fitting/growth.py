"""Large tables: fit a sample, then bring in the other rows."""

from dataclasses import replace

import jax
import numpy as np

from dimred_cli.fitting.run import Fit
from dimred_cli.gp.arrays import Params
from dimred_cli.gp.nearest import Index
from dimred_cli.gp.objective import Data

SAMPLE = 5000
PER_ROW = ("mean", "spread")


def _per_row(function: object, params: Params, *others: Params) -> Params:
    def apply(path: tuple, *leaves: np.ndarray) -> np.ndarray:
        return function(*leaves) if path[-1].key in PER_ROW else leaves[-1]  # type: ignore[operator]

    return jax.tree.map_with_path(apply, params, *others)


def subset(fit: Fit, rows: np.ndarray) -> Fit:
    return Fit(fit.structure, _per_row(lambda leaf: leaf[rows], fit.params), fit.data.take(rows))


def grow(fit: Fit, data: Data, sample: np.ndarray, components: np.ndarray, rng: np.random.Generator) -> Fit:
    """``fit`` is of the ``sample`` of ``data``. Every other row starts by its nearest in that sample."""
    nearest = Index(components[sample].astype(np.float32)).nearest(components, 1)[:, 0]
    nearest[sample] = np.arange(len(sample))
    grown = replace(fit, params=_per_row(lambda leaf: leaf[nearest], fit.params), data=data)
    if "mean" not in fit.params["latent"]:
        return grown
    positions = fit.params["latent"]["mean"]
    spacing = np.linalg.norm(positions - positions[Index(positions).others(2)[:, -1]], axis=1)
    shake = 0.3 * spacing[nearest, None] * rng.standard_normal((len(data), positions.shape[1]))
    return grown.with_latent(mean=positions[nearest] + shake)
