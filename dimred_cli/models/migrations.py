"""Bringing the content of an older model file up to the current format."""

from typing import Any

import numpy as np

Content = dict[str, Any]


def _from_1(content: Content) -> Content:
    content["record"]["settings"]["clip"] = False
    state = content["state"]
    if "subspace" in state:
        state["subspace"]["prior_deviation"] = state["subspace"].pop("spread")
        is_dual = content["record"]["settings"]["method"] == "dual-ppca"
        state["projector"] = {
            "scaling": state.pop("scaling"),
            "subspace": state.pop("subspace"),
            "is_dual": is_dual,
        }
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


MIGRATIONS = {1: _from_1}  # each to the next format
FORMAT = max(MIGRATIONS) + 1


def migrated(content: Content, version: int) -> Content:
    for older in range(version, FORMAT):
        content = MIGRATIONS[older](content)
    return content
