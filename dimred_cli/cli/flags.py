"""Every option that commands share, declared once, for the parser, the help and config files alike."""

from dataclasses import dataclass

from dimred_cli.models.settings import CHOICES, STARTS


@dataclass(frozen=True)
class Flag:
    """``metavar`` stands for the value in the help. A switch has none; ``either`` adds its ``--no-`` form."""

    kind: type
    metavar: str | None
    help: str
    short: str | None = None
    many: bool = False
    either: bool = False
    least: int | None = None
    choices: tuple[str, ...] = ()

    @property
    def is_path(self) -> bool:
        return self.metavar in ("FILE", "DIR", "MODEL", "DATA")


def _choice(name: str, help: str) -> Flag:
    return Flag(str, "NAME", f"{help} One of {', '.join(CHOICES[name])}.", choices=CHOICES[name])


def _switch(help: str, short: str | None = None, either: bool = False) -> Flag:
    return Flag(bool, None, help, short, either=either)


FLAGS: dict[str, Flag] = {
    "method": _choice("method", "The model (default gplvm)."),
    "dims": Flag(str, "N", "Latent dimensions (default 2); auto chooses."),
    "variance": Flag(float, "SHARE", "PCA: keep the components that explain this share of the variance."),
    "kernel": Flag(
        str,
        "EXPR",
        "rbf, matern32, matern52 (default), exponential, periodic, ratquad, linear, mlp, bias or white, "
        "with +, *, brackets and start values: 'rbf(lengthscale=2)*periodic+bias'.",
    ),
    "ard": _switch("One lengthscale for each dimension (default on).", either=True),
    "prior": _choice("prior", "Prior on the positions."),
    "init": Flag(
        str, "START", f"{', '.join(STARTS)}, or a file of positions (default auto).", choices=STARTS
    ),
    "neighbors": Flag(int, "K", "Neighbors of the isomap or spectral start."),
    "restarts": Flag(int, "N", "Fit from N starts and keep the best."),
    "seed": Flag(int, "N", "Seed of every random choice (default 0).", least=0),
    "engine": _choice("engine", "What does the fitting (default jax)."),
    "solver": _choice("solver", "How the likelihood is computed."),
    "inducing": Flag(int, "M", "Number of inducing points."),
    "optimizer": _choice("optimizer", "What climbs the objective."),
    "max_iters": Flag(int, "N", "Stop after N steps."),
    "time_limit": Flag(float, "SECONDS", "Stop after this long, with the best model so far."),
    "resume": Flag(str, "MODEL", "Carry on fitting this model, on the same data."),
    "device": _choice("device", "Where to compute."),
    "back_constraint": _choice("back_constraint", "Make the positions a smooth map of the data."),
    "discriminative": Flag(float, "WEIGHT", "Pull the classes of the label apart."),
    "target": Flag(str, "COLS", "Columns to predict for new rows."),
    "view": Flag(str, "NAME=COLS", "A block of columns with its own kernel and noise; repeat it.", many=True),
    "time": Flag(str, "COL", "The time of each row."),
    "sequence": Flag(str, "COL", "The sequence that each row belongs to."),
    "dynamics": _choice("dynamics", "Prior over each sequence."),
    "layers": Flag(str, "N,N", "Dimensions of each layer of --method deep, from the data upward."),
    "outputs": _choice("outputs", "Covariance between the columns."),
    "rank": Flag(int, "R", "Rank of the covariance between the columns."),
    "processes": Flag(int, "P", "Latent processes of slfm and lmc."),
    "inputs": Flag(str, "COLS", "Observed inputs; with --dims 0, plain regression on them."),
    "label": Flag(str, "COL", "The column of classes: carried, and used for colors and scores."),
    "keep": Flag(str, "COLS", "Carry these columns through as text.", many=True),
    "columns": Flag(str, "COLS", "Model only these: names, positions, ranges (2-13), globs (pix*).", "-c"),
    "exclude": Flag(str, "COLS", "Leave these columns out.", "-C"),
    "center": _switch("Subtract each column's mean (default on).", either=True),
    "scale": _switch("Divide each column by its deviation (default off).", either=True),
    "sample": Flag(int, "N", "Use a seeded sample of N rows.", least=1),
    "transpose": _switch("The file has one column for each row."),
    "delimiter": Flag(str, "CHAR", "What separates the cells (default: detected).", "-d"),
    "decimal": Flag(str, "CHAR", "The decimal mark (default: detected)."),
    "header": _switch("Whether the first line names the columns (default: detected).", either=True),
    "use_last_row": _switch("Read the last row as data even if it looks like totals."),
    "na": Flag(str, "TEXT", "Another way that the file writes a gap; repeat it for more.", many=True),
    "encoding": Flag(str, "NAME", "The text encoding (default UTF-8)."),
    "sheet": Flag(str, "NAME", "The sheet of a workbook (default: the first)."),
    "source": Flag(str, "DIR", "A folder with MNIST's four IDX files, instead of a download."),
    "split": Flag(str, "NAME", "train or test, for data sets that have both.", choices=("train", "test")),
    "output": Flag(str, "FILE", "Write here; the extension picks the format.", "-o"),
    "json": _switch("Print JSON."),
    "csv": _switch("Print CSV."),
    "quiet": _switch("No notes or progress on standard error.", "-q"),
    "embedding": Flag(str, "FILE", "Also write the fitted positions; - is standard output."),
    "training": _switch("Write the fitted rows' own positions."),
    "std": _switch("Add a standard deviation for each column written."),
    "fill": _switch("Keep observed cells, and fill only the gaps."),
    "from": Flag(str, "KIND", "latent or data, where the table could be either.", choices=("latent", "data")),
    "exact_likelihood": _switch("Compute the exact log-likelihood, whichever solver fitted the model."),
    "test": Flag(str, "DATA", "Rows to score on (default: a seeded 20% held out)."),
    "folds": Flag(int, "K", "Cross-validate over K folds.", least=2),
    "rank_by": Flag(str, "KEY", "The score to rank by (default mse; hidden_mse when dimensions differ)."),
    "save_dir": Flag(str, "DIR", "Save every fitted model here."),
    "save_best": Flag(str, "FILE", "Save the best model."),
    "report": Flag(str, "FILE", "Write an HTML page with the table, maps and reconstructions."),
    "image_shape": Flag(str, "HxW", "Rows are images, such as 28x20, or 32x32x3 for RGB."),
    "config": Flag(str, "FILE", "A TOML file with the same names as the flags; flags win."),
    "jobs": Flag(int, "N", "Worker processes (default 1); -1 is one for each core.", least=-1),
    "scheduler": Flag(str, "ADDRESS", "Run on this Dask cluster."),
}

STRUCTURE = (
    "back_constraint discriminative target view time sequence dynamics layers outputs rank processes inputs"
)
FORMAT = "sample transpose delimiter decimal header na encoding sheet"
NEW_ROWS = f"label keep columns exclude {FORMAT} seed"
SCORED_ROWS = f"{NEW_ROWS} use_last_row"
TRAINING_ROWS = f"keep columns exclude center {FORMAT} use_last_row source"
RUNNING = "device jobs scheduler config quiet"
