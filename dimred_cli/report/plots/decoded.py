"""What the model turns positions back into: the ``reconstruction`` and ``manifold`` plots."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dimred_cli.errors import UsageError
from dimred_cli.models.model import Model, require_comparable
from dimred_cli.report.map.coloring import PALETTE, plain
from dimred_cli.report.map.images import image_shape, mosaic, shade_range, value_range
from dimred_cli.report.map.plane import axis_names, grid_points, lift, placed_rows, remoteness, shown_axes
from dimred_cli.report.map.shown_rows import held_rows, pick_rows, round_trip
from dimred_cli.report.map.style import MUTED, Named, describe, mark, panels, set_heading
from dimred_cli.report.plots.key import Entries
from dimred_cli.report.request import MOST_PIXELS, PlotOptions
from dimred_cli.tables.rows import Rows

IMAGES, POINTS = 10, 300  # rows shown unless --count says otherwise
MOST_IMAGES = 60
MOST_CELLS = 40_000


def reconstruction(models: Named, data: Rows | None, options: PlotOptions) -> Figure:
    """Rows beside their reconstructions; without ``data``, the training rows from their fitted positions."""
    first = models[0][1]
    rows = _training_rows([model for _, model in models]) if data is None else data
    shape = image_shape(first.columns, options.image_shape)
    if shape and (options.count or 0) > MOST_IMAGES:
        raise UsageError(f"--count can be at most {MOST_IMAGES} for images")
    chosen = pick_rows(rows, options.count or (IMAGES if shape else POINTS))
    if data is None:
        decoded = {name: model.decode(model.record.carried_rows.take(chosen)).mean for name, model in models}
        return side_by_side(rows.take(chosen), decoded, shape, training=True)
    require_comparable([model for _, model in models])
    decoded = {name: round_trip(model, data, chosen, first.columns)[1] for name, model in models}
    return side_by_side(first.cells_of(data.take(chosen)), decoded, shape, training=False)


def _training_rows(models: list[Model]) -> Rows:
    holders = [model for model in models if model.holds_rows and all(map(model.has_rows_of, models))]
    if (rows := held_rows(models[0], holders) if holders else None) is not None:
        return rows
    cause = "a linear model does not hold its rows" if len(models) == 1 else "the models hold no common rows"
    raise UsageError(f"a reconstruction plot needs DATA here, since {cause}; name a table after the models")


def side_by_side(
    rows: Rows, decoded: dict[str, np.ndarray], shape: tuple[int, ...] | None, training: bool
) -> Figure:
    """``rows`` against each model's reconstruction of them."""
    if shape:
        return _image_strips(rows, decoded, shape)
    solid = len(rows.columns) == 3
    size = (6.6, 6) if len(decoded) == 1 else (5.2, 4.8)
    figure, frames = panels(len(decoded), size, projection="3d" if solid else None)
    noun = "training rows" if training else "rows"
    everything = np.vstack([rows.values, *decoded.values()])
    for frame, (name, mean) in zip(frames, decoded.items(), strict=True):
        key = (_in_space if solid else _against_observed)(frame, rows, mean, everything)
        mse = np.nanmean((mean - rows.values) ** 2)
        set_heading(frame, name, f"MSE {mse:.4g} on these {len(rows):,} {noun}")
    if key:
        figure.legend(
            *zip(*key, strict=True), loc="outside lower center", ncols=min(5, len(key)), handletextpad=0.2
        )
    return figure


def _image_strips(rows: Rows, decoded: dict[str, np.ndarray], shape: tuple[int, ...]) -> Figure:
    strips = [("original", rows.values), *decoded.items()]
    across, limits = len(rows), shade_range(rows.values)
    border = max(1, round(shape[1] / 20))
    picture = mosaic(np.vstack([values for _, values in strips]), shape, across, limits, border)
    names = [plain(name, 32) for name, _ in strips]
    tile = min(0.8, 16 / across)
    width = across * tile + 0.5 + 0.085 * max(map(len, names))
    figure, (frame,) = panels(1, (width, len(strips) * tile * min(shape[0] / shape[1], 4) + 0.6))
    frame.imshow(picture, extent=(-0.5, across - 0.5, len(strips) - 0.5, -0.5), interpolation="nearest")
    frame.set_aspect(shape[0] / shape[1])
    frame.set_yticks(range(len(strips)), names, fontsize=10)
    labels = [] if rows.labels is None else [plain(label, 9) for label in rows.labels]
    frame.set_xticks(range(len(labels)), labels)
    frame.tick_params(length=0, labeltop=True, labelbottom=False)
    frame.spines[:].set_visible(False)
    return figure


def _padded(values: np.ndarray) -> tuple[float, float]:
    low, high = value_range(values)
    return low - 0.06 * (high - low), high + 0.06 * (high - low)


