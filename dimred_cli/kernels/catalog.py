"""
Every kernel, as GPy defines it. A formula takes its parameters, all positive, and the ``gp.covariance.Pairs`` of
points, which bring the array functions with them, so that reading this file does not load JAX.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from dimred_cli.kernels.matern import matern

Values = dict[str, Any]  # one kernel's parameters, by name


class Parameter(NamedTuple):
    name: str
    per_dimension: bool = False
    # Whether the kernel is proportional to it. It then starts at a share of the data's variance.
    is_amplitude: bool = False
    start: float = 1.0


class KernelType(NamedTuple):
    parameters: tuple[Parameter, ...]
    formula: Callable[[Values, Any], Any]
    unit: Callable[[Values], Any] | None = None  # the distance over which it changes; None if it does not
    decays: bool = False  # to zero with distance, so that a row's neighbors can stand for all rows
    is_linear: bool = False
    constants: tuple[Parameter, ...] = ()  # plain numbers that the formula also reads, and no fit changes


VARIANCE = Parameter("variance", is_amplitude=True)
LENGTHSCALE = Parameter("lengthscale", per_dimension=True)


def _decaying(shape: Callable[[Values, Any], Any], *more: Parameter) -> KernelType:
    def formula(p: Values, pairs: Any) -> Any:
        return p["variance"] * shape(p, pairs)

    return KernelType((VARIANCE, LENGTHSCALE, *more), formula, lambda p: p["lengthscale"], decays=True)


def _matern(nu: float | None = None) -> KernelType:
    """The Matérn kernel of this smoothness, or else of the one that the expression gives."""
    kernel = _decaying(lambda p, pairs: pairs.radial(*matern(nu or p["nu"]), p["lengthscale"]))
    return kernel if nu else kernel._replace(constants=(Parameter("nu", start=1.5),))


def _periodic(p: Values, pairs: Any) -> Any:
    xp = pairs.xp

    # sin²(a − b) is a quarter of the squared chord between the angles 2a and 2b on a circle.
    def circle(x: Any) -> Any:
        angle = 2 * math.pi * x / p["period"]
        return xp.concatenate([xp.sin(angle) / p["lengthscale"], xp.cos(angle) / p["lengthscale"]], -1)

    return p["variance"] * xp.exp(-pairs.squared_after(circle) / 8)


def _mlp(p: Values, pairs: Any) -> Any:
    def norm(x: Any) -> Any:
        return pairs.xp.sqrt((x**2 * p["weight_variance"]).sum(-1) + p["bias_variance"] + 1)

    cosine = (pairs.dot(p["weight_variance"]) + p["bias_variance"]) / norm(pairs.first)[..., :, None]
    return p["variance"] * 2 / math.pi * pairs.xp.arcsin(cosine / norm(pairs.second)[..., None, :])


KERNELS = {
    "rbf": _decaying(lambda p, pairs: pairs.xp.exp(-pairs.squared(p["lengthscale"]) / 2)),
    "matern32": _matern(1.5),
    "matern52": _matern(2.5),
    "exponential": _matern(0.5),
    "matern": _matern(),
    "periodic": KernelType(
        (VARIANCE, LENGTHSCALE, Parameter("period", per_dimension=True, start=4 * math.pi)),
        _periodic,
        lambda p: p["lengthscale"] * p["period"] / math.pi,
    ),
    "ratquad": _decaying(
        lambda p, pairs: pairs.xp.exp(-p["power"] * pairs.xp.log1p(pairs.squared(p["lengthscale"]) / 2)),
        Parameter("power"),
    ),
    "linear": KernelType(
        (Parameter("variances", per_dimension=True, is_amplitude=True),),
        lambda p, pairs: pairs.dot(p["variances"]),
        lambda p: p["variances"] ** -0.5,
        is_linear=True,
    ),
    "mlp": KernelType(
        (VARIANCE, Parameter("weight_variance", per_dimension=True), Parameter("bias_variance")),
        _mlp,
        lambda p: p["weight_variance"] ** -0.5,
    ),
    "bias": KernelType((VARIANCE,), lambda p, pairs: p["variance"] * pairs.ones()),
    "white": KernelType((VARIANCE,), lambda p, pairs: p["variance"] * pairs.identity()),
}
AMPLITUDES = {p.name for kernel in KERNELS.values() for p in kernel.parameters if p.is_amplitude}
