"""Bringing the content of an older model file up to the current format. No other code knows the older ones."""

from dataclasses import asdict
from typing import Any

import numpy as np

from dimred_cli.columns.fingerprints import Fingerprints
from dimred_cli.columns.repeats import for_every_row
from dimred_cli.columns.units import column_weights
from dimred_cli.mappers.linear.outline import Outline
from dimred_cli.mappers.linear.projector import Projector
from dimred_cli.numerics.nearest import Index
from dimred_cli.serialization import rebuilt
from dimred_cli.tables.rows import Rows

Content = dict[str, Any]


def _from_1(content: Content) -> Content:
    content["record"]["settings"]["clip"] = False
    state = content["state"]
    if "subspace" in state:
        state["subspace"]["prior_deviation"] = state["subspace"].pop("spread")
        state["projector"] = {name: state.pop(name) for name in ("scaling", "subspace")}
        state["projector"]["is_dual"] = content["record"]["settings"]["method"] == "dual-ppca"
        return content
    state |= {"projection": state.pop("sketch"), "predictors": state.pop("bases")}
    state["preprocessing"] = {name: state.pop(name) for name in ("layout", "projection", "encoder")}
    state["index"] = state.pop("atlas", None)
    fitted = state.pop("fitted")
    state["sources"] = np.where(fitted, fitted.cumsum() - 1, -1)
    latent = state["params"]["latent"]
    for layer in (latent, *latent.get("layers", ())):
        if "spread" in layer:
            layer["position_variance"] = layer.pop("spread")
    return content


def _from_2(content: Content) -> Content:
    """Format 2 made several entries optional, and a model of format 1 that it saved again still lacks them."""
    record, state = content["record"], content["state"]
    content["preparation"] = record.pop("preparation", {})
    if batches := content["preparation"].get("batches"):
        batches |= {"bonuses": batches.pop("pulls"), "columns": (batches.pop("column"),)}
    content["calibration"] = _calibration_from_2(record.pop("calibration", None), record["settings"])
    content["updates"] = None
    content["own_cells"] = {"rows": np.empty(0, int), "columns": np.empty(0, int), "values": np.empty(0)}
    content["fingerprints"] = asdict((_linear_from_2 if "projector" in state else _gp_from_2)(record, state))
    return content


def _calibration_from_2(old: Content | None, settings: Content) -> Content | None:
    """A calibration of format 3 that gives the same answers. The parts that format 2 lacks are neutral."""
    if old is None:
        return None
    novelty = old.pop("novelty")
    signals = [
        {"name": name, "trend": np.array([center]), "unit": float(unit), "weight": weight, "handicap": 0.0}
        for name, weight, center, unit in zip(
            ("distance", "misfit"), (1.0, 0.4), novelty["centers"], novelty["spreads"], strict=True
        )
    ]
    highest = novelty["scores"][-max(3, len(novelty["scores"]) // 10) :]
    old["columns"]["new_class_rates"] = {}
    if quality := old.get("quality"):
        for scores in filter(None, (quality["map"], quality["pca"])):
            scores |= {"hidden_variance_kept": None, "distances_kept": None}
        quality["held_out"] &= quality["pca"] is None and not settings.get("counts")
    return old | {
        "oddness": {
            "signals": signals,
            "depth_range": (0.0, 0.0),
            "scores": novelty["scores"],
            "independence": 1.0,
            # So many rows make the tail exponential.
            "tail": {"scale": float(max(np.mean(highest[1:] - highest[0]), 0.1)), "rows": 1e12},
        },
        "votes": [{"levels": [vote]} for vote in old["votes"]],
        "quality": quality,
        "units": None,
        "profiles": None,
        "training_signals": {},
    }


def _linear_from_2(record: Content, state: Content) -> Fingerprints:
    """Complete a linear model, and give its fingerprints. Its positions, as sums of the cells, serve as prints."""
    projector, positions = rebuilt(Projector, state["projector"]), record["positions"]
    scaling, space = projector.scaling, projector.subspace
    state["residuals"] = np.zeros(len(positions))
    state["outline"] = state.get("outline") or asdict(Outline.gaussian(projector, positions))
    if record.get("weights") is None:  # the columns count as they did in the fit
        variances = space.noise + (space.variances - space.noise) @ space.axes**2
        record["weights"] = scaling.varies / scaling.scale**2 / np.mean(variances * scaling.varies)
    deviations = np.nanstd(positions, axis=0)
    deviations[deviations == 0] = 1
    return Fingerprints(
        scaling.offset, scaling.scale, space.axes.T * space.encode / deviations, positions / deviations
    )


def _gp_from_2(record: Content, state: Content) -> Fingerprints:
    """Complete a GP model, and give its fingerprints."""
    state["fixed"] = state.pop("preprocessing")
    latent = state["params"]["latent"]
    if state["index"]:
        state["index"].setdefault("starts", 1)
    if encoder := state["fixed"]["encoder"]:
        _fold_hidden_units(encoder, latent)
    _tie_hidden_means(latent)
    values = state["training_values"][:, : len(record["columns"])]
    if record.get("weights") is None:
        record["weights"] = column_weights(Rows(values.astype(float), record["columns"]))
    return Fingerprints.of(for_every_row(values, state["sources"]))


def _fold_hidden_units(encoder: Content, latent: Content) -> None:
    """Turn an encoder's fitted tanh layer into more of its fixed features."""
    from scipy.linalg import block_diag

    encoder["normalization"] = float(encoder.pop("normalized", False))
    encoder["hidden"] = np.empty((1 + encoder["centers"].shape[1], 0))
    if "hidden_weights" in latent:
        encoder["hidden"] = encoder["whitener"] @ latent.pop("hidden_weights")
        encoder["whitener"] = block_diag(encoder["whitener"], np.eye(encoder["hidden"].shape[1]))
        latent["weights"] = np.vstack([latent["weights"], latent.pop("output_weights")])


def _tie_hidden_means(latent: Content) -> None:
    """Give a deep model's free hidden means as outputs at the inducing points. Its saved predictors stay."""
    above = latent.get("mean", np.empty(0))
    for layer in latent.get("layers", ()):
        if "mean" in layer:
            mean, inducing = layer.pop("mean"), layer["map"]["inducing"]
            mean = (mean - mean.mean(0)) / (mean.var(0) + 1e-12) ** 0.5
            nearest = Index(above).nearest(inducing, max(1, len(above) // len(inducing)))
            layer["outputs"] = mean[nearest].mean(1)
            above = mean


MIGRATIONS = {1: _from_1, 2: _from_2}  # each to the next format
FORMAT = max(MIGRATIONS) + 1


def migrated(content: Content, version: int) -> Content:
    for older in range(version, FORMAT):
        content = MIGRATIONS[older](content)
    return content
