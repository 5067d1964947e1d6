"""``dimred fit``"""

import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import typer

from dimred_cli.cli.binding import command
from dimred_cli.cli.common import OUTPUT, DataPath, Given, Printing, Running
from dimred_cli.cli.outputs import MODEL, save_as_new
from dimred_cli.cli.streams import check_outputs, notes, print_result, shows_color, tell
from dimred_cli.cli.workers import workers
from dimred_cli.errors import DimredError, UsageError
from dimred_cli.interrupts import INTERRUPTED, stopping_gently
from dimred_cli.monitor import Monitor
from dimred_cli.options.declare import COMMON, FITTING, LINEAR_METHODS, option
from dimred_cli.options.reading import ReadOptions
from dimred_cli.options.rules import check, check_start
from dimred_cli.options.settings import SETTINGS, Settings
from dimred_cli.report.progress import showing_progress

if TYPE_CHECKING:
    from dimred_cli.models.model import Model
    from dimred_cli.tables.rows import Rows

DEFAULT_OUTPUT = "model.joblib"

EMBEDDING = option(COMMON, "FILE", "Also write the fitted positions; - is standard output.")
RESUME = option(FITTING, "MODEL", "Carry on fitting this model, on the same data.")


@command(
    common="output method dims label scale",
    without="allow_absent",
    help={
        "output": f"The model file (default {DEFAULT_OUTPUT}, unless that exists).",
        "jobs": "Worker processes for --restarts (default 1); -1 is one for each core.",
    },
)
def fit(
    path: DataPath = None,
    *,
    output: str | None = OUTPUT,
    settings: Settings,
    reading: ReadOptions,
    embedding: str | None = EMBEDDING,
    resume: str | None = RESUME,
    printing: Printing,
    running: Running,
    given: Given,
) -> None:
    """
    Fit a model to a table and save it.

    \b
    Example:
      dimred fit cells.csv --label stage -o cells.joblib --embedding map.csv
      dimred fit --method gplvm --kernel rbf --init isomap < data.csv
    """
    from dimred_cli.cli.sources import data_origin, opened
    from dimred_cli.models.file import load_model, save_model
    from dimred_cli.models.fit import as_kept, fit_model, training_rows
    from dimred_cli.models.model import expected_by
    from dimred_cli.tables.formats.h5ad_output import check_origin, is_h5ad
    from dimred_cli.tables.write import check_format

    say, form = notes(running.quiet), printing.form()
    resumed = load_model(resume) if resume else None
    settings = _checked(settings, given, resumed, running)
    reading, named = replace(reading, seed=settings.seed), bool(output)
    origin, output = data_origin(path, running, reading), _output(output)
    check_outputs([output, embedding], [origin, running.config, settings.init], [MODEL])
    check_outputs([embedding], [resume])
    copied = check_origin(origin, reading.sample) if is_h5ad(embedding) else None
    if embedding:
        if not copied:
            check_format(embedding)
        if settings.dims == 0:
            raise UsageError("--embedding does not apply to --dims 0, which has no positions")

    with workers(running):
        with opened(origin, reading, say, resumed, settings.side_columns) as table:
            if resumed and not (reading.columns or reading.exclude or reading.categorical):
                rows = table.matched(expected_by([resumed], reading.label))
            else:
                rows = as_kept(training_rows(table, settings), settings)
        monitor = Monitor()
        # A closed form has no best model so far, so a signal simply ends it.
        signals = nullcontext() if settings.method in LINEAR_METHODS else stopping_gently(monitor)
        with showing_progress(monitor, not running.quiet), signals:
            model = fit_model(rows, settings, monitor, resumed)
            if interrupted := monitor.interrupted:
                output = save_as_new(model, str(Path(output).with_stem(f"{Path(output).stem}.interrupted")))
            elif named:
                save_model(model, output)
            elif (saved := save_as_new(model, output)) != output:
                raise DimredError(f"{output} appeared during the fit and was kept; this model is in {saved}")

    for note in model.record.notes:
        say(note)
    if interrupted:
        tell(f"interrupted; the best model so far is in {output}. Carry on with --resume {output}")
        raise typer.Exit(INTERRUPTED)
    if embedding:
        from dimred_cli.cli.chunks import chunk_writer
        from dimred_cli.cli.output_columns import Applied, training_table, with_components

        chunk = training_table(Applied(model))
        with chunk_writer(model, embedding, say, copied) as write:
            write(with_components(chunk, model, rows) if copied else chunk)
    stream = sys.stderr if embedding == "-" else sys.stdout
    if not (stream is sys.stderr and running.quiet and form == "table"):
        _summarize(model, rows, output, form, stream, running.quiet)


def _checked(settings: Settings, given: Given, resumed: Model | None, running: Running) -> Settings:
    """The settings to fit with: those of a resumed model, where the user gave no others."""
    if resumed:
        kept = (
            name for name, option in SETTINGS.items() if name not in given and option.on_resume != "forgotten"
        )
        settings = replace(settings, **{name: getattr(resumed.record.settings, name) for name in kept})
    check(settings)
    if resumed is None:
        check_start(settings)
    if (running.jobs != 1 or running.scheduler is not None) and (settings.restarts or 1) == 1:
        raise UsageError(
            "--jobs and --scheduler spread --restarts over workers; one fit already uses every core"
        )
    return settings


def _output(output: str | None) -> str:
    """The model's file. The default one is never replaced unasked."""
    if output == "-":
        raise UsageError("-o needs a file name for the model; --embedding - prints the positions")
    if output is None and Path(DEFAULT_OUTPUT).exists():
        raise DimredError(
            f"{DEFAULT_OUTPUT} exists; name another file with -o, or replace it with -o {DEFAULT_OUTPUT}"
        )
    return output or DEFAULT_OUTPUT


def _summarize(model: Model, rows: Rows, output: str, form: str, stream: TextIO, quiet: bool) -> None:
    """Print the fit's scores and parameters and, on a terminal, its map."""
    from dimred_cli.evaluation.results import fitted, parameters_and_quality, with_scores

    result = with_scores(fitted(model, output), model.training_scores(rows)) | parameters_and_quality(model)
    print_result(result, form, stream=stream)
    if form == "table" and shows_color(stream) and model.dims and not quiet:
        from dimred_cli.report.terminal_map import draw_map

        print(f"\n{draw_map(model)}", file=stream)
