"""Keeping the map of ``--init FILE``, where the file holds positions that a fit of these rows has settled already."""

from dataclasses import replace

import numpy as np

from dimred_cli.fitting import schedule
from dimred_cli.fitting.preconditioner import information
from dimred_cli.fitting.recipe import KERNEL_STEPS
from dimred_cli.fitting.run import Run
from dimred_cli.gp.device import scope
from dimred_cli.gp.latents import Points
from dimred_cli.gp.posterior import Fit, Posterior
from dimred_cli.mappers.gplvm.parts import first_params
from dimred_cli.mappers.gplvm.problem import Problem
from dimred_cli.options.settings import STARTS

# A map's unit is its lengthscale, so the one that suits its positions is within this factor of 1.
LENGTHSCALE_FACTOR = 2.0
# A settled row is typically within this many of its deviations of its best position. Principal components are not.
SETTLED = 0.45
# An updated map may fail that test. It is known by its deviation in lengthscales, which no linear map reaches.
WIDE = 5.0


def _is_settled(fit: Fit, rng: np.random.Generator) -> bool:
    posterior = Posterior(fit)
    if np.abs(np.log(posterior.units)).max() > np.log(LENGTHSCALE_FACTOR):
        return False
    arrays = fit.structure.prepare(fit.params, fit.data, rng)
    gradient = fit.structure.value_and_gradient(fit.params, arrays)[1]
    width = posterior.inputs.mean.shape[1]
    known = np.sum([information(solver, params, width) for solver, params, _ in posterior.views], 0)
    moves = gradient["latent"]["mean"] / np.sqrt(known[: len(posterior.units)])
    deviation = (posterior.positions.mean / posterior.units).std(0).max()
    return bool(np.median(np.abs(moves)) < SETTLED or deviation > WIDE)


def kept_map(problem: Problem, run: Run) -> tuple[Problem, Fit] | None:
    """
    The problem of keeping the start's map in its units, and the fit to go on from, or ``None`` for any other start.
    The rows then move only in steps that ``--max-iters`` asks for.
    """
    settings, structure, data = problem.settings, problem.structure, problem.data
    is_plain = type(structure.latent) is Points and settings.engine == "jax" and settings.restarts == 1
    if settings.init in (*STARTS, None) or not is_plain or not problem.file_start.is_map:
        return None
    rng, stage = np.random.default_rng(settings.seed), replace(problem.recipe.main[0], relocations=0)
    pinned = replace(stage, steps=KERNEL_STEPS, pinned=True, newton_steps=0, ending="completed")
    with scope(settings.device):
        starts = [problem.file_start.positions]
        params = first_params(settings, problem.fixed.layout, structure, data, starts, rng)
        trial = replace(run, trace=[], max_steps=np.inf)
        fit = schedule.refine(Fit(structure, params, data), trial, rng, pinned)
        if not _is_settled(fit, rng):
            return None
    recipe = replace(problem.recipe, kernel=None, main=(pinned if settings.max_iters is None else stage,))
    fixed = replace(problem.fixed, units=np.ones(int(settings.dims or 0)))
    return replace(problem, recipe=recipe, fixed=fixed), fit
