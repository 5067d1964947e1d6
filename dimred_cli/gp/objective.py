"""A model is a sum of terms over its parts: latent positions, priors on them, and views of the data."""

from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from dimred_cli.gp.arrays import VECTOR_LOOPS, Array, Params
from dimred_cli.gp.latents import Gaussians, Points
from dimred_cli.gp.priors import Prior, SideInfo
from dimred_cli.gp.solvers.base import Block, Inputs, Solver
from dimred_cli.gp.threads import threads_for


@dataclass(frozen=True)
class Data:
    """The training rows: a block for each view, and what is known of each row besides."""

    blocks: tuple[Block, ...]
    side: SideInfo = field(default_factory=SideInfo)

    def __len__(self) -> int:
        return self.blocks[0].shape[0]

    def take(self, rows: np.ndarray) -> "Data":
        return Data(tuple(block.take(rows) for block in self.blocks), self.side.take(rows))


def with_observed(inputs: Inputs, observed: Array | None) -> Inputs:
    """Put observed inputs, (…, count), after the latent ones."""
    if observed is None:
        return inputs
    xp = np if isinstance(inputs.mean, np.ndarray) else jnp
    variance = None if inputs.variance is None else xp.concatenate([inputs.variance, 0 * observed], -1)
    return Inputs(xp.concatenate([inputs.mean, observed], -1), variance)


@dataclass(frozen=True)
class Structure:
    """The parts, with no arrays. Parameters are ``{"latent": …, "views": […], "priors": […]}``, part by part."""

    latent: Points
    views: tuple[Solver, ...]
    priors: tuple[Prior, ...] = ()

    @property
    def is_variational(self) -> bool:
        return isinstance(self.latent, Gaussians)

    @property
    def fills_gaps(self) -> bool:
        """Whether gaps are unknowns to fill. Correlated outputs leave them out of the likelihood instead."""
        return all(view.fills_gaps for view in self.views)

    def positions(self, params: Params, side: SideInfo) -> Inputs:
        return self.latent.positions(params["latent"], side.features)

    def inputs(self, params: Params, side: SideInfo) -> Inputs:
        return with_observed(self.latent.inputs(params["latent"], side.features), side.inputs)

    def prepare(self, params: Params, data: Data, rng: np.random.Generator) -> Params:
        """The arrays that ``terms`` reads, on the device."""
        inputs = self.inputs(params, data.side)
        views = zip(self.views, params["views"], data.blocks, strict=True)
        arrays = {
            "latent": self.latent.prepare(params["latent"], rng),
            "views": [view.prepare(part, inputs, block, rng) for view, part, block in views],
            "priors": [prior.prepare(data.side) for prior in self.priors],
            "side": SideInfo(inputs=data.side.inputs, features=data.side.features),
            "gap_entropy": sum(
                b.entropy for v, b in zip(self.views, data.blocks, strict=True) if v.fills_gaps
            ),
        }
        return jax.device_put(arrays)

    def terms(self, params: Params, arrays: Params) -> tuple[Array, Array]:
        """The objective, and the log-likelihood in it. In a variational bound the priors count as likelihood."""
        inputs = self.inputs(params, arrays["side"])
        positions = self.positions(params, arrays["side"])
        likelihood = arrays["gap_entropy"] + self.latent.bound(params["latent"], arrays["latent"])
        for view, part, given in zip(self.views, params["views"], arrays["views"], strict=True):
            likelihood += view.log_likelihood(part, inputs, given)
        objective = likelihood
        for prior, part, given in zip(self.priors, params["priors"], arrays["priors"], strict=True):
            term = prior.log_density(part, positions, given)
            objective += term
            likelihood += term if self.is_variational and prior.is_density else 0
        return objective, likelihood

    @partial(jax.jit, static_argnums=0, compiler_options=VECTOR_LOOPS)
    def _differentiated(self, params: Params, arrays: Params) -> tuple[tuple[Array, Array], Params]:
        return jax.value_and_grad(self.terms, has_aux=True)(params, arrays)

    def value_and_gradient(self, params: Params, arrays: Params) -> tuple[tuple[Array, Array], Params]:
        """``terms``, and the objective's gradient in the shape of ``params``."""
        work = max(view.dense_work(part) for view, part in zip(self.views, arrays["views"], strict=True))
        with threads_for(work):
            return jax.block_until_ready(self._differentiated(params, arrays))
