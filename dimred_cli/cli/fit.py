"""``dimred fit``"""

import sys
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from dimred_cli.cli.flags import STRUCTURE, TRAINING_ROWS
from dimred_cli.cli.options import DataPath, Given, settings_from, takes
from dimred_cli.cli.streams import check_outputs, notes, print_result, result_format, shows_color, tell
from dimred_cli.errors import DimredError, UsageError
from dimred_cli.interrupts import INTERRUPTED, stopping_gently
from dimred_cli.models.rules import check, check_start
from dimred_cli.models.settings import LINEAR_METHODS, Settings
from dimred_cli.monitor import Monitor

if TYPE_CHECKING:
    from dimred_cli.models.base import Model
    from dimred_cli.tables.rows import Rows

DEFAULT_OUTPUT = "model.joblib"


@takes(
    {
        "Common options": "output method dims label scale embedding",
        "Model": "kernel ard prior variance",
        "Start": "init neighbors restarts seed",
        "Fitting": "engine solver inducing optimizer max_iters time_limit resume",
        "Structure": STRUCTURE,
        "Data": TRAINING_ROWS,
        "Output and running": "json csv quiet config device jobs scheduler",
    },
    help={
        "output": f"The model file (default {DEFAULT_OUTPUT}, unless that exists).",
        "jobs": "Worker processes for --restarts (default 1); -1 is one for each core.",
    },
)
def fit(path: DataPath = None, **given: Any) -> None:
    """
    Fit a model to a table and save it.

    \b
    Example:
      dimred fit cells.csv --label stage -o cells.joblib --embedding map.csv
      dimred fit --method gplvm --kernel rbf --init isomap < data.csv
    """
    from dimred_cli.cli.sources import advise_on_scale, data_source, expected_by, opened
    from dimred_cli.cli.workers import workers
    from dimred_cli.models.file import load_model, save_model
    from dimred_cli.models.fit import fit_model
    from dimred_cli.report.progress import showing_progress
    from dimred_cli.tables.write import check_format

    say, form = notes(given), result_format(given)
    resumed = load_model(given["resume"]) if "resume" in given else None
    settings = _settings(given, resumed)
    source = data_source(path, given)
    output = _output(given)
    check_outputs([output, given.get("embedding")], [source, given.get("config"), settings.init])
    check_outputs([given.get("embedding")], [given.get("resume")])
    if "embedding" in given:
        check_format(given["embedding"])
        if settings.dims == 0:
            raise UsageError("--embedding does not apply to --dims 0, which has no positions")

    with workers(given):
        with opened(source, {**given, "seed": settings.seed}, say, settings.side_columns) as table:
            if resumed is not None and "columns" not in given and "exclude" not in given:
                rows = table.matched(expected_by([resumed], given))
            else:
                rows = table.rows()
        if not settings.scale and resumed is None:
            advise_on_scale(rows, say)
        monitor = Monitor()
        # A closed form has no best model so far, so a signal simply ends it.
        signals = nullcontext() if settings.method in LINEAR_METHODS else stopping_gently(monitor)
        with showing_progress(monitor, not given.get("quiet")), signals:
            model = fit_model(rows, settings, monitor, resumed)
            if interrupted := monitor.interrupted:
                output = _beside(output)
            save_model(model, output)

    for note in model.record.notes:
        say(note)
    if interrupted:
        tell(f"interrupted; the best model so far is in {output}. Carry on with --resume {output}")
        raise typer.Exit(INTERRUPTED)
    _report(model, rows, output, form, given)


def _settings(given: Given, resumed: "Model | None") -> Settings:
    base = None
    if resumed is not None:
        # These describe one run and not the model: a time limit that was reached should not come back.
        base = replace(resumed.record.settings, max_iters=None, time_limit=None, restarts=None, device=None)
    settings = settings_from(given, base)
    check(settings)
    if resumed is None:
        check_start(settings)
    if (given.get("jobs", 1) != 1 or "scheduler" in given) and (settings.restarts or 1) == 1:
        raise UsageError(
            "--jobs and --scheduler spread --restarts over workers; one fit already uses every core"
        )
    return settings


def _output(given: Given) -> str:
    if given.get("output") == "-":
        raise UsageError("-o needs a file name for the model; --embedding - prints the positions")
    if "output" not in given and Path(DEFAULT_OUTPUT).exists():
        raise DimredError(
            f"{DEFAULT_OUTPUT} exists; name another file with -o, or replace it with -o {DEFAULT_OUTPUT}"
        )
    return given.get("output", DEFAULT_OUTPUT)


def _beside(output: str) -> str:
    """A name next to ``output`` that no file has yet."""
    path = Path(output)
    tags = (f"interrupted-{n}" if n > 1 else "interrupted" for n in count(1))
    names = (path.with_name(f"{path.stem}.{tag}{path.suffix}") for tag in tags)
    return str(next(name for name in names if not name.exists()))


def _report(model: "Model", rows: "Rows", output: str, form: str, given: Given) -> None:
    from dimred_cli.cli.chunks import write_training
    from dimred_cli.evaluation.results import fitted, plain, with_scores
    from dimred_cli.evaluation.scores import training_scores

    stream = sys.stderr if given.get("embedding") == "-" else sys.stdout
    if "embedding" in given:
        write_training(model, given["embedding"], False, notes(given))
    if stream is sys.stderr and given.get("quiet") and form == "table":
        return
    result = with_scores(fitted(model, output), training_scores(model, rows))
    print_result(result | {"parameters": plain(model.parameters())}, form, stream=stream)
    if form == "table" and shows_color(stream) and model.dims and not given.get("quiet"):
        from dimred_cli.report.terminal_map import draw_map

        print(f"\n{draw_map(model)}", file=stream)
