"""The look that all plots share, their panels, and rendering without a display."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dimred_cli.models.model import Model
from dimred_cli.report.map.coloring import plain
from dimred_cli.report.map.plane import Plane

Named = list[tuple[str, Model]]

INK, MUTED, FAINT = "#1F2933", "#616B77", "#E4E7EB"
SHADE = LinearSegmentedColormap.from_list("shade", ["#FFFFFF", "#CFD5DD"])
ODD = "#C81E1E"
SCALE = "viridis"
DPI = 150

_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,  # a column may be called $a$
    "text.color": INK,
    "font.size": 10,
    "figure.titlesize": 13,
    "figure.titleweight": "bold",
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.1,
    "axes.titlesize": 11,
    "axes.titlepad": 8,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#B8BFC8",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 9),
    "axes.formatter.useoffset": False,
    "grid.color": FAINT,
    "xtick.color": "#B8BFC8",
    "ytick.color": "#B8BFC8",
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 2,
    "savefig.pad_inches": 0.15,
    "svg.fonttype": "none",  # text stays text, in any script that the viewer has a font for
    "svg.hashsalt": "dimred",  # with the dates left out below, the same plot is the same file
    "pdf.fonttype": 42,
}
_UNDATED: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@contextmanager
def styled() -> Iterator[None]:
    """Apply our style over matplotlib's defaults, since a user's settings may send all text through TeX."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # one for each character, at every measurement
        yield


def render(figure: Figure, file: BinaryIO, file_format: str, dpi: int = DPI, trim: bool = True) -> None:
    """Write the figure. ``trim`` cuts off the blank edge that a frame of fixed proportions leaves."""
    edge = "tight" if trim else None
    figure.savefig(file, format=file_format, dpi=dpi, bbox_inches=edge, metadata=_UNDATED.get(file_format))


def panels(
    count: int, size: tuple[float, float], across: int = 3, **options: Any
) -> tuple[Figure, list[Axes]]:
    """``count`` panels of ``size`` inches each, in even lines of at most ``across``."""
    down = math.ceil(count / across)
    across = math.ceil(count / down)
    figure = Figure(figsize=(size[0] * across, size[1] * down), layout="compressed")
    return figure, [figure.add_subplot(down, across, index + 1, **options) for index in range(count)]


def set_heading(axes: Axes, title: str, detail: str = "") -> None:
    """A bold title over a quiet line of detail."""
    axes.set_title(plain(title, 48), loc="left", fontweight="bold", pad=21 if detail else 8)
    axes.annotate(detail, (0, 1), (0, 7), "axes fraction", "offset points", color=MUTED, fontsize=9)


def describe(model: Model) -> str:
    settings = model.record.settings
    parts = (settings.method, plain(settings.kernel or "", 32), f"{len(model.record.positions):,} rows")
    return " · ".join(filter(None, parts))


def describe_map(model: Model, plane: Plane) -> str:
    """The model, and what its map leaves out."""
    parts = [describe(model)]
    if model.dims > 2:
        parts.append(f"2 of {model.dims} dimensions")
    if unplaced := (~plane.drawn).sum():
        parts.append(f"{unplaced:,} empty, not drawn")
    return " · ".join(parts)


def mark(color: str, marker: str = "o") -> Line2D:
    """A marker for a legend."""
    return Line2D([], [], color=color, marker=marker, markersize=7, linestyle="")
