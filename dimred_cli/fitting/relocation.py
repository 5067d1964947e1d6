"""
Moving rows across the map, which gradient steps cannot do. Every row is scored against candidate points, and
jumps to the best where that raises its leave-one-out density.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from dimred_cli.gp.arrays import Array, Params, batch_size, map_chunks
from dimred_cli.gp.compiling import compiled
from dimred_cli.gp.latents import Points
from dimred_cli.gp.local import LOCAL_ROWS
from dimred_cli.gp.objective import Data, Structure
from dimred_cli.gp.posterior import Fit, Posterior
from dimred_cli.gp.solvers.base import Block, Inputs
from dimred_cli.kernels.expression import is_local
from dimred_cli.numerics.nearest import Index

CHUNK = 1000
MOST_CANDIDATES = 5000
# The gain in nats for which a free point moves.
LEAST_GAIN = 1.0
# The same for a Gaussian position. Less may come of the prior alone.
LEAST_SEAT_GAIN = 0.3
# The loss in nats per column that the boldest relocation accepts.
ALLOWANCE = 0.1


@dataclass(frozen=True)
class _Scores:
    """
    Log densities as dot products: a row's ``features`` with a candidate's ``weights``.
    −½[n log v + (|y|² − 2y·μ + |μ|²)/v] is linear in (y, |y|², 1), and with gaps in (y, |y|², mask).
    """

    features: list[np.ndarray]
    weights: list[np.ndarray]

    def add_view(self, block: Block, mean: np.ndarray, variance: np.ndarray) -> None:
        cost = np.log(variance) + mean**2 / variance
        values = block.values
        if block.gaps is None:
            counts = np.ones_like(values[:, :1])
            cost = cost.sum(1, keepdims=True)
        else:
            counts, values = ~block.gaps, np.where(block.gaps, 0, values)
        self.features.extend([values, np.einsum("nd,nd->n", values, values)[:, None], counts])
        self.weights.extend([mean / variance, -0.5 / variance, -cost / 2])

    def add_prior(self, centers: np.ndarray, precision: np.ndarray, candidates: np.ndarray) -> None:
        weighted = candidates @ precision
        self.features.extend([centers, np.ones_like(centers[:, :1])])
        self.weights.extend([weighted, -(weighted * candidates).sum(1, keepdims=True) / 2])

    def best(self, barred: np.ndarray) -> np.ndarray:
        """Each row's best candidate. ``barred`` lists, for each candidate, the rows that may not choose it."""
        weights, barred = jax.device_put((np.hstack(self.weights, dtype=np.float32), barred))

        def chunk(rows: np.ndarray, *features: np.ndarray) -> Array:
            return _best(np.hstack(features, dtype=np.float32), weights, barred - rows[0])

        return map_chunks(chunk, batch_size(CHUNK), np.arange(len(self.features[0])), *self.features)


@compiled()
def _best(features: Array, weights: Array, barred: Array) -> Array:
    # An index past the end is dropped, but a negative one would wrap.
    voters = jnp.where(barred < 0, len(features), barred)
    scores = (features @ weights.T).at[voters, jnp.arange(len(weights))[:, None]].set(-jnp.inf, mode="drop")
    return scores.argmax(1)


