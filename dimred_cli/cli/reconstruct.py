"""``dimred reconstruct``"""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dimred_cli.cli.flags import NEW_ROWS, RUNNING
from dimred_cli.cli.options import Given, ModelPath, check_choice, refuse, takes
from dimred_cli.cli.streams import check_outputs, notes
from dimred_cli.errors import DimredError, UsageError

if TYPE_CHECKING:
    from dimred_cli.models.base import Model
    from dimred_cli.tables.read import Table

TablePath = Annotated[
    str | None,
    typer.Argument(metavar="TABLE", help="Latent rows or data rows; none or - is standard input."),
]


@takes({"Common options": "output std fill from", "Data": NEW_ROWS, "Running": RUNNING})
def reconstruct(model_path: ModelPath, table: TablePath = None, **given: Any) -> None:
    """
    Turn map points into data, or send data to the map and back.

    \b
    Example:
      dimred embed model.joblib new.csv | dimred reconstruct model.joblib > back.csv
      dimred reconstruct model.joblib gappy.csv --fill --std

    Writes the carried columns, any --target columns as predicted, then the model's columns.
    """
    from dimred_cli.cli.chunks import stream
    from dimred_cli.cli.sources import data_source, expected_by, opened
    from dimred_cli.evaluation.apply import decode_rows, round_trip_rows
    from dimred_cli.models.base import latent_names
    from dimred_cli.models.file import load_model

    check_choice(given, "from")
    say, model = notes(given), load_model(model_path)
    source = data_source(table, given)
    check_outputs([given.get("output")], [model_path, source])
    expected = expected_by([model], given)
    names = latent_names(model.dims)
    with opened(source, given, say) as rows:
        if not _is_latent(rows, model, names, given):
            stream(round_trip_rows, model, rows, expected, given, say)
            return
        refuse(given, ["fill"], "fills the gaps of data rows, and this table holds latent rows")
        latent = replace(
            expected,
            columns=names,
            named=set(names) <= _spelled_header(rows, model),
            optional=(),
            header=(),
            na=(),
        )
        stream(decode_rows, model, rows, latent, given, say)


def _spelled_header(table: "Table", model: "Model") -> set[str]:
    """The table's names, in the model's letter case."""
    from dimred_cli.models.base import latent_names
    from dimred_cli.tables.roles import respelled

    known = {*model.record.header, *model.record.columns, *latent_names(model.dims)}
    return set(respelled(table.header, known).values())


def _is_latent(table: "Table", model: "Model", names: tuple[str, ...], given: Given) -> bool:
    """By ``--from``, else by the header, else by the width."""
    record, asked = model.record, given.get("from")
    if asked == "data":
        return False
    header = _spelled_header(table, model) if table.named else set()
    merely_carried = record.carried.keys() - set(names)
    coordinates = {name for name in header if re.fullmatch(r"z\d+", name)} - merely_carried
    present = header & set(record.columns)
    if coordinates and coordinates != set(names) and (asked or not present):
        raise DimredError(
            f"expected {len(names)} latent columns ({', '.join(names)}) "
            f"and found {len(coordinates)} ({', '.join(sorted(coordinates))})"
        )
    if asked:
        return True
    if names and coordinates == set(names):
        latent, data = True, present == set(record.columns)
    elif present:
        return False
    elif not names:
        return table.named and record.named  # a regression needs its inputs alone
    else:
        width = _width(table, model, given)
        latent = width == len(names)
        data = width == len(record.columns) and not (table.named and record.named)
        if not latent and width < len(record.columns):
            raise DimredError(
                f"expected {len(names)} latent columns or the model's {len(record.columns)} data columns, "
                f"and found {width}"
            )
    if latent and data:
        raise UsageError(
            "this table could hold latent rows or data rows; say which with --from latent or --from data"
        )
    return latent


def _width(table: "Table", model: "Model", given: Given) -> int:
    """How many columns are neither carried nor left out."""
    from dimred_cli.tables.columns import resolve_columns
    from dimred_cli.tables.roles import CARRIED_NAMES

    specs = [*given.get("keep", ()), given.get("label"), given.get("exclude")]
    aside = {name for spec in specs if spec for name in resolve_columns(spec, table.header)}
    if "columns" in given:
        return len(resolve_columns(given["columns"], table.header))
    if table.named:
        aside |= model.record.carried.keys()
    return sum(name not in aside and name.lower() not in CARRIED_NAMES for name in table.header)
