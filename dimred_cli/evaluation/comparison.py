"""Fitting and scoring several models on the same rows. One that fails does not stop the others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np

from dimred_cli.evaluation import results
from dimred_cli.evaluation.apply import Applied, in_order_of
from dimred_cli.evaluation.failure import one_line
from dimred_cli.evaluation.scores import Scores, pooled, score
from dimred_cli.models import fit
from dimred_cli.models.base import Model
from dimred_cli.models.settings import Settings
from dimred_cli.monitor import Monitor
from dimred_cli.spread import runs_here, spread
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
class Plan:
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


def fit_and_score(plan: Plan, candidates: dict[str, Settings], monitor: Monitor) -> Iterator[Outcome]:
    """An outcome for each candidate, in order. Its model, if kept, is that of the last round."""
    rounds = range(len(plan.held))
    tasks = [(name, settings, round_) for name, settings in candidates.items() for round_ in rounds]
    answers: Iterator[Outcome]
    if runs_here():
        answers = (
            _run(plan, task, _part_of(monitor, task[0], i, len(tasks))) for i, task in enumerate(tasks)
        )
    else:
        monitor.report("computing the starts")
        starts = {round_: fit.prepare_starts(plan.training(round_), candidates.values()) for round_ in rounds}
        monitor.report("fitting", 0)
        answers = spread(_run, replace(plan, starts=starts), tasks)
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


def _run(plan: Plan, task: tuple[str, Settings, int], monitor: Monitor | None = None) -> Outcome:
    name, settings, round_ = task

    def attempt() -> Outcome:
        starts = plan.starts.setdefault(round_, {})
        model = fit.fit_model(plan.training(round_), settings, monitor, starts=starts)
        rows = plan.scored(round_)
        scores = None if rows is None else score(Applied(model), in_order_of(model, rows), plan.seed, monitor)
        kept = model if plan.keeps_models and round_ == len(plan.held) - 1 else None
        return Outcome(results.fitted(model, name), scores, kept, notes=tuple(model.record.notes))

    return _guarded(attempt, results.described(name, settings))


def _merged(rounds: list[Outcome]) -> Outcome:
    scored = [outcome for outcome in rounds if outcome.scores is not None]
    if failed := [outcome for outcome in rounds if outcome.error]:
        return failed[0]
    if len(scored) == 1:
        return scored[0]
    result = dict(scored[0].result)
    for key in ("log_likelihood", "fit_seconds"):
        values = [outcome.result[key] for outcome in scored]
        result[key] = None if None in values else fmean(values)
    cut_short = [outcome.result["stopped"] for outcome in scored if outcome.result["stopped"] != "converged"]
    result["stopped"] = cut_short[0] if cut_short else "converged"
    scores = pooled([outcome.scores for outcome in scored if outcome.scores])
    return Outcome(result, scores, rounds[-1].model, notes=rounds[-1].notes)


def score_saved(saved: dict[str, Applied], rows: Rows, seed: int, monitor: Monitor) -> Iterator[Outcome]:
    monitor.report("scoring", 0)
    models = [applied.model for applied in saved.values()]
    for done, outcome in enumerate(spread(_score_one, (rows, seed), list(saved.items()))):
        monitor.report("scoring", (done + 1) / len(saved))
        yield outcome if outcome.error else replace(outcome, model=models[done])


def _score_one(shared: tuple[Rows, int], named: tuple[str, Applied]) -> Outcome:
    (rows, seed), (name, applied) = shared, named
    result = results.fitted(applied.model, name)
    return _guarded(lambda: Outcome(result, score(applied, in_order_of(applied.model, rows), seed)), result)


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


def _guarded(attempt: Callable[[], Outcome], description: dict[str, Any]) -> Outcome:
    try:
        return attempt()
    except Exception as error:
        return Outcome(description, error=one_line(error))
