"""
Every kernel, as GPy defines it. A formula takes its parameters, all positive, and the ``gp.covariance.Pairs`` of
points, which bring the array functions with them, so that reading this file does not load JAX.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

Values = dict[str, Any]  # one kernel's parameters, by name


class Parameter(NamedTuple):
    name: str
    per_dimension: bool = False
    is_amplitude: bool = (
        False  # the kernel is proportional to it, and it starts at a share of the data's variance
    )
    start: float = 1.0


class KernelType(NamedTuple):
    parameters: tuple[Parameter, ...]
    formula: Callable[[Values, Any], Any]
    unit: Callable[[Values], Any] | None = None  # the distance over which it changes; None if it does not
    decays: bool = False  # to zero with distance, so that a row's neighbors tell what the other rows would
    is_linear: bool = False


VARIANCE = Parameter("variance", is_amplitude=True)
LENGTHSCALE = Parameter("lengthscale", per_dimension=True)
ROOT3, ROOT5 = math.sqrt(3), math.sqrt(5)


def _decaying(shape: Callable[[Values, Any], Any], *more: Parameter) -> KernelType:
    def formula(p: Values, pairs: Any) -> Any:
        return p["variance"] * shape(p, pairs)

    return KernelType((VARIANCE, LENGTHSCALE, *more), formula, lambda p: p["lengthscale"], decays=True)


def _radial(value: Callable[[Any, Any], Any], slope: Callable[[Any, Any], Any]) -> KernelType:
    """A kernel of the distance r. Its ``slope`` in r² is given too, since √ has no derivative at 0."""
    return _decaying(lambda p, pairs: pairs.radial(value, slope, p["lengthscale"]))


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
    "matern32": _radial(
        lambda r, xp: (1 + ROOT3 * r) * xp.exp(-ROOT3 * r), lambda r, xp: -1.5 * xp.exp(-ROOT3 * r)
    ),
    "matern52": _radial(
        lambda r, xp: (1 + ROOT5 * r + 5 / 3 * r**2) * xp.exp(-ROOT5 * r),
        lambda r, xp: -5 / 6 * (1 + ROOT5 * r) * xp.exp(-ROOT5 * r),
    ),
    "exponential": _radial(
        lambda r, xp: xp.exp(-r), lambda r, xp: xp.where(r > 1e-14, -xp.exp(-r) / (2 * r), 0)
    ),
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
