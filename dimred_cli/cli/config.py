"""Reading ``--config FILE.toml``."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from dimred_cli.cli.flags import FLAGS, Flag
from dimred_cli.cli.options import SETTINGS, Given
from dimred_cli.errors import DimredError, UsageError, suggest

_NAME = Flag(str, "TEXT", "What to call a model or a built-in data set.")
_WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class BuiltIn:
    """A data set of ``dimred data``, which a config can name in place of a file."""

    name: str
    split: str | None = None
    sample: int | None = None
    seed: int = 0


def with_config(given: Given, flags: Mapping[str, Flag]) -> dict[str, Any]:
    """The config's values under the given flags, which also win over each entry of ``models``."""
    path = Path(given["config"])
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise DimredError(f"cannot read {path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not TOML: {error}") from None

    known = {name: flag for name, flag in flags.items() if name != "config"} | {"data": FLAGS["test"]}
    entries = None
    if "rank_by" in flags:  # only compare takes a list of models
        entries = table.pop("models", None)
        known["models"] = _NAME  # only so that a misspelling of it is recognized
    values = _checked(table, known, path)
    if entries is not None:
        if not (isinstance(entries, list) and entries and all(isinstance(entry, dict) for entry in entries)):
            raise UsageError(f"{path}: write each model as a [[models]] table")
        of_model = {name: flags[name] for name in SETTINGS} | {"name": _NAME}
        values["models"] = [
            {name: value for name, value in _checked(entry, of_model, path).items() if name not in given}
            for entry in entries
        ]
    if "json" in given or "csv" in given:
        values = {name: value for name, value in values.items() if name not in ("json", "csv")}
    return values | dict(given)


def _checked(table: dict[str, Any], known: Mapping[str, Flag], path: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in known:
            choices = (name.replace("_", "-") for name in known)
            raise UsageError(f"{path}: unknown key {key!r}; {suggest(key, choices)}")
        flag = known[name]
        if flag.metavar == "DATA" and isinstance(value, dict):
            values[name] = _built_in(key, value, path)
            continue
        if name == "view" and isinstance(value, dict):
            value = [
                f"{view}={_single(key, columns, FLAGS['columns'], path)}" for view, columns in value.items()
            ]
        # `layers = [5, 2]` is one model even where a list would mean a grid.
        one = not isinstance(value, list) or (name == "layers" and all(isinstance(n, int) for n in value))
        if flag.many:
            value = [_single(key, item, flag, path) for item in ([value] if one else value)]
        else:
            value = _single(key, value, flag, path)
        if value != [] and (value is not False or flag.either):
            values[name] = value
    return values


def _built_in(key: str, table: dict[str, Any], path: Path) -> BuiltIn:
    if "name" not in table:
        raise UsageError(f'{path}: {key} needs the name of a built-in data set: {{ name = "digits" }}')
    known = {field.name: FLAGS.get(field.name, _NAME) for field in fields(BuiltIn)}
    return BuiltIn(**_checked(table, known, path))


def _single(key: str, value: Any, flag: Flag, path: Path) -> Any:
    if isinstance(value, list) and flag.metavar in ("COLS", "N,N"):
        value = ",".join(map(str, value))
    if type(value) in (int, float) and flag.kind in (str, float):
        value = flag.kind(value)
    if (kind := _WANTED[flag.kind]) != _WANTED.get(type(value)):
        raise UsageError(f"{path}: {key} takes {kind}, not {value!r}")
    if flag.least is not None and value < flag.least:
        raise UsageError(f"{path}: {key} must be at least {flag.least}, not {value}")
    is_start_file = key == "init" and value not in flag.choices and Path(value).suffix
    if is_start_file or (flag.is_path and value != "-"):
        # Path.expanduser would raise where there is no such home folder.
        return str(path.parent / os.path.expanduser(value))  # noqa: PTH111
    return value
