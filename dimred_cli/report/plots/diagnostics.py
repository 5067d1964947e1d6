"""What was fitted and how: the ``kernel``, ``relevance``, ``scree`` and ``trace`` plots."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from dimred_cli.evaluation.results import USED_SHARE, relevance_shares
from dimred_cli.models.model import Model
from dimred_cli.report.map.coloring import PALETTE, plain
from dimred_cli.report.map.plane import grid_points, placed_rows, shown_axes
from dimred_cli.report.map.style import MUTED, SCALE, Named, describe, panels, set_heading
from dimred_cli.report.request import PlotOptions

MOST_LABELED_BARS = 16


def kernel(models: Named, data: None, options: PlotOptions) -> Figure:
    """The covariance with a point in the middle of the map: along each axis, and across both."""
    first = models[0][1]
    surface = len(models) == 1 and first.dims > 1 and len(first.relevance()) == 1
    figure, frames = panels(2 if surface else len(models), (6, 4.6))
    for frame, (name, model) in zip(frames, models, strict=False):
        axes = shown_axes(model, options.axes)
        reach = _reach(model, axes)
        _covariance_curves(frame, model, axes, reach)
        set_heading(frame, name, describe(model))
        if surface:
            _covariance_surface(frames[1], model, axes, reach)
    return figure


def _covariance_curves(frame: Axes, model: Model, axes: tuple[int, ...], reach: float) -> None:
    """A curve for each axis and view. The second axis is dashed, and the color is the view's if there are several."""
    steps = np.linspace(-reach, reach, 401)
    for place, axis in enumerate(axes):
        curves = _covariance_around(model, (axis,), steps[:, None])
        for index, (view, curve) in enumerate(curves.items()):
            color, label = PALETTE[place], f"along z{axis + 1}"
            if len(curves) > 1:
                color = PALETTE[index % len(PALETTE)]
                label = f"{label}, {plain(view, 20)}"
            frame.plot(steps, curve, "--" if place else "-", color=color, label=label)
    frame.axhline(0, color=MUTED, linewidth=0.6)
    frame.set(xlabel="offset from the middle of the map", ylabel="covariance", xlim=(-reach, reach))
    frame.grid()
    frame.legend()


def _covariance_surface(frame: Axes, model: Model, axes: tuple[int, ...], reach: float) -> None:
    side = 81
    grid = grid_points(np.array([[-reach, reach]] * 2), side)
    (values,) = _covariance_around(model, axes, grid).values()
    filled = frame.contourf(*grid.T.reshape(2, side, side), values.reshape(side, side), 14, cmap=SCALE)
    frame.set(xlabel=f"offset in z{axes[0] + 1}", ylabel=f"offset in z{axes[1] + 1}", aspect="equal")
    bar = frame.figure.colorbar(filled, frame.inset_axes((1.04, 0, 0.04, 1)), label="covariance")
    bar.outline.set_visible(False)


def _covariance_around(model: Model, axes: tuple[int, ...], offsets: np.ndarray) -> dict[str, np.ndarray]:
    """Each view's covariance at these offsets from a central row. At the origin a linear kernel would be all zero."""
    positions = placed_rows(model).values
    anchor = positions[[np.argmin(((positions - np.median(positions, axis=0)) ** 2).sum(axis=1))]]
    points = np.repeat(anchor, len(offsets), axis=0)
    points[:, axes] += offsets
    # The nudge keeps a white term, which only a point shares with itself, from drawing a spike.
    return {view: matrix[0] for view, matrix in model.covariance(anchor, points + 1e-9).items()}


def _reach(model: Model, axes: tuple[int, ...]) -> float:
    """How far out the covariance is still changing, looking across the whole map or four lengthscales."""
    steps = np.linspace(0, max(np.ptp(placed_rows(model).values[:, axes], axis=0).max(), 4), 401)
    reach = steps[4]
    for axis in axes:
        for curve in _covariance_around(model, (axis,), steps[:, None]).values():
            changing = steps[abs(curve - curve[-1]) >= 0.01 * np.ptp(curve)]
            reach = max(reach, 1.25 * changing.max(initial=0))
    return float(reach)


def relevance(models: Named, data: None, options: PlotOptions) -> Figure:
    bars = max(model.dims * len(model.relevance()) for _, model in models)
    figure, frames = panels(len(models), (float(np.clip(2 + 0.55 * bars, 5.6, 12)), 4.4), across=2)
    for frame, (name, model) in zip(frames, models, strict=True):
        views = model.relevance()
        dims = np.arange(1, model.dims + 1)
        _number_axis(frame, model.dims, "z{x:.0f}")
        if len(views) == 1:
            (deviations,) = views.values()
            _label_bars(frame, frame.bar(dims, deviations, 0.7, color=PALETTE[0]), "{:.3g}")
            frame.set_ylabel("relevance (spread of the rows)")
        else:
            _shared_and_private(frame, [plain(view, 14) for view in views], relevance_shares(views))
        set_heading(frame, name, describe(model))
    return figure


