"""Kernel formulas, as GPy defines them. Parameters are a list of dicts, one for each leaf of the expression."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np

from dimred_cli.gp.arrays import Array, Params
from dimred_cli.gp.expression import PARAMETERS, STATIC, Kernel, Leaf, summands

PER_DIMENSION = ("lengthscale", "period", "variances", "weight_variance")
AMPLITUDES = ("variance", "variances")


@jax.custom_jvp
def squared_distance(first: Array, second: Array) -> Array:
    """(…, n, Q) and (…, m, Q) to (…, n, m). Differences, since the expanded square cancels for close points."""
    return sum((first[..., :, None, q] - second[..., None, :, q]) ** 2 for q in range(first.shape[-1]))


@squared_distance.defjvp
def _squared_distance_tangent(
    points: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    # Written as one matrix product, whose transpose is far cheaper than 2Q reductions over (n, m).
    origin = points[1][..., :1, :]
    a, b = (point - origin for point in points)
    da, db = tangents

    def widen(x: Array, scalar: Array) -> Array:
        return jnp.concatenate([x, jnp.broadcast_to(scalar, x[..., :1].shape)], -1)

    rows = widen(-da, (a * da).sum(-1, keepdims=True)) @ widen(b, jnp.ones((), b.dtype)).mT
    columns = widen(a, jnp.ones((), a.dtype)) @ widen(-db, (b * db).sum(-1, keepdims=True)).mT
    return squared_distance(*points), 2 * (rows + columns)


@dataclass(frozen=True)
class _Pairs:
    """Every point of ``first`` with every point of ``second``; ``same`` when they are one set."""

    first: Array
    second: Array
    same: bool

    def squared(self, lengthscale: Array) -> Array:
        return squared_distance(self.first / lengthscale, self.second / lengthscale)

    def dot(self, weights: Array) -> Array:
        return (self.first * weights) @ self.second.mT

    def ones(self) -> Array:
        batch = jnp.broadcast_shapes(self.first.shape[:-2], self.second.shape[:-2])
        return jnp.ones((*batch, self.first.shape[-2], self.second.shape[-2]), self.first.dtype)


def _radial(
    value: Callable[[Array], Array], slope: Callable[[Array], Array]
) -> Callable[[Params, _Pairs], Array]:
    """A kernel of r, with its ``slope`` in r² given outright, since √ has no derivative at coincident points."""

    @jax.custom_jvp
    def shape(squared: Array) -> Array:
        return value(jnp.sqrt(squared))

    shape.defjvps(lambda tangent, _, squared: tangent * slope(jnp.sqrt(squared + 1e-30)))
    return lambda p, pairs: p["variance"] * shape(pairs.squared(p["lengthscale"]))


def _periodic(p: Params, pairs: _Pairs) -> Array:
    # sin²(a − b) is a quarter of the squared chord between the angles 2a and 2b on a circle.
    def circle(x: Array) -> Array:
        angle = 2 * math.pi * x / p["period"]
        return jnp.concatenate([jnp.sin(angle) / p["lengthscale"], jnp.cos(angle) / p["lengthscale"]], -1)

    return p["variance"] * jnp.exp(-squared_distance(circle(pairs.first), circle(pairs.second)) / 8)


def _mlp(p: Params, pairs: _Pairs) -> Array:
    def norm(x: Array) -> Array:
        return jnp.sqrt((x**2 * p["weight_variance"]).sum(-1) + p["bias_variance"] + 1)

    cosine = (pairs.dot(p["weight_variance"]) + p["bias_variance"]) / norm(pairs.first)[..., :, None]
    return p["variance"] * 2 / math.pi * jnp.arcsin(cosine / norm(pairs.second)[..., None, :])


def _white(p: Params, pairs: _Pairs) -> Array:
    ones = pairs.ones()
    return p["variance"] * ones * (jnp.eye(ones.shape[-1], dtype=ones.dtype) if pairs.same else 0)


_ROOT3, _ROOT5 = math.sqrt(3), math.sqrt(5)
FORMULAS: dict[str, Callable[[Params, _Pairs], Array]] = {
    "rbf": lambda p, pairs: p["variance"] * jnp.exp(-pairs.squared(p["lengthscale"]) / 2),
    "exponential": _radial(lambda r: jnp.exp(-r), lambda r: jnp.where(r > 1e-14, -jnp.exp(-r) / (2 * r), 0)),
    "matern32": _radial(
        lambda r: (1 + _ROOT3 * r) * jnp.exp(-_ROOT3 * r), lambda r: -1.5 * jnp.exp(-_ROOT3 * r)
    ),
    "matern52": _radial(
        lambda r: (1 + _ROOT5 * r + 5 / 3 * r**2) * jnp.exp(-_ROOT5 * r),
        lambda r: -5 / 6 * (1 + _ROOT5 * r) * jnp.exp(-_ROOT5 * r),
    ),
    "ratquad": lambda p, pairs: (
        p["variance"] * jnp.exp(-p["power"] * jnp.log1p(pairs.squared(p["lengthscale"]) / 2))
    ),
    "periodic": _periodic,
    "linear": lambda p, pairs: pairs.dot(p["variances"]),
    "mlp": _mlp,
    "bias": lambda p, pairs: p["variance"] * pairs.ones(),
    "white": _white,
}


def covariance(kernel: Kernel, params: list[Params], first: Array, second: Array | None = None) -> Array:
    """(…, n, Q) and (…, m, Q) to (…, n, m). ``white`` counts only when ``second`` is left out."""
    pairs = _Pairs(first, first if second is None else second, same=second is None)

    def evaluate(node: Kernel, remaining: Iterator[Params]) -> Array:
        if isinstance(node, Leaf):
            own = {name: jnp.asarray(value, first.dtype) for name, value in next(remaining).items()}
            return FORMULAS[node.name](own, pairs)
        combine = operator.add if node.operator == "+" else operator.mul
        return reduce(combine, [evaluate(part, remaining) for part in node.parts])

    return evaluate(kernel, iter(params))


def diagonal(kernel: Kernel, params: list[Params], points: Array) -> Array:
    return covariance(kernel, params, points[..., None, :])[..., 0, 0]


def amplitude_shares(kernel: Kernel) -> list[float]:
    """The power of a factor that each leaf's variance takes when the whole kernel is multiplied by it."""
    if isinstance(kernel, Leaf):
        return [1.0]
    shares = [amplitude_shares(part) for part in kernel.parts]
    if kernel.operator == "*":
        return shares[0] + [0.0 for part in shares[1:] for _ in part]
    return [share for part in shares for share in part]


