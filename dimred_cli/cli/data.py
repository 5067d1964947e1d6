"""``dimred data``"""

from typing import TYPE_CHECKING, Annotated

import typer

from dimred_cli.cli.binding import command
from dimred_cli.cli.common import OUTPUT, QUIET
from dimred_cli.cli.streams import check_outputs, notes
from dimred_cli.errors import UsageError
from dimred_cli.options.reading import MNIST_FOLDER, SAMPLE_SIZE, SPLIT, BuiltIn
from dimred_cli.options.settings import SEED
from dimred_cli.wording import suggest

if TYPE_CHECKING:
    from dimred_cli.tables.write import Chunk

GRAPES = ("barolo", "grignolino", "barbera")
SHORTER_NAMES = {"od280/od315_of_diluted_wines": "od280_od315"}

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
    from dimred_cli.tables.samples import NAMES
    from dimred_cli.tables.write import table_writer

    check_outputs([output], [])
    wanted = BuiltIn(name, split, sample, seed)
    if name in NAMES:
        write_built_in(wanted, source, output, notes(quiet))
        return
    if name != "wine":
        raise UsageError(f"unknown data set {name!r}; {suggest(name, ('wine', *NAMES))}")
    if source is not None:
        raise UsageError("--source applies to mnist, not to wine")
    with table_writer(output, notes(quiet)) as write:
        write(_wine(wanted))


def _wine(wanted: BuiltIn) -> "Chunk":
    """178 wines by column: the grape as their label, and 13 measurements. A fixed fifth is the test part."""
    import numpy as np
    from sklearn.datasets import load_wine

    from dimred_cli.tables.rows import draw_sample

    wine = load_wine()
    rows = np.arange(len(wine.target))
    if wanted.split:
        rows = rows[np.isin(rows, draw_sample(len(rows), len(rows) // 5, seed=0)) == (wanted.split == "test")]
    if wanted.sample:
        if wanted.sample > len(rows):
            raise UsageError(f"--sample {wanted.sample} is more than the {len(rows)} rows of wine")
        rows = rows[draw_sample(len(rows), wanted.sample, wanted.seed)]
    columns = {"label": np.array(GRAPES, object)[wine.target]}
    for name, cells in zip(wine.feature_names, wine.data.T, strict=True):
        columns[SHORTER_NAMES.get(name, name)] = cells if (cells % 1).any() else cells.astype(int)
    return {name: cells[rows] for name, cells in columns.items()}
