"""
Correlated outputs: the cells have covariance Σ_p B_p ⊗ K_p, plus a noise for each column, where
B = WWᵀ + diag(κ). Parameters: ``{"processes": [{"kernel", "mixing": W, "own_variance": κ}], "noise"}``.
Gaps are left out of the likelihood exactly.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from scipy.linalg import lapack

from dimred_cli.errors import DimredError
from dimred_cli.gp.arrays import BUCKET, Array, Params, map_chunks, on_cpu, pad, summed, to_host
from dimred_cli.gp.compiling import compiled
from dimred_cli.gp.covariance import (
    covariance,
    describe_kernel,
    diagonal,
    latent_units,
    rescale,
    start_params,
)
from dimred_cli.gp.device import current_device, map_on_devices
from dimred_cli.gp.gaussian import LOG_2PI, log_density_and_gradient
from dimred_cli.gp.local import Local
from dimred_cli.gp.predictors import STATIC_FIELD, Scorer
from dimred_cli.gp.solvers.base import Block, Gradients, Inputs, Solver
from dimred_cli.gp.solvers.collapsed import whitener
from dimred_cli.gp.solvers.exact import Exact, inverse_root
from dimred_cli.kernels.expression import Kernel, is_local
from dimred_cli.numerics.nearest import compact_groups
from dimred_cli.numerics.threads import threads_for
from dimred_cli.options.settings import Settings

KRONECKER_WORK = 2e7  # gaps × cells
MOST_CELLS = 8000  # without the Kronecker form
# The most rows in a patch of the rough likelihood. Few of so many lie at its edge.
PATCH_ROWS = 384


def output_covariance(process: Params) -> Array:
    mixing = process["mixing"]
    return mixing @ mixing.T + np.eye(len(mixing)) * process.get("own_variance", 0.0)


_covariance = compiled(static=1)(covariance)


@compiled(static=1)
def _kernel_vjp(
    kernel: Kernel, params: list[Params], points: Array, by_matrix: Array
) -> tuple[list[Params], Array]:
    return jax.vjp(partial(covariance, kernel), params, points)[1](by_matrix)


def _eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and vectors of a covariance. The values are NaN if that fails."""
    if on_cpu():
        sizes, vectors, failed = lapack.get_lapack_funcs("syevd", (matrix,))(matrix, lower=True)
    else:
        (sizes, vectors), failed = to_host(jnp.linalg.eigh(matrix)), False
    return sizes.astype(float).clip(0) + (np.nan if failed else 0), vectors


