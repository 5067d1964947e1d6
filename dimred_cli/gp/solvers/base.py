"""What a solver is given, and what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import jax
import numpy as np

from dimred_cli.gp.arrays import FLOAT32_NOISE, Array, Params, on_cpu
from dimred_cli.gp.expression import Kernel
from dimred_cli.gp.kernels import AMPLITUDES, latent_units
from dimred_cli.gp.local import Cells
from dimred_cli.gp.nearest import Index
from dimred_cli.gp.predictors import Predictor


class Inputs(NamedTuple):
    """Where the rows sit, (rows, dims): points, or Gaussians with a diagonal ``variance``."""

    mean: Array
    variance: Array = None


@dataclass(frozen=True)
class Block:
    """One view's standardized cells. Each gap holds its posterior mean, and has its row's ``gap_variance``."""

    values: np.ndarray  # (rows, columns)
    gaps: np.ndarray | None = None  # (rows, columns)
    gap_variance: np.ndarray | None = None  # (rows,)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @cached_property
    def spread(self) -> np.ndarray:
        """What the gaps add to the diagonal of E[YYᵀ]."""
        if self.gaps is None or self.gap_variance is None:
            return np.zeros(len(self.values))
        return self.gaps.sum(1) * self.gap_variance

    @cached_property
    def entropy(self) -> float:
        if self.gaps is None or self.gap_variance is None:
            return 0.0
        return float(self.gaps.sum(1) @ (1 + np.log(2 * np.pi * self.gap_variance))) / 2

    @cached_property
    def factor(self) -> np.ndarray:
        """F with FFᵀ = YYᵀ and no more columns than rows: all that the likelihood needs of a wide table."""
        if self.values.shape[1] <= len(self.values):
            return self.values
        wide = self.values.astype(float)
        variances, vectors = np.linalg.eigh(wide @ wide.T)
        return vectors * np.sqrt(variances.clip(0))

    @cached_property
    def nearest_variance(self) -> float:
        """Half the squared distance between close rows, per cell: the noise, and a little of the signal."""
        sample = self.values[np.random.default_rng(0).permutation(len(self.values))[:1000]]
        return float(((sample - sample[Index(sample).others(1)[:, 0]]) ** 2).mean(dtype=float) / 2)

    @cached_property
    def _sent(self) -> dict[tuple, Array]:
        return {}

    def on_device(self, dtype: np.dtype, factored: bool = False) -> Array:
        """``values`` or ``factor``, sent to the current device once."""
        array = self.factor if factored else self.values
        key = (array is self.values, dtype, on_cpu())
        if key not in self._sent:
            self._sent[key] = jax.device_put(array.astype(dtype, copy=False))
        return self._sent[key]

    def cells(self, dtype: np.dtype) -> Cells:
        return Cells(self.on_device(dtype), np.zeros((), dtype), np.ones((), dtype))

    def __reduce__(self) -> tuple:
        return Block, (self.values, self.gaps, self.gap_variance)  # for a worker, without what is cached

    def take(self, rows: np.ndarray) -> "Block":
        gaps, variance = (None if array is None else array[rows] for array in (self.gaps, self.gap_variance))
        return Block(self.values[rows], gaps, variance)


class Precision(NamedTuple):
    """The inverse covariance of a column: its product with (rows, any) arrays, and its diagonal."""

    times: Callable[[np.ndarray], np.ndarray]
    diagonal: np.ndarray


@dataclass(frozen=True)
class Solver(ABC):
    """
    One view's likelihood. Its parameters are ``{"kernel": […], "noise": variance}`` and any of its own.
    A solver holds no arrays, so it is a static argument of the compiled objective.
    """

    kernel: Kernel
    columns: int

    kind: ClassVar[str]  # of its log-likelihood
    fills_gaps: ClassVar[bool] = True  # false where the solver leaves gaps out of the likelihood itself

    @property
    def is_random(self) -> bool:
        """Whether ``prepare`` draws something that goes stale as the positions move."""
        return False

    @abstractmethod
    def prepare(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Params:
        """The arrays that ``log_likelihood`` reads, fixed for a round of steps."""

    @abstractmethod
    def log_likelihood(self, params: Params, inputs: Inputs, arrays: Params) -> Array: ...

    @abstractmethod
    def predictor(self, params: Params, inputs: Inputs, block: Block) -> Predictor: ...

    def precision(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Precision:
        raise NotImplementedError

    def units(self, params: Params, dims: int) -> np.ndarray:
        return latent_units(self.kernel, params["kernel"], dims)

    def dense_work(self, arrays: Params) -> float:
        """The multiplications that a step leaves to LAPACK in one piece."""
        return 0

    def can_factor(self, params: Params, rows: int) -> bool:
        """
        Whether the covariance is ten times inside the condition number at which a Cholesky fails. An optimizer
        would otherwise stop right at that edge, and another machine's rounding could not open the model.
        """
        return bool(params["noise"] > 1e-14 * rows * _signal(params))

    def shared_step(self, name: str) -> float:
        """How freely an optimizer should move a parameter that all the cells inform, against 1/√cells."""
        return 1.0


def _signal(params: Params) -> float:
    """At least the kernel's variance, for a sum or a product."""
    amplitudes = [np.sum(leaf[name]) for leaf in params["kernel"] for name in AMPLITUDES if name in leaf]
    return float(max(1.0, sum(amplitudes), np.prod(amplitudes)))


def working_dtype(params: Params) -> np.dtype:
    """float32 halves the cost, and serves while the noise keeps the covariance well conditioned."""
    bounded = all("variances" not in leaf for leaf in params["kernel"])
    return np.dtype("f4" if bounded and params["noise"] > FLOAT32_NOISE * _signal(params) else "f8")
