"""Rows with their gaps filled by a model."""

import numpy as np

from dimred_cli.models.base import Model, Prediction
from dimred_cli.tables.rows import Rows


def filled(model: Model, rows: Rows, with_std: bool) -> Prediction:
    """Observed cells stay as they are, and are certain."""
    prediction = model.fill(rows, with_std)
    gaps = np.isnan(rows.values)
    targets = dict(prediction.targets)
    targets_std = dict(prediction.targets_std)
    for name in targets.keys() & rows.carried.keys():
        given = rows.carried[name] if targets[name].dtype == object else rows.numbers(name)
        targets[name] = np.where(rows.gaps(name), targets[name], given)
        if name in targets_std:
            targets_std[name] = np.where(rows.gaps(name), targets_std[name], 0.0)
    std = None if prediction.std is None else np.where(gaps, prediction.std, 0.0)
    return Prediction(np.where(gaps, prediction.mean, rows.values), std, targets, targets_std)
