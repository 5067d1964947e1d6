"""``dimred explore``"""

from pathlib import Path
from typing import Annotated

import typer

from dimred_cli.cli.binding import command
from dimred_cli.cli.common import OUTPUT, Given, ModelPath, Running
from dimred_cli.cli.outputs import PAGE
from dimred_cli.cli.plot import optional_table, short_names
from dimred_cli.cli.streams import check_outputs, notes
from dimred_cli.errors import UsageError
from dimred_cli.options.reading import ReadOptions
from dimred_cli.options.settings import DEVICE
from dimred_cli.report.request import ExploreOptions

TablePath = Annotated[
    str | None,
    typer.Argument(metavar="[DATA]", help="New rows to add, or the training table; - is standard input."),
]


@command(
    common="output",
    without="categorical source config data jobs scheduler",
    help={"output": "An .html file (required)."},
)
def explore(
    model_path: ModelPath,
    path: TablePath = None,
    *,
    output: str | None = OUTPUT,
    options: ExploreOptions,
    reading: ReadOptions,
    device: str | None = DEVICE,
    running: Running,
    given: Given,
) -> None:
    """
    Write a model's map as one web page that works offline.

    \b
    Example:
      dimred explore model.joblib -o map.html

    Point anywhere on the map to see the row that the model decodes there. Color by any column or by
    cluster, zoom, search, and lasso a region to see what sets it apart or to save its rows. A model of vectors
    shows the nearest texts. The page holds the rows, and says which.
    """
    if output is None:
        raise UsageError("name the page's file with --output, such as -o map.html")
    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"-o must end in .html, not {Path(output).name!r}")

    from dimred_cli.cli.sources import data_origin, load_models, read_for
    from dimred_cli.monitor import Monitor
    from dimred_cli.report.map.regions import ONE_CLUSTER, asks_for_clusters
    from dimred_cli.report.pages.explored_rows import ExploredRows
    from dimred_cli.report.pages.explorer import check_options, write_explorer
    from dimred_cli.report.progress import showing_progress

    say = notes(running.quiet)
    path = optional_table(path, given, say)
    check_outputs([output], [model_path, path], [PAGE])
    (model,) = load_models([model_path], device, running, say)
    if model.dims == 0:
        raise UsageError(f"{model_path} was fitted with --dims 0 and has no map to explore")
    data = None if path is None else read_for([model], data_origin(path, running, reading), reading, say)
    check_options(model, data, options)
    with showing_progress(Monitor(), not running.quiet) as monitor:
        rows = ExploredRows.of(model, data, options.novelty is not False, monitor)
        page = write_explorer(Path(output), short_names([model_path])[0], rows, options, monitor)
    if data is not None and (known := len(data) - (0 if rows.new is None else len(rows.new))):
        say(
            f"{known:,} of DATA's {len(data):,} rows are those that the model was fitted to, and are drawn once"
        )
    if asks_for_clusters(model, data, options.color) and len(rows.model.clusters()) == 1:
        say(f"{model_path} {ONE_CLUSTER}")
    if rows.first_with_cells and not model.vector:
        say(
            "a linear model does not hold its rows; put the training table in DATA to see and save their values"
        )
    if rows.oddness is None and options.novelty is not False:
        say("odd rows are not marked, since the model has no calibration")
    say(f"wrote {output} ({page.size / 1e6:.1f} MB), which holds {'; '.join(page.contents)}")
