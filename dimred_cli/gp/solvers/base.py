"""What a solver is given, and what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from dimred_cli.gp.arrays import FLOAT32_NOISE, Array, Params
from dimred_cli.gp.covariance import covariance, describe_kernel, latent_units, start_params
from dimred_cli.gp.local import Local
from dimred_cli.gp.predictors import Predictor
from dimred_cli.kernels.catalog import AMPLITUDES
from dimred_cli.kernels.expression import Kernel
from dimred_cli.numerics.nearest import Index
from dimred_cli.options.settings import Settings

LEAST_FIRST_NOISE = 0.01
# The least noise, as a share of the data's variance, at which float64 still factors a smooth kernel.
NOISE_FLOOR = 2e-9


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
    def cell_variance(self) -> np.ndarray:
        """Each row's variance summed over its gaps: what they add to the diagonal of E[YYᵀ]."""
        if self.gaps is None or self.gap_variance is None:
            return np.zeros(self.shape[0])
        return self.gaps.sum(1) * self.gap_variance

    @cached_property
    def entropy(self) -> float:
        if self.gaps is None or self.gap_variance is None:
            return 0.0
        return float(self.gaps.sum(1) @ (1 + np.log(2 * np.pi * self.gap_variance))) / 2

    @cached_property
    def _root(self) -> np.ndarray:
        wide = self.values.astype(float)
        variances, vectors = np.linalg.eigh(wide @ wide.T)
        return vectors * np.sqrt(variances.clip(0))

    @property
    def narrowed(self) -> Block:
        """Cells F with FFᵀ = YYᵀ and no more columns than rows: all that the likelihood needs of a wide table."""
        return self if self.shape[1] <= self.shape[0] else Block(self._root)

    @cached_property
    def nearest_variance(self) -> float:
        """Half the squared distance between close rows, per cell: the noise, and a little of the signal."""
        sample = self.values[np.random.default_rng(0).permutation(len(self.values))[:1000]]
        return float(((sample - sample[Index(sample).others(1)[:, 0]]) ** 2).mean(dtype=float) / 2)

    def rows(self, dtype: np.dtype, numbers: np.ndarray) -> np.ndarray:
        """A copy of the cells of the rows with these ``numbers``, of any shape."""
        return self.values[numbers].astype(dtype, copy=False)

    def __reduce__(self) -> tuple:
        return Block, (self.values, self.gaps, self.gap_variance)  # for a worker, without what is cached

    def take(self, rows: np.ndarray | slice) -> Block:
        gaps, variance = (None if array is None else array[rows] for array in (self.gaps, self.gap_variance))
        return Block(self.values[rows], gaps, variance)


