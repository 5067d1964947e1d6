"""What to fit. The names are the command's flags; ``None`` means "not given"."""

from dataclasses import dataclass
from typing import Literal

LINEAR_METHODS = ("pca", "ppca", "dual-ppca")
BAYESIAN_METHODS = ("bgplvm", "deep")
STARTS = ("auto", "pca", "isomap", "spectral", "tsne", "random")
CHOICES: dict[str, tuple[str, ...]] = {
    "method": (*LINEAR_METHODS, "gplvm", *BAYESIAN_METHODS),
    "prior": ("none", "normal"),
    "engine": ("jax", "gpy"),
    "solver": ("auto", "exact", "neighbors", "inducing"),
    "optimizer": ("lbfgsb", "scg", "tnc"),
    "device": ("auto", "cpu", "gpu"),
    "back_constraint": ("kernel", "mlp"),
    "dynamics": ("time", "autoregressive"),
    "outputs": ("independent", "icm", "slfm", "lmc"),
}


@dataclass(frozen=True)
class Settings:
    """A fitted model holds these with every default and ``auto`` resolved, and ``None`` where one does not apply."""

    method: str = "gplvm"
    dims: int | Literal["auto"] | None = None
    variance: float | None = None
    kernel: str | None = None
    ard: bool | None = None
    prior: str | None = None

    init: str | None = None
    neighbors: int | None = None
    restarts: int | None = None
    seed: int = 0

    engine: str | None = None
    solver: str | None = None
    inducing: int | None = None
    optimizer: str | None = None
    max_iters: int | None = None
    time_limit: float | None = None
    device: str | None = None

    back_constraint: str | None = None
    discriminative: float | None = None
    target: str | None = None
    view: tuple[str, ...] | None = None
    time: str | None = None
    sequence: str | None = None
    dynamics: str | None = None
    layers: tuple[int, ...] | None = None
    outputs: str | None = None
    rank: int | None = None
    processes: int | None = None
    inputs: str | None = None

    center: bool = True
    scale: bool = False

    @property
    def side_columns(self) -> tuple[str, ...]:
        """The COLS lists of the columns that the model reads from the carried text."""
        return tuple(spec for spec in (self.target, self.time, self.sequence, self.inputs) if spec)
