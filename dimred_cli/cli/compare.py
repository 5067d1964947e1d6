"""``dimred compare``"""

from typing import Annotated

import typer

from dimred_cli.cli.binding import command
from dimred_cli.cli.common import Given, Printing, Running
from dimred_cli.cli.compare_options import CompareOptions
from dimred_cli.options.grid import Grid
from dimred_cli.options.reading import ReadOptions

Paths = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="DATA | MODEL...", help="A table to fit models to, or saved models to score on --test."
    ),
]


@command(
    common="test method kernel init dims label scale report save_best",
    help={
        "time_limit": "Stop each fit after this long.",
        "output": "Write the table here: .json, .csv or .txt.",
    },
)
def compare(
    context: typer.Context,
    paths: Paths = None,
    *,
    grid: Grid,
    options: CompareOptions,
    reading: ReadOptions,
    printing: Printing,
    running: Running,
    given: Given,
) -> None:
    """
    Rank models by their scores on the same rows.

    \b
    Example:
      dimred compare data.csv --method pca --method gplvm --kernel rbf --kernel matern52
      dimred compare a.joblib b.joblib --test test.csv --json

    Repeat a model option to fit every combination. With no model options, PCA meets the GPLVM.
    """
    from dimred_cli.cli.comparing import Request, run_comparison

    request = Request(paths or [], grid, options, reading, running, given)
    raise typer.Exit(run_comparison(request, printing.form(options.output), context.obj))
