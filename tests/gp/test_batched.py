"""Batched factorizations are right, and never large enough for jaxlib to wait on its own thread pool."""

import math
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax.extend.core import subjaxprs
from numpy.testing import assert_allclose

from dimred_cli.gp import batched, local
from dimred_cli.gp.dynamics import Time
from dimred_cli.gp.priors import SideInfo
from dimred_cli.gp.solvers import neighbors
from dimred_cli.gp.solvers.base import Block, Inputs
from dimred_cli.gp.solvers.neighbors import Neighbors
from dimred_cli.kernels.expression import Leaf


def test_pieces_add_up_to_the_whole_batch():
    halves, values = np.random.default_rng(0).standard_normal((2, 11, 60, 60))
    matrices = halves @ halves.mT + np.eye(60)
    factors = jax.jit(batched.cholesky)(matrices)
    assert_allclose(factors, np.linalg.cholesky(matrices), atol=1e-10)
    assert_allclose(
        jax.jit(batched.solve_factored)(factors, values), np.linalg.solve(matrices, values), atol=1e-9
    )


def test_a_matrix_that_cannot_be_factored_gives_nan_and_spares_the_others():
    factors = batched.cholesky(np.array([[[1, 2], [2, 1]], [[4, 2], [2, 2]]], np.float32))
    assert np.isnan(factors[0, 1, 1])
    assert_allclose(factors[1], [[2, 0], [1, 1]], 1e-6)


def pooled_calls(jaxpr):
    """For each LAPACK call, whether jaxlib 0.10 would split it among threads (``GetLapackBatchChunkSize``)."""
    for equation in jaxpr.eqns:
        if equation.primitive.name in ("cholesky", "triangular_solve", "lu", "eigh"):
            *batch, rows, columns = equation.invars[-1].aval.shape
            work = rows * rows * columns // (3 if equation.primitive.name == "cholesky" else 1)
            yield math.prod(batch) > math.ceil(200_000 / work)
    for inner in subjaxprs(jaxpr):
        yield from pooled_calls(inner)


@pytest.mark.parametrize("job", ["neighbors", "dynamics", "prediction", "scorer"])
def test_no_call_waits_for_the_thread_pool(job, dense):
    rng, kernel = np.random.default_rng(0), Leaf("rbf")
    points, block, view = rng.standard_normal((400, 2)), Block(rng.random((400, 3))), dense.params(kernel, 2)
    side, solver = SideInfo(times=np.arange(400.0), sequences=np.zeros(400, int)), Neighbors(kernel, 3)
    piece, nearby = solver.prepare(view, Inputs(points), block, rng)["pieces"][0], np.ones((400, 24, 2))
    jobs = {
        "neighbors": lambda x, p: neighbors._piece_gradients(
            kernel, solver.group, 3, p, x[piece.sets], jax.device_put(piece)
        ),
        "dynamics": jax.grad(
            lambda x, p: Time().log_density(Time().start(x, side), Inputs(x), Time().prepare(side))
        ),
        "prediction": lambda x, p: local._local_weights(kernel, p, nearby, x),
        "scorer": lambda x, p: local._whiteners(kernel, p, nearby),
    }
    calls = list(pooled_calls(jax.make_jaxpr(jobs[job])(points, view).jaxpr))
    assert calls and not any(calls)


WALKS = """
import os
if hasattr(os, "sched_getaffinity"):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
import numpy as np, pandas as pd
from dimred_cli import GPLVM
rng, times = np.random.default_rng(0), np.tile(np.arange(50), 3)
values = np.sin(np.outer(times, [1, 1, 1, 1, 2, 2]) * 0.3 + np.arange(6)) + rng.normal(0, 0.05, (150, 6))
frame = pd.DataFrame(np.where(rng.random(values.shape) < 0.03, np.nan, values), columns=list("abcdef"))
frame = frame.assign(t=times, run=np.repeat(list("xyz"), 50))
for seed in range(2):
    GPLVM(solver="neighbors", time="t", sequence="run", max_iters=100, seed=seed).fit(frame)
"""


@pytest.mark.slow
def test_neighbors_with_dynamics_do_not_hang(all_cores):
    """In a process of its own, since a deadlock cannot be interrupted. Two cores are the quickest to fill."""
    subprocess.run([sys.executable, "-c", WALKS], check=True, timeout=120)
