"""From a request to a file: which plots a model allows, and drawing one."""

import warnings
from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure

from dimred_cli.errors import DimredError, UsageError
from dimred_cli.files import atomic_write
from dimred_cli.models.model import Model
from dimred_cli.options.declare import LINEAR_METHODS
from dimred_cli.report.map.coloring import choose_coloring, plain
from dimred_cli.report.map.images import image_shape
from dimred_cli.report.map.regions import ONE_CLUSTER, asks_for_clusters
from dimred_cli.report.map.style import DPI, Named, render, styled
from dimred_cli.report.plots import columns, decoded, diagnostics, loadings, maps
from dimred_cli.report.request import KINDS, MOST_PIXELS, PlotOptions, file_format
from dimred_cli.tables.rows import Rows
from dimred_cli.wording import listed

_DRAWERS: dict[str, Callable[..., Figure]] = {
    "latent": maps.latent,
    "columns": columns.columns,
    "loadings": loadings.loadings,
    "reconstruction": decoded.reconstruction,
    "manifold": decoded.manifold,
    "kernel": diagnostics.kernel,
    "relevance": diagnostics.relevance,
    "scree": diagnostics.scree,
    "trace": diagnostics.trace,
    "init": maps.init,
}


def _obstacle(kind: str, model: Model, options: PlotOptions) -> str | None:
    record = model.record
    method = record.settings.method
    linear = method in LINEAR_METHODS
    if model.dims == 0 and kind not in ("reconstruction", "trace"):
        return "it has no latent dimensions"
    if kind == "manifold" and image_shape(model.columns, options.image_shape) is None:
        return "its columns are not named like pixels (for images, add --image-shape HEIGHTxWIDTH)"
    if kind == "loadings" and not linear:
        return f"{method} is not linear, so a column has no one direction"
    if kind == "loadings" and model.dims == 1:
        return "a biplot needs two dimensions"
    if "columns" in KINDS[kind] and model.vector and not options.columns:
        return f"the numbers in {model.vector.name!r} mean nothing one by one (--columns draws those that you name)"
    if kind == "kernel" and linear:
        return f"{method} has no kernel"
    has_scree = model.explained_variance_ratio() is not None or diagnostics.residual_variance(model)
    if kind == "scree" and not has_scree:
        return f"{method} has no principal components, and this fit did not start from --init isomap"
    if kind == "trace" and (record.trace is None or not len(record.trace)):
        return "it records no optimizer steps"
    if kind == "init" and record.start is None:
        return "it records no start"
    return None


def check_models(kind: str, models: Named, options: PlotOptions, with_data: bool) -> None:
    for name, model in models:
        if with_data and set(model.columns) != set(models[0][1].columns):
            raise DimredError(f"{name} and {models[0][0]} model different columns; plot them one at a time")
        if obstacle := _obstacle(kind, model, options):
            possible = ", ".join(other for other in KINDS if not _obstacle(other, model, options))
            raise UsageError(f"cannot plot {kind} for {name}: {obstacle}. Plots that apply: {possible}")
    if options.shading is not None and all(m.record.settings.method in LINEAR_METHODS for _, m in models):
        raise UsageError(
            "--shading does not apply to a linear model, whose uncertainty is the same everywhere"
        )


def draw(kind: str, models: Named, data: Rows | None, options: PlotOptions) -> Figure:
    """Call this, and render, inside ``styled()``."""
    figure = _DRAWERS[kind](models, data, options)
    if options.title:
        figure.suptitle(plain(options.title, 120))
        figure.set_figheight(figure.get_figheight() + 0.35)
    if options.size:
        figure.set_size_inches(options.size)
    return figure


def write_plot(
    path: Path, kind: str, models: Named, data: Rows | None, options: PlotOptions, say: Callable[[str], None]
) -> None:
    dpi = options.dpi or DPI
    with styled():
        figure = draw(kind, models, data, options)
        if figure.get_figwidth() * figure.get_figheight() * dpi**2 > MOST_PIXELS:
            raise DimredError(f"the picture would exceed {MOST_PIXELS:,} pixels; lower --dpi or --size")
        with atomic_write(path) as file, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            render(figure, file, file_format(path), dpi, trim=options.size is None)
    for name, model in models:
        if asks_for_clusters(model, data, options.color) and len(model.clusters()) == 1:
            say(f"{name} {ONE_CLUSTER}")
    if kind == "latent" and not options.color:
        _suggest_colors(models[0][1], data, say)
    messages = " ".join(str(warning.message) for warning in caught)
    if "missing from font" in messages and file_format(path) != "svg":
        say("some characters are not in the plot's font and show as boxes; an .svg file keeps them as text")
    if "collapsed to zero" in messages:
        say("the labels do not fit at this size; raise --size")


def _suggest_colors(model: Model, data: Rows | None, say: Callable[[str], None]) -> None:
    record = model.record
    if record.carried and not choose_coloring(model, data).title and len(model.clusters()) == 1:
        # A column in which no cell repeats only names the rows.
        repeating = [name for name, cells in record.carried.items() if len(set(cells)) < len(cells)]
        if examples := repeating or model.columns[model.vector.length if model.vector else 0 :]:
            say(f"no label colors the map; --color takes any column, such as {listed(examples)}")
