"""``dimred data``"""

from typing import Annotated

import typer

from dimred_cli.cli.binding import command
from dimred_cli.cli.common import OUTPUT, QUIET
from dimred_cli.cli.streams import check_outputs, notes
from dimred_cli.options.reading import MNIST_FOLDER, SAMPLE_SIZE, SPLIT, BuiltIn
from dimred_cli.options.settings import SEED

Name = Annotated[
    str, typer.Argument(metavar="NAME", help="wine, cylinder, helix, swiss-roll, digits or mnist.")
]


@command(common="output split sample seed source quiet")
def data(
    name: Name,
    *,
    output: str | None = OUTPUT,
    split: str | None = SPLIT,
    sample: int | None = SAMPLE_SIZE,
    seed: int = SEED,
    source: str | None = MNIST_FOLDER,
    quiet: bool = QUIET,
) -> None:
    """
    Write a built-in data set as CSV.

    \b
    Example:
      dimred data wine > wine.csv
      dimred data mnist --split test --sample 500 --seed 42 -o test.csv

    MNIST is downloaded once into your cache folder.
    """
    from dimred_cli.cli.sources import write_built_in

    check_outputs([output], [])
    write_built_in(BuiltIn(name, split, sample, seed), source, output, notes(quiet))
