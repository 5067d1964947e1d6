import numpy as np
import pytest

from dimred_cli.fitting.relocation import relocate
from dimred_cli.gp.device import scope
from dimred_cli.gp.latents import Points
from dimred_cli.gp.objective import Data, Structure
from dimred_cli.gp.priors import Normal
from dimred_cli.gp.solvers.base import Block
from dimred_cli.gp.solvers.exact import Exact
from dimred_cli.kernels.expression import parse_kernel


@pytest.mark.parametrize("awkward", [False, True], ids=["plain", "gaps and a prior"])
def test_a_misplaced_row_comes_back_and_the_rest_stay_near(awkward):
    rng = np.random.default_rng(0)
    true = rng.uniform(-2, 2, (200, 2))
    true[0] = 1, 1
    values = np.sin(true @ rng.standard_normal((2, 12)) + rng.uniform(0, 6, 12)) + rng.normal(
        0, 0.1, (200, 12)
    )
    gaps = rng.random(values.shape) < 0.1
    block = Block(values, gaps, np.full(200, 0.01)) if awkward else Block(values)
    structure = Structure(Points(), (Exact(parse_kernel("rbf"), 12),), (Normal(),) * awkward)
    view = {"kernel": [{"variance": np.array(1.0), "lengthscale": np.full(2, 1.5)}], "noise": np.array(0.01)}
    params = {"latent": {"mean": np.vstack([-true[0], true[1:]])}, "views": [view], "priors": [{}] * awkward}
    with scope("cpu"):
        params, moved = relocate(structure, params, Data((block,)), rng)
    distances = np.linalg.norm(params["latent"]["mean"] - true, axis=1)
    assert 0 < distances[0] < 0.25 and distances.max() < 0.6
    assert moved == np.count_nonzero(distances) < 60
