"""Failures that the user can mend. Each message is one line that names the cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class DimredError(ValueError):
    """The data, a file or the job cannot be handled (exit status 1)."""


class UsageError(DimredError):
    """The options are wrong or contradict each other (exit status 2)."""


def suggest(word: str, choices: Iterable[str], most: int = 12) -> str:
    """The end of a message about an unknown ``word``: the nearest choice, then the real ones."""
    names = list(choices)
    listed = ", ".join(names[:most]) + (f", … ({len(names)} in all)" if len(names) > most else "")
    nearest = get_close_matches(word, names, n=1)
    return f"did you mean {nearest[0]!r}? Choices: {listed}" if nearest else f"choices: {listed}"
