"""The work of ``dimred compare``: gather the models' outcomes, rank them, and keep what was asked for."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dimred_cli.cli import grid
from dimred_cli.cli.options import SETTINGS, Given, refuse
from dimred_cli.cli.sources import advise_on_scale, data_source, expected_by, expected_like, is_model, opened
from dimred_cli.cli.streams import Say, check_outputs, notes, print_result, result_format, tell
from dimred_cli.cli.workers import device_for, workers
from dimred_cli.errors import DimredError, UsageError, suggest
from dimred_cli.evaluation import ranking, results, splits
from dimred_cli.evaluation.apply import Applied
from dimred_cli.evaluation.comparison import Outcome, Plan, fit_and_score, gather, score_saved
from dimred_cli.evaluation.scores import is_quantity
from dimred_cli.interrupts import INTERRUPTED, aborting
from dimred_cli.models.file import load_model, save_model
from dimred_cli.models.settings import LINEAR_METHODS, Settings
from dimred_cli.monitor import Monitor
from dimred_cli.report.plots.images import image_shape
from dimred_cli.report.plots.request import parse_image_shape
from dimred_cli.report.progress import showing_progress
from dimred_cli.tables.columns import resolve_columns
from dimred_cli.tables.rows import Rows

_OUTPUTS = ("output", "save_best", "report")


@dataclass(frozen=True)
class Contest:
    """``descriptions`` and ``outcomes`` have an entry for each model; taking an outcome does its work."""

    descriptions: list[dict[str, Any]]
    outcomes: Iterator[Outcome]
    rows: Rows
    scored_on: str
    files: list[str]


def hold_contest(paths: list[str], given: Given, arguments: list[str]) -> int:
    """Returns the exit status."""
    say = notes(given)
    form = result_format(given, given.get("output"))
    _check_options(given)
    shape = parse_image_shape(given.get("image_shape"))
    prepare = _saved if len(paths) > 1 or any(map(is_model, paths)) else _unfitted
    monitor = Monitor()
    with workers(given):
        contest = prepare(paths, given, say, monitor)
        image_shape(contest.rows.columns, shape)  # a wrong one is refused before any fitting
        with showing_progress(monitor, not given.get("quiet")), aborting(monitor):
            outcomes = gather(contest.outcomes, contest.descriptions, monitor)
    interrupted = monitor.interrupted

    scored = [outcome.scored(contest.scored_on) for outcome in outcomes]
    key = given.get("rank_by") or ranking.default_key(scored)
    all_failed = all(result["error"] for result in scored)
    obstacle = None if all_failed else ranking.obstacle(scored, key)
    if obstacle:
        asked, key = key, ranking.default_key(scored)
        tell(f"error: ranked by {key}, not {asked}: {obstacle}")
    for index, (result, outcome) in enumerate(zip(scored, outcomes, strict=True)):
        result |= {"ranked_by": key, "standard_error": outcome.standard_error(key), "file": None}
        if contest.files and outcome.model is not None:
            result["file"] = contest.files[index]
            if "save_dir" in given:
                save_model(outcome.model, result["file"])
        for note in outcome.notes:
            say(f"{result['name']}: {note}")
        if result["error"] and not interrupted:
            tell(f"error: {result['name']} failed: {result['error']}")

    order = ranking.order(scored, key)
    ranked = [scored[i] for i in order]
    models = [outcomes[i].model for i in order]
    try:
        if "save_best" in given and models[0] is not None and not (interrupted or obstacle):
            save_model(models[0], given["save_best"])
            say(f"saved {ranked[0]['name']} as {given['save_best']}")
        if "report" in given and not (interrupted or all_failed):
            from dimred_cli.report.html import write_report

            command = shlex.join(["dimred", *arguments])
            write_report(given["report"], ranked, models, contest.rows, command, key, shape)
    finally:
        print_result(ranked, form, given.get("output"))
    if interrupted:
        return INTERRUPTED
    return 1 if obstacle or any(result["error"] for result in ranked) else 0


def _check_options(given: Given) -> None:
    if (key := given.get("rank_by", "mse")) not in ranking.SCORES:
        raise UsageError(f"cannot --rank-by {key!r}; {suggest(key, ranking.SCORES)}")
    if "-" in (given.get("save_best"), given.get("report")):
        raise UsageError("--save-best and --report need a file name")
    if "report" not in given:
        refuse(given, ["image_shape"], "applies only to the pictures of --report")


def _saved(paths: list[str], given: Given, say: Say, monitor: Monitor) -> Contest:
    if strays := [path for path in paths if Path(path).exists() and not is_model(path)]:
        raise UsageError(
            f"{strays[0]} is not a model; give one table or saved models, and the rows to score as --test"
        )
    fitting = {*SETTINGS, "folds", "save_dir", "columns", "data", "models"} - {"seed", "device"}
    refuse(given, sorted(fitting), "does not apply to saved models, which are scored as they are")
    if "test" not in given:
        raise UsageError("saved models need rows to be scored on: give --test DATA")
    source = data_source(None, {**given, "data": given["test"]})
    saved = {path: load_model(path) for path in paths}
    models = list(saved.values())
    for path, model in saved.items():
        if different := set(model.record.columns) ^ set(models[0].record.columns):
            raise DimredError(
                f"{paths[0]} and {path} cannot be compared: only one models column {min(different)!r}"
            )
    descriptions = [results.fitted(model, path) for path, model in saved.items()]
    obstacle = ranking.obstacle(descriptions, "log_likelihood")
    if obstacle and given.get("rank_by") == "log_likelihood":
        raise UsageError(f"cannot --rank-by log_likelihood: {obstacle}")
    check_outputs([given.get(name) for name in _OUTPUTS], [*paths, source, given.get("config")])
    device = device_for(models, given)
    with opened(source, given, say) as table:
        rows = table.matched(expected_by(models, given))
    applied = {path: Applied(model, device) for path, model in saved.items()}
    return Contest(
        descriptions, score_saved(applied, rows, given.get("seed", 0), monitor), rows, "test", [*saved]
    )


def _unfitted(paths: list[str], given: Given, say: Say, monitor: Monitor) -> Contest:
    candidates = grid.candidates(given)
    settings = list(candidates.values())
    source = data_source(paths[0] if paths else None, given)
    test_source = given.get("test")
    if test_source is not None:
        refuse(given, ["folds"], "and --test are two ways to choose the rows to score; give one")
    if source == test_source == "-":
        raise UsageError("only one of the data and --test can be standard input")
    if given.get("rank_by") == "log_likelihood" and len({s.method in LINEAR_METHODS for s in settings}) > 1:
        raise UsageError("PCA's log_likelihood is of another kind than a GP's; --rank-by test_log_likelihood")
    files = _model_files(given["save_dir"], list(candidates)) if "save_dir" in given else []
    inputs = [source, test_source, given.get("config"), *(s.init for s in settings)]
    check_outputs([*(given.get(name) for name in _OUTPUTS), *files], inputs)

    side = tuple(dict.fromkeys(spec for s in settings for spec in s.side_columns))
    with opened(source, given, say, side) as table:
        rows = table.rows()
    if not any(s.scale for s in settings):
        advise_on_scale(rows, say)
    classes = rows.label is not None and not is_quantity(rows, rows.label)
    if given.get("rank_by") in ("neighbor_accuracy", "purity") and not classes:
        raise UsageError(
            f"--rank-by {given['rank_by']} needs labels that are classes; name their column with --label"
        )
    keeps = any(name in given for name in ("save_dir", "save_best", "report"))
    plan = Plan(rows, [None], None, given.get("seed", 0), keeps)
    if test_source is not None:
        # Column choices were made on the training table, and the test rows are matched to the result.
        reading = {
            k: v for k, v in given.items() if k not in ("sample", "columns", "exclude", "keep", "label")
        }
        with opened(test_source, reading, say) as table:
            test = table.matched(expected_like(rows, side))
        plan = replace(plan, test=test)
        scored = test
        scored_on = "test"
    elif "folds" in given:
        held: list[np.ndarray | None] = [
            *splits.folds(rows, _sequence(rows, settings), given["folds"], plan.seed)
        ]
        plan = replace(plan, held=[*held, None] if keeps else held)
        scored = rows
        scored_on = "folds"
    else:
        mask = splits.held_out(rows, _sequence(rows, settings), plan.seed)
        plan = replace(plan, held=[mask])
        scored = rows.take(mask)
        scored_on = "held-out"
        say(f"fitting on {len(rows) - len(scored)} rows, and scoring on the {len(scored)} held out")
    descriptions = [results.described(name, s) for name, s in candidates.items()]
    return Contest(descriptions, fit_and_score(plan, candidates, monitor), scored, scored_on, files)


def _model_files(folder: str, names: list[str]) -> list[str]:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DimredError(f"cannot make the folder {folder}: {error.strerror}") from None
    return [str(Path(folder) / name) for name in grid.file_names(names)]


def _sequence(rows: Rows, settings: list[Settings]) -> str | None:
    names = {name for s in settings if s.sequence for name in resolve_columns(s.sequence, rows.header)}
    if len(names) > 1:
        raise UsageError(
            f"one split cannot keep different --sequence columns whole: {', '.join(sorted(names))}"
        )
    return next(iter(names), None)
