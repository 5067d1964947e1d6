"""``dimred info``"""

from dimred_cli.cli.binding import command
from dimred_cli.cli.common import OUTPUT, ModelPath, Printing
from dimred_cli.cli.streams import check_outputs, print_result


@command(common="json csv output")
def info(model_path: ModelPath, *, printing: Printing, output: str | None = OUTPUT) -> None:
    """
    Show a model's quality, settings, parameters and any loadings.

    \b
    Example:
      dimred info model.joblib
    """
    from dimred_cli.evaluation.results import details
    from dimred_cli.models.file import load_model

    form = printing.form(output)
    check_outputs([output], [model_path])
    print_result(details(load_model(model_path), model_path), form, output)
