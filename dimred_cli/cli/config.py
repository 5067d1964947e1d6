"""Reading ``--config FILE.toml``."""

import os
import tomllib
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from dimred_cli.errors import DimredError, UsageError
from dimred_cli.options.declare import COMMON, Declared, Option, options_of
from dimred_cli.options.reading import BuiltIn
from dimred_cli.options.settings import SETTINGS
from dimred_cli.wording import flag, suggest

_TEXT = Declared(Option(COMMON, "COLS", "A name, or a list of columns."), (str,), str, False)
_WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def with_config(
    given: dict[str, Any], options: Mapping[str, Declared], takes_models: bool
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The config's values under the ``given`` flags, and its list of models, over which the flags win too."""
    path = Path(given["config"])
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise DimredError(f"cannot read {path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not TOML: {error}") from None

    known = _without(options, ["config"])
    entries = None
    if takes_models:
        entries = table.pop("models", None)
        known["models"] = _TEXT  # only so that a misspelling of it is recognized
    values = _checked(table, known, path)
    if "json" in given or "csv" in given:
        values = _without(values, ("json", "csv"))
    if entries is None:
        return values | given, []
    if not (isinstance(entries, list) and entries and all(isinstance(entry, dict) for entry in entries)):
        raise UsageError(f"{path}: write each model as a [[models]] table")
    of_model = {name: options[name] for name in SETTINGS} | {"name": _TEXT}
    return values | given, [_without(_checked(entry, of_model, path), given) for entry in entries]


def _without[Value](table: Mapping[str, Value], names: Container[str]) -> dict[str, Value]:
    return {name: value for name, value in table.items() if name not in names}


def _checked(table: dict[str, Any], known: Mapping[str, Declared], path: Path) -> dict[str, Any]:
    """A TOML table's values by their options' names, as the flags would give them."""
    values: dict[str, Any] = {}
    names = {flag(name)[2:]: name for name in known}
    for key, value in table.items():
        if (name := names.get(key.replace("_", "-"))) is None:
            raise UsageError(f"{path}: unknown key {key!r}; {suggest(key, names)}")
        found = known[name]
        if found.option.metavar == "DATA" and isinstance(value, dict):
            values[name] = _built_in(key, value, path)
            continue
        if name == "view" and isinstance(value, dict):
            value = [f"{view}={_single(key, columns, _TEXT, path)}" for view, columns in value.items()]
        # `layers = [5, 2]` is one model even where a list would mean a grid.
        one = not isinstance(value, list) or (name == "layers" and all(isinstance(n, int) for n in value))
        if found.repeats:
            value = [_single(key, item, found, path) for item in ([value] if one else value)]
        else:
            value = _single(key, value, found, path)
        if value != [] and (value is not False or found.option.negatable):
            values[name] = value
    return values


def _built_in(key: str, table: dict[str, Any], path: Path) -> BuiltIn:
    if "name" not in table:
        raise UsageError(f'{path}: {key} needs the name of a built-in data set: {{ name = "digits" }}')
    values = _checked(table, options_of(BuiltIn) | {"name": _TEXT}, path)
    for name in values.keys() - {"name"}:
        options_of(BuiltIn)[name].option.check(name, values[name])
    return BuiltIn(**values)


def _single(key: str, value: Any, found: Declared, path: Path) -> Any:
    """One value in its option's type. A path is taken from the config's folder."""
    if isinstance(value, list) and found.option.metavar in ("COLS", "N,N"):
        value = ",".join(map(str, value))
    if type(value) in (int, float) and found.kind in (str, float):
        value = found.kind(value)
    if (kind := _WANTED[found.kind]) != _WANTED.get(type(value)):
        raise UsageError(f"{path}: {key} takes {kind}, not {value!r}")
    is_start_file = key == "init" and value not in found.option.choices and Path(value).suffix
    if is_start_file or (found.option.metavar in ("FILE", "DIR", "MODEL", "DATA") and value != "-"):
        # Path.expanduser would raise where there is no such home folder.
        return str(path.parent / os.path.expanduser(value))  # noqa: PTH111
    return value
