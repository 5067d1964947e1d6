"""
Kernel expectations under Gaussian inputs: ψ₀ = Σₙ E k(xₙ, xₙ), Ψ₁ = E k(xₙ, Z) and Ψ₂ = Σₙ E k(Z, xₙ) k(xₙ, Z).
Rows go in chunks of one size, so that every table shares the compiled code. ``weight`` is 0 for a padding row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dimred_cli.gp.arrays import BUCKET, Array, Params, batch_size, pad, summed, to_host
from dimred_cli.gp.compiling import compiled
from dimred_cli.gp.covariance import covariance, diagonal
from dimred_cli.gp.device import current_device, map_on_devices
from dimred_cli.kernels.expression import Kernel, summands

LOG_NOTHING = -200.0  # the height of a padding row's bump
CHUNK, CHUNK_CELLS = 512, 2**20

Moments = tuple[Array, Array, Array]


class Statistics(NamedTuple):
    """K_uu, ψ₀, Ψ₁ and Ψ₂, which plain points leave out. Gradients in those have the same form."""

    prior: Array
    zeroth: Array
    first: Array
    second: Array


def has_closed_form(kernel: Kernel) -> bool:
    varying = [leaf.name for leaf in kernel.leaves if not leaf.is_static]
    return len(summands(kernel)) == len(kernel.leaves) and len(varying) == 1 and varying[0] in CLOSED_FORMS


def _exponents(mean: Array, width: Array, log_height: Array, centers: Array) -> tuple[Array, Array]:
    """Two matrices whose product is log_height − Σ_q (mean − center)² / width, for each row and center."""
    constant = log_height - (mean**2 / width).sum(1)
    rows = jnp.concatenate([constant[:, None], 2 * mean / width, -1 / width], 1)
    return rows, jnp.concatenate([jnp.ones_like(centers[:, :1]), centers, centers**2], 1).T


@jax.custom_vjp
def _summed_exp(rows: Array, columns: Array) -> Array:
    """The column sums of exp(rows @ columns), with a derivative that makes no other array of that size."""
    return jnp.exp(rows @ columns).sum(0)


def _summed_exp_vjp(given: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    rows, columns = given
    bumps = jnp.exp(rows @ columns)
    return bumps @ (columns * cotangent).T, rows.T @ bumps * cotangent


_summed_exp.defvjp(lambda *given: (_summed_exp(*given), given), _summed_exp_vjp)


def _rbf(p: Params, mean: Array, variance: Array, weight: Array, inducing: Array) -> Moments:
    mean = mean / p["lengthscale"]
    variance = variance / p["lengthscale"] ** 2
    inducing = inducing / p["lengthscale"]
    rows, columns = _exponents(mean, 2 * (1 + variance), -jnp.log1p(variance).sum(1) / 2, inducing)
    first = jnp.exp(rows @ columns)
    # k(z, x) k(x, z') is a bump at the midpoint of z and z', times a factor of their distance alone.
    i, j = np.triu_indices(len(inducing))
    pair = np.zeros((len(inducing),) * 2, int)
    pair[i, j] = pair[j, i] = np.arange(len(i))
    midpoints = (inducing[i] + inducing[j]) / 2
    apart = ((inducing[i] - inducing[j]) ** 2).sum(1)
    log_height = jnp.where(weight > 0, -jnp.log1p(2 * variance).sum(1) / 2, LOG_NOTHING)
    exponents = _exponents(mean, 1 + 2 * variance, log_height, midpoints)
    second = (_summed_exp(*exponents) * jnp.exp(-apart / 4))[pair]
    return p["variance"] * weight.sum(), p["variance"] * first * weight[:, None], p["variance"] ** 2 * second


def _linear(p: Params, mean: Array, variance: Array, weight: Array, inducing: Array) -> Moments:
    moment = (mean.T * weight) @ mean + jnp.diag(weight @ variance)
    scaled = inducing * p["variances"]
    zeroth = (moment.diagonal() * p["variances"]).sum()
    return zeroth, mean @ scaled.T * weight[:, None], scaled @ moment @ scaled.T


CLOSED_FORMS = {"rbf": _rbf, "linear": _linear}  # any other kernel is sampled


def closed_form(
    kernel: Kernel, params: list[Params], mean: Array, variance: Array, weight: Array, inducing: Array
) -> Moments:
    named = [(leaf.name, p) for leaf, p in zip(kernel.leaves, params, strict=True)]
    name, values = next(pair for pair in named if pair[0] in CLOSED_FORMS)
    zeroth, first, second = CLOSED_FORMS[name](values, mean, variance, weight, inducing)
    bias, white = (sum(p["variance"] for name, p in named if name == static) for static in ("bias", "white"))
    totals, count = first.sum(0), weight.sum()
    second += bias * (totals + totals[:, None]) + bias**2 * count
    return zeroth + (bias + white) * count, first + bias * weight[:, None], second


def sampled(kernel: Kernel, params: list[Params], samples: Array, weight: Array, inducing: Array) -> Moments:
    """Averages over ``samples``, (rows, draws, dims)."""
    rows, draws, dims = samples.shape
    flat = samples.reshape(-1, dims)
    weights = jnp.repeat(weight, draws)
    cross = covariance(kernel, params, flat, inducing) * weights[:, None]
    zeroth = weights @ diagonal(kernel, params, flat) / draws
    return zeroth, cross.reshape(rows, draws, -1).mean(1), cross.T @ cross / draws


@compiled(static=1)
def statistics_of(kernel: Kernel, given: Params, weight: Array, draws: Array) -> Statistics:
    """
    The statistics of one chunk. ``given`` has ``kernel``, ``inducing``, ``mean`` and ``variance``, which is ``None``
    for plain points. ``draws`` are standard normal, or ``None`` for a closed form.
    """
    params, inducing, mean, variance = (given[name] for name in ("kernel", "inducing", "mean", "variance"))
    if variance is None:
        found = (*sampled(kernel, params, mean[:, None], weight, inducing)[:2], None)
    elif draws is None:
        found = closed_form(kernel, params, mean, variance, weight, inducing)
    else:
        samples = mean[:, None] + draws * jnp.sqrt(variance + 1e-30)[:, None]
        found = sampled(kernel, params, samples, weight, inducing)
    return Statistics(covariance(kernel, params, inducing), *found)


@compiled(static=1)
def _statistics_vjp(kernel: Kernel, given: Params, weight: Array, draws: Array, by: Statistics) -> Params:
    return jax.vjp(lambda given: statistics_of(kernel, given, weight, draws), given)[1](by)[0]


@dataclass(frozen=True)
class Expectations:
    """The statistics of any number of rows, and their gradients. See ``statistics_of`` for the arguments."""

    kernel: Kernel
    given: Params
    draws: Array = None

    @property
    def _by_row(self) -> list[str]:
        return [name for name in ("mean", "variance") if self.given[name] is not None]

    @cached_property
    def _size(self) -> int:
        rows, count = len(self.given["mean"]), len(self.given["inducing"])
        by_pairs = "variance" in self._by_row and self.draws is None
        size = np.clip(CHUNK_CELLS // (count**2 // 2 + 1 if by_pairs else count), 1, CHUNK)
        return min(batch_size(int(size)), rows + -rows % BUCKET)

    def _map(self, function: Callable[..., Any], by: Statistics | None = None) -> list[Any]:
        """``function`` of each chunk. With ``by``, it also gets the chunk's part of that gradient."""

        def chunk(start: int) -> Any:
            def cut(array: Array) -> Array:
                return None if array is None else pad(array[start : start + self._size], self._size, 0)

            given = self.given | {name: cut(self.given[name]) for name in self._by_row}
            more = () if by is None else (by._replace(first=cut(by.first)),)
            return to_host(function(self.kernel, given, cut(ones), cut(self.draws), *more))

        ones = np.ones(len(self.given["mean"]))
        return map_on_devices(chunk, range(0, len(ones), self._size), [current_device()])

    def statistics(self) -> Statistics:
        priors, zeroths, firsts, seconds = zip(*self._map(statistics_of), strict=True)
        first = np.concatenate(firsts)[: len(self.given["mean"])]
        return Statistics(priors[0], summed(zeroths), first, summed(seconds))

    def gradient(self, by: Statistics) -> Params:
        """The gradient in ``given``, from that in the statistics."""
        rows = len(self.given["mean"])
        prior = by.prior / -(-rows // self._size)  # each chunk carries its share
        parts = self._map(_statistics_vjp, by._replace(prior=prior))
        by_row = {name: np.concatenate([part.pop(name) for part in parts])[:rows] for name in self._by_row}
        return summed(parts) | by_row
