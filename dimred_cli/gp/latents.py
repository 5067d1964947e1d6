"""What stands for the rows' positions: free points, Gaussians, an encoder's output, or layers of Gaussians."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dimred_cli.gp.arrays import Array, Params
from dimred_cli.gp.gaussian import LOG_2PI
from dimred_cli.gp.predictors import Basis
from dimred_cli.gp.solvers.base import Block, Inputs
from dimred_cli.gp.solvers.inducing import Inducing, Interpolant


@dataclass(frozen=True)
class Points:
    """Parameters: ``mean``, (rows, dims). ``features`` are the rows as an encoder sees them."""

    layers: tuple[Inducing, ...] = ()  # only Gaussians have any

    def predictors(self, params: Params) -> list[Basis]:
        """For each hidden layer, from the top down, its prediction from the layer above."""
        return []

    def positions(self, params: Params, features: Array | None) -> Inputs:
        """The map, on which the priors act."""
        return Inputs(params["mean"])

    def inputs(self, params: Params, features: Array | None) -> Inputs:
        """What the views are functions of."""
        return self.positions(params, features)

    def prepare(self, params: Params, rng: np.random.Generator) -> list[Params]:
        return []

    def bound(self, params: Params) -> Array:
        """The map's own share of a variational bound."""
        return 0.0


def softmax(logits: Array) -> Array:
    xp = np if isinstance(logits, np.ndarray) else jnp
    weights = xp.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@dataclass(frozen=True)
class Encoded(Points):
    """A back constraint: ``features @ weights``, plus a softmax over centers where there are weights for one."""

    def positions(self, params: Params, features: Array | None) -> Inputs:
        mean = features @ params["weights"]
        if "center_weights" in params:
            mean = mean + softmax(features @ params["center_weights"]) @ params["center_positions"]
        return Inputs(mean)


def _entropy(variance: Array, xp: Any) -> Array:
    return (1 + LOG_2PI + xp.log(variance)).sum() / 2


@dataclass(frozen=True)
class Gaussians(Points):
    """
    q(X), with parameters ``mean`` and ``position_variance``, both (rows, dims).

    A deep model has ``layers`` below it, from the top down. Each is a q(H) that a sparse GP of the layer above
    explains (Damianou and Lawrence 2013), whose parameters are under ``map``. The means of q(H) interpolate the
    layer's ``outputs`` at that GP's inducing points. Free means could encode the data by themselves, and leave
    the map unused.
    """

    def _stack(self, params: Params) -> tuple[list[Inputs], list[Interpolant]]:
        """Every layer's positions from the top down, and the functions that lead from each to the next."""
        stack, functions = [self.positions(params, None)], []
        for solver, layer in zip(self.layers, params["layers"], strict=True):
            functions.append(solver.interpolant(layer["map"], layer["outputs"], stack[-1].mean))
            stack.append(Inputs(functions[-1].mean, layer["position_variance"]))
        return stack, functions

    def predictors(self, params: Params) -> list[Basis]:
        # The weights are those of the very function that the layers below were fitted to.
        return [
            replace(solver.predictor(layer["map"], above, Block(function.mean)), weights=function.weights)
            for solver, layer, above, function in zip(
                self.layers, params["layers"], *self._stack(params), strict=False
            )
        ]

    def positions(self, params: Params, features: Array | None) -> Inputs:
        return Inputs(params["mean"], params["position_variance"])

    def inputs(self, params: Params, features: Array | None) -> Inputs:
        return self._stack(params)[0][-1]

    def prepare(self, params: Params, rng: np.random.Generator) -> list[Params]:
        return [
            solver.draw(above, rng)
            for solver, above in zip(self.layers, self._stack(params)[0], strict=False)
        ]

    def bound(self, params: Params) -> Array:
        return _entropy(params["position_variance"], jnp)

    def through_layers(
        self, params: Params, arrays: list[Params]
    ) -> tuple[Inputs, Callable[[Inputs], tuple[float, list[Params], Inputs]]]:
        """
        The views' inputs, and the backward pass. That takes the views' gradient in those inputs to the
        layers' share of the bound, the gradients in their parameters, and the gradient in the map.
        """
        stack, functions = self._stack(params)

        def up(by_below: Inputs) -> tuple[float, list[Params], Inputs]:
            total, by_layers = 0.0, list[Params]()
            for depth, solver in reversed(list(enumerate(self.layers))):
                (mean, variance), own = stack[depth + 1], params["layers"][depth]["map"]
                given = arrays[depth] | {"values": mean, "cell_variance": variance.sum(1)}
                (value, by_map, by_above), by_cells = solver.layer_gradients(own, stack[depth], given)
                through = functions[depth].backward(by_below.mean + by_cells.mean)
                by_map |= {n: jax.tree.map(np.add, by_map[n], through[n]) for n in ("kernel", "inducing")}
                by_variance = by_below.variance + by_cells.variance[:, None] + 0.5 / variance
                by_layer = {"map": by_map, "outputs": through["outputs"], "position_variance": by_variance}
                by_layers.insert(0, by_layer)
                total += value + _entropy(variance, np)
                by_below = Inputs(by_above.mean + through["mean"], by_above.variance)
            return total, by_layers, by_below

        return stack[-1], up
