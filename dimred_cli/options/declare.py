"""How an option is declared: by ``option(…)``, as the default of a dataclass's field or a command's parameter."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from types import UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

from dimred_cli.errors import UsageError
from dimred_cli.wording import flag, suggest

# The headings of the help, in its order.
GROUPS = COMMON, COMPARISON, MODEL, START, FITTING, STRUCTURE, DATA, RUNNING = (
    *("Common options", "Comparison", "Model", "Start", "Fitting", "Structure", "Data", "Output and running"),
)

LINEAR_METHODS = ("pca", "ppca", "dual-ppca")
BAYESIAN_METHODS = ("bgplvm", "deep")
GP_METHODS = ("gplvm", *BAYESIAN_METHODS)
METHODS = (*LINEAR_METHODS, *GP_METHODS)


@dataclass(frozen=True)
class Option:
    """``metavar`` stands for the value in the help, and a switch has none. ``None`` is an option not given."""

    group: str
    metavar: str | None
    help: str
    short: str | None = None
    negatable: bool = False  # a switch that also has a --no- form
    config_only: bool = False
    parse: Callable[[str], Any] | None = None  # from text, for a value that is not plain text or a number

    choices: tuple[str, ...] = ()
    least: float | None = None
    most: float | None = None
    positive: bool = False

    # Which models take the option, and how `compare` and `--resume` treat it.
    methods: tuple[str, ...] = GP_METHODS
    needs: tuple[str, tuple] | None = None  # it applies only while this other option has one of these values
    unless: tuple[str, tuple] | None = None  # and not while this one does
    in_grid: bool = False  # `compare` takes several values
    named_by_value: bool = False  # a candidate is then called "rbf", not "kernel=rbf"
    shapes_start: bool = False  # fits that differ in it cannot share a start
    on_resume: Literal["fixed", "may change", "forgotten"] = "fixed"

    def check(self, name: str, value: Any) -> None:
        """Refuse a value that is not among the choices or is past a limit."""
        if self.choices and value not in self.choices and self.metavar != "START":  # which may be a file
            raise UsageError(f"unknown {flag(name)} {value!r}; {suggest(str(value), self.choices)}")
        if not isinstance(value, int | float):
            return
        if self.positive and not 0 < value < math.inf:
            raise UsageError(f"{flag(name)} must be a positive number, not {value}")
        if self.least is not None and value < self.least:
            raise UsageError(f"{flag(name)} must be at least {self.least}, not {value}")
        if self.most is not None and value > self.most:
            raise UsageError(f"{flag(name)} {value} is past the limit of {self.most}")


class Declared(NamedTuple):
    """An option with its Python ``types``. A command line gives it as ``kind``, several times if ``repeats``."""

    option: Option
    types: tuple[type, ...]
    kind: type
    repeats: bool


def option(*described: Any, default: Any = None, **more: Any) -> Any:
    """A field that holds an ``Option``, whose arguments these are. A switch is off unless it is negatable."""
    declaration = Option(*described, **more)
    is_switch = declaration.metavar is None and not declaration.negatable
    return field(default=False if is_switch else default, metadata={"option": declaration})


def declared(hint: Any, default: Any) -> Declared | None:
    """The option that a field or parameter with this type and default declares, if any."""
    if not (found := getattr(default, "metadata", {}).get("option")):
        return None
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    types = tuple(str if get_origin(one) is Literal else get_origin(one) or one for one in members)
    repeats = tuple in types and not found.parse
    return Declared(found, types, str if found.parse or repeats else types[0], repeats)


def options_of(holder: Any) -> dict[str, Declared]:
    """The options among a dataclass's fields, by name."""
    return {one.name: found for one in fields(holder) if (found := declared(one.type, one))}
