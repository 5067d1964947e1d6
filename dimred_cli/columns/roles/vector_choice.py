"""Which column of vectors is modeled, if any is."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from dimred_cli.columns.roles.named import Roles
from dimred_cli.errors import DimredError, UsageError
from dimred_cli.tables.lists import NOT_A_LIST, Lists, is_bracketed
from dimred_cli.tables.source import Slab
from dimred_cli.wording import listed, shorten

LEAST_LENGTH = 2
# As NumPy prints a long array
_CUT_SHORT = re.compile(r"\[[-+0-9.e\s]+ \.\.\.\s[-+0-9.e\s]+\]")


def _usual_lengths(head: Slab, candidates: Mapping[str, int], say: Callable[[str], None]) -> dict[str, int]:
    """The columns most of whose first cells are lists of equally many numbers, each with that number."""
    found, columns = {}, []
    with suppress(DimredError):  # a ragged line, which is reported in its turn
        columns = head.texts(candidates.values()) if len(head) else []
    for name, cells in zip(candidates, columns, strict=False):
        if not any(map(is_bracketed, cells)):
            continue
        if any(map(_CUT_SHORT.fullmatch, cells)):
            raise DimredError(
                f"the vectors in column {name!r} were cut short with '...' when they were saved; "
                "save them as lists or as Parquet, or leave them out with --exclude"
            )
        lengths = Lists.of(cells).lengths
        sizes, counts = np.unique(lengths[lengths != 0], return_counts=True)
        if not len(sizes) or 2 * counts[sizes == NOT_A_LIST].sum() >= counts.sum():
            continue
        if 2 * counts.max() <= counts.sum():
            say(f"the lists in {shorten(name)} differ in length, so they are not modeled as vectors")
        elif (length := int(sizes[counts.argmax()])) >= LEAST_LENGTH:
            found[name] = length
    return found


def vector_roles(
    head: Slab, roles: Roles, candidates: Mapping[str, int], is_chosen: bool, say: Callable[[str], None]
) -> Roles | None:
    """
    The ``roles`` with a column of vectors as all that is modeled, if the table's ``head`` shows one among the
    ``candidates``. That is the longest, unless the plain numbers outnumber it or ``--columns`` has chosen.
    """
    if not (lengths := _usual_lengths(head, candidates, say)):
        return None
    name = max(lengths, key=lengths.__getitem__)
    numbers = [one for one in roles.modeled if one not in roles.undecided and one not in lengths]
    if is_chosen and len(roles.modeled) > 1:
        raise UsageError(f"--columns picks the vectors in {name!r} and more; vectors are modeled alone")
    if len(numbers) >= lengths[name]:
        say(f"--columns would model the vectors in {listed(lengths)}, in place of the other columns")
        return None
    if len(rivals := [one for one in lengths if lengths[one] == lengths[name]]) > 1:
        raise DimredError(f"columns {listed(rivals)} each hold vectors; pick one with --columns")
    say(f"modeled the vectors of {lengths[name]:,} numbers in {shorten(name)}")
    if beside := [*numbers, *(one for one in lengths if one != name)]:
        say(f"the numbers beside them are carried: {listed(beside)} (--columns can model those instead)")
    carried = roles.carrying([*roles.modeled, *roles.undecided]).carried
    place = carried.pop(name)
    return replace(roles, modeled={name: place}, carried=carried, undecided={}, vector_length=lengths[name])
