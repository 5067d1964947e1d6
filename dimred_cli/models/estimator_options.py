"""An estimator's parameters as the settings that flags would give."""

import os
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from dimred_cli.errors import UsageError
from dimred_cli.models.settings import Settings

COLUMN_LISTS = ("target", "time", "sequence", "inputs")

# The annotations of Settings, loosened where isinstance cannot take them. The rules check the values.
_TYPES: dict[str, Any] = {
    **{field.name: field.type for field in fields(Settings)},
    **dict.fromkeys(("variance", "time_limit", "discriminative"), float | int | None),
    **dict.fromkeys(("view", "layers"), tuple | None),
    "dims": int | str | None,
}


def as_settings(parameters: Mapping[str, Any]) -> Settings:
    options = {name: _plain(value) for name, value in parameters.items()}
    for name in options.keys() & COLUMN_LISTS:
        options[name] = _joined(options[name])
    match options.get("view"):
        case Mapping() as views:
            options["view"] = tuple(f"{name}={_joined(columns)}" for name, columns in views.items())
        case tuple() as views:
            options["view"] = tuple(map(str, views))
        case str() as view:
            options["view"] = (view,)
    for name, value in options.items():
        if not isinstance(value, _TYPES[name]):
            wanted = getattr(_TYPES[name], "__name__", _TYPES[name])
            raise UsageError(f"{name} must be {wanted}, not {type(value).__name__}")
    return Settings(**options)


def _plain(value: Any) -> Any:
    """Grids hand over NumPy scalars and lists, where settings hold Python's numbers and tuples."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value


def _joined(columns: Any) -> str | None:
    if columns is None or isinstance(columns, str):
        return columns
    names = list(columns) if np.iterable(columns) else [columns]
    if not all(isinstance(name, str) for name in names):
        raise UsageError(
            f"give columns by name, or as text such as '2-13' that counts from 1, not {columns!r}"
        )
    return ",".join(names)
