"""The kinds of plot and the options that each takes. Nothing here needs a heavy library."""

import re
from dataclasses import dataclass, fields
from pathlib import Path

from dimred_cli.errors import UsageError, suggest

FORMATS = ("png", "svg", "pdf")
COLOR_SCALES = ("classes", "continuous")
MOST_MODELS = 12
MOST_PIXELS = 100_000_000

# The options of each kind, besides those that every plot takes.
KINDS: dict[str, tuple[str, ...]] = {
    "latent": ("color", "color_scale", "axes", "shading"),
    "reconstruction": ("image_shape", "count"),
    "manifold": ("image_shape", "count", "axes"),
    "kernel": ("axes",),
    "relevance": (),
    "scree": (),
    "trace": (),
    "init": ("color", "color_scale", "axes"),
}
KINDS_WITH_DATA = ("latent", "reconstruction")
_EVERY_KIND = ("title", "size", "dpi")


@dataclass(frozen=True)
class PlotOptions:
    """The names are the command's flags; ``None`` means "not given"."""

    color: str | None = None
    color_scale: str | None = None
    axes: tuple[int, ...] | None = None  # 1-based, as in z1
    shading: bool | None = None
    image_shape: tuple[int, ...] | None = None
    count: int | None = None
    title: str | None = None
    size: tuple[float, float] | None = None
    dpi: int | None = None


def kinds_taking(option: str) -> str:
    return ", ".join(kind for kind, options in KINDS.items() if option in options)


def check_request(kind: str, options: PlotOptions, output: Path) -> None:
    if kind not in KINDS:
        raise UsageError(f"unknown plot {kind!r}; {suggest(kind, KINDS)}")
    for name in (field.name for field in fields(options)):
        if getattr(options, name) is not None and name not in KINDS[kind] + _EVERY_KIND:
            raise UsageError(
                f"--{name.replace('_', '-')} does not apply to {kind}, only to {kinds_taking(name)}"
            )
    if options.color_scale not in (None, *COLOR_SCALES):
        scale = str(options.color_scale)
        raise UsageError(f"unknown --color-scale {scale!r}; {suggest(scale, COLOR_SCALES)}")
    if file_format(output) not in FORMATS:
        raise UsageError(f"-o must end in .png, .svg or .pdf, not {output.name!r}")


def file_format(path: Path) -> str:
    return path.suffix[1:].lower()


def parse_axes(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    match = re.fullmatch(r"z?([1-9]\d{0,5}),z?([1-9]\d{0,5})", text.replace(" ", ""))
    if not match or match[1] == match[2]:
        raise UsageError(f"--axes takes two different latent dimensions, such as 1,3, not {text!r}")
    return int(match[1]), int(match[2])


def parse_image_shape(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r"[1-9]\d{0,5}x[1-9]\d{0,5}(x3)?", text.lower()):
        raise UsageError(f"--image-shape takes HEIGHTxWIDTH, such as 28x28, or 32x32x3 for RGB, not {text!r}")
    return tuple(map(int, text.lower().split("x")))


def parse_size(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d+\.?\d*)x(\d+\.?\d*)", text.lower())
    if not match or not all(2 <= float(side) <= 100 for side in match.groups()):
        raise UsageError(f"--size takes WIDTHxHEIGHT in inches, each 2 to 100, such as 8x6, not {text!r}")
    return float(match[1]), float(match[2])
