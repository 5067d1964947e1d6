"""Titsias's collapsed bound on M inducing points, for points or Gaussian inputs. O(rows M²) time."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from dimred_cli.gp.arrays import Array, Params, to_host
from dimred_cli.gp.bumps import RbfExpectations, is_plain_rbf
from dimred_cli.gp.expectations import Expectations, Statistics, has_closed_form, statistics_of
from dimred_cli.gp.predictors import Basis
from dimred_cli.gp.solvers.base import Block, Gradients, Inputs, Precision, Solver
from dimred_cli.gp.solvers.collapsed import Collapsed, whitener
from dimred_cli.kernels.expression import Kernel
from dimred_cli.numerics.threads import threads_for
from dimred_cli.options.declare import BAYESIAN_METHODS
from dimred_cli.options.settings import Settings

JITTER = 1e-8
# An interpolant's noise, as a share of the kernel's variance. With less, close inducing points make it oscillate.
OUTPUT_NOISE = 1e-3
DRAWS = 8


def _kmeans_plus_plus(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """``count`` of the points, each drawn by its squared distance from those before (k-means++)."""
    chosen, squared = [], np.ones(len(points))
    for _ in range(count):
        chosen.append(points[rng.choice(len(points), p=squared / squared.sum())])
        apart = ((points - chosen[-1]) ** 2).sum(1) + 1e-300
        squared = apart if len(chosen) == 1 else np.minimum(squared, apart)
    return np.array(chosen)


def _given(params: Params, inputs: Inputs) -> Params:
    return {"kernel": params["kernel"], "inducing": params["inducing"]} | inputs._asdict()


class Interpolant(NamedTuple):
    """A GP's mean at some points, and its weights on the inducing points."""

    mean: np.ndarray
    weights: np.ndarray
    # From a gradient in the mean to those in `kernel`, `inducing`, `outputs` and the points, as `mean`.
    backward: Callable[[np.ndarray], Params]


