"""``dimred evaluate``"""

from typing import Any

from dimred_cli.cli.flags import RUNNING, SCORED_ROWS
from dimred_cli.cli.options import DataPath, ModelPath, refuse, takes
from dimred_cli.cli.streams import check_outputs, notes, print_result, result_format
from dimred_cli.models.settings import LINEAR_METHODS
from dimred_cli.monitor import Monitor


@takes({"Common options": "json csv output exact_likelihood", "Data": SCORED_ROWS, "Running": RUNNING})
def evaluate(model_path: ModelPath, path: DataPath = None, **given: Any) -> None:
    """
    Score a model on rows.

    \b
    Example:
      dimred evaluate model.joblib test.csv --json

    Labels and --target columns are hidden while the rows are embedded.
    """
    from dimred_cli.cli.sources import data_source, expected_by, opened
    from dimred_cli.cli.workers import device_for, workers
    from dimred_cli.evaluation.apply import Applied
    from dimred_cli.evaluation.results import fitted, with_scores
    from dimred_cli.evaluation.scores import score
    from dimred_cli.models.file import load_model
    from dimred_cli.report.progress import showing_progress

    say = notes(given)
    form = result_format(given, given.get("output"))
    model = load_model(model_path)
    if (method := model.record.settings.method) in LINEAR_METHODS:
        refuse(
            given, ["exact_likelihood"], f"does not apply to {method}, whose likelihood is not approximated"
        )
    applied = Applied(model, device_for([model], given))
    source = data_source(path, given)
    check_outputs([given.get("output")], [model_path, source])
    with workers(given):
        with opened(source, given, say) as table:
            rows = table.matched(expected_by([model], given))
        with showing_progress(Monitor(), not given.get("quiet")) as monitor:
            result = with_scores(
                fitted(model, model_path), score(applied, rows, given.get("seed", 0), monitor)
            )
            if given.get("exact_likelihood"):
                monitor.report("exact likelihood")
                exact = applied.ready().exact_log_likelihood()
                result |= {"log_likelihood": exact, "log_likelihood_kind": None if exact is None else "exact"}
    if result["rows"] < len(rows):
        say(f"{len(rows) - result['rows']} of {len(rows)} rows had nothing observed, and were not scored")
    print_result(result, form, given.get("output"))
