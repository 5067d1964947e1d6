"""Priors that tie each row to those before it in its sequence."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from dimred_cli.gp.arrays import Array, Params, batch_size, stack_chunks, to_host
from dimred_cli.gp.compiling import compiled
from dimred_cli.gp.covariance import start_params
from dimred_cli.gp.predictors import normal_log_density
from dimred_cli.gp.priors import Prior, SideInfo
from dimred_cli.gp.solvers.base import Block, Inputs
from dimred_cli.gp.solvers.inducing import Inducing
from dimred_cli.gp.solvers.neighbors import CHUNK, GROUP, chain_log_density
from dimred_cli.kernels.expression import Leaf, parse_kernel

# The earlier frames that each is conditioned on. A Matérn-3/2 process is Markov in its value and derivative.
HISTORY = 16
# The least noise, as a share of the positions' variance. At 0 the objective has no maximum.
LEAST_NOISE = 1e-3
TRANSITION_POINTS = 40


def predecessors(side: SideInfo, count: int) -> np.ndarray:
    """(rows, count): the rows before each in its sequence, or -1, and last itself."""
    order = np.lexsort((side.times, side.sequences))
    ranks = np.arange(len(order))[:, None] + np.arange(1 - count, 1)
    found = order[ranks.clip(0)]
    sets = np.empty_like(found)
    sets[order] = np.where((ranks >= 0) & (side.sequences[found] == side.sequences[order, None]), found, -1)
    return sets


@dataclass(frozen=True)
class Dynamics(Prior):
    """
    A prior on paths through the map.

    Points could raise any such prior without end by shrinking, or by pushing sequences apart. So they are first
    divided by their deviation within sequences: their own while fitting, and the training rows' for new rows.
    """

    links_rows = True

    def prepare(self, side: SideInfo) -> Params:
        return {"sequences": side.sequences, "lengths": np.bincount(side.sequences).clip(1)[:, None]}

    @staticmethod
    @compiled()
    def center_and_deviation(positions: Inputs, arrays: Params) -> tuple[Array, Array]:
        """The positions' mean and their deviation within sequences, or those that ``arrays`` has fixed."""
        if "center_and_deviation" in arrays or positions.variance is not None:
            return arrays.get("center_and_deviation", (0.0, 1.0))
        mean, sequences, lengths = positions.mean, arrays["sequences"], arrays["lengths"]
        within = mean - (jax.ops.segment_sum(mean, sequences, len(lengths)) / lengths)[sequences]
        return mean.mean(0), jnp.sqrt((within**2).mean(0) + 1e-12)

    @compiled(static=1)
    def standardized(self, positions: Inputs, arrays: Params) -> Array:
        center, deviation = self.center_and_deviation(positions, arrays)
        return (positions.mean - center) / deviation

    def prepare_new(
        self, params: Params, training: Inputs, training_side: SideInfo, side: SideInfo
    ) -> Params:
        """The arrays with which ``log_density`` judges the positions of new rows."""
        fixed = to_host(self.center_and_deviation(training, self.prepare(training_side)))
        return self.prepare(side) | {"center_and_deviation": fixed}

    def extend(
        self, positions: np.ndarray, unknown: np.ndarray, side: SideInfo, arrays: Params
    ) -> np.ndarray:
        """A first guess for the ``unknown`` rows, from the others of their sequences."""
        positions = positions.copy()
        for code in np.unique(side.sequences[unknown]):
            known = np.flatnonzero((side.sequences == code) & ~unknown)
            wanted = np.flatnonzero((side.sequences == code) & unknown)
            known = known[side.times[known].argsort()]
            for axis in positions.T:
                axis[wanted] = np.interp(side.times[wanted], side.times[known], axis[known])
        return positions


