"""``dimred update``"""

from dimred_cli.cli.binding import command
from dimred_cli.cli.common import OUTPUT, DataPath, ModelPath, Printing, Running
from dimred_cli.cli.outputs import MODEL
from dimred_cli.cli.streams import check_outputs, notes, print_result
from dimred_cli.errors import UsageError
from dimred_cli.monitor import Monitor
from dimred_cli.options.reading import ReadOptions
from dimred_cli.options.settings import DEVICE
from dimred_cli.report.progress import showing_progress


@command(
    common="output",
    without="categorical source jobs scheduler",
    help={"output": "The updated model's file, which may be MODEL itself."},
)
def update(
    model_path: ModelPath,
    path: DataPath = None,
    *,
    output: str | None = OUTPUT,
    reading: ReadOptions,
    printing: Printing,
    device: str | None = DEVICE,
    running: Running,
) -> None:
    """
    Add rows to a model, and keep its map.

    \b
    Example:
      dimred update march.joblib april.csv -o april.joblib

    The model's rows stay where they are, and its clusters keep their numbers. Rows that it has are left out.
    """
    from dimred_cli.cli.sources import data_origin, load_models, read_for
    from dimred_cli.evaluation.results import fitted, parameters_and_quality
    from dimred_cli.models.file import save_model
    from dimred_cli.models.updates.updating import require_updatable, update_model

    say, form = notes(running.quiet), printing.form()
    if output in (None, "-"):
        raise UsageError(f"name the updated model's file with -o; -o {model_path} replaces the old one")
    (model,) = load_models([model_path], device, running, say)
    require_updatable(model)
    origin = data_origin(path, running, reading)
    check_outputs([output], [origin, running.config], [MODEL])
    rows = read_for([model], origin, reading, say)
    with showing_progress(Monitor(), not running.quiet) as monitor:
        updated, remarks = update_model(model, rows, monitor)
    save_model(updated, str(output))
    for note in remarks:
        say(note)
    added = len(updated.record.positions) - len(model.record.positions)
    print_result(fitted(updated, str(output)) | {"added_rows": added} | parameters_and_quality(updated), form)
