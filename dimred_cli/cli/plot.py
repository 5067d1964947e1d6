"""``dimred plot``"""

import os
import select
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from dimred_cli.cli.flags import FLAGS, SCORED_ROWS
from dimred_cli.cli.options import Given, refuse, takes
from dimred_cli.cli.streams import Say, check_outputs, notes
from dimred_cli.errors import UsageError
from dimred_cli.report.plots import request
from dimred_cli.report.plots.request import KINDS, KINDS_WITH_DATA, MOST_MODELS, PlotOptions

PATIENCE_SECONDS = 2


def _option(flag: str, metavar: str | None, help: str, **limits: Any) -> Any:
    """The help ends with the kinds that take the option, where not all do."""
    kinds = request.kinds_taking(flag.split("/")[0][2:].replace("-", "_"))
    return typer.Option(flag, metavar=metavar, help=f"{help} For {kinds}." if kinds else help, **limits)


@takes({"Data": SCORED_ROWS, "Running": "device quiet"})
def plot(
    kind: Annotated[
        str, typer.Argument(metavar="KIND", help="See above.", autocompletion=lambda: list(KINDS))
    ],
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL... [DATA]", help="Files that fit wrote, then a table (- is standard input)."
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf file.")
    ],
    color: Annotated[
        str | None, _option("--color", "COL", "The column to color by (default: the label).")
    ] = None,
    color_scale: Annotated[
        str | None,
        _option("--color-scale", "NAME", "classes or continuous (default: by the column's values)."),
    ] = None,
    axes: Annotated[
        str | None, _option("--axes", "N,N", "The dimensions to show (default: the two most relevant).")
    ] = None,
    shading: Annotated[
        bool | None,
        _option("--shading/--no-shading", None, "Shade where the model is uncertain (default on)."),
    ] = None,
    image_shape: Annotated[str | None, _option("--image-shape", "HxW", FLAGS["image_shape"].help)] = None,
    count: Annotated[int | None, _option("--count", "N", "Rows to show, or images across.", min=1)] = None,
    title: Annotated[str | None, _option("--title", "TEXT", "A title above the plot.")] = None,
    size: Annotated[str | None, _option("--size", "WxH", "The size in inches, such as 8x6.")] = None,
    dpi: Annotated[
        int | None, _option("--dpi", "N", "Dots per inch (default 150).", min=20, max=2400)
    ] = None,
    **given: Any,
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
      scree           the variance that each principal component explains
      trace           the objective over the time of the fit
      init            the start beside the result
    """
    options = PlotOptions(
        color=color,
        color_scale=color_scale,
        axes=request.parse_axes(axes),
        shading=shading,
        image_shape=request.parse_image_shape(image_shape),
        count=count,
        title=title,
        size=request.parse_size(size),
        dpi=dpi,
    )
    request.check_request(kind, options, output)

    from dimred_cli.cli.sources import data_source, expected_by, opened
    from dimred_cli.cli.workers import device_for
    from dimred_cli.evaluation.apply import Applied
    from dimred_cli.models.file import load_model
    from dimred_cli.report.plots.draw import check_models, write_plot

    say = notes(given)
    model_paths, data = _split(kind, paths, given, say)
    check_outputs([str(output)], [*model_paths, data])
    models = [load_model(path) for path in model_paths]
    named = list(zip(_names(model_paths), models, strict=True))
    check_models(kind, named, options, with_data=data is not None)
    Applied(models[0], device_for(models, given)).ready()
    rows = None
    if data is not None:
        with opened(data_source(data, given), given, say) as table:
            rows = table.matched(expected_by(models, given))
    write_plot(output, kind, named, rows, options, say)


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
        refuse(given, SCORED_ROWS.split(), "applies to DATA, and this plot reads no table")
    return list(dict.fromkeys(models)), data


def _rows_on_stdin(say: Say) -> bool:
    """DATA is optional, so a terminal or an empty stream means none."""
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
