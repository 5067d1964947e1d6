"""Large tables: fit a sample, then bring in the other rows."""

from collections.abc import Callable
from dataclasses import replace

import jax
import numpy as np

from dimred_cli.fitting.run import Fit, Run
from dimred_cli.fitting.schedule import Plan, refine, stretched
from dimred_cli.gp.arrays import Params
from dimred_cli.gp.nearest import Index
from dimred_cli.gp.objective import Data

SAMPLE = 5000
STEPS = 45
STRETCH = 2.0
SHAKE = 0.3
PER_ROW = ("mean", "spread")


def _per_row(function: Callable[..., np.ndarray], params: Params, *others: Params) -> Params:
    """``function`` of the leaves that have an entry for each row; elsewhere, the last tree's leaf."""

    def apply(path: tuple, *leaves: np.ndarray) -> np.ndarray:
        return function(*leaves) if path[-1].key in PER_ROW else leaves[-1]

    return jax.tree.map_with_path(apply, params, *others)


def grow(
    fit: Fit,
    data: Data,
    sample: np.ndarray,
    components: np.ndarray,
    run: Run,
    rng: np.random.Generator,
    plan: Plan,
) -> tuple[Fit, np.ndarray]:
    """``fit`` is of the ``sample`` of ``data``. Gives the fit of every row, and each one's nearest in the sample."""
    run.monitor.report("placing the other rows")
    nearest = Index(components[sample].astype(np.float32)).nearest(components, 1)[:, 0]
    nearest[sample] = np.arange(len(sample))
    grown = replace(fit, params=_per_row(lambda leaf: leaf[nearest], fit.params), data=data)
    if "mean" in fit.params["latent"] and fit.params["latent"]["mean"].size:
        positions = fit.params["latent"]["mean"]
        spacing = np.linalg.norm(positions - positions[Index(positions).others(2)[:, -1]], axis=1)
        shake = SHAKE * spacing[nearest, None] * rng.standard_normal((len(data), positions.shape[1]))
        grown = grown.with_latent(mean=positions[nearest] + shake)
        grown = replace(grown, params=stretched(grown.params, STRETCH))
    return refine(grown, run, rng, replace(plan, steps=STEPS)), nearest
