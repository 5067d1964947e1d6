"""COLS: a comma-separated list of names, 1-based positions, ranges and globs."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from dimred_cli.errors import DimredError, UsageError
from dimred_cli.wording import suggest


def resolve_columns(spec: str, header: Sequence[str]) -> list[str]:
    """The names that ``spec`` picks, in its order. A real name wins over any other reading."""
    names = set(header)
    parts = spec.split(",")
    picked: list[str] = []
    while parts:
        # A name may hold commas itself, so the longest run of parts that spells one is taken first.
        runs = (n for n in range(min(len(parts), 8), 1, -1) if ",".join(parts[:n]).strip() in names)
        count = next(runs, 1)
        item, parts = ",".join(parts[:count]).strip(), parts[count:]
        if item:
            picked += [item] if item in names else _expand(item, header)
    if not picked:
        raise UsageError(f"the column list {spec!r} is empty")
    return list(dict.fromkeys(picked))


def _expand(item: str, header: Sequence[str]) -> Sequence[str]:
    if span := re.fullmatch(r"([0-9]{1,9})(-([0-9]{0,9}))?", item):
        first = int(span[1])
        last = int(span[3] or len(header)) if span[2] else first
        if not 1 <= first <= last <= len(header):
            raise DimredError(f"no column {item}: positions run upward from 1 to {len(header)}")
        return header[first - 1 : last]
    if matches := [name for name in header if fnmatchcase(name, item)]:
        return matches
    raise DimredError(f"no column {item!r}; {suggest(item, header)}")
