"""Nested data as JSON, with the cells of its numeric arrays in buffers beside it."""

from dataclasses import fields, is_dataclass
from typing import Any, get_args

import numpy as np

from dimred_cli.numerics.blocks import row_blocks

LARGE = 1 << 16  # cells, from which an array is worth narrowing
NARROW = ("|u1", "|i1", "<u2", "<i2", "<f4", "<i4")


def encode(value: Any, buffers: list[bytes]) -> Any:
    """``value`` as JSON. An object's one key says what it stands for, so no column name can pass for a tag."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {"dict": [[encode(key, buffers), encode(item, buffers)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        items = [encode(item, buffers) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, np.generic):
        return value.item()
    if not hasattr(value, "__array__"):
        return value
    array = np.asarray(value)
    if array.dtype.kind in "OUT":
        return {"text": array.tolist()}
    stored = _narrowest(array)
    buffers.append(array.astype(stored, copy=False).tobytes())
    described = {
        "dtype": array.dtype.name,
        "stored": stored.str,
        "shape": array.shape,
        "buffer": len(buffers) - 1,
    }
    return {"array": described}


def _narrowest(array: np.ndarray) -> np.dtype:
    """The smallest type that holds every value exactly: 784 pixels a row take 784 bytes, not 6272."""
    if array.size >= LARGE:
        blocks = [array[block] for block in row_blocks(len(array), array.size // len(array))]
        for dtype in map(np.dtype, NARROW):
            with np.errstate(invalid="ignore", over="ignore"):
                if dtype.itemsize < array.itemsize and all(_fits(block, dtype) for block in blocks):
                    return dtype
    return array.dtype.newbyteorder("<")


def _fits(block: np.ndarray, dtype: np.dtype) -> bool:
    return np.array_equal(block.astype(dtype), block, equal_nan=dtype.kind == "f")


def decode(value: Any, buffers: list[bytes], key: Any = None) -> Any:
    """The value that ``encode`` was given, with dataclasses as dicts. ``key`` is its key in the dict around it."""
    match value:
        case list():
            return [decode(item, buffers) for item in value]
        case {"dict": pairs}:
            return {decode(name, buffers): decode(item, buffers, name) for name, item in pairs}
        case {"tuple": items}:
            return tuple(decode(items, buffers))
        case {"text": cells}:
            return np.array(cells, dtype=object)
        case {"array": {"dtype": dtype, "stored": stored, "shape": shape, "buffer": index}}:
            if not {np.dtype(dtype).kind, np.dtype(stored).kind} <= set("biuf"):
                raise ValueError("an array does not hold numbers")
            array = np.frombuffer(buffers[index], stored).reshape(shape)
            # A GP model reads few of its training rows at a time, so widening them all would be waste.
            return array if key == "training_values" else array.astype(dtype)
        case dict():
            raise ValueError("an entry is of no known kind")
    return value


def rebuilt(hint: Any, saved: Any) -> Any:
    """The value of type ``hint`` that was saved as this. A dataclass is saved as a dict of its fields."""
    kind = next((one for one in (hint, *get_args(hint)) if is_dataclass(one)), None)
    if kind is None or not isinstance(saved, dict | list | tuple):
        return saved
    if isinstance(saved, list | tuple):
        return tuple(rebuilt(kind, item) for item in saved)
    hints = {field.name: field.type for field in fields(kind)}
    return kind(**{name: rebuilt(hints[name], item) for name, item in saved.items()})  # type: ignore[operator]
