"""``dimred plot``"""

import os
import select
import stat
import sys
from contextlib import suppress
from dataclasses import replace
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
from dimred_cli.report.request import KINDS, KINDS_WITH_DATA, MOST_MODELS, PlotOptions, check_request

PATIENCE_SECONDS = 2

Kind = Annotated[str, typer.Argument(metavar="KIND", help="See above.", autocompletion=lambda: list(KINDS))]
Paths = Annotated[
    list[str],
    typer.Argument(
        metavar="MODEL... [DATA]", help="Files that fit wrote, then a table (- is standard input)."
    ),
]


@command(
    common="output columns",
    without="categorical source config data jobs scheduler",
    help={
        "output": "A .png, .svg or .pdf file (required).",
        "columns": "For columns and loadings, those to draw; otherwise those of DATA to read. "
        "Names, positions, ranges (2-13) or globs (pix*).",
    },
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
      latent          the map, with DATA's rows outlined
      columns         a small map of each column's decoded value
      loadings        a linear model's map with an arrow for each column (a biplot)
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
    if "columns" in KINDS.get(kind, ()):  # these read no table, so --columns says what to draw
        options, given = replace(options, columns=reading.columns), Given(given - {"columns"})
    check_request(kind, options, Path(output))

    from dimred_cli.cli.sources import data_origin, load_models, read_for
    from dimred_cli.report.plots.draw import check_models, write_plot

    say = notes(running.quiet)
    model_paths, data = _split(kind, paths, given, say)
    check_outputs([output], [*model_paths, data], [PICTURE])
    models = load_models(model_paths, device, running, say)
    named = list(zip(short_names(model_paths), models, strict=True))
    check_models(kind, named, options, with_data=data is not None)
    rows = None if data is None else read_for(models, data_origin(data, running, reading), reading, say)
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
    return list(dict.fromkeys(models)), optional_table(data, given, say, may_be_piped=kind in KINDS_WITH_DATA)


def optional_table(path: str | None, given: Given, say: Say, may_be_piped: bool = True) -> str | None:
    """``path``, else ``-`` if rows are piped in. With neither, the reader's options are refused."""
    if not path and may_be_piped and _rows_on_stdin(say):
        return "-"
    if not path:
        given.refuse(options_of(ReadOptions), "applies to DATA, and no table is read here")
    return path or None


def _rows_on_stdin(say: Say) -> bool:
    """Whether rows are being piped in. DATA is optional, so a terminal or an empty stream means none."""
    try:
        mode = os.fstat(sys.stdin.fileno()).st_mode
    except AttributeError, OSError, ValueError:  # there is no standard input
        return False
    if not (stat.S_ISFIFO(mode) or stat.S_ISREG(mode)):
        return False
    # A pipe that a script merely left open would never end. Windows cannot ask this of a pipe, and waits.
    with suppress(OSError):
        if not select.select([sys.stdin], [], [], PATIENCE_SECONDS)[0]:
            say(f"no rows came on standard input in {PATIENCE_SECONDS} s; name - as DATA to wait for them")
            return False
    return bool(sys.stdin.buffer.peek(1))  # type: ignore[union-attr]


def short_names(paths: list[str]) -> list[str]:
    """The models' file names without folder and extension, unless that leaves two alike."""
    stems = [Path(path).name.removesuffix(".joblib") for path in paths]
    return stems if len(set(stems)) == len(stems) else paths
