"""``dimred info``"""

from typing import Any

from dimred_cli.cli.options import ModelPath, takes
from dimred_cli.cli.streams import check_outputs, print_result, result_format


@takes({"Options": "json csv output"})
def info(model_path: ModelPath, **given: Any) -> None:
    """
    Show a model's settings, columns and fitted parameters.

    \b
    Example:
      dimred info model.joblib
    """
    from dimred_cli.evaluation.results import details
    from dimred_cli.models.file import load_model

    form = result_format(given, given.get("output"))
    check_outputs([given.get("output")], [model_path])
    print_result(details(load_model(model_path), model_path), form, given.get("output"))
