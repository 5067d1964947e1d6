"""The work of ``dimred compare``: gather the models' outcomes, rank them, and keep what was asked for."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dimred_cli.calibration import splits
from dimred_cli.calibration.dependence import Units, find_units
from dimred_cli.cli.common import Given, Running
from dimred_cli.cli.compare_options import CompareOptions
from dimred_cli.cli.outputs import MODEL, PAGE, TABLE, save_as_new
from dimred_cli.cli.sources import data_origin, expected_like, is_model, load_models, opened, read_for
from dimred_cli.cli.streams import Say, check_outputs, notes, print_result, tell
from dimred_cli.cli.workers import workers
from dimred_cli.columns.classes import holds_classes
from dimred_cli.columns.fingerprints import Fingerprints
from dimred_cli.errors import DimredError, UsageError
from dimred_cli.evaluation import ranking, results
from dimred_cli.evaluation.comparison import Experiment, Outcome, fit_and_score, gather, score_saved
from dimred_cli.interrupts import INTERRUPTED, aborting
from dimred_cli.models.file import save_model
from dimred_cli.models.fit import shared_scale, training_rows
from dimred_cli.models.model import require_comparable
from dimred_cli.monitor import Monitor
from dimred_cli.options.declare import LINEAR_METHODS
from dimred_cli.options.grid import Grid, candidates, file_names
from dimred_cli.options.reading import ReadOptions
from dimred_cli.options.settings import SETTINGS, Settings
from dimred_cli.report.map.images import image_shape
from dimred_cli.report.progress import showing_progress
from dimred_cli.tables.column_lists import resolve_columns
from dimred_cli.tables.rows import Rows
from dimred_cli.wording import listed


@dataclass(frozen=True)
class Comparison:
    """``descriptions`` and ``outcomes`` have an entry for each model; taking an outcome does its work."""

    descriptions: list[dict[str, Any]]
    outcomes: Iterator[Outcome]
    rows: Rows
    scored_on: str
    files: list[str]


class Request(NamedTuple):
    paths: list[str]
    grid: Grid
    options: CompareOptions
    reading: ReadOptions
    running: Running
    given: Given


def run_comparison(request: Request, form: str, arguments: list[str]) -> int:
    """Score, rank, print and save the models, and return the exit status."""
    paths, options, running = request.paths, request.options, request.running
    say = notes(running.quiet)
    prepare = _saved if len(paths) > 1 or any(map(is_model, paths)) else _unfitted
    monitor = Monitor()
    with workers(running):
        comparison = prepare(request, say, monitor)
        image_shape(comparison.rows.columns, options.image_shape)  # a wrong one is refused before any fitting
        with showing_progress(monitor, not running.quiet), aborting(monitor):
            coming = _saving_each(comparison) if options.save_dir else comparison.outcomes
            outcomes = gather(coming, comparison.descriptions, monitor)
    interrupted = monitor.interrupted

    scored = [outcome.scored(comparison.scored_on) for outcome in outcomes]
    key = options.rank_by or ranking.default_key(scored)
    all_failed = all(result["error"] for result in scored)
    obstacle = None if all_failed else ranking.obstacle(scored, key)
    if obstacle:
        asked, key = key, ranking.default_key(scored)
        tell(f"error: ranked by {key}, not {asked}: {obstacle}")
    for index, (result, outcome) in enumerate(zip(scored, outcomes, strict=True)):
        result |= {"ranked_by": key, "standard_error": outcome.standard_error(key), "file": None}
        if comparison.files and outcome.model is not None:
            result["file"] = comparison.files[index]
        for note in outcome.scores.remarks if outcome.scores else ():
            say(note)
        for note in outcome.notes:
            say(f"{result['name']}: {note}")
        if result["error"] and not interrupted:
            tell(f"error: {result['name']} failed: {result['error']}")

    order = ranking.order(scored, key)
    ranked = [scored[i] for i in order]
    models = [outcomes[i].model for i in order]
    try:
        if options.save_best and models[0] is not None and not (interrupted or obstacle):
            save_model(models[0], options.save_best)
            say(f"saved {ranked[0]['name']} as {options.save_best}")
        if options.report and not (interrupted or all_failed):
            from dimred_cli.report.html import write_report

            command = shlex.join(["dimred", *arguments])
            write_report(options.report, ranked, models, comparison.rows, command, key, options.image_shape)
    finally:
        print_result(ranked, form, options.output)
    if interrupted:
        return INTERRUPTED
    return 1 if obstacle or any(result["error"] for result in ranked) else 0


def _saving_each(comparison: Comparison) -> Iterator[Outcome]:
    """The outcomes, with each model saved as it comes, so that a kill loses none. ``files`` gets their names."""
    for index, outcome in enumerate(comparison.outcomes):
        if outcome.model is not None:
            comparison.files[index] = save_as_new(outcome.model, comparison.files[index])
        yield outcome


def _saved(request: Request, say: Say, monitor: Monitor) -> Comparison:
    """The comparison of saved models on ``--test``."""
    paths, grid, options, reading, running, given = request
    if strays := [path for path in paths if Path(path).exists() and not is_model(path)]:
        raise UsageError(
            f"{strays[0]} is not a model; give one table or saved models, and the rows to score as --test"
        )
    fitting = {*SETTINGS, "folds", "save_dir", "columns", "categorical", "data"} - {"seed", "device"}
    Given(given | {"models"} if grid.models else given).refuse(
        [*sorted(fitting), "models"], "does not apply to saved models, which are scored as they are"
    )
    if options.test is None:
        raise UsageError("saved models need rows to be scored on: give --test DATA")
    origin = data_origin(options.test, running, reading)
    saved = dict(zip(paths, load_models(paths, grid.shared.get("device"), running, say), strict=True))
    models = list(saved.values())
    for path, model in saved.items():
        if different := set(model.table_columns) ^ set(models[0].table_columns):
            raise DimredError(
                f"{paths[0]} and {path} cannot be compared: only one models column {min(different)!r}"
            )
    descriptions = [results.fitted(model, path) for path, model in saved.items()]
    obstacle = ranking.obstacle(descriptions, "log_likelihood")
    if obstacle and options.rank_by == "log_likelihood":
        raise UsageError(f"cannot --rank-by log_likelihood: {obstacle}")
    check_outputs(options.files, [*paths, origin, running.config], [TABLE, MODEL, PAGE])
    rows = read_for(models, origin, reading, say)
    require_comparable(models)
    seen = np.any([model.training_numbers(rows) >= 0 for model in models], 0)
    rows = _unseen(rows, seen, options, say)
    return Comparison(descriptions, score_saved(saved, rows, reading.seed, monitor), rows, "test", [*saved])


def _unfitted(request: Request, say: Say, monitor: Monitor) -> Comparison:
    """The comparison of the grid's candidates, each fitted to the same rows."""
    paths, grid, options, reading, running, _ = request
    named = candidates(grid)
    settings = list(named.values())
    origin = data_origin(paths[0] if paths else None, running, reading, options.test)
    if origin == options.test == "-":
        raise UsageError("only one of the data and --test can be standard input")
    if options.rank_by == "log_likelihood" and len({s.target for s in settings}) > 1:
        raise UsageError("with different --target columns, the log_likelihoods cover different cells")
    if options.rank_by == "log_likelihood" and len({s.method in LINEAR_METHODS for s in settings}) > 1:
        raise UsageError("PCA's log_likelihood is of another kind than a GP's; --rank-by test_log_likelihood")
    files = _model_files(options.save_dir, list(named)) if options.save_dir else []
    inputs = [origin, options.test, running.config, *(s.init for s in settings)]
    check_outputs([*options.files, *files], inputs, [TABLE, MODEL, PAGE])

    if len({s.preparation for s in settings}) > 1:
        raise UsageError(
            "--counts, --batch and --metric change the cells that are scored, so every model must have the same"
        )
    side = tuple(dict.fromkeys(spec for s in settings for spec in s.side_columns))
    with opened(origin, reading, say, side=side) as table:
        rows = training_rows(table, settings[0])
    classes = rows.label is not None and holds_classes(rows, rows.label, is_label=True)
    if options.rank_by in ("neighbor_accuracy", "purity") and not classes:
        raise UsageError(
            f"--rank-by {options.rank_by} needs labels that are classes; name their column with --label"
        )
    keeps = any((options.save_dir, options.save_best, options.report))
    held: list[np.ndarray | None] = [None]
    test = None
    if options.test is not None:
        # Column choices were made on the training table, and the test rows are matched to the result.
        exclude = reading.exclude if reading.transpose else None  # there it may name the file's own columns
        reading = replace(
            reading, sample=None, columns=None, categorical=None, exclude=exclude, keep=(), label=None
        )
        with opened(options.test, reading, say) as table:
            test = table.matched(expected_like(rows, side))
        test = _unseen(test, Fingerprints.of(rows.values).find(test.values) >= 0, options, say)
        scored, scored_on = test, "test"
    elif options.folds:
        held = [*splits.folds(_units(rows, settings, say), options.folds, reading.seed)]
        if keeps:  # the model to keep is fitted to all the rows
            held.append(None)
        scored, scored_on = rows, "folds"
    else:
        held = [mask := splits.held_out(_units(rows, settings, say), reading.seed)]
        scored, scored_on = rows.take(mask), "held-out"
        say(f"fitting on {len(rows) - len(scored)} rows, and scoring on the {len(scored)} held out")
    experiment = Experiment(rows, held, test, reading.seed, keeps)
    named = _with_scale(named, experiment.training(0) if options.folds is None else rows, say)
    descriptions = [results.described(name, s) for name, s in named.items()]
    return Comparison(descriptions, fit_and_score(experiment, named, monitor), scored, scored_on, files)


