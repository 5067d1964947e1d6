"""Array types, and the few helpers that keep shapes fixed so that each function compiles once."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np
from numpy.typing import DTypeLike

Array = Any  # a NumPy or JAX array, a tracer, or None where one is optional
Params = dict[str, Any]  # a tree of arrays, by name
Function = TypeVar("Function", bound=Callable[..., Any])

# Below this ratio of noise to signal variance, float32 no longer resolves a conditional variance.
FLOAT32_NOISE = 2e-3

# With JAX 0.10's new CPU emitters, a kernel of distances makes a step 1.6 times as slow. JAX 0.11 has no such option.
VECTOR_LOOPS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else None


def jitted(method: Function) -> Function:
    """``jax.jit`` for a method of a tree of arrays, keeping the signature that a type checker sees."""
    return cast(Function, jax.jit(method))


def on_cpu() -> bool:
    device = jax.config.values["jax_default_device"]
    return (jax.default_backend() if device is None else device.platform) == "cpu"


def batch_size(size: int) -> int:
    """How many items to take at once: ``size`` suits a processor's cache, and a GPU needs many times that."""
    return size if on_cpu() else 32 * size


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An empty array that starts on a multiple of 64 bytes, which XLA on a CPU can share without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.empty(size + 64, np.uint8)
    return spare[-spare.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def pad(array: np.ndarray, size: int, fill: float | None = None) -> np.ndarray:
    """Lengthen the first axis to a multiple of ``size``, with ``fill`` or else the last row."""
    widths = [(0, -len(array) % size)] + [(0, 0)] * (array.ndim - 1)
    if not widths[0][1]:
        return array
    return np.pad(array, widths, "edge") if fill is None else np.pad(array, widths, constant_values=fill)


def stack_chunks(array: np.ndarray, size: int, fill: float | None = None) -> np.ndarray:
    """(rows, …) as (chunks, size, …), for ``jax.lax.map``."""
    return pad(array, size, fill).reshape(-1, size, *array.shape[1:])


def map_chunks(function: Callable[..., Any], size: int, *arrays: np.ndarray) -> Any:
    """Apply a row-wise ``function`` to padded chunks of ``size`` rows, and join the tree that it returns."""
    rows = len(arrays[0])
    pieces = [
        function(*(pad(array[first : first + size], size) for array in arrays))
        for first in range(0, rows, size)
    ]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:rows], *pieces)


def to_host(tree: Any) -> Any:
    return jax.tree.map(np.asarray, tree)