def _in_space(frame: Any, rows: Rows, mean: np.ndarray, everything: np.ndarray) -> Entries:
    size = float(np.clip(45 / len(rows) ** 0.35, 3, 9))
    errors = np.stack([rows.values, mean, np.full_like(mean, np.nan)], axis=1).reshape(-1, 3)
    frame.plot(*errors.T, color=MUTED, linewidth=0.6, alpha=0.6)
    (original,) = frame.plot(*rows.values.T, "o", color=PALETTE[0], markersize=size, markerfacecolor="none")
    (back,) = frame.plot(*mean.T, "o", color=PALETTE[3], markersize=size / 2, markeredgewidth=0)
    for axis, name, values in zip("xyz", rows.columns, everything.T, strict=True):
        frame.set(**{f"{axis}label": plain(name, 24), f"{axis}lim": _padded(values)})
        getattr(frame, f"{axis}axis").set_pane_color("#F8F9FB")
    frame.locator_params(nbins=4)
    frame.set_box_aspect((1, 1, 1), zoom=0.88)
    return [(original, "original"), (back, "reconstruction")]


def _against_observed(frame: Axes, rows: Rows, mean: np.ndarray, everything: np.ndarray) -> Entries:
    """Draw each reconstructed cell against its value. Columns of unlike size are standardized."""
    shown = np.ma.masked_invalid(everything)
    deviations = shown.std(axis=0).filled(0)
    varied = deviations > 1e-9 * deviations.max()
    standardized = varied.any() and np.median(deviations[varied]) < 0.3 * shown.std()
    center = shown.mean(axis=0).filled(0) if standardized else 0
    unit = np.where(varied, deviations, np.inf) if standardized else 1
    x, y = (rows.values - center) / unit, (mean - center) / unit
    count = len(rows.columns)
    colored = count <= len(PALETTE)
    cells = np.random.default_rng(0).permutation(x.size)[:MOST_CELLS]
    frame.scatter(
        x.ravel()[cells],
        y.ravel()[cells],
        s=float(np.clip(900 / len(cells) ** 0.55, 2, 30)),
        c=np.array(PALETTE)[cells % count] if colored else PALETTE[0],
        alpha=0.7 if colored else float(np.clip(35 / len(cells) ** 0.5, 0.15, 0.8)),
        linewidths=0,
        rasterized=True,
    )
    limits = _padded((everything - center) / unit)
    frame.plot(limits, limits, color=MUTED, linewidth=0.8, linestyle="--")
    units = " (each column standardized)" if standardized else ""
    frame.set(xlim=limits, ylim=limits, xlabel=f"observed{units}", ylabel="reconstructed", aspect="equal")
    frame.grid()
    return [(mark(PALETTE[index]), plain(name, 18)) for index, name in enumerate(rows.columns) if colored]


def manifold(models: Named, data: None, options: PlotOptions) -> Figure:
    figure, frames = panels(len(models), (8.4, 8.6) if len(models) == 1 else (6.4, 6.8))
    for frame, (name, model) in zip(frames, models, strict=True):
        shape = image_shape(model.columns, options.image_shape)
        assert shape is not None
        axes = shown_axes(model, options.axes)
        count = options.count or 16
        if count > MOST_IMAGES or count ** len(axes) * len(model.columns) > MOST_PIXELS:
            raise UsageError(f"a manifold {count} images across is too large; lower --count")
        # The rim holds a few stray rows and little else, so the grid covers the body of the map.
        limits = np.quantile(placed_rows(model).values[:, axes], [0.005, 0.995], axis=0).T
        limits[limits[:, 0] == limits[:, 1], 1] += 1  # an unused dimension still needs a width
        downward = np.vstack([limits[:1], limits[1:, ::-1]])  # a picture's first line is its top
        points = grid_points(downward, count)
        # With a reach of half a tile's diagonal, even the tightest cluster keeps a tile.
        far = remoteness(model, axes, points, least=0.71 / count)
        filled = far <= max(1, far.min())
        mean = model.decode(lift(model, axes, points[filled])).mean
        held = model.training_cells()
        # A linear model overshoots the data's range at the rim, which would wash out the rest.
        levels = value_range(np.nanquantile(mean, [0.02, 0.995])) if held is None else shade_range(held)
        extent = (*limits[0], *(limits[1] if len(axes) == 2 else (0, 1)))
        tiles = np.full((len(points), mean.shape[1]), levels[1])  # white, like the page
        tiles[filled] = mean
        picture = mosaic(tiles, shape, count, levels, border=int(shape[1] < 24))
        frame.imshow(picture, extent=extent, aspect="auto")
        frame.set_box_aspect(picture.shape[0] / picture.shape[1])
        names = axis_names(model, axes)
        frame.set(xlabel=names[0], ylabel=names[-1])
        frame.yaxis.set_visible(len(axes) == 2)
        frame.spines[:].set_visible(False)
        set_heading(frame, name, f"{describe(model)} · decoded where there are rows")
    if all(model.dims == 1 for _, model in models):
        figure.set_figheight(figure.get_figheight() / 4)
    return figure
