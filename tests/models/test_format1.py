"""Files of format 1 keep their meaning."""

import json
from pathlib import Path

import numpy as np
import pytest

from dimred_cli import load
from dimred_cli.options.settings import SETTINGS

FOLDER = Path(__file__).with_name("format1")


@pytest.mark.parametrize("method", [*SETTINGS["method"].choices, "large"])
def test_a_saved_model_gives_the_outputs_that_it_gave(method):
    saved, model = json.loads((FOLDER / "expected.json").read_text()), load(FOLDER / f"{method}.joblib")
    expected = saved["expected"][method]
    np.testing.assert_allclose(
        model.inverse_transform(saved["latent"], True), (expected["mean"], expected["std"]), 1e-6
    )
    # A position is the end of a search, which may be improved.
    np.testing.assert_allclose(model.transform(saved["new"]), expected["positions"], atol=0.02)
