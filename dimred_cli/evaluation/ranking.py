"""Which scores exist, which way is better, and when they may be compared."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

Result = Mapping[str, Any]

# The keys that say what was fitted.
DESCRIPTION = ("method", "kernel", "init", "dims", "engine", "solver", "device", "scale", "target")

# A score times its sign is lower for the better model.
SCORES = {
    "relative_mse": 1,
    "relative_hidden_mse": 1,
    "mse": 1,
    "hidden_mse": 1,
    "test_log_likelihood": -1,
    "target_mse": 1,
    "target_accuracy": -1,
    "neighbor_accuracy": -1,
    "purity": -1,
    "trustworthiness": -1,
    "distances_kept": -1,
    "log_likelihood": -1,
    "fit_seconds": 1,
}

# A gain in log density, in nats a column. A map that overfits gains far less, and one that finds a surface far more.
SURFACE_GAIN = 0.3


def likelihoods_compare(results: Sequence[Result]) -> bool:
    """Whether the likelihoods are of one kind and over the same cells, as they must be to rank."""
    having = [result for result in results if result.get("log_likelihood") is not None]
    kinds = {(one["log_likelihood_kind"], one.get("training_rows"), one.get("target")) for one in having}
    return len(kinds) <= 1


def best_value(results: Sequence[Result], key: str) -> float | None:
    if key == "log_likelihood" and not likelihoods_compare(results):
        return None
    values = [result[key] for result in results if result.get(key) is not None]
    return min(values, key=lambda value: SCORES[key] * value, default=None)


def default_key(results: Sequence[Result]) -> str:
    """
    The score to rank by. More dimensions always lower the round trip's error, and so does overfitting.
    So hidden cells decide, unless the round trip's winner also wins on those, or has a far higher density.
    """
    done = [result for result in results if result.get("relative_hidden_mse") is not None]
    if not done:
        return "relative_mse"
    by_trip, by_hidden = (min(done, key=itemgetter(key)) for key in ("relative_mse", "relative_hidden_mse"))
    densities = [result["test_log_likelihood"] for result in (by_trip, by_hidden)]
    gain = 0 if None in densities else (densities[0] - densities[1]) / by_trip["columns"]
    is_fair = len({result["dims"] for result in done}) == 1 and (by_trip is by_hidden or gain > SURFACE_GAIN)
    return "relative_mse" if is_fair else "relative_hidden_mse"


def obstacle(results: Sequence[Result], key: str) -> str | None:
    """Why ``key`` cannot rank these results, if it cannot."""
    if key == "log_likelihood" and not likelihoods_compare(results):
        return "the log-likelihoods differ in kind or cover different cells; use test_log_likelihood"
    if best_value(results, key) is None:
        return f"no model has a {key} on these rows"
    return None


def order(results: Sequence[Result], key: str) -> list[int]:
    """Indices from best to worst, then those without the score, then the failures."""

    def place(index: int) -> tuple[bool, bool, float]:
        value = results[index][key]
        return bool(results[index].get("error")), value is None, SCORES[key] * (value or 0)

    return sorted(range(len(results)), key=place)
