"""Array types, and the few helpers that keep shapes fixed so that each function compiles once."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from dimred_cli.gp.device import current_device, map_on_devices
from dimred_cli.numerics.nearest import close_rows

Array = Any  # a NumPy or JAX array, a tracer, or None where one is optional
Params = dict[str, Any]  # a tree of arrays, by name

# Below this ratio of noise to signal variance, float32 no longer resolves a conditional variance.
FLOAT32_NOISE = 2e-3

FEW_ROWS, CHUNK_CELLS, GPU_CHUNK_CELLS = 8, 2**21, 2**23
# Rows are padded to a multiple of this, so that tables of about one length share compiled code.
BUCKET = 128


def on_cpu() -> bool:
    return current_device().platform == "cpu"


def batch_size(size: int) -> int:
    """How many items to take at once: ``size`` suits a processor's cache, and a GPU needs many times that."""
    return size if on_cpu() else 32 * size


def chunk_size(rows: int, columns: int, size: int) -> int:
    """
    How many rows to take at once: a few if that is all, and else ``size``, halved until a chunk is small enough. So a
    model compiles each function at most twice.
    """
    size, most_cells = batch_size(size), CHUNK_CELLS if on_cpu() else GPU_CHUNK_CELLS
    while size > FEW_ROWS and size * columns > most_cells:
        size //= 2
    return FEW_ROWS if rows <= FEW_ROWS else size


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An empty array that starts on a multiple of 64 bytes, which XLA on a CPU can share without a copy."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.empty(size + 64, np.uint8)
    return spare[-spare.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def pad(array: np.ndarray, size: int, fill: float | None = None) -> np.ndarray:
    """The array with its first axis lengthened to a multiple of ``size``, by ``fill`` or else the last row."""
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

    def chunk(first: int) -> Any:
        return to_host(function(*(pad(array[first : first + size], size) for array in arrays)))

    pieces = map_on_devices(chunk, range(0, rows, size), [current_device()])
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:rows], *pieces)


def map_close_chunks(function: Callable[..., Any], size: int, places: np.ndarray, *arrays: np.ndarray) -> Any:
    """``map_chunks``, with rows whose ``places`` are close in one chunk, which then reads few training rows."""
    order = np.concatenate(close_rows(places, size))
    found, back = map_chunks(function, size, *(array[order] for array in arrays)), order.argsort()
    return jax.tree.map(lambda leaf: leaf[back], found)


def to_host(tree: Any) -> Any:
    return jax.tree.map(np.asarray, tree)


def summed(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.sum(leaves, 0, dtype=float), *trees)


def shaped_like(tree: Any, flat: np.ndarray) -> Any:
    """The entries of ``flat`` in the shapes of a tree's leaves, in order."""
    leaves, structure = jax.tree.flatten(tree)
    parts = np.split(flat, np.cumsum([np.size(leaf) for leaf in leaves])[:-1])
    return jax.tree.unflatten(structure, map(np.reshape, parts, map(np.shape, leaves), strict=False))