def _with_scale(named: dict[str, Settings], rows: Rows, say: Say) -> dict[str, Settings]:
    """The candidates with one choice of ``--scale`` for all that leave it open."""
    if (choice := shared_scale(rows, list(named.values()))) is None:
        return named
    scale, note = choice
    say(note)
    return {name: replace(s, scale=scale) if s.scale is None else s for name, s in named.items()}


def _model_files(folder: str, names: list[str]) -> list[str]:
    """A file in ``folder`` for each of the named models. None may exist yet."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DimredError(f"cannot make the folder {folder}: {error.strerror}") from None
    paths = [Path(folder) / name for name in file_names(names)]
    if taken := next(filter(Path.exists, paths), None):
        raise DimredError(f"{taken} exists; name another folder with --save-dir, or move that model away")
    return list(map(str, paths))


def _units(rows: Rows, settings: list[Settings], say: Say) -> Units:
    """The rows that are held out together, for every candidate alike."""
    named: dict[str, Any] = {}
    for option in ("group", "sequence", "time"):
        specs = {getattr(s, option) for s in settings} - {None}
        names = {name for spec in specs - {"none"} for name in resolve_columns(spec, rows.header)}
        names |= specs & {"none"}
        if len(names) > 1:
            raise UsageError(f"one split cannot follow different --{option} columns: {listed(sorted(names))}")
        named[option] = next(iter(names), None)
    dynamics = next(filter(None, (s.dynamics for s in settings)), None)
    units = find_units(rows, replace(settings[0], dynamics=dynamics, **named))
    if units.note:
        say(units.note)
    return units


def _unseen(rows: Rows, seen: np.ndarray, options: CompareOptions, say: Say) -> Rows:
    """The test rows without those that a model is fitted on, which would flatter the one that remembers best."""
    if options.score_seen or not seen.any():
        return rows
    if (seen | rows.is_empty).all():
        raise DimredError("every test row is a training row; give new rows, or score these with --score-seen")
    say(
        f"left out {seen.sum():,} of the {len(rows):,} test rows, which are training rows (--score-seen keeps them)"
    )
    return rows.take(~seen)
