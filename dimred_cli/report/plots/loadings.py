"""The ``loadings`` plot: a linear model's rows, with an arrow for each column (a biplot)."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dimred_cli.errors import UsageError
from dimred_cli.report.map.coloring import plain
from dimred_cli.report.map.plane import Plane, plane_of, shown_axes
from dimred_cli.report.map.regions import map_coloring
from dimred_cli.report.map.style import INK, MUTED, Named, describe, set_heading
from dimred_cli.report.map.surface import Survey, leading_columns
from dimred_cli.report.plots.key import Panel, add_keys
from dimred_cli.report.plots.labels import Label, Labels
from dimred_cli.report.plots.maps import draw_rows, map_panels
from dimred_cli.report.request import PlotOptions

SHOWN, MOST_ARROWS = 12, 60


def loadings(models: Named, data: None, options: PlotOptions) -> Figure:
    figure, frames = map_panels(models)
    shown = []
    for frame, (name, model) in zip(frames, models, strict=True):
        coloring = map_coloring(model, None, options.color, options.color_scale)
        axes = shown_axes(model, options.axes)
        plane = _to_scale(plane_of(model, model.record.positions, axes))
        survey, arrows = Survey.of(model, axes), model.column_gradients()[list(axes)].T
        if options.columns:
            asked = survey.named_by(options.columns, model.record.header)
            chosen = np.unique(np.concatenate([survey.places(column) for column in asked]))
        else:
            shown_part = plane.points[plane.sample(len(survey.mean))] @ arrows.T
            chosen = leading_columns(shown_part, options.count or SHOWN)
        if len(chosen) > MOST_ARROWS:
            raise UsageError(
                f"one plot holds at most {MOST_ARROWS} arrows, not {len(chosen):,}; ask for fewer"
            )
        shown.append(Panel(frame, plane, coloring))
        _draw_arrows(frame, plane, arrows[chosen], [survey.names[place] for place in chosen])
        some = f"{len(chosen)} of {len(arrows):,} columns · " if len(chosen) < len(arrows) else ""
        set_heading(frame, name, f"{describe(model)} · {some}a column rises along its arrow")
    for panel, (_, model) in zip(add_keys(shown), models, strict=True):
        draw_rows(panel, model, opacity=0.4, zorder=0.5)
    return figure


def _to_scale(plane: Plane) -> Plane:
    """The plane with both axes on one scale, without which angles mislead, and room for arrows either way."""
    half = abs(plane.limits).max(axis=1)
    half = np.maximum(half, 0.7 * half.max())
    return replace(plane, limits=np.column_stack([-half, half]), true_to_scale=True)


def _draw_arrows(frame: Axes, plane: Plane, arrows: np.ndarray, names: list[str]) -> None:
    """All arrows are stretched alike, so that the longest nearly reaches the frame."""
    tips = arrows * 0.72 / (abs(arrows / plane.limits[:, 1]).max() or 1.0)
    for line in (frame.axhline, frame.axvline):
        line(0, color=MUTED, linewidth=0.5, linestyle=":", zorder=0.4)
    style = {"arrowstyle": "-|>", "color": INK, "lw": 1.1, "shrinkA": 0, "shrinkB": 0}
    for tip in tips:
        frame.annotate("", tuple(tip), (0, 0), arrowprops=style)
    shafts = (np.linspace(0, 1, 100)[:, None, None] * tips).reshape(-1, 2)
    labels = [Label(plain(name, 22), MUTED, tip[None]) for name, tip in zip(names, tips, strict=True)]
    Labels(frame, labels, shafts, clearance=2, reach=1)
