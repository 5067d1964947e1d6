"""``--dims auto``: as many dimensions as a Bayesian GPLVM of a sample leaves switched on."""

import numpy as np

from dimred_cli.mappers.gplvm.fit import fit_gp
from dimred_cli.mappers.gplvm.mapper import GPMapper
from dimred_cli.mappers.training import TrainingSet
from dimred_cli.monitor import Monitor
from dimred_cli.options.settings import Settings
from dimred_cli.tables.rows import Rows

MOST_DIMS = 10
SAMPLE = 600
STEPS = 1000
SHARED_SETTINGS = ("seed", "center", "scale", "view", "device", "time_limit")


def _switched_on(model: GPMapper) -> int:
    """How many dimensions the data use. In any other, every row's posterior falls back to the prior."""
    mean, variance = model.posterior.positions
    return max(1, int((mean.var(0) > np.mean(variance, 0)).sum()))


def choose_dims(rows: Rows, settings: Settings, monitor: Monitor) -> int:
    sample = rows.take(np.sort(np.random.default_rng(settings.seed).permutation(len(rows))[:SAMPLE]))
    if np.isnan(sample.values).all(0).any():  # a column that is rarely observed
        sample = rows
    probe = monitor.relayed("choosing --dims")
    shared = {name: getattr(settings, name) for name in SHARED_SETTINGS}

    def fit(dims: int) -> GPMapper:
        bayesian = Settings("bgplvm", dims, inducing=min(50, len(sample)), max_iters=STEPS, **shared)
        return fit_gp(TrainingSet.of(sample), bayesian, probe)

    best = fit(min(MOST_DIMS, len(rows.columns), len(sample) - 1))
    # A linear start can leave a curved surface lying in one dimension too many, which a start with fewer unrolls.
    while 1 < (dims := _switched_on(best)) <= 4 and not monitor.interrupted:
        fewer = fit(dims - 1)
        if (fewer.record.log_likelihood or 0) < (best.record.log_likelihood or 0):
            break
        best = fewer
    return dims
