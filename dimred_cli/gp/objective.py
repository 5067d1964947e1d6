"""A model is a sum of terms over its parts: latent positions, priors on them, and views of the data."""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np

from dimred_cli.gp.arrays import Array, Params, summed, to_host
from dimred_cli.gp.compiling import compiled
from dimred_cli.gp.latents import Gaussians, Points
from dimred_cli.gp.priors import Prior, SideInfo
from dimred_cli.gp.solvers.base import Block, Inputs, Solver


@dataclass(frozen=True)
class Data:
    """The training rows: a block for each view, and what is known of each row besides."""

    blocks: tuple[Block, ...]
    side: SideInfo = field(default_factory=SideInfo)

    def __len__(self) -> int:
        return self.blocks[0].shape[0]

    def take(self, rows: np.ndarray) -> Data:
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

    def rough(self) -> Structure:
        """The same parameters under each solver's ``rough`` likelihood."""
        latent = replace(self.latent, layers=tuple(layer.rough() for layer in self.latent.layers))
        return Structure(latent, tuple(view.rough() for view in self.views), self.priors)

    def positions(self, params: Params, side: SideInfo) -> Inputs:
        return self.latent.positions(params["latent"], side.features)

    def inputs(self, params: Params, side: SideInfo) -> Inputs:
        return with_observed(self.latent.inputs(params["latent"], side.features), side.inputs)

    def prepare(self, params: Params, data: Data, rng: np.random.Generator) -> Params:
        """The arrays that ``value_and_gradient`` reads, fixed for a round of steps."""
        inputs = self.inputs(params, data.side)
        views = zip(self.views, params["views"], data.blocks, strict=True)
        layers = self.latent.prepare(params["latent"], rng)
        shared = {
            "priors": [prior.prepare(data.side) for prior in self.priors],
            "side": SideInfo(inputs=data.side.inputs, features=data.side.features),
        }
        return {
            "layers": layers,
            "shared": jax.device_put(shared),
            "views": [view.prepare(part, inputs, block, rng) for view, part, block in views],
            "gap_entropy": sum(
                b.entropy for v, b in zip(self.views, data.blocks, strict=True) if v.fills_gaps
            ),
        }

    def value_and_gradient(self, params: Params, arrays: Params) -> tuple[tuple[float, float], Params]:
        """
        The objective and the log-likelihood in it, and the objective's gradient in the shape of ``params``.
        Each solver gives its view's gradients, and the chain rule carries them on to the latent's parameters.
        """
        if isinstance(self.latent, Gaussians) and self.latent.layers:
            return self._through_layers(self.latent, params, arrays)
        shared, rest = arrays["shared"], {name: params[name] for name in ("latent", "priors")}
        # Free points with no prior are the views' inputs as they stand, so nothing is compiled for their shape.
        bare = type(self.latent) is Points and not self.priors and shared["side"].inputs is None
        top = replace(self, views=())  # whose compiled code serves every kernel and number of columns
        inputs = Inputs(params["latent"]["mean"]) if bare else to_host(top._inputs(rest, shared["side"]))
        value, by_views, input_gradient = self._of_views(params, inputs, arrays)
        terms, gradient = np.zeros(2), {"latent": {"mean": input_gradient.mean}, "priors": []}
        if not bare:
            gradient, terms = to_host(top._other_gradients(rest, shared, input_gradient))
        objective, likelihood = terms + value
        return (objective, likelihood), gradient | {"views": by_views}

    def _of_views(self, params: Params, inputs: Inputs, arrays: Params) -> tuple[float, list[Params], Inputs]:
        """The views' log-likelihood, and its gradients in their parameters and in their inputs."""
        views = zip(self.views, params["views"], arrays["views"], strict=True)
        values, by_views, by_inputs = zip(
            *(view.gradients(part, inputs, given) for view, part, given in views), strict=True
        )
        return sum(map(float, values)) + arrays["gap_entropy"], list(by_views), summed(by_inputs)

    def _through_layers(
        self, latent: Gaussians, params: Params, arrays: Params
    ) -> tuple[tuple[float, float], Params]:
        """``value_and_gradient`` of a deep model. To its map, the layers and views together are as one view."""
        shared, (below, up) = arrays["shared"], latent.through_layers(params["latent"], arrays["layers"])
        value, by_views, by_inputs = self._of_views(
            params, with_observed(below, shared["side"].inputs), arrays
        )
        bound, by_layers, by_map = up(Inputs(*(part[:, : below.mean.shape[1]] for part in by_inputs)))
        top = {"latent": params["latent"] | {"layers": []}, "priors": params["priors"]}
        flat = Structure(Gaussians(), (), self.priors)
        gradient, terms = to_host(flat._other_gradients(top, shared | {"side": SideInfo()}, by_map))
        gradient["latent"]["layers"] = by_layers
        objective, likelihood = terms + value + bound
        return (objective, likelihood), gradient | {"views": by_views}

    @compiled(static=1)
    def _inputs(self, params: Params, side: SideInfo) -> Inputs:
        return self.inputs(params, side)

    def _other_terms(self, params: Params, arrays: Params) -> Array:
        """The objective and the log-likelihood, less the views'. In a variational bound priors count as likelihood."""
        positions = self.positions(params, arrays["side"])
        objective = likelihood = self.latent.bound(params["latent"])
        for prior, part, given in zip(self.priors, params["priors"], arrays["priors"], strict=True):
            term = prior.log_density(part, positions, given)
            objective += term
            likelihood += term if self.is_variational and prior.is_density else 0
        return jnp.array([objective, likelihood], float)

    @compiled(static=1)
    def _other_gradients(
        self, params: Params, arrays: Params, input_gradient: Inputs
    ) -> tuple[Params, Array]:
        """The gradient in the latent and the priors, given the views' in their inputs, and ``_other_terms``."""

        def both(params: Params) -> tuple[Inputs, Array]:
            return self.inputs(params, arrays["side"]), self._other_terms(params, arrays)

        (_, terms), vjp = jax.vjp(both, params)
        return vjp((input_gradient, jnp.array([1.0, 0.0])))[0], terms