class Gradients(NamedTuple):
    """A view's log-likelihood, and its gradients."""

    value: float
    by_params: Params
    by_inputs: Inputs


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

    jitter: float = field(default=0.0, kw_only=True)  # added to the diagonal of the matrix that is factored

    # Whether a model file holds `predictor_state`, so that the predictor is not computed from the rows again.
    saves_predictor: ClassVar[bool] = False
    fills_gaps: ClassVar[bool] = True  # false where the solver leaves gaps out of the likelihood itself

    @classmethod
    def build(cls, kernel: Kernel, block: Block, settings: Settings, jitter: float | None = None) -> Self:
        """The solver of this view. ``jitter`` is that of a model that was saved or imported."""
        return cls(kernel, block.shape[1])

    def start(
        self, settings: Settings, block: Block, inputs: np.ndarray, unit: float, rng: np.random.Generator
    ) -> Params:
        """The first parameters. ``unit`` is the deviation that the cells were divided by."""
        values = block.values
        noise = float(np.clip(block.nearest_variance, LEAST_FIRST_NOISE, 0.5))
        total = float(np.einsum("nd,nd->", values, values, dtype=float) / values.size)
        signal = max(total - noise, total / 2)
        kernel = start_params(self.kernel, inputs.shape[1], bool(settings.ard), signal, unit**2)
        return {"kernel": kernel, "noise": np.array(noise)}

    @abstractmethod
    def likelihood_kind(self, has_gaps: bool) -> str:
        """What reports call its log-likelihood."""

    @property
    def is_random(self) -> bool:
        """Whether ``prepare`` draws something that goes stale as the positions move."""
        return False

    def rough(self) -> Self:
        """A solver of the same parameters whose likelihood is close to this one's and cheaper, if there is one."""
        return self

    @abstractmethod
    def prepare(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Params:
        """The arrays that ``gradients`` reads, fixed for a round of steps."""

    @abstractmethod
    def gradients(self, params: Params, inputs: Inputs, arrays: Params) -> Gradients:
        """The log-likelihood, and its gradients in ``params`` and ``inputs``."""

    @abstractmethod
    def predictor(self, params: Params, inputs: Inputs, block: Block) -> Predictor: ...

    def local_predictor(self, params: Params, inputs: Inputs, block: Block) -> Local:
        """A predictor that reads only the nearest training rows, for a kernel that decays."""
        units = self.units(params, inputs.mean.shape[1])
        return Local(self.kernel, params, inputs.mean, partial(block.rows, self.working_dtype(params)), units)

    def screening_predictor(self, params: Params, inputs: Inputs, block: Block) -> Predictor | None:
        """A cheaper stand-in for ``predictor`` that can compare a new row's starts, if one is needed."""
        return None

    def predictor_state(self, predictor: Any) -> Params:
        raise NotImplementedError

    def restored_predictor(self, params: Params, state: Params) -> Predictor:
        raise NotImplementedError

    def precision(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Precision:
        raise NotImplementedError

    def units(self, params: Params, dims: int) -> np.ndarray:
        return latent_units(self.kernel, params["kernel"], dims)

    def can_factor(self, params: Params, rows: int) -> bool:
        """
        Whether the covariance is ten times inside the condition number at which a Cholesky fails. An optimizer
        would otherwise stop right at that edge, and another machine's rounding could not open the model.
        """
        return bool(params["noise"] > 1e-14 * rows * _signal(params))

    def working_dtype(self, params: Params) -> np.dtype:
        """float32 while the noise keeps the covariance well conditioned, since that halves the cost; else float64."""
        bounded = not any(leaf.type.is_linear for leaf in self.kernel.leaves)
        return np.dtype("f4" if bounded and params["noise"] > FLOAT32_NOISE * _signal(params) else "f8")

    def step_size(self, name: str, params: Params, rows: int, first: float) -> np.ndarray | float:
        """The step size of one of its parameters: ``first`` times its rough posterior deviation."""
        return first / np.sqrt(rows * self.columns)

    def lower_bound(self, name: str) -> float | None:
        """The lower bound of one of its parameters outside the kernel, or ``None`` if it has none."""
        return NOISE_FLOOR if name == "noise" else None

    def describe(self, params: Params, unit: float, scale: np.ndarray) -> dict[str, Any]:
        """The parameters by name, for cells that were divided by ``unit``, and in all by ``scale``."""
        noise = {"noise_variance": float(params["noise"] * unit**2)}
        return describe_kernel(self.kernel, params["kernel"], unit**2) | noise

    def covariance(
        self, params: Params, first: np.ndarray, second: np.ndarray, scale: np.ndarray
    ) -> np.ndarray:
        """The covariance between two sets of points, averaged over the columns, in the data's units."""
        return np.mean(scale**2) * np.asarray(covariance(self.kernel, params["kernel"], first, second))


def _signal(params: Params) -> float:
    """An upper bound on the kernel's variance, whether it is a sum or a product."""
    amplitudes = [np.sum(leaf[name]) for leaf in params["kernel"] for name in AMPLITUDES if name in leaf]
    return float(max(1.0, sum(amplitudes), np.prod(amplitudes)))


def joined(blocks: Sequence[Block], columns: Sequence[np.ndarray]) -> np.ndarray:
    """The views' cells as one table, given where each view's columns belong in it."""
    if len(blocks) == 1:
        return blocks[0].values
    return np.concatenate([block.values for block in blocks], -1)[..., np.concatenate(columns).argsort()]
