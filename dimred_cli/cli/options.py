"""Giving a command its share of the declared flags, and turning what was given into settings."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields, replace
from functools import wraps
from typing import Annotated, Any

import typer

from dimred_cli.cli.flags import FLAGS, Flag
from dimred_cli.errors import UsageError, suggest
from dimred_cli.models.rules import flag as dashed
from dimred_cli.models.settings import Settings

Command = Callable[..., None]
Given = Mapping[str, Any]

ModelPath = Annotated[str, typer.Argument(metavar="MODEL", help="A file that fit wrote.")]
DataPath = Annotated[str | None, typer.Argument(metavar="DATA", help="A table; none or - is standard input.")]

SETTINGS = tuple(field.name for field in fields(Settings))


def takes(
    groups: Mapping[str, str], repeated: Collection[str] = (), help: Mapping[str, str] | None = None
) -> Callable[[Command], Command]:
    """
    Add flags to a command whose signature ends in ``**given``.

    ``groups`` maps each heading of the help to the names of its flags. ``given`` receives only those
    that the user gave, on the command line or in ``--config``. ``help`` rewords flags for this command.
    """
    flags, added = {}, []
    for heading, names in groups.items():
        for name in names.split():
            flag = FLAGS[name]
            flags[name] = replace(
                flag, many=flag.many or name in repeated, help=(help or {}).get(name, flag.help)
            )
            added.append(_parameter(name, flags[name], heading))

    def decorate(command: Command) -> Command:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind is not p.VAR_KEYWORD]

        @wraps(command)
        def run(**values: Any) -> None:
            passed = {name: values.pop(f"{name}_") for name in flags}
            given = {name: value for name, value in passed.items() if value not in (None, [])}
            if "config" in given:
                from dimred_cli.cli.config import with_config

                given = with_config(given, flags)
            command(**values, **given)

        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in [*own, *added]}
        return run

    return decorate


def _parameter(name: str, flag: Flag, heading: str) -> inspect.Parameter:
    long = f"{dashed(name)}/{dashed('no_' + name)}" if flag.either else dashed(name)
    option = typer.Option(
        *filter(None, (long, flag.short)),
        metavar=flag.metavar,
        help=flag.help,
        min=flag.least,
        rich_help_panel=heading,
        autocompletion=(lambda: list(flag.choices)) if flag.choices else None,
    )
    kind: Any = list[flag.kind] if flag.many else flag.kind  # type: ignore[name-defined]
    # The underscore keeps `from` clear of the keyword.
    return inspect.Parameter(
        f"{name}_", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


def settings_from(given: Given, base: Settings | None = None) -> Settings:
    """``base`` with the given model options laid over it."""
    values = {name: given[name] for name in SETTINGS if name in given}
    if values.get("dims", "auto") != "auto":
        values["dims"] = _whole(values["dims"], "--dims takes a whole number or auto")
    if "layers" in values:
        wanted = "--layers takes whole numbers, such as 5,2"
        values["layers"] = tuple(_whole(part, wanted) for part in values["layers"].split(","))
    if "view" in values:
        values["view"] = tuple(values["view"])
    return replace(base or Settings(), **values)


def _whole(text: str, wanted: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise UsageError(f"{wanted}, not {text!r}") from None


def check_choice(given: Given, name: str) -> None:
    """For a flag that is no setting of a model, whose rules check their own."""
    choices = FLAGS[name].choices
    if name in given and given[name] not in choices:
        raise UsageError(f"unknown {dashed(name)} {given[name]!r}; {suggest(given[name], choices)}")


def refuse(given: Given, names: Collection[str], reason: str) -> None:
    """Refuse the first of ``names`` that was given: ``reason`` follows its flag in the message."""
    for name in names:
        if name in given:
            raise UsageError(f"{dashed(name)} {reason}")
