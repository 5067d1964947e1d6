"""``dimred compare``"""

from typing import Annotated, Any

import typer

from dimred_cli.cli.flags import STRUCTURE, TRAINING_ROWS
from dimred_cli.cli.grid import REPEATABLE
from dimred_cli.cli.options import takes

Paths = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="DATA | MODEL...", help="A table to fit models to, or saved models to score on --test."
    ),
]


@takes(
    {
        "Common options": "test method kernel init dims label scale report save_best",
        "Comparison": "folds rank_by save_dir image_shape",
        "Model": "ard prior variance",
        "Start": "neighbors restarts seed",
        "Fitting": "engine solver inducing optimizer max_iters time_limit",
        "Structure": STRUCTURE,
        "Data": TRAINING_ROWS,
        "Output and running": "output json csv quiet config device jobs scheduler",
    },
    repeated=REPEATABLE,
    help={
        "time_limit": "Stop each fit after this long.",
        "output": "Write the table here: .json, .csv or .txt.",
    },
)
def compare(context: typer.Context, paths: Paths = None, **given: Any) -> None:
    """
    Rank models by their scores on the same rows.

    \b
    Example:
      dimred compare data.csv --method pca --method gplvm --kernel rbf --kernel matern52
      dimred compare a.joblib b.joblib --test test.csv --json

    Repeat a model option to fit every combination. With no model options, PCA meets the GPLVM.
    """
    from dimred_cli.cli.contest import hold_contest

    raise typer.Exit(hold_contest(paths or [], given, context.obj))
