"""A comparison in plain words: which model came first, and what each score means."""

from collections.abc import Sequence

from dimred_cli.evaluation.ranking import SCORES, Result
from dimred_cli.report.summary import are_tied, cell

MEANINGS = {
    "relative_hidden_mse": "The error in guessing cells that were hidden while their row was placed on the map. "
    "0 is perfect, and guessing each column's average scores about 1",
    "relative_mse": "The error in rebuilding a row from its place on the map. "
    "0 is perfect, and guessing each column's average scores about 1",
    "hidden_mse": "The mean squared error in guessing hidden cells, with no column scaled",
    "mse": "The mean squared error in rebuilding a row from its place on the map, with no column scaled",
    "test_log_likelihood": "How probable the model finds a scored row, as a logarithm",
    "target_mse": "The mean squared error in predicting the numeric targets",
    "target_accuracy": "The share of the targets' classes that are predicted rightly",
    "neighbor_accuracy": "The share of rows that land beside a training row of their own class",
    "purity": "The share of a training row's neighbors on the map that are of its class",
    "trustworthiness": "How far neighbors on the map are neighbors in the table too, from 0 to 1",
    "distances_kept": "The rank correlation of the distances between rows on the map with those in the table",
    "log_likelihood": "How probable the model finds its own training rows, as a logarithm",
    "fit_seconds": "The seconds that the fit took",
}


def meaning(key: str) -> str:
    """What a score measures, and which way is better."""
    return f"{MEANINGS[key]}. {'Lower' if SCORES[key] > 0 else 'Higher'} is better."


def verdict(results: Sequence[Result], key: str) -> str:
    """A sentence on the best of these ranked ``results``, and on how sure its lead is."""
    scored = [result for result in results if result.get(key) is not None]
    if len(scored) < 2:
        return f"Fewer than two models have a {key}, so there is no winner."
    first, second = scored[:2]
    is_close = first[key] == second[key] or are_tied(first, second, key)
    doubt = " That is too close to call." if is_close else ""
    return (
        f"{first['name']} comes first, with a {key} of {cell(first[key], 4)} "
        f"against {cell(second[key], 4)} for {second['name']}.{doubt}"
    )
