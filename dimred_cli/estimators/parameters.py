"""An estimator's parameters as the settings that flags would give."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from dimred_cli.errors import UsageError
from dimred_cli.options.declare import options_of
from dimred_cli.options.settings import SETTINGS, Settings

# The annotations of Settings, loosened where isinstance cannot take them. The rules check the values.


def as_settings(parameters: Mapping[str, Any]) -> Settings:
    options = {name: _plain(value) for name, value in parameters.items() if name in SETTINGS}
    for name, value in options.items():
        if SETTINGS[name].metavar in ("COL", "COLS"):
            options[name] = column_list(value)
    match options.get("view"):
        case Mapping() as views:
            options["view"] = tuple(f"{name}={column_list(columns)}" for name, columns in views.items())
        case tuple() as views:
            options["view"] = tuple(map(str, views))
        case str() as view:
            options["view"] = (view,)
    declarations = options_of(Settings)
    for name, value in options.items():
        types = declarations[name].types
        if type(value) not in types and not (type(value) is int and float in types):
            wanted = " or ".join(kind.__name__ for kind in types)
            raise UsageError(f"{name} must be {wanted}, not {type(value).__name__}")
    return Settings(**options)


def _plain(value: Any) -> Any:
    """The value in Python's plain types: searches hand over NumPy scalars and lists."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str):
        return str(value)
    if isinstance(value, np.generic):
        return value.item()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value


def column_list(columns: Any) -> str | None:
    if columns is None or isinstance(columns, str):
        return columns
    names = list(columns) if np.iterable(columns) else [columns]
    if not all(isinstance(name, str) for name in names):
        raise UsageError(
            f"give columns by name, or as text such as '2-13' that counts from 1, not {columns!r}"
        )
    return ",".join(names)
