"""``dimred plot``"""

import os
import select
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from dimred_cli.cli.binding import command
from dimred_cli.cli.common import OUTPUT, Given, Running
from dimred_cli.cli.outputs import PICTURE
from dimred_cli.cli.streams import Say, check_outputs, notes
from dimred_cli.errors import UsageError
from dimred_cli.options.declare import options_of
from dimred_cli.options.reading import ReadOptions
from dimred_cli.options.settings import DEVICE
from dimred_cli.report.plots.request import KINDS, KINDS_WITH_DATA, MOST_MODELS, PlotOptions, check_request

PATIENCE_SECONDS = 2


Kind = Annotated[str, typer.Argument(metavar="KIND", help="See above.", autocompletion=lambda: list(KINDS))]
Paths = Annotated[
    list[str],
    typer.Argument(
        metavar="MODEL... [DATA]", help="Files that fit wrote, then a table (- is standard input)."
    ),
]


@command(
    common="output",
    without="categorical source config data jobs scheduler",
    help={"output": "A .png, .svg or .pdf file (required)."},
)
def plot(
    kind: Kind,
    paths: Paths,
    *,
    output: str | None = OUTPUT,
    options: PlotOptions,
    reading: ReadOptions,
    device: str | None = DEVICE,
    running: Running,
    given: Given,
) -> None:
    """
    Draw one model, or several side by side, into a file.

    \b
    Example:
      dimred plot latent model.joblib -o map.png
      dimred plot reconstruction pca.joblib gplvm.joblib test.csv -o digits.pdf

    \b
    Kinds:
      latent          the map, with DATA's rows as crosses
      reconstruction  DATA's rows, else the training rows, beside their reconstructions
      manifold        a grid of images decoded from across the map
      kernel          the covariance function
      relevance       how much each dimension matters, and to which view
      scree           each principal component's variance, or Isomap's residual variance
      trace           the objective over the time of the fit
      init            the start beside the result
    """
    if output is None:
        raise UsageError("name the picture's file with --output, such as -o map.png")
    check_request(kind, options, Path(output))

    from dimred_cli.cli.sources import data_origin, load_models, opened, reading_for
    from dimred_cli.models.base import expected_by, prepared_for_all
    from dimred_cli.report.plots.draw import check_models, write_plot

    say = notes(running.quiet)
    model_paths, data = _split(kind, paths, given, say)
    check_outputs([output], [*model_paths, data], [PICTURE])
    models = load_models(model_paths, device, running, say)
    named = list(zip(_names(model_paths), models, strict=True))
    check_models(kind, named, options, with_data=data is not None)
    rows = None
    if data is not None:
        with opened(data_origin(data, running, reading), reading_for(models[0], reading), say) as table:
            rows = prepared_for_all(models, table.matched(expected_by(models, reading.label)))
    write_plot(Path(output), kind, named, rows, options, say)


def _split(kind: str, paths: list[str], given: Given, say: Say) -> tuple[list[str], str | None]:
    """The models, and the table if there is one."""
    from dimred_cli.cli.sources import is_model

    ends_in_table = len(paths) > 1 and not is_model(paths[-1])
    models, data = (paths[:-1], paths[-1]) if ends_in_table else (paths, None)
    if data and kind not in KINDS_WITH_DATA:
        raise UsageError(
            f"{data} is not a model, and only {' and '.join(KINDS_WITH_DATA)} plots take a table"
        )
    if len(models) > MOST_MODELS:
        raise UsageError(f"one plot holds at most {MOST_MODELS} models, not {len(models)}")
    if not data and kind in KINDS_WITH_DATA and _rows_on_stdin(say):
        data = "-"
    if not data:
        given.refuse(options_of(ReadOptions), "applies to DATA, and this plot reads no table")
    return list(dict.fromkeys(models)), data


def _rows_on_stdin(say: Say) -> bool:
    """Whether rows are being piped in. DATA is optional, so a terminal or an empty stream means none."""
    try:
        mode = os.fstat(sys.stdin.fileno()).st_mode
    except (AttributeError, OSError, ValueError):  # there is no standard input
        return False
    if not (stat.S_ISFIFO(mode) or stat.S_ISREG(mode)):
        return False
    # A pipe that a script merely left open would never end. Windows cannot ask this of a pipe, and waits.
    with suppress(OSError):
        if not select.select([sys.stdin], [], [], PATIENCE_SECONDS)[0]:
            say(f"no rows came on standard input in {PATIENCE_SECONDS} s; name - as DATA to wait for them")
            return False
    return bool(sys.stdin.buffer.peek(1))  # type: ignore[union-attr]


def _names(paths: list[str]) -> list[str]:
    stems = [Path(path).name.removesuffix(".joblib") for path in paths]
    return stems if len(set(stems)) == len(stems) else paths
