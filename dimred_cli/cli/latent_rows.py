"""Telling a table of map points from a table of data, for ``reconstruct``."""

import re

from dimred_cli.columns.roles.named import Expected, respelled
from dimred_cli.columns.roles.table import Table
from dimred_cli.errors import DimredError, UsageError
from dimred_cli.mappers.base import latent_names
from dimred_cli.models.model import Model
from dimred_cli.options.reading import ReadOptions
from dimred_cli.tables.column_lists import resolve_columns
from dimred_cli.tables.source import CARRIED_NAMES


def _spelled_header(table: Table, model: Model) -> set[str]:
    """The table's names, in the model's letter case."""
    known = {*model.record.header, *model.columns, *latent_names(model.dims)}
    return set(respelled(table.header, known).values())


def expected_latent(table: Table, model: Model, expected: Expected) -> Expected:
    """What a table of map points must have, in place of what was ``expected`` of data."""
    names = latent_names(model.dims)
    named = set(names) <= _spelled_header(table, model)
    return Expected(names, named, expected.label, expected.carried, expected.side, targets=expected.targets)


def is_latent(table: Table, model: Model, asked: str | None, reading: ReadOptions) -> bool:
    """Whether the table holds map points: as ``asked`` by ``--from``, else by the header, else by the width."""
    record, names = model.record, latent_names(model.dims)
    if asked == "data":
        return False
    header = _spelled_header(table, model) if table.named else set()
    merely_carried = record.carried.keys() - set(names)
    coordinates = {name for name in header if re.fullmatch(r"z\d+", name)} - merely_carried
    columns = model.table_columns
    present = header & set(columns)
    if coordinates and coordinates != set(names) and (asked or not present):
        raise DimredError(
            f"expected {len(names)} latent columns ({', '.join(names)}) "
            f"and found {len(coordinates)} ({', '.join(sorted(coordinates))})"
        )
    if asked:
        return True
    if names and coordinates == set(names):  # `embed` carries the categories along
        latent, data = True, present == set(columns) != set(record.categories)
    elif present:
        return False
    elif not names:
        return table.named and record.named  # a regression needs its inputs alone
    else:
        width = _width(table, model, reading)
        latent = width == len(names)
        data = width == len(columns) and not (table.named and record.named)
        if not latent and width < len(columns):
            raise DimredError(
                f"expected {len(names)} latent columns or the model's {len(columns)} data columns, "
                f"and found {width}"
            )
    if latent and data:
        raise UsageError(
            "this table could hold latent rows or data rows; say which with --from latent or --from data"
        )
    return latent


def _width(table: Table, model: Model, reading: ReadOptions) -> int:
    """How many columns are neither carried nor left out."""
    specs = [*reading.keep, reading.label, reading.exclude]
    aside = {name for spec in specs if spec for name in resolve_columns(spec, table.header)}
    if reading.columns:
        return len(resolve_columns(reading.columns, table.header))
    if table.named:
        aside |= model.record.carried.keys()
    return sum(name not in aside and name.lower() not in CARRIED_NAMES for name in table.header)