@dataclass(frozen=True)
class Time(Dynamics):
    """Each latent dimension is a GP of time with variance 1. Its parameters are ``lengthscale`` and ``noise``."""

    def start(self, positions: np.ndarray, side: SideInfo) -> Params:
        return {"lengthscale": np.full(1, 10.0), "noise": np.array(0.01)}

    def prepare(self, side: SideInfo) -> Params:
        order = np.lexsort((side.times, side.sequences))
        later = np.bincount(side.sequences).cumsum()[side.sequences[order]] - 1 - np.arange(len(order))
        sets = predecessors(side, HISTORY + GROUP)[order[later % GROUP == 0]]  # of each group's last frame
        sets = stack_chunks(sets, min(batch_size(CHUNK), len(sets)), fill=-1)
        return super().prepare(side) | {"sets": sets, "times": side.times[:, None]}

    def log_density(self, params: Params, positions: Inputs, arrays: Params) -> Array:
        sets, used = arrays["sets"], arrays["sets"][..., None] >= 0
        cells = used * self.standardized(positions, arrays)[sets]
        grams = cells @ cells.mT
        if positions.variance is not None:
            grams += used * positions.variance.sum(1)[sets][..., None] * jnp.eye(sets.shape[-1])
        process = {
            "kernel": [{"variance": 1.0, "lengthscale": params["lengthscale"]}],
            "noise": params["noise"] + LEAST_NOISE,
        }
        kernel, process = Leaf("matern32"), jax.tree.map(jnp.asarray, process)
        return chain_log_density(kernel, process, arrays["times"], sets, grams, cells.shape[-1], GROUP)


@dataclass(frozen=True)
class Autoregressive(Dynamics):
    """
    The GPDM of Wang, Fleet and Hertzmann (2008), for uneven times: a step, over the time it took, is a sparse GP
    of the position it left from. Its parameters are that GP's.
    """

    def _solver(self, dims: int) -> Inducing:
        return Inducing(parse_kernel("rbf+linear"), dims, jitter=1e-6)

    def start(self, positions: np.ndarray, side: SideInfo) -> Params:
        points = np.asarray(self.standardized(Inputs(positions), self.prepare(side)))
        chosen = np.random.default_rng(0).permutation(len(positions))[:TRANSITION_POINTS]
        kernel = start_params(self._solver(0).kernel, positions.shape[1], False, 0.1)
        return {"kernel": kernel, "noise": np.array(0.01), "inducing": points[chosen]}

    def prepare(self, side: SideInfo) -> Params:
        pairs = predecessors(side, 2)
        before, after = pairs[pairs[:, 0] >= 0].T
        elapsed = (side.times[after] - side.times[before]).clip(1e-3)[:, None]
        return super().prepare(side) | {"before": before, "after": after, "elapsed": elapsed}

    @compiled(static=1)
    def _steps(self, params: Params, positions: Inputs, arrays: Params) -> tuple[Params, Inputs, Array]:
        points = self.standardized(positions, arrays)
        velocity = (points[arrays["after"]] - points[arrays["before"]]) / arrays["elapsed"]
        return params | {"noise": params["noise"] + LEAST_NOISE}, Inputs(points[arrays["before"]]), velocity

    def prepare_new(
        self, params: Params, training: Inputs, training_side: SideInfo, side: SideInfo
    ) -> Params:
        process, origins, velocity = self._steps(params, training, self.prepare(training_side))
        field = self._solver(velocity.shape[1]).predictor(process, origins, Block(np.asarray(velocity)))
        return super().prepare_new(params, training, training_side, side) | {"field": field}

    def log_density(self, params: Params, positions: Inputs, arrays: Params) -> Array:
        process, origins, velocity = self._steps(params, positions, arrays)
        if "field" in arrays:
            mean, variance = arrays["field"].moments(origins.mean)
            return normal_log_density((velocity - mean) ** 2, 1, variance).sum()
        given = {"values": velocity, "total": (velocity**2).sum()}
        return self._solver(velocity.shape[1]).log_likelihood(process, origins, given)

    def extend(
        self, positions: np.ndarray, unknown: np.ndarray, side: SideInfo, arrays: Params
    ) -> np.ndarray:
        """Past a sequence's last known row, follow the learned flow."""
        positions = super().extend(positions, unknown, side, arrays)
        center, deviation = arrays["center_and_deviation"]
        last = np.full(side.sequences.max() + 1, -np.inf)
        np.maximum.at(last, side.sequences[~unknown], side.times[~unknown])
        flow = arrays["field"].moments
        for step in side.times[arrays["after"]].argsort():
            before, after = arrays["before"][step], arrays["after"][step]
            if side.times[after] > last[side.sequences[after]]:
                velocity = np.asarray(flow((positions[before, None] - center) / deviation)[0])[0]
                positions[after] = positions[before] + arrays["elapsed"][step] * velocity * deviation
        return positions