class Kronecker:
    """
    One process's log-density, from the ``matrix`` K of the rows and the covariance B of the ``outputs``.

    With K = VΓVᵀ, and T such that TᵀBT = Λ and Tᵀdiag(noise)T = I, the complete table's precision P
    is diagonal in V ⊗ T, with entries 1/(γλ + 1). That of the observed cells alone is P − P_m P_mm⁻¹ P_mᵀ for the
    gaps m: a ``correction`` CᵀC of rank |m|, whose rows are in the rotated basis, (gaps, rows, columns).
    """

    def __init__(
        self, matrix: np.ndarray, outputs: np.ndarray, noise: np.ndarray, values: np.ndarray, gaps: np.ndarray
    ):
        self.gamma, self.rows = _eigh(matrix)
        self.lam, columns = _eigh(outputs / np.sqrt(noise * noise[:, None]))
        self.columns, shape = columns / np.sqrt(noise)[:, None], values.shape
        self.precision = precision = 1 / (self.gamma[:, None] * self.lam + 1)
        row, column = gaps.nonzero()
        units = (self.rows[row, :, None] * self.columns[column, None, :]).reshape(len(row), values.size)
        root = whitener(units * precision.ravel() @ units.T) if len(row) else np.eye(0)
        correction, rotated = root @ (units * precision.ravel()), self.rows.T @ values @ self.columns
        self.weights = rotated * precision - (correction @ rotated.ravel() @ correction).reshape(shape)
        self.correction = correction.reshape(-1, *shape)
        volume = len(matrix) * np.log(noise).sum() - np.log(precision).sum()
        volume -= 2 * np.log(root.diagonal()).sum()
        self.value = -((values.size - len(row)) * LOG_2PI + volume + (rotated * self.weights).sum()) / 2

    def gradients(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """
        The gradients in K, B and the noise. That in the cells' covariance is ½(Σ vvᵀ − P), where v runs over the
        weights and the corrections.
        """
        rows, columns, precision = self.rows, self.columns, self.precision
        vectors = np.concatenate([self.weights[None], self.correction]).swapaxes(0, 1)
        turned = rows @ (vectors * np.sqrt(self.lam)).reshape(len(rows), -1).astype(rows.dtype)
        scaled = rows * np.sqrt(precision @ self.lam).astype(rows.dtype)

        def by_columns(sizes: np.ndarray) -> np.ndarray:
            squares = np.tensordot(vectors * sizes[:, None, None], vectors, ((0, 1), (0, 1)))
            return columns @ (squares - np.diag(sizes @ precision)) @ columns.T / 2

        by_noise = by_columns(np.ones(len(rows))).diagonal()
        return (turned @ turned.T - scaled @ scaled.T) / 2, by_columns(self.gamma), by_noise


@compiled(static=1)
def _cell_covariance(kernel: Kernel, params: Params, points: Array, observed: Array) -> Array:
    """The covariance of all cells, column by column. A gap gets a row of the identity, so tells nothing."""
    dtype, rows = observed.dtype, len(points)
    matrix = jnp.diag(jnp.repeat(params["noise"].astype(dtype), rows))
    for process in params["processes"]:
        part = covariance(kernel, process["kernel"], points.astype(dtype))
        matrix += jnp.kron(output_covariance(process).astype(dtype), part)
    return matrix * observed * observed[:, None] + jnp.diag(1 - observed)


@compiled(static=1)
def _covariance_vjp(
    kernel: Kernel, params: Params, points: Array, observed: Array, by_matrix: Array
) -> tuple[Params, Array]:
    """The gradients in ``params`` and ``points``, from the gradient in the cells' covariance."""
    return jax.vjp(lambda p, x: _cell_covariance(kernel, p, x, observed), params, points)[1](by_matrix)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Correlated:
    """Predicts a row's mean and its full covariance. ``factors`` are the Kronecker ones, or the cells' L⁻¹."""

    kernel: Kernel = field(metadata=STATIC_FIELD)
    params: Params
    points: Array
    factors: Params

    is_local = False

    @compiled()
    def joint(self, points: Array) -> tuple[Array, Array]:
        processes, f = self.params["processes"], self.factors
        parts = [(process["kernel"], output_covariance(process)) for process in processes]
        prior = sum(diagonal(self.kernel, own, points)[:, None, None] * outputs for own, outputs in parts)
        crosses = [(covariance(self.kernel, own, points, self.points), outputs) for own, outputs in parts]
        if "root" in f:
            cross: Array = sum(jnp.einsum("zn,de->zden", k, b) for k, b in crosses)
            whitened = cross.reshape(*cross.shape[:2], -1) @ f["root"].T
            mean = whitened @ f["weights"]
            explained = whitened @ whitened.mT
        else:
            cross = crosses[0][0] @ f["rows"]
            back = crosses[0][1] @ f["columns"]
            lost = jnp.einsum("zn,gnd->zgd", cross, f["correction"]) @ back.T
            mean = cross @ f["weights"] @ back.T
            explained = (cross**2 @ f["precision"])[:, None] * back @ back.T - lost.mT @ lost
        return mean, prior - explained + jnp.diag(self.params["noise"])

    def _conditioned(self, points: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, matrix = map(np.array, self.joint(points))
        variance, observed = matrix.diagonal(0, 1, 2).copy(), ~np.isnan(given)
        for row in np.flatnonzero(observed.any(1) & ~observed.all(1)):
            seen, gaps = observed[row], ~observed[row]
            cross = matrix[row][seen][:, gaps]
            gain = np.linalg.solve(matrix[row][seen][:, seen], cross)
            mean[row, gaps] += (given[row] - mean[row])[seen] @ gain
            variance[row, gaps] -= (gain * cross).sum(0)
        return mean, np.maximum(variance, np.asarray(self.params["noise"]))

    def predict(self, points: np.ndarray, given: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        given = np.full((len(points), len(self.params["noise"])), np.nan) if given is None else given
        return map_chunks(self._conditioned, 64, points, given)

    def scorer(self, points: np.ndarray, values: np.ndarray) -> Scorer:
        return JointScorer(self, np.nan_to_num(values), ~np.isnan(values))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class JointScorer:
    predictor: Correlated
    values: Array
    observed: Array

    def score(self, points: Array) -> tuple[Array, Array]:
        def log_density(row: tuple[Array, Array, Array]) -> Array:
            matrix, error, observed = row
            masked = jnp.where(observed[:, None] & observed, matrix, jnp.eye(len(matrix)))
            factor = jnp.linalg.cholesky(masked)
            whitened = solve_triangular(factor, error, lower=True)
            return -(observed * LOG_2PI + 2 * jnp.log(factor.diagonal()) + whitened**2).sum() / 2

        mean, matrix = self.predictor.joint(points)
        error = self.observed * (self.values - mean)
        # One by one, since JAX's derivative of a batch has solves too large for `gp.batched` to bound.
        density = jax.lax.map(log_density, (matrix, error, self.observed))
        return density, (error**2 / self.predictor.params["noise"]).sum(-1)


@dataclass(frozen=True)
class Coregional(Solver):
    kronecker: bool = False
    in_patches: bool = False  # whether far parts of the map are taken to be independent

    fills_gaps = False

    @classmethod
    def build(cls, kernel: Kernel, block: Block, settings: Settings, jitter: float | None = None) -> Self:
        gaps, cells = 0 if block.gaps is None else int(block.gaps.sum()), block.values.size
        kronecker = (settings.processes or 1) == 1 and gaps * cells <= KRONECKER_WORK
        if not kronecker and cells > MOST_CELLS:
            raise DimredError(
                f"--outputs {settings.outputs} takes at most {MOST_CELLS:,} cells here, and the table "
                f"has {cells:,}; use --sample, or --outputs icm on a table with few gaps"
            )
        return cls(kernel, block.shape[1], kronecker)

    def rough(self) -> Self:
        return replace(self, in_patches=self.kronecker and is_local(self.kernel))

    @property
    def is_random(self) -> bool:
        return self.in_patches

    def screening_predictor(self, params: Params, inputs: Inputs, block: Block) -> Local | None:
        """A predictor of independent columns, with the first process's kernel and the mean signal and noise."""
        if not self.kronecker:
            return None
        process = params["processes"][0]
        kernel = rescale(self.kernel, process["kernel"], output_covariance(process).diagonal().mean())
        plain = {"kernel": kernel, "noise": np.array(params["noise"].mean())}
        return Exact(self.kernel, self.columns).screening_predictor(plain, inputs, block)

    def start(
        self, settings: Settings, block: Block, inputs: np.ndarray, unit: float, rng: np.random.Generator
    ) -> Params:
        """Processes that share the leading principal loadings, with lengthscales a factor of 4 apart."""
        count, rank, values = settings.processes or 1, settings.rank or 1, block.values
        variances, axes = (array[..., ::-1] for array in np.linalg.eigh(values.T @ values / len(values)))
        loadings = axes * np.sqrt(0.7 * variances.clip(0))
        mixing = loadings[:, np.arange(rank) % self.columns] / count**0.5
        processes = []
        for number in range(count):
            kernel = start_params(self.kernel, inputs.shape[1], bool(settings.ard), 1.0)
            for leaf in kernel:
                if "lengthscale" in leaf:
                    leaf["lengthscale"] *= 4.0 ** (number - (count - 1) / 2)
            process = {"kernel": kernel, "mixing": mixing + 0.1 * rng.standard_normal(mixing.shape)}
            if settings.outputs != "slfm":
                process["own_variance"] = np.full(self.columns, 0.1)
            processes.append(process)
        noise = np.full(self.columns, np.clip(block.nearest_variance, 0.1, 0.5))
        return {"processes": processes, "noise": noise}

    def likelihood_kind(self, has_gaps: bool) -> str:
        return "exact"

    def describe(self, params: Params, unit: float, scale: np.ndarray) -> dict[str, Any]:
        entries, processes = {}, params["processes"]
        for number, process in enumerate(processes, 1):
            prefix = f"process{number}." if len(processes) > 1 else ""
            for name, value in describe_kernel(self.kernel, process["kernel"], 1.0).items():
                entries[prefix + name] = value
        total = sum(output_covariance(process) for process in processes)
        deviation = np.sqrt(np.diagonal(total)) + 1e-300
        entries["noise_variance"] = (params["noise"] * scale**2).tolist()
        entries["output_correlation"] = (total / deviation / deviation[:, None]).tolist()
        return entries

    def covariance(
        self, params: Params, first: np.ndarray, second: np.ndarray, scale: np.ndarray
    ) -> np.ndarray:
        scales = [scale * np.sqrt(np.diagonal(output_covariance(process))) for process in params["processes"]]
        parts = zip(params["processes"], scales, strict=True)
        return np.sum([Solver.covariance(self, process, first, second, size) for process, size in parts], 0)

    def units(self, params: Params, dims: int) -> np.ndarray:
        return np.min([latent_units(self.kernel, p["kernel"], dims) for p in params["processes"]], axis=0)

    def _worst_cases(self, params: Params) -> list[Params]:
        """Each process as a plain view, with the noise of the column that has least for its signal."""
        signal = sum(np.sum(p["mixing"] ** 2, 1) + p.get("own_variance", 0) for p in params["processes"])
        noise = np.min(params["noise"] / np.maximum(signal, 1e-300))
        return [process | {"noise": noise} for process in params["processes"]]

    def can_factor(self, params: Params, rows: int) -> bool:
        return all(Solver.can_factor(self, part, rows * self.columns) for part in self._worst_cases(params))

    def step_size(self, name: str, params: Params, rows: int, first: float) -> np.ndarray | float:
        by_one_column = name in ("mixing", "own_variance", "noise")
        return super().step_size(name, params, rows, first * (self.columns**0.5 if by_one_column else 1.0))

    def lower_bound(self, name: str) -> float | None:
        return 0.0 if name == "own_variance" else super().lower_bound(name)

    def prepare(self, params: Params, inputs: Inputs, block: Block, rng: np.random.Generator) -> Params:
        gaps = np.zeros(block.values.shape, bool) if block.gaps is None else block.gaps
        dtype = np.result_type(*map(self.working_dtype, self._worst_cases(params)))
        values = np.where(gaps, 0, block.values).astype(dtype)
        if self.kronecker:
            patches, count = [np.arange(len(gaps))], -(-len(gaps) // PATCH_ROWS)
            if self.in_patches and count > 1:
                points = inputs.mean / self.units(params, inputs.mean.shape[1])
                patches = [rows[rows >= 0] for rows in compact_groups(points, -(-len(gaps) // count), rng)]
            return {"values": values, "gaps": gaps, "patches": patches}
        return {"values": values.T.ravel(), "observed": ~gaps.T.ravel()}

    def _factored(
        self, params: Params, points: np.ndarray, values: np.ndarray, gaps: np.ndarray
    ) -> Kronecker:
        process, rows = params["processes"][0], len(points)
        matrix = np.asarray(_covariance(self.kernel, process["kernel"], pad(points, BUCKET)))[:rows, :rows]
        return Kronecker(matrix, output_covariance(process), params["noise"], values, gaps)

    @np.errstate(all="ignore")  # an optimizer backs off from a step that is not finite
    def _kronecker_gradients(self, params: Params, inputs: Inputs, arrays: Params) -> Gradients:
        process, by_points = params["processes"][0], np.empty(inputs.mean.shape)

        def of_patch(rows: np.ndarray) -> tuple:
            values = arrays["values"][rows]
            points = inputs.mean[rows].astype(values.dtype)
            factored = self._factored(params, points, values, arrays["gaps"][rows])
            by_matrix, by_outputs, by_noise = factored.gradients()
            padded = pad(points, BUCKET), np.pad(by_matrix, (0, -len(rows) % BUCKET))
            by_kernel, by_padded = to_host(_kernel_vjp(self.kernel, process["kernel"], *padded))
            by_points[rows] = by_padded[: len(rows)]
            return factored.value, by_kernel, by_outputs, by_noise

        patches = arrays["patches"]
        with threads_for(len(by_points) ** 3 * (len(patches) == 1)):
            parts = map_on_devices(of_patch, patches, [current_device()])
            value, by_kernel, by_outputs, by_noise = summed(parts)
        by = {
            "kernel": by_kernel,
            "mixing": 2 * by_outputs @ process["mixing"],
            "own_variance": by_outputs.diagonal(),
        }
        by_params = {"processes": [{name: by[name] for name in process}], "noise": by_noise}
        return Gradients(value, by_params, Inputs(by_points))

    def gradients(self, params: Params, inputs: Inputs, arrays: Params) -> Gradients:
        if self.kronecker:
            return self._kronecker_gradients(params, inputs, arrays)
        values = arrays["values"]
        given = self.kernel, params, inputs.mean, arrays["observed"].astype(values.dtype)
        matrix = _cell_covariance(*given)
        value, by_matrix = log_density_and_gradient(matrix, values[:, None], np.zeros(len(values)), 1)
        by_params, by_points = _covariance_vjp(*given, by_matrix)
        return Gradients(value + (~arrays["observed"]).sum() * LOG_2PI / 2, by_params, Inputs(by_points))

    def predictor(self, params: Params, inputs: Inputs, block: Block) -> Correlated:
        arrays = self.prepare(params, inputs, block, np.random.default_rng(0))
        if self.kronecker:
            with threads_for(len(inputs.mean) ** 3):
                factored = self._factored(params, inputs.mean, arrays["values"], arrays["gaps"])
            names = "rows", "columns", "precision", "weights", "correction"
            factors = {name: getattr(factored, name) for name in names}
        else:
            observed = arrays["observed"].astype(float)
            root = inverse_root(_cell_covariance(self.kernel, params, inputs.mean, observed)) * observed
            factors = {"root": root, "weights": root @ (np.nan_to_num(block.values).T.ravel())}
        return jax.device_put(Correlated(self.kernel, params, inputs.mean, factors))