@dataclass(frozen=True)
class Inducing(Solver):
    """The sparse solver, whose own parameter is ``inducing``, (M, dims)."""

    uncertain: bool = False  # whether the inputs are Gaussians
    jitter: float = field(default=JITTER, kw_only=True)
    relative_jitter: float = 0.0  # more of it, as a share of the kernel's variance
    # Whether every row is given the rows' mean variance, which makes a plain RBF kernel far cheaper.
    shares_variance: bool = field(default=False, kw_only=True)

    saves_predictor = True

    @classmethod
    def build(cls, kernel: Kernel, block: Block, settings: Settings, jitter: float | None = None) -> Self:
        uncertain = settings.method in BAYESIAN_METHODS
        return cls(kernel, block.shape[1], uncertain, jitter=JITTER if jitter is None else jitter)

    def start(
        self, settings: Settings, block: Block, inputs: np.ndarray, unit: float, rng: np.random.Generator
    ) -> Params:
        inducing = _kmeans_plus_plus(inputs, int(settings.inducing or 0), rng)
        return super().start(settings, block, inputs, unit, rng) | {"inducing": inducing}

    def step_size(self, name: str, params: Params, rows: int, first: float) -> np.ndarray | float:
        count, dims = params["inducing"].shape
        # The kernel is informed by the values at the inducing points, however many rows there are.
        if name != "inducing":
            return super().step_size(name, params, rows if name == "noise" else count, first)
        return first * self.units(params, dims).clip(max=10) / np.sqrt(self.columns * rows / count)

    def likelihood_kind(self, has_gaps: bool) -> str:
        return "bound"

    def predictor_state(self, predictor: Basis) -> Params:
        return to_host({"whitener": predictor.whitener, "weights": predictor.weights})

    def restored_predictor(self, params: Params, state: Params) -> Basis:
        return Basis(self.kernel, params, params["inducing"], **state)

    @property
    def is_random(self) -> bool:
        return self.uncertain and not has_closed_form(self.kernel)

    def rough(self) -> Self:
        return replace(self, shares_variance=self.uncertain and is_plain_rbf(self.kernel))

    def can_factor(self, params: Params, rows: int) -> bool:
        return True  # its predictor is saved, not factored again

    def prepare(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Params:
        cell_variance = None if block.gaps is None else block.cell_variance
        values = np.ascontiguousarray(block.narrowed.values, float)
        return {"values": values, "cell_variance": cell_variance} | self.draw(inputs, rng)

    def draw(self, inputs: Inputs, rng: np.random.Generator) -> Params:
        if not self.is_random:
            return {}
        half = rng.standard_normal((len(inputs.mean), DRAWS // 2, inputs.mean.shape[1]))
        return {"draws": np.concatenate([half, -half], 1)}

    def _expectations(
        self, params: Params, inputs: Inputs, draws: Array = None
    ) -> Expectations | RbfExpectations:
        given = _given(params, inputs)
        if inputs.variance is None and is_plain_rbf(self.kernel):
            return RbfExpectations(given)
        if self.shares_variance:
            return RbfExpectations(given | {"variance": inputs.variance.mean(0)})
        return Expectations(self.kernel, given, draws)

    def _bound(self, statistics: Statistics, noise: Array) -> Collapsed:
        prior = statistics.prior
        prior = prior + (self.jitter + self.relative_jitter * prior) * np.eye(len(prior))
        return Collapsed(statistics._replace(prior=prior), noise)

    def log_likelihood(self, params: Params, inputs: Inputs, arrays: Params) -> Array:
        """The bound on complete ``values``, for compiled code to differentiate."""
        statistics = statistics_of(self.kernel, _given(params, inputs), jnp.ones(len(inputs.mean)), None)
        return self._bound(statistics, params["noise"]).value(arrays["values"])

    def gradients(self, params: Params, inputs: Inputs, arrays: Params) -> Gradients:
        return self.layer_gradients(params, inputs, arrays, of_values=False)[0]

    @np.errstate(all="ignore")  # an optimizer backs off from a step that is not finite
    def layer_gradients(
        self, params: Params, inputs: Inputs, arrays: Params, of_values: bool = True
    ) -> tuple[Gradients, Inputs]:
        """``gradients``, and those in the cells' values and variances, which a hidden layer fits too."""
        expectations, values = self._expectations(params, inputs, arrays.get("draws")), arrays["values"]
        statistics = expectations.statistics()
        with threads_for(statistics.first.size * (values.shape[1] + len(statistics.prior))):
            bound = self._bound(statistics, params["noise"])
            value, by = bound.value_and_gradients(values, arrays["cell_variance"], self.columns, of_values)
        by_prior = by.statistics.prior * (1 + self.relative_jitter * np.eye(len(statistics.prior)))
        found = expectations.gradient(by.statistics._replace(prior=by_prior))
        by_mean, by_variance = found.pop("mean"), found.pop("variance")
        if self.shares_variance:
            by_variance = np.broadcast_to(by_variance / len(by_mean), by_mean.shape)
        gradients = Gradients(value, found | {"noise": by.noise}, Inputs(by_mean, by_variance))
        return gradients, Inputs(by.values, by.cell_variance)

    @np.errstate(all="ignore")
    def interpolant(self, params: Params, outputs: np.ndarray, points: np.ndarray) -> Interpolant:
        """The GP's mean given nearly exact ``outputs``, (M, any), at the inducing points, scaled to deviation 1."""
        expectations = self._expectations(params, Inputs(points))
        noisier = 1 + OUTPUT_NOISE * np.eye(len(outputs))
        prior, _, cross, _ = expectations.statistics()
        root = whitener(prior * noisier)
        weights = root.T @ (root @ outputs)
        mean = cross @ weights
        deviation = (mean.var(0) + 1e-12) ** 0.5
        mean /= deviation

        def backward(by_mean: np.ndarray) -> Params:
            by_mean = (by_mean - (mean - mean.mean(0)) * (by_mean * mean).mean(0)) / deviation
            by_outputs = root.T @ (root @ (cross.T @ by_mean))
            by = Statistics(-by_outputs @ weights.T * noisier, np.zeros(()), by_mean @ weights.T, None)
            return expectations.gradient(by) | {"outputs": by_outputs}

        return Interpolant(mean, weights / deviation, backward)

    def _posterior(self, params: Params, inputs: Inputs, rng: np.random.Generator) -> Collapsed:
        params, inputs = to_host((params, inputs))
        expectations = self._expectations(params, inputs, self.draw(inputs, rng).get("draws"))
        return self._bound(expectations.statistics(), params["noise"])

    def precision(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Precision:
        noise, bound = params["noise"], self._posterior(params, inputs, rng)
        features = bound.features
        return Precision(
            lambda values: (values - features @ (features.T @ values) / noise) / noise,
            np.maximum(1 - (features**2).sum(1) / noise, 1e-12) / noise,
        )

    def predictor(self, params: Params, inputs: Inputs, block: Block) -> Basis:
        bound = self._posterior(params, inputs, np.random.default_rng(0))
        features, root, noise = bound.features, bound.root, float(params["noise"])
        projected = sum(
            features[i : i + 4096].T @ block.values[i : i + 4096] for i in range(0, len(features), 4096)
        )
        weights = bound.whitener.T @ projected / noise
        gains, directions = np.linalg.eigh(bound.moment / noise)
        # A root of L⁻ᵀ(I − B⁻¹)L⁻¹.
        explained = root.T @ directions * np.sqrt(gains.clip(0) / (1 + gains.clip(0)))
        return jax.device_put(Basis(self.kernel, params, params["inducing"], explained, weights))
