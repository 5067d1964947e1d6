"""The model file: plain data, written with joblib, and read so that it can never run code."""

import json
import os
import pickle
import zlib
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from dimred_cli.errors import DimredError
from dimred_cli.files import atomic_write
from dimred_cli.models.base import Model, Record
from dimred_cli.models.scaling import row_blocks
from dimred_cli.models.settings import CHOICES, LINEAR_METHODS, Settings
from dimred_cli.tables.notation import Notation

FORMAT = 1
MAGIC = "dimred model"
LARGE = 1 << 16  # cells, from which an array is worth narrowing
NARROW = ("|u1", "|i1", "<u2", "<i2", "<f4", "<i4")


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    import joblib

    record = {field.name: getattr(model.record, field.name) for field in fields(Record)}
    record["settings"] = vars(model.record.settings)
    record["notation"] = asdict(model.record.notation)
    buffers: list[bytes] = []
    content = json.dumps(_encode({"record": record, "state": model.state()}, buffers))
    envelope = {"magic": MAGIC, "format": FORMAT, "content": content, "buffers": buffers}
    with atomic_write(Path(path)) as stream:
        joblib.dump({**envelope, "checksum": _checksum(content, buffers)}, stream, protocol=4)


def load_model(path: str | os.PathLike[str]) -> Model:
    envelope = _read(Path(path))
    try:
        version = envelope["format"]
        if version > FORMAT:
            raise DimredError(
                f"{path} is from a newer dimred (format {version}; this one reads {FORMAT}); upgrade dimred"
            )
        if envelope["checksum"] != _checksum(envelope["content"], envelope["buffers"]):
            raise DimredError(f"{path} is damaged: its checksum does not match")
        content = _decode(json.loads(envelope["content"]), envelope["buffers"])
        plain = content["record"]
        record = Record(
            **plain | {"settings": Settings(**plain["settings"]), "notation": Notation(**plain["notation"])}
        )
        if record.positions.ndim != 2 or any(
            len(c) != len(record.positions) for c in record.carried.values()
        ):
            raise ValueError("its training rows do not match their positions")
        return _model_class(record.settings.method).from_state(record, content["state"])
    except DimredError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise DimredError(f"{path} is not a valid dimred model: {reason}") from error


def _model_class(method: str) -> type[Model]:
    if method in LINEAR_METHODS:
        from dimred_cli.models.linear_model import LinearModel

        return LinearModel
    if method not in CHOICES["method"]:
        raise ValueError(f"its method {method!r} is unknown")
    from dimred_cli.models.gp_model import GPModel

    return GPModel


class _PlainUnpickler(pickle.Unpickler):
    """A pickle can only call what it has looked up by name, and here every look-up fails."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise DimredError("it holds Python objects, which could run code, so it was not opened")


def _read(path: Path) -> dict[str, Any]:
    ours = False
    try:
        with path.open("rb") as stream:
            head = stream.peek(64)[:64]
            ours = MAGIC.encode() in head
            envelope = _PlainUnpickler(stream).load() if head.startswith(pickle.PROTO) else None
    except OSError as error:
        raise DimredError(f"cannot read the model {path}: {error.strerror}") from error
    except Exception as error:  # pickle documents no limit to what bad bytes can raise
        if isinstance(error, DimredError):
            raise DimredError(f"{path} is not a dimred model: {error}") from error
        if ours:
            raise DimredError(f"{path} is truncated or damaged") from error
        envelope = None
    if not isinstance(envelope, dict) or envelope.get("magic") != MAGIC:
        raise DimredError(f"{path} is not a dimred model; `dimred fit` makes one")
    return envelope


def _checksum(content: str, buffers: list[bytes]) -> int:
    checksum = zlib.crc32(content.encode())
    for buffer in buffers:
        checksum = zlib.crc32(buffer, checksum)
    return checksum


def _encode(value: Any, buffers: list[bytes]) -> Any:
    """As JSON. An object's one key says what it stands for, so no column name can pass for a tag."""
    if isinstance(value, dict):
        return {"dict": [[_encode(key, buffers), _encode(item, buffers)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        items = [_encode(item, buffers) for item in value]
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


def _decode(value: Any, buffers: list[bytes], key: Any = None) -> Any:
    match value:
        case list():
            return [_decode(item, buffers) for item in value]
        case {"dict": pairs}:
            return {_decode(name, buffers): _decode(item, buffers, name) for name, item in pairs}
        case {"tuple": items}:
            return tuple(_decode(items, buffers))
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