def _shared_and_private(frame: Axes, views: list[str], shares: np.ndarray) -> None:
    dims = np.arange(1, shares.shape[1] + 1)
    width = 0.8 / len(views)
    bars = [
        frame.bar(dims - 0.4 + width * (index + 0.5), share, width, color=PALETTE[index % len(PALETTE)])
        for index, share in enumerate(shares)
    ]
    threshold = frame.axhline(USED_SHARE, color=MUTED, linewidth=0.8, linestyle="--")
    roles = []
    for users in (shares > USED_SHARE).T:
        private = f"private\n{views[int(np.argmax(users))]}"
        roles.append("shared" if users.sum() > 1 else private if users.any() else "unused")
    frame.set_xticks(dims, [f"z{dim}\n{role}" for dim, role in zip(dims, roles, strict=True)])
    frame.set_ylabel("relevance, relative to the view's highest")
    frame.legend([*bars, threshold], [*views, "threshold of use"], loc="upper left", bbox_to_anchor=(1, 1))


def residual_variance(model: Model) -> list[float] | None:
    """The residual variance of an Isomap start in 1, 2, … dimensions, if the fit had one."""
    return (model.record.recipe or {}).get("residual_variance")


def scree(models: Named, data: None, options: PlotOptions) -> Figure:
    figure, frames = panels(len(models), (7, 4.6), across=2)
    for frame, (name, model) in zip(frames, models, strict=True):
        shares = model.explained_variance_ratio()
        detail = _residuals(frame, model) if shares is None else _shares(frame, shares)
        set_heading(frame, name, f"{describe(model)} · {detail}")
    return figure


def _shares(frame: Axes, shares: np.ndarray) -> str:
    components = np.arange(1, len(shares) + 1)
    total = np.cumsum(shares)
    bars = frame.bar(components, shares, 0.7, color=PALETTE[0])
    marker = "o" if len(shares) <= 40 else ""
    (line,) = frame.plot(components, total, marker=marker, markersize=5, color=PALETTE[3])
    _label_bars(frame, bars, "{:.1%}")
    _number_axis(frame, len(shares), "{x:.0f}")
    frame.yaxis.set_major_formatter(PercentFormatter(1))
    frame.set(xlabel="component", ylabel="share of the variance", ylim=(0, 1.06))
    frame.legend([bars, line], ["per component", "cumulative"])
    return f"{total[-1]:.1%} of the variance in all"


def _residuals(frame: Axes, model: Model) -> str:
    residual = residual_variance(model)
    assert residual is not None
    used = min(model.dims, len(residual))
    frame.plot(range(1, len(residual) + 1), residual, marker="o", markersize=5, color=PALETTE[0])
    frame.plot(used, residual[used - 1], "o", ms=12, fillstyle="none", color=PALETTE[3], label="this map")
    _number_axis(frame, len(residual), "{x:.0f}")
    frame.set(xlabel="dimensions", ylabel="residual variance of the Isomap start")
    frame.set_ylim(bottom=-0.04 * max(residual))
    frame.legend()
    return f"residual variance {residual[used - 1]:.2g}"


def _number_axis(frame: Axes, count: int, pattern: str) -> None:
    ticks = MaxNLocator(MOST_LABELED_BARS, integer=True, min_n_ticks=1).tick_values(1, count)
    frame.set_xticks([tick for tick in ticks if 1 <= tick <= count and tick == round(tick)])
    frame.xaxis.set_major_formatter(StrMethodFormatter(pattern))
    frame.set_xlim(0.3, count + 0.7)
    frame.grid(axis="y")


def _label_bars(frame: Axes, bars: BarContainer, pattern: str) -> None:
    if len(bars) <= MOST_LABELED_BARS:
        frame.bar_label(bars, fmt=pattern, padding=5, fontsize=8, bbox={"fc": "#FFFFFFD9", "lw": 0, "pad": 1})
        frame.margins(y=0.1)


def trace(models: Named, data: None, options: PlotOptions) -> Figure:
    figure, (frame,) = panels(1, (8, 4.8))
    traces = [np.asarray(model.record.trace) for _, model in models]
    traces = [steps[np.isfinite(steps).all(axis=1)] for steps in traces]
    lines, labels = [], []
    for index, ((name, model), steps) in enumerate(zip(models, traces, strict=True)):
        dashes = "-" if index < len(PALETTE) else "--"
        lines += frame.plot(*steps.T, dashes, color=PALETTE[index % len(PALETTE)], marker="o", markevery=[-1])
        labels.append(f"{plain(name)} ({model.record.log_likelihood_kind}, {model.record.stopped})")
    # The first steps can lie orders of magnitude below the rest, and would flatten the part worth seeing.
    settled = np.concatenate([steps[len(steps) // 20 :, 1] for steps in traces])
    low = settled.min()
    high = max(steps[:, 1].max() for steps in traces)
    if high > low and frame.get_ylim()[0] < low - (high - low):
        frame.set_ylim(low - (high - low), high + 0.1 * (high - low))
    frame.set(xlabel="seconds", ylabel="objective (higher is better)")
    frame.set_xlim(left=0)
    frame.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    frame.grid()
    frame.legend(lines, labels, loc="best")
    kinds = {model.record.log_likelihood_kind for _, model in models}
    detail = "objectives of different kinds cannot be ranked" if len(kinds) > 1 else ""
    set_heading(frame, "Progress of the fit", describe(models[0][1]) if len(models) == 1 else detail)
    return figure
