"""Large tables: fit a sample, then bring in the other rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter

import jax
import numpy as np

from dimred_cli.fitting.recipe import Recipe, Stage
from dimred_cli.fitting.run import Run
from dimred_cli.fitting.schedule import refine, stretched
from dimred_cli.gp.arrays import Params
from dimred_cli.gp.objective import Data
from dimred_cli.gp.posterior import Fit
from dimred_cli.numerics.clustered import ClusteredIndex
from dimred_cli.numerics.nearest import Index

SHAKE = 0.45  # of the spacing between rows, so that those with one nearest do not coincide
SEARCHED = 3  # clusters of the sample, for each row's nearest
STRETCH = 200  # frames
PER_ROW = ("mean", "position_variance")


def _per_row(function: Callable[..., np.ndarray], params: Params, *others: Params) -> Params:
    """``function`` of the leaves that have an entry for each row; elsewhere, the last tree's leaf."""

    def apply(path: tuple, *leaves: np.ndarray) -> np.ndarray:
        return function(*leaves) if path[-1].key in PER_ROW else leaves[-1]

    return jax.tree.map_with_path(apply, params, *others)


def shuffled(data: Data, rng: np.random.Generator) -> np.ndarray:
    """The rows' numbers in random order. A time series goes in stretches, so that frames keep those beside them."""
    if data.side.times is None:
        return rng.permutation(len(data))
    stretches = np.array_split(np.lexsort((data.side.times, data.side.sequences)), len(data) // STRETCH + 1)
    return np.concatenate([stretches[number] for number in rng.permutation(len(stretches))])


def extended(fit: Fit, data: Data, nearest: np.ndarray) -> Fit:
    """The fit of ``data``, in which each row starts with the parameters of the row of ``fit`` that is ``nearest``."""
    return replace(fit, params=_per_row(itemgetter(nearest), fit.params), data=data)


def subset(fit: Fit, rows: np.ndarray) -> Fit:
    return Fit(fit.structure, _per_row(itemgetter(rows), fit.params), fit.data.take(rows))


def _by_minibatch(fit: Fit, run: Run, rng: np.random.Generator, stage: Stage) -> Fit:
    """
    One pass over the rows. A batch has many rows for each inducing point, which pins their values down,
    so its own bound moves its rows and the shared parameters much as the whole one would.
    """
    size = stage.rows
    for rows in np.resize(shuffled(fit.data, rng), (math.ceil(len(fit.data) / size), size)):

        def put(whole: np.ndarray, part: np.ndarray, rows: np.ndarray = rows) -> np.ndarray:
            whole = whole.copy()
            whole[rows] = part
            return whole

        batch = refine(subset(fit, rows), run, rng, stage)
        fit = replace(fit, params=_per_row(put, fit.params, batch.params))
    run.ending = stage.ending  # that a batch converged says nothing of the whole
    return fit


def grow(
    fit: Fit,
    data: Data,
    sample: np.ndarray,
    components: np.ndarray,
    run: Run,
    rng: np.random.Generator,
    recipe: Recipe,
) -> tuple[Fit, np.ndarray]:
    """The fit of every row of ``data``, from a ``fit`` of its ``sample``, and each row's nearest in that sample."""
    stage, beyond = recipe.growth, recipe.stretch.beyond if recipe.stretch else 1
    assert stage is not None
    run.monitor.report("placing the other rows")
    nearest = ClusteredIndex.of(components[sample]).search(components, 1, SEARCHED)[:, 0]
    nearest[sample] = np.arange(len(sample))
    grown = extended(fit, data, nearest)
    if stage.by_minibatch:
        return _by_minibatch(grown, run, rng, stage), nearest
    positions = fit.params["latent"].get("mean", np.empty(0))
    if positions.size:
        spacing = np.abs(positions - positions[Index(positions).others(2)[:, -1]]).mean(1, keepdims=True)
        shake = SHAKE * spacing[nearest] * rng.standard_normal((len(data), positions.shape[1]))
        # More rows support a shorter lengthscale: the map widens, and keeps its density.
        params = stretched(
            grown.with_latent(mean=positions[nearest] + shake).params,
            beyond * (len(data) / len(sample)) ** (1 / positions.shape[1]),
        )
        grown = replace(grown, params=params)
    return refine(grown, run, rng, stage), nearest
