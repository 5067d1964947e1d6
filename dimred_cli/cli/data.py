"""``dimred data``"""

from typing import Annotated, Any

import typer

from dimred_cli.cli.options import takes
from dimred_cli.cli.streams import check_outputs, notes

Name = Annotated[str, typer.Argument(metavar="NAME", help="cylinder, helix, swiss-roll, digits or mnist.")]


@takes({"Options": "output split sample seed source quiet"})
def data(name: Name, **given: Any) -> None:
    """
    Write a built-in data set as CSV.

    \b
    Example:
      dimred data digits > digits.csv
      dimred data mnist --split test --sample 500 --seed 42 -o test.csv

    MNIST is downloaded once into your cache folder.
    """
    from dimred_cli.cli.config import BuiltIn
    from dimred_cli.cli.sources import write_built_in

    check_outputs([given.get("output")], [])
    chosen = BuiltIn(name, given.get("split"), given.get("sample"), given.get("seed", 0))
    write_built_in(chosen, given.get("source"), given.get("output"), notes(given))
