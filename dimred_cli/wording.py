"""Pieces of one-line messages."""

from collections.abc import Iterable
from difflib import get_close_matches


def count_of(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(things: Iterable[object], most: int = 8) -> str:
    """The first few of ``things`` with commas between them, and how many there are in all."""
    items = list(things)
    shown = ", ".join(shorten(str(item)) for item in items[:most])
    return shown + (f", … ({len(items)} in all)" if len(items) > most else "")


def shorten(text: str, most: int = 40) -> str:
    """Users' text, fit for a one-line message."""
    text = "".join(char if char.isprintable() else " " for char in text[: most + 1])
    return text if len(text) <= most else f"{text[: most - 1]}…"


def flag(name: str) -> str:
    """An option's name as it is typed: ``max_iters`` gives ``--max-iters``."""
    return "--" + name.strip("_").replace("_", "-")


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown ``word``: the nearest choice, then the real ones."""
    names = list(choices)
    nearest = get_close_matches(word, names, n=1)
    return (f"did you mean {nearest[0]!r}? Choices: " if nearest else "choices: ") + listed(names, 12)