def rescale(kernel: Kernel, params: list[Params], factor: float) -> list[Params]:
    """The parameters of ``factor`` times the kernel."""
    return [
        {name: value * factor**share if name in AMPLITUDES else value for name, value in leaf.items()}
        for leaf, share in zip(params, amplitude_shares(kernel), strict=True)
    ]


def start_params(kernel: Kernel, dims: int, ard: bool, signal: float, unit: float = 1.0) -> list[Params]:
    """Share out ``signal`` variance. Variances written in the expression are divided by ``unit``."""
    terms = max(1, sum(any(leaf.name not in STATIC for leaf in term.leaves) for term in summands(kernel)))
    params, seen = [], dict.fromkeys(PARAMETERS, 0)
    for leaf, share in zip(kernel.leaves, amplitude_shares(kernel), strict=True):
        amplitude = (signal / terms * (0.1 if leaf.name in STATIC else 1)) ** share
        # Twins such as rbf+rbf would stay equal forever if they started equal.
        values = {"variance": amplitude, "variances": amplitude / dims, "lengthscale": 3.0 ** seen[leaf.name]}
        values["period"] = 4 * math.pi
        values |= {name: value / unit**share if name in AMPLITUDES else value for name, value in leaf.starts}
        seen[leaf.name] += 1
        params.append(
            {
                name: np.full((dims if ard else 1,) if name in PER_DIMENSION else (), values.get(name, 1.0))
                for name in PARAMETERS[leaf.name]
            }
        )
    return params


def latent_units(kernel: Kernel, params: list[Params], dims: int) -> np.ndarray:
    """For each input dimension, the distance over which the kernel changes: its shortest lengthscale."""
    units = []
    for leaf, p in zip(kernel.leaves, params, strict=True):
        if leaf.name == "periodic":
            units.append(p["lengthscale"] * p["period"] / math.pi)
        elif "lengthscale" in p:
            units.append(p["lengthscale"])
    # Kernels with no lengthscale weigh their inputs instead.
    units = units or [
        p[name] ** -0.5 for p in params for name in ("variances", "weight_variance") if name in p
    ]
    return np.min([np.broadcast_to(unit, dims) for unit in units or [1.0]], axis=0)
