"""``dimred reconstruct``"""

from dataclasses import replace
from typing import Annotated

import typer

from dimred_cli.cli.binding import command
from dimred_cli.cli.common import OUTPUT, STD, ModelPath, Running
from dimred_cli.cli.streams import check_outputs, notes
from dimred_cli.errors import UsageError
from dimred_cli.options.declare import COMMON, option
from dimred_cli.options.reading import ReadOptions
from dimred_cli.options.settings import DEVICE

TablePath = Annotated[
    str | None, typer.Argument(metavar="TABLE", help="Latent rows or data rows; none or - is standard input.")
]
FILL = option(COMMON, None, "Keep observed cells, and fill only the gaps.")
FROM = option(COMMON, "KIND", "What the table holds, if it could be either.", choices=("latent", "data"))


@command(common="output", without="categorical use_last_row source")
def reconstruct(
    model_path: ModelPath,
    path: TablePath = None,
    *,
    output: str | None = OUTPUT,
    std: bool = STD,
    fill: bool = FILL,
    from_: str | None = FROM,
    reading: ReadOptions,
    device: str | None = DEVICE,
    running: Running,
) -> None:
    """
    Turn map points into data, or send data to the map and back.

    \b
    Example:
      dimred embed model.joblib new.csv | dimred reconstruct model.joblib > back.csv
      dimred reconstruct model.joblib gappy.csv --fill --std

    Writes the carried columns, any --target columns as predicted, then the model's columns.
    """
    from dimred_cli.cli.chunks import stream
    from dimred_cli.cli.latent_rows import expected_latent, is_latent
    from dimred_cli.cli.output_columns import Applied, decode_rows, round_trip_rows
    from dimred_cli.cli.sources import data_origin, load_models, opened
    from dimred_cli.models.model import expected_by
    from dimred_cli.tables.write import writes_text

    say = notes(running.quiet)
    (model,) = load_models([model_path], device, running, say)
    origin = data_origin(path, running, reading)
    check_outputs([output], [model_path, origin])
    if model.units:
        say(f"the values are of the {len(model.columns):,} modeled columns, as {model.units}")
    work, expected = round_trip_rows, expected_by([model], reading.label)
    expected = replace(expected, as_written=fill and writes_text(output))
    with opened(origin, reading, say, model) as table:
        if is_latent(table, model, from_, reading):
            if fill:
                raise UsageError("--fill fills the gaps of data rows, and this table holds latent rows")
            work, expected = decode_rows, expected_latent(table, model, expected)
        applied = Applied(model.calibrated if fill else model, std, fill)
        stream(work, applied, table, expected, output, running, say)
