"""From a command's typed parameters to its flags, and from what the user gave back to those parameters."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from functools import wraps
from typing import Annotated, Any

import typer

from dimred_cli.cli.common import Given
from dimred_cli.cli.config import with_config
from dimred_cli.errors import UsageError
from dimred_cli.options.declare import COMMON, GROUPS, Declared, declared, options_of
from dimred_cli.options.grid import Grid
from dimred_cli.options.settings import SETTINGS, Settings
from dimred_cli.wording import flag

Command = Callable[..., None]


def command(
    common: str = "", without: str = "", help: Mapping[str, str] | None = None
) -> Callable[[Command], Command]:
    """
    Give a function the flags that its parameters declare, each by itself or as the fields of a dataclass. A ``Grid``
    stands for the model options, repeated, and a ``Given`` for the names of those used. Other parameters are Typer's.

    The options named in ``common`` open the help, those in ``without`` are left out, and ``help`` rewords any.
    """
    helps = help or {}

    def decorate(function: Command) -> Command:
        parameters = inspect.signature(function).parameters.values()
        ours = {p.name: p for p in parameters if p.annotation is Given or _options(p)}
        options = {
            name: found
            for p in ours.values()
            for name, found in _options(p).items()
            if name not in without.split()
        }
        takes_grid = any(p.annotation is Grid for p in parameters)

        @wraps(function)
        def run(**values: Any) -> None:
            typed = {name: values.pop(f"option_{name}", None) for name in options}
            raw = {name: _merged(name, value, options[name]) for name, value in typed.items() if value}
            models: list[dict[str, Any]] = []
            if "config" in raw:
                raw, models = with_config(raw, options, takes_grid)
            given = _parsed(raw, options)
            grid = Grid(
                {name: given[name] for name in SETTINGS if name in given},
                [_parsed(model, options) for model in models],
            )
            function(**values, **{name: _argument(p, given, grid) for name, p in ours.items()})

        flags = [
            _flag(name, found, COMMON if name in common.split() else found.option.group, helps.get(name))
            for name, found in options.items()
            if not found.option.config_only
        ]
        flags.sort(key=lambda p: GROUPS.index(p.annotation.__metadata__[0].rich_help_panel))
        shown = [*(p for p in parameters if p.name not in ours), *flags]
        run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in shown}
        return run

    return decorate


def _options(parameter: inspect.Parameter) -> dict[str, Declared]:
    if parameter.annotation is Grid:
        return {
            name: found._replace(repeats=found.repeats or found.option.in_grid)
            for name, found in options_of(Settings).items()
        }
    if is_dataclass(parameter.annotation):
        return options_of(parameter.annotation)
    found = declared(parameter.annotation, parameter.default)
    return {parameter.name: found} if found else {}


def _flag(name: str, found: Declared, group: str, help: str | None) -> inspect.Parameter:
    option = found.option
    spelling = f"{flag(name)}/{flag('no_' + name)}" if option.negatable else flag(name)
    typer_option = typer.Option(
        *filter(None, (spelling, option.short)),
        metavar=option.metavar,
        help=(help or option.help) + (f" One of {', '.join(option.choices)}." if option.choices else ""),
        rich_help_panel=group,
        autocompletion=(lambda: list(option.choices)) if option.choices else None,
    )
    # Values are collected in a list, or the parser would keep only the last.
    is_plain_switch = option.metavar is None and not option.negatable
    kind: Any = bool if is_plain_switch else list[found.kind]  # type: ignore[name-defined]
    annotation = Annotated[kind | None, typer_option]
    return inspect.Parameter(
        f"option_{name}", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _merged(name: str, values: list[Any] | bool, found: Declared) -> Any:
    """The value of an option from all its uses. Lists of columns add up, and other values must agree."""
    if found.repeats or isinstance(values, bool):
        return values
    first, *others = distinct = list(dict.fromkeys(values))
    if found.option.metavar == "COLS":
        return ",".join(distinct)
    if others and found.option.negatable:
        raise UsageError(f"{flag(name)} and {flag('no_' + name)} are both given; keep one")
    if others:
        raise UsageError(f"{flag(name)} takes one value, and is given both {first} and {others[0]}")
    return first


def _parsed(raw: Mapping[str, Any], options: Mapping[str, Declared]) -> dict[str, Any]:
    """The values as their fields hold them, each checked against its limits. A repeated option gives a tuple."""

    def one(name: str, value: Any) -> Any:
        option = options[name].option
        value = option.parse(value) if option.parse else value
        option.check(name, value)
        return value

    parsed = dict(raw)
    for name in raw.keys() & options.keys():  # a config's model also has a name, which is no option
        parsed[name] = (
            tuple(one(name, item) for item in raw[name]) if options[name].repeats else one(name, raw[name])
        )
    return parsed


def _argument(parameter: inspect.Parameter, given: dict[str, Any], grid: Grid) -> Any:
    holder = parameter.annotation
    if holder is Given:
        return Given(given)
    if holder is Grid:
        return grid
    if is_dataclass(holder):
        return holder(**{name: given[name] for name in options_of(holder) if name in given})  # type: ignore[operator]
    return given.get(parameter.name, parameter.default.default)
