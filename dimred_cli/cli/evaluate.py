"""``dimred evaluate``"""

import typer

from dimred_cli.cli.binding import command
from dimred_cli.cli.common import OUTPUT, DataPath, ModelPath, Printing, Running
from dimred_cli.cli.streams import check_outputs, notes, print_result
from dimred_cli.cli.workers import workers
from dimred_cli.errors import DimredError, UsageError
from dimred_cli.monitor import Monitor
from dimred_cli.options.declare import COMMON, LINEAR_METHODS, option
from dimred_cli.options.reading import ReadOptions
from dimred_cli.options.settings import DEVICE
from dimred_cli.report.progress import showing_progress

EXACT_LIKELIHOOD = option(
    COMMON, None, "Compute the exact log-likelihood, whichever solver fitted the model."
)
DRIFTED = 3  # the exit status
FAIL_ON_DRIFT = option(
    COMMON, None, f"Exit with status {DRIFTED} if the rows have drifted from the training rows."
)


@command(common="json csv output", without="categorical source")
def evaluate(
    model_path: ModelPath,
    path: DataPath = None,
    *,
    printing: Printing,
    output: str | None = OUTPUT,
    fail_on_drift: bool = FAIL_ON_DRIFT,
    exact_likelihood: bool = EXACT_LIKELIHOOD,
    reading: ReadOptions,
    device: str | None = DEVICE,
    running: Running,
) -> None:
    """
    Score a model on rows, and tell whether they have drifted.

    \b
    Example:
      dimred evaluate model.joblib test.csv --json

    Labels and --target columns are hidden while the rows are embedded.
    """
    from dimred_cli.cli.sources import data_origin, load_models, opened
    from dimred_cli.evaluation.results import drift_result, fitted, with_scores
    from dimred_cli.models.drifting import CANNOT_TELL, DriftWatch, can_tell_drift
    from dimred_cli.models.model import expected_by
    from dimred_cli.scoring.scores import NOTHING_TO_SCORE, pooled

    say, form = notes(running.quiet), printing.form(output)
    (model,) = load_models([model_path], device, running, say)
    if exact_likelihood and (method := model.record.settings.method) in LINEAR_METHODS:
        raise UsageError(
            f"--exact-likelihood does not apply to {method}, whose likelihood is not approximated"
        )
    origin = data_origin(path, running, reading)
    check_outputs([output], [model_path, origin])
    watch, can_tell, parts, count = DriftWatch(model), can_tell_drift(model), [], 0
    if fail_on_drift and not can_tell:
        raise DimredError(CANNOT_TELL)
    with (
        workers(running),
        opened(origin, reading, say, model) as table,
        showing_progress(Monitor(), not running.quiet) as monitor,
    ):
        for rows in table.parts(expected_by([model], reading.label), model.needs_whole_table):
            count += len(rows)
            watch.add(rows)
            if not rows.is_empty.all():
                parts.append(model.score(rows, reading.seed, monitor))
        if not parts:
            raise DimredError(NOTHING_TO_SCORE)
        result = with_scores(fitted(model, model_path), scores := pooled(parts))
        if exact_likelihood:
            monitor.report("exact likelihood")
            exact = model.exact_log_likelihood()
            result |= {"log_likelihood": exact, "log_likelihood_kind": None if exact is None else "exact"}
        monitor.report("drift")
        result |= drift_result(model, watch.drift() if can_tell else None)
    for note in scores.remarks:
        say(note)
    if not can_tell:
        say(CANNOT_TELL)
    if scores.rows < count:
        say(f"{count - scores.rows} of {count} rows had nothing observed, and were not scored")
    print_result(result, form, output)
    if fail_on_drift and result["drifted"]:
        raise typer.Exit(DRIFTED)
