"""What stands for the rows' positions: free points, Gaussians, an encoder's output, or layers of Gaussians."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from dimred_cli.gp.arrays import Array, Params
from dimred_cli.gp.gaussian import LOG_2PI
from dimred_cli.gp.solvers.base import Inputs
from dimred_cli.gp.solvers.inducing import Inducing


@dataclass(frozen=True)
class Points:
    """Parameters: ``mean``, (rows, dims). ``features`` are the rows as an encoder sees them."""

    layers: tuple[Inducing, ...] = ()  # only Gaussians have any

    def stack(self, params: Params) -> list[Inputs]:
        """Every layer's positions, from the top down."""
        return [self.positions(params, None)]

    def positions(self, params: Params, features: Array | None) -> Inputs:
        """The map, on which the priors act."""
        return Inputs(params["mean"])

    def inputs(self, params: Params, features: Array | None) -> Inputs:
        """What the views are functions of."""
        return self.positions(params, features)

    def prepare(self, params: Params, rng: np.random.Generator) -> list[Params]:
        return []

    def bound(self, params: Params, arrays: list[Params]) -> Array:
        """The part's own share of a variational bound."""
        return 0.0


@dataclass(frozen=True)
class Encoded(Points):
    """A back constraint: ``features @ weights``, plus one hidden layer where there are ``hidden_weights``."""

    def positions(self, params: Params, features: Array | None) -> Inputs:
        mean = features @ params["weights"]
        if "hidden_weights" in params:
            tanh = np.tanh if isinstance(mean, np.ndarray) else jnp.tanh
            mean = mean + tanh(features @ params["hidden_weights"]) @ params["output_weights"]
        return Inputs(mean)


@dataclass(frozen=True)
class Gaussians(Points):
    """
    q(X), with parameters ``mean`` and ``position_variance``, both (rows, dims).

    A deep model has ``layers`` below it, from the top down. Each is a q(H) of its own that a sparse GP of the
    layer above explains (Damianou and Lawrence 2013): its parameters are q(H)'s and, under ``map``, that GP's.
    """

    def stack(self, params: Params) -> list[Inputs]:
        """Every layer's positions. Hidden ones are standardized, or they could shrink into their noise."""
        hidden = [
            (layer["mean"] - layer["mean"].mean(0), layer["position_variance"]) for layer in params["layers"]
        ]
        scaled = [Inputs(mean / (mean.var(0) + 1e-12) ** 0.5, variance) for mean, variance in hidden]
        return [Inputs(params["mean"], params["position_variance"]), *scaled]

    def positions(self, params: Params, features: Array | None) -> Inputs:
        return self.stack(params)[0]

    def inputs(self, params: Params, features: Array | None) -> Inputs:
        return self.stack(params)[-1]

    def prepare(self, params: Params, rng: np.random.Generator) -> list[Params]:
        return [
            solver.draw(above, rng) for solver, above in zip(self.layers, self.stack(params), strict=False)
        ]

    def bound(self, params: Params, arrays: list[Params]) -> Array:
        stack = self.stack(params)
        total: Array = sum((1 + LOG_2PI + jnp.log(layer.variance)).sum() / 2 for layer in stack)
        for depth, solver in enumerate(self.layers):
            mean, variance = stack[depth + 1]
            given = arrays[depth] | {
                "values": mean,
                "total": (mean**2).sum(),
                "cell_variance": jnp.sum(variance, 1),
            }
            total += solver.log_likelihood(params["layers"][depth]["map"], stack[depth], given)
        return total
