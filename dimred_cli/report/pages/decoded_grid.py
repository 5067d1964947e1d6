"""The decoded rows on a grid across the map, between whose points the explorer interpolates."""

import math
from typing import Any

import numpy as np

from dimred_cli.models.base import Model
from dimred_cli.report.pages.page import packed
from dimred_cli.report.plots.plane import Plane, grid_side
from dimred_cli.report.plots.surface import decode_at

MOST_CELLS = 8_000_000  # points times columns
FINE_CELLS = 1_000_000  # up to which a mean gets 16 bits
FINEST, COARSEST = 160, 8  # points across


def decoded_grid(model: Model, plane: Plane, columns: np.ndarray) -> dict[str, Any]:
    """The means and deviations of these ``columns`` at the cell centers of as fine a grid as a page can hold."""
    side = grid_side(model, int(np.clip(math.isqrt(MOST_CELLS // len(columns)), COARSEST, FINEST)))
    mean, std = decode_at(model, plane.axes, plane.grid(side), columns)
    # Columns that share a kernel have one pattern of deviations, and so the same codes, which compress to little.
    logs = np.log(std.clip(1e-150))
    return {
        "across": side,
        "down": len(mean) // side,
        "mean": _coded(mean, np.uint16 if mean.size <= FINE_CELLS else np.uint8),
        "logStd": _coded(logs, np.uint8),
    }


def _coded(values: np.ndarray, kind: type[np.unsignedinteger]) -> dict[str, Any]:
    """
    (points, columns) as whole steps from each column's lowest value. Each point keeps only its difference from the
    one before, which is small and compresses well.
    """
    low, step = values.min(axis=0), np.ptp(values, axis=0) / np.iinfo(kind).max
    codes = ((values - low) / np.where(step > 0, step, 1)).round().astype(kind)
    return {
        "low": packed(low),
        "step": packed(step),
        "changes": packed(np.diff(codes, axis=0, prepend=codes[:1] * 0)),
    }
