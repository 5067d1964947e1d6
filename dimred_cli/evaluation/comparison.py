"""Fitting and scoring several models on the same rows. One that fails does not stop the others."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np

from dimred_cli.errors import one_line
from dimred_cli.evaluation import results
from dimred_cli.models import fit
from dimred_cli.models.model import Model
from dimred_cli.monitor import Monitor
from dimred_cli.options.settings import Settings
from dimred_cli.parallel import parallel_map, runs_here
from dimred_cli.scoring.scores import Scores, pooled
from dimred_cli.tables.rows import Rows


@dataclass(frozen=True)
class Outcome:
    """``result`` describes the fit, and lacks the scores."""

    result: dict[str, Any]
    scores: Scores | None = None
    model: Model | None = None
    error: str | None = None
    notes: tuple[str, ...] = ()

    def scored(self, scored_on: str) -> dict[str, Any]:
        result = results.with_scores(self.result, self.scores, scored_on) if self.scores else self.result
        return result | {"error": self.error}

    def standard_error(self, key: str) -> float | None:
        estimate = self.scores.estimates.get(key) if self.scores else None
        return None if estimate is None else results.plain(estimate.standard_error)


@dataclass(frozen=True)
class Experiment:
    """
    Everything that the fits have in common, so that it travels to a cluster once. Each of ``held`` masks
    the rows that one round scores and does not fit; ``None`` fits them all and scores ``test``, if any.
    """

    rows: Rows
    held: list[np.ndarray | None]
    test: Rows | None
    seed: int
    keeps_models: bool
    starts: dict[int, dict[Any, Any]] = field(default_factory=dict)

    def training(self, round_: int) -> Rows:
        held = self.held[round_]
        return self.rows if held is None else self.rows.take(~held)

    def scored(self, round_: int) -> Rows | None:
        held = self.held[round_]
        return self.test if held is None else self.rows.take(held)


def fit_and_score(
    experiment: Experiment, candidates: dict[str, Settings], monitor: Monitor
) -> Iterator[Outcome]:
    """An outcome for each candidate, in order. Its model, if kept, is that of the last round."""
    rounds = range(len(experiment.held))
    tasks = [(name, settings, round_) for name, settings in candidates.items() for round_ in rounds]
    answers: Iterator[Outcome]
    if runs_here():
        answers = (
            _run(experiment, task, _part_of(monitor, task[0], i, len(tasks))) for i, task in enumerate(tasks)
        )
    else:
        monitor.report("computing the starts")
        starts = {
            round_: fit.prepare_starts(experiment.training(round_), candidates.values()) for round_ in rounds
        }
        monitor.report("fitting", 0)
        answers = parallel_map(_run, replace(experiment, starts=starts), tasks)
    for done, _ in enumerate(candidates, 1):
        outcomes = []
        for _ in rounds:
            outcomes.append(next(answers))
            if monitor.interrupted:  # JAX can disguise an interrupt as one candidate's failure
                return
        monitor.report("fitting", done / len(candidates))
        yield _merged(outcomes)
    next(answers, None)  # lets joblib see that every answer was taken


def _part_of(monitor: Monitor, name: str, index: int, count: int) -> Monitor:
    return Monitor(lambda stage, _: monitor.report(f"{name}: {stage}", index / count))


def _run(experiment: Experiment, task: tuple[str, Settings, int], monitor: Monitor | None = None) -> Outcome:
    """The outcome of one candidate in one round."""
    name, settings, round_ = task
    try:
        starts = experiment.starts.setdefault(round_, {})
        model = fit.fit_model(experiment.training(round_), settings, monitor, starts=starts)
        rows = experiment.scored(round_)
        scores = None if rows is None else model.score(rows, experiment.seed, monitor)
        kept = model if experiment.keeps_models and round_ == len(experiment.held) - 1 else None
        return Outcome(results.fitted(model, name), scores, kept, notes=tuple(model.record.notes))
    except Exception as error:
        return Outcome(results.described(name, settings), error=one_line(error))


def _merged(rounds: list[Outcome]) -> Outcome:
    """One candidate's outcome over all its rounds: the first failure, or else their pooled scores."""
    scored = [outcome for outcome in rounds if outcome.scores is not None]
    if failed := [outcome for outcome in rounds if outcome.error]:
        return failed[0]
    if len(scored) == 1:
        return scored[0]
    result = dict(scored[0].result)
    for key in ("log_likelihood", "fit_seconds"):
        values = [outcome.result[key] for outcome in scored]
        result[key] = None if None in values else fmean(values)
    ends = [outcome.result["stopped"] for outcome in scored]
    result["stopped"] = max(ends, key=lambda end: {"converged": 0, "completed": 1}.get(end, 2))
    scores = pooled([outcome.scores for outcome in scored if outcome.scores])
    return Outcome(result, scores, rounds[-1].model, notes=rounds[-1].notes)


def score_saved(saved: dict[str, Model], rows: Rows, seed: int, monitor: Monitor) -> Iterator[Outcome]:
    """An outcome for each saved model, with the columns weighted as the first model weights them."""
    monitor.report("scoring", 0)
    models = list(saved.values())
    for done, outcome in enumerate(parallel_map(_score_one, (rows, seed, models[0]), list(saved.items()))):
        monitor.report("scoring", (done + 1) / len(saved))
        yield outcome if outcome.error else replace(outcome, model=models[done])


def _score_one(shared: tuple[Rows, int, Model], named: tuple[str, Model]) -> Outcome:
    (rows, seed, first), (name, model) = shared, named
    result = results.fitted(model, name)
    try:
        return Outcome(result, model.score(rows, seed, like=first))
    except Exception as error:
        return Outcome(result, error=one_line(error))


def gather(
    outcomes: Iterator[Outcome], descriptions: list[dict[str, Any]], monitor: Monitor
) -> list[Outcome]:
    """An outcome for every description. What was finished outlives an interrupt, or a worker's death."""
    done: list[Outcome] = []
    reason = "interrupted"
    try:
        for outcome in outcomes:
            if monitor.interrupted:
                break
            done.append(outcome)
    except KeyboardInterrupt:
        monitor.interrupted = True
    except Exception as error:
        reason = reason if monitor.interrupted else one_line(error)
    return done + [Outcome(rest, error=reason) for rest in descriptions[len(done) :]]
