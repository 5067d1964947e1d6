"""The objects that ``--json`` prints: the same keys from every command, ``None`` where one does not apply."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from dimred_cli.evaluation.ranking import DESCRIPTION
from dimred_cli.mappers.base import latent_names
from dimred_cli.models.model import Model
from dimred_cli.options.settings import Settings
from dimred_cli.scoring.drift import Drift
from dimred_cli.scoring.scores import Scores

KEYS = (
    *("name", *DESCRIPTION, "rows", "columns", "scored_on", "training_rows", "relative_mse", "mse"),
    *("log_likelihood", "log_likelihood_kind", "test_log_likelihood", "relative_hidden_mse", "hidden_mse"),
    *("target_mse", "target_accuracy", "neighbor_accuracy", "purity", "trustworthiness", "distances_kept"),
    *("fit_seconds", "stopped"),
)
USED_SHARE = 0.1  # a view uses a dimension that has this share of its most relevant one's deviation


def described(name: str, settings: Settings) -> dict[str, Any]:
    """The result of a model that has not been fitted."""
    return dict.fromkeys(KEYS) | {"name": name} | {key: getattr(settings, key) for key in DESCRIPTION}


def fitted(model: Model, name: str) -> dict[str, Any]:
    """What is known of a model without scoring it."""
    record = model.record
    known = {
        "dims": model.dims,
        "columns": len(model.table_columns) + (model.vector.length - 1 if model.vector else 0),
        "training_rows": len(record.positions),
        "log_likelihood": record.log_likelihood,
        "log_likelihood_kind": record.log_likelihood_kind,
        "fit_seconds": record.fit_seconds,
        "stopped": record.stopped,
    }
    return plain(described(name, record.settings) | known)


def with_scores(result: dict[str, Any], scores: Scores, scored_on: str = "test") -> dict[str, Any]:
    means = {key: estimate.mean for key, estimate in scores.estimates.items()}
    scored_on = "training" if scores.on_training_rows and scored_on == "test" else scored_on
    return result | plain(means) | {"rows": scores.rows, "scored_on": scored_on}


def drift_result(model: Model, drift: Drift | None) -> dict[str, Any]:
    """What ``evaluate`` says of drift. It is ``None`` throughout where the model cannot tell."""
    keys = ("drifted", "drift_p_value", "drift_size", "drifted_columns", "drifted_clusters")
    if drift is None:
        return dict.fromkeys(keys)
    profiles = model.cluster_profiles(model.clusters()) if drift.clusters else []
    clusters = [
        {"cluster": one.cluster, "name": profiles[one.cluster].name} | asdict(one) for one in drift.clusters
    ]
    columns = [asdict(one) for one in drift.columns]
    values = (bool(columns or clusters), drift.p_value, drift.size, columns, clusters)
    return plain(dict(zip(keys, values, strict=True)))


def quality(model: Model) -> dict[str, Any] | None:
    """How good the map is on the rows that its calibration held out, if that is known."""
    return plain(asdict(model.quality)) if model.quality else None


def parameters_and_quality(model: Model) -> dict[str, Any]:
    """What ``fit`` and ``update`` add to their results."""
    return {"parameters": plain(model.parameters()), "quality": quality(model)}


def _loadings(model: Model) -> dict[str, dict[str, float]] | None:
    """For each component of a linear model, each column's weight in it."""
    if (loadings := model.loadings()) is None:
        return None
    columns = (dict(zip(model.columns, weights, strict=True)) for weights in loadings.tolist())
    return dict(zip(latent_names(model.dims), columns, strict=True))


def details(model: Model, name: str) -> dict[str, Any]:
    """The result that ``info`` prints."""
    record = model.record
    relevance = model.relevance() if model.dims else {}
    more = {
        "rows": len(record.positions),
        "scored_on": "training",
        "relative_mse": record.relative_mse,
        "mse": record.mse,
        "column_names": model.table_columns,
        "categories": record.categories,
        "carried": list(record.carried),
        "label": record.label,
        "holds_training_rows": model.holds_rows,
        "settings": asdict(record.settings),
        "recipe": record.recipe,
        "calibrated_on": model.calibration_rows,
        "parameters": model.parameters(),
        "relevance": relevance,
        **_sharing(relevance),
        "notes": record.notes,
        "versions": record.versions,
        "quality": quality(model),
        "loadings": _loadings(model),
    }
    return plain(fitted(model, name) | more)


def relevance_shares(relevance: dict[str, np.ndarray]) -> np.ndarray:
    """(views, dims): each dimension's relevance over that of the view's most relevant one."""
    deviations = np.array(list(relevance.values()), float)
    return deviations / np.maximum(deviations.max(axis=1, keepdims=True), np.finfo(float).tiny)


def _sharing(relevance: dict[str, np.ndarray]) -> dict[str, Any]:
    """The dimensions that several views use, and those that each uses alone."""
    if len(relevance) < 2:
        return {"shared_dimensions": None, "private_dimensions": None}
    used = relevance_shares(relevance) > USED_SHARE
    names = np.array(latent_names(used.shape[1]))
    users = used.sum(axis=0)
    private = {view: names[uses & (users == 1)] for view, uses in zip(relevance, used, strict=True)}
    return {"shared_dimensions": names[users > 1], "private_dimensions": private}


def plain(value: Any) -> Any:
    """The value in Python's plain types throughout, with ``None`` for a number that is undefined."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