def _log_density(block: Block, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    error, count = block.values - mean, block.values.shape[1]
    if block.gaps is not None:
        error[block.gaps], count = 0, count - block.gaps.sum(1)
    return -(count * np.log(variance[:, 0]) + np.einsum("nd,nd->n", error, error) / variance[:, 0]) / 2


def _candidates(
    positions: np.ndarray, others: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Points between rows and their neighbors: inside the map, since the high variance at its rim lures odd rows."""
    anchors = np.resize(rng.permutation(len(positions)), count)
    partners = others[anchors, rng.integers(min(8, others.shape[1]), size=count)]
    return positions[anchors] + rng.uniform(0.1, 0.5, (count, 1)) * (positions[partners] - positions[anchors])


def can_relocate(structure: Structure, data: Data) -> bool:
    """Whether the rows are free points that only their neighbors on the map depend on."""
    free = type(structure.latent) is Points and data.side.inputs is None and len(data) > 2 * LOCAL_ROWS
    local = all(is_local(view.kernel) and view.fills_gaps for view in structure.views)
    return free and local and not any(prior.links_rows for prior in structure.priors)


def relocate(
    structure: Structure, params: Params, data: Data, rng: np.random.Generator, boldness: float = 0.0
) -> tuple[Params, int]:
    """
    The new parameters, and how many rows moved. A row's own position has been polished and a candidate has not,
    so at full ``boldness`` (1) a row also moves for a small loss.
    """
    positions = params["latent"]["mean"]
    views = zip(structure.views, params["views"], data.blocks, strict=True)
    predictors = [solver.local_predictor(view, Inputs(positions), block) for solver, view, block in views]
    others = [predictor.index.others(predictor.size) for predictor in predictors]
    candidates = _candidates(positions, others[0], MOST_CANDIDATES, rng)
    scores = _Scores([], [])
    sets = [predictor.nearby(candidates) for predictor in predictors]
    offered = [one.predict_from(candidates, members) for one, members in zip(predictors, sets, strict=True)]
    for block, moments in zip(data.blocks, offered, strict=True):
        scores.add_view(block, *moments)
    conditionals = [prior.conditional(positions, data.side) for prior in structure.priors]
    for conditional in conditionals:
        scores.add_prior(*conditional, candidates)
    # A row must not vote for a candidate that it helped to predict.
    barred = np.hstack(sets)
    choice = scores.best(barred)

    gain = np.where((barred[choice] == np.arange(len(data))[:, None]).any(1), -np.inf, 0.0)
    for predictor, block, members, (mean, variance) in zip(
        predictors, data.blocks, others, offered, strict=True
    ):
        gain += _log_density(block, mean[choice], variance[choice])
        gain -= _log_density(block, *predictor.predict_from(positions, members))
    for centers, precision in conditionals:
        for sign, offset in ((1, positions - centers), (-1, candidates[choice] - centers)):
            gain += sign * ((offset @ precision) * offset).sum(1) / 2
    moving = gain > LEAST_GAIN - boldness * ALLOWANCE * sum(view.columns for view in structure.views)
    spacing = np.abs(positions - positions[others[0][:, 0]])
    landing = candidates[choice] + 0.3 * np.median(spacing, 0) * rng.standard_normal(positions.shape)
    moved = np.where(moving[:, None], landing, positions)
    return params | {"latent": params["latent"] | {"mean": moved}}, int(moving.sum())


def reseat(fit: Fit, rng: np.random.Generator) -> Fit:
    """
    The fit with each row's Gaussian replaced by that of another row, where the map reconstructs it better there, as
    it would a new row. A few inducing points hardly depend on any one row, so none has to be left out.
    """
    posterior = Posterior(fit)
    mean, variance = posterior.positions
    gains = [float(view["noise"]) ** -0.5 for view in fit.params["views"]]
    views = list(zip(gains, posterior.predictors, fit.data.blocks, strict=True))
    shown = np.hstack([gain * predictor.predict(mean)[0] for gain, predictor, _ in views])
    cells = np.hstack([gain * block.values for gain, _, block in views])
    seen = np.hstack([np.ones(b.shape, bool) if b.gaps is None else ~b.gaps for b in fit.data.blocks])
    candidates = rng.permutation(len(mean))[:MOST_CANDIDATES]
    best = candidates[Index(shown[candidates]).nearest(cells, 1, seen)[:, 0]]
    gain = (seen * ((cells - shown) ** 2 - (cells - shown[best]) ** 2)).sum(1) / 2
    seats = np.where(gain > LEAST_SEAT_GAIN, best, np.arange(len(mean)))
    return fit.with_latent(mean=mean[seats], position_variance=variance[seats])
