"""The model file: plain data, written with joblib, and read so that it can never run code."""

import io
import json
import os
import pickle
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar, NoReturn

from dimred_cli.errors import DimredError
from dimred_cli.files import atomic_write
from dimred_cli.mappers.base import Mapper, Record
from dimred_cli.memory import require_room_to_load
from dimred_cli.models.migrations import FORMAT, migrated
from dimred_cli.models.model import Model
from dimred_cli.options.declare import LINEAR_METHODS, METHODS
from dimred_cli.serialization import decode, encode, rebuilt

MAGIC = "dimred model"
PARTS = {field.name: field.type for field in fields(Model) if field.name != "mapper"}


def starts_like_model(head: bytes) -> bool:
    """Whether a file's first 64 bytes are those of a model."""
    return head.startswith(pickle.PROTO) and MAGIC.encode() in head


def save_model(model: Model, path: str | os.PathLike[str], replace: bool = True) -> None:
    import joblib

    parts = {"record": model.record, "state": model.mapper.state()}
    parts |= {name: getattr(model, name) for name in PARTS}
    buffers: list[bytes] = []
    content = json.dumps(encode(parts, buffers))
    envelope = {"magic": MAGIC, "format": FORMAT, "content": content, "buffers": buffers}
    with atomic_write(Path(path), replace) as stream:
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
        content = decode(json.loads(envelope["content"]), envelope["buffers"])
        content = migrated(content, version)
        record = rebuilt(Record, content["record"])
        lengths = map(len, record.carried.values())
        if record.positions.ndim != 2 or any(length != len(record.positions) for length in lengths):
            raise ValueError("its training rows do not match their positions")
        mapper = _mapper_class(record.settings.method).from_state(record, content["state"])
        return Model(mapper, **{name: rebuilt(kind, content[name]) for name, kind in PARTS.items()})
    except DimredError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise DimredError(f"{path} is not a valid dimred model: {reason}") from error


def _mapper_class(method: str) -> type[Mapper]:
    if method in LINEAR_METHODS:
        from dimred_cli.mappers.linear.mapper import LinearMapper

        return LinearMapper
    if method not in METHODS:
        raise ValueError(f"its method {method!r} is unknown")
    require_room_to_load("JAX")
    from dimred_cli.mappers.gplvm.mapper import GPMapper

    return GPMapper


class _PlainUnpickler(pickle._Unpickler):
    """
    A pickle can only call what it has looked up by name, and here every look-up fails. This is the Python
    unpickler, which joblib also extends: in the C one, a flipped bit can size the memo at many gigabytes.
    """

    # This instruction, which no model has, allocates whatever length the file claims before it reads anything.
    dispatch: ClassVar = {
        code: load for code, load in pickle._Unpickler.dispatch.items() if code != pickle.BYTEARRAY8[0]
    }

    def find_class(self, module: str, name: str) -> NoReturn:
        raise DimredError("it holds Python objects, which could run code, so it was not opened")


def _read(path: Path) -> dict[str, Any]:
    head, envelope = b"", None
    try:
        with path.open("rb") as stream:
            head = stream.read(64)
            if head.startswith(pickle.PROTO):
                # From memory, since a file allocates the length that it is asked for, however short it is.
                # Of a foreign pickle, the start is enough to say why it is refused.
                content = head + stream.read(-1 if starts_like_model(head) else 2**16)
                envelope = _PlainUnpickler(io.BytesIO(content)).load()
    except OSError as error:
        raise DimredError(f"cannot read the model {path}: {error.strerror}") from error
    except DimredError as error:
        raise DimredError(f"{path} is not a dimred model: {error}") from error
    except MemoryError:
        raise
    except Exception as error:  # pickle documents no limit to what bad bytes can raise
        if starts_like_model(head):
            raise DimredError(f"{path} is truncated or damaged") from error
    if not isinstance(envelope, dict) or envelope.get("magic") != MAGIC:
        raise DimredError(f"{path} is not a dimred model; `dimred fit` makes one")
    return envelope


def _checksum(content: str, buffers: list[bytes]) -> int:
    checksum = zlib.crc32(content.encode())
    for buffer in buffers:
        checksum = zlib.crc32(buffer, checksum)
    return checksum
