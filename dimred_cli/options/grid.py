"""From repeated options and a config's list of models to the candidates that ``compare`` fits."""

import re
from collections import Counter
from dataclasses import asdict, dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from dimred_cli.errors import UsageError
from dimred_cli.options.declare import FITTING, MODEL, START, STRUCTURE
from dimred_cli.options.rules import applicable, check, check_start
from dimred_cli.options.settings import SETTINGS, Settings
from dimred_cli.wording import flag

MOST_CANDIDATES = 1000


@dataclass(frozen=True)
class Grid:
    """The model options given to ``compare``, with a list of values for each axis, and a config's ``models``."""

    shared: dict[str, Any]
    models: list[dict[str, Any]] = field(default_factory=list)


def _picks_a_model(name: str) -> bool:
    option = SETTINGS[name]
    return option.group in (MODEL, START, FITTING, STRUCTURE) and option.on_resume != "forgotten"


def candidates(grid: Grid) -> dict[str, Settings]:
    """The models to fit, by name. Each has only the options that its method takes, and no two are alike."""
    shared = grid.shared
    entries = grid.models or [{} if any(map(_picks_a_model, shared)) else {"method": ["pca", "gplvm"]}]
    groups = [(entry, _expand(shared | entry)) for entry in entries]
    for entry, group in groups:
        _refuse_unused([name for name in entry if name != "name"], group)
    for name in shared:
        inheriting = [settings for entry, group in groups if name not in entry for settings in group]
        _refuse_unused([name], inheriting)

    titles: dict[Settings, str | None] = {}
    for entry, group in groups:
        for settings in group:
            titles.setdefault(applicable(settings), entry.get("name"))
    return dict(zip(_distinct(_names(titles), " #"), titles, strict=True))


def _expand(entry: dict[str, Any]) -> list[Settings]:
    """The settings for every combination of the entry's repeated options."""
    options = {name: entry[name] for name in SETTINGS if name in entry}
    axes = {name: values for name, values in options.items() if SETTINGS[name].in_grid}
    grid = []
    for values in product(*axes.values()):
        grid.append(Settings(**options | dict(zip(axes, values, strict=True))))
        if len(grid) > MOST_CANDIDATES:
            raise UsageError(f"the repeated options make more than {MOST_CANDIDATES} models")
    return grid


def _refuse_unused(names: list[str], group: list[Settings]) -> None:
    """
    Refuse a value of these options that no valid candidate uses. So a misspelling stops the comparison at once,
    whereas an impossible combination fails only its own candidate.
    """
    for name in names:
        for value in dict.fromkeys(getattr(settings, name) for settings in group):
            having = [settings for settings in group if getattr(settings, name) == value]
            using = [s for s in map(applicable, having) if getattr(s, name) is not None]
            refusals = []
            for settings in using or having:
                try:
                    check(settings)
                    check_start(settings)
                except UsageError as refusal:
                    refusals.append(refusal)
            if len(refusals) == len(using or having):
                raise refusals[0]
            if not using:
                raise UsageError(f"{flag(name)} applies to none of the models being compared")


def _names(titles: dict[Settings, str | None]) -> list[str]:
    """A model's title, or else its method and whatever sets it apart from others of that method."""
    names = []
    for settings, title in titles.items():
        peers = [s for s, t in titles.items() if t == title and (title or s.method == settings.method)]
        words = [
            _word(name, value)
            for name, value in asdict(settings).items()
            if value is not None and _varies(name, peers)
        ]
        names.append(" ".join([title or settings.method, *words]))
    return names


def _varies(name: str, peers: list[Settings]) -> bool:
    values = {getattr(peer, name) for peer in peers}
    # Some come and go with another option, which the name already has.
    return len(values - {None} if SETTINGS[name].needs else values) > 1


def _word(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return name if value else f"no-{name}"
    text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
    if name == "init":
        text = Path(text).name
    return text if SETTINGS[name].named_by_value else f"{flag(name)[2:]}={text}"


def file_names(names: list[str]) -> list[str]:
    """Names that any file system takes, and tells apart even where it ignores case."""
    spelled = (name.replace("*", " x ").replace("+", " plus ") for name in names)
    stems = [re.sub(r"[^\w.]+", "-", name).strip("-.").lower()[:80] or "model" for name in spelled]
    return [f"{stem}.joblib" for stem in _distinct(stems, "~")]


def _distinct(names: list[str], joint: str) -> list[str]:
    """The names, with ``joint`` and a number after each repeat."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name}{joint}{seen[name]}")
    return distinct
