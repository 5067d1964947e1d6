"""A scaler and an estimator give the same result whether frames or arrays pass between them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from dimred_cli import PCA

VALUES = np.random.default_rng(0).integers(1, 9, (40, 4))


@pytest.mark.parametrize("name", ["class", "id", "target"])
@pytest.mark.parametrize("asked_of", ["pipeline", "scaler", "config"])
def test_a_feature_may_be_called_like_a_label(name, asked_of):
    X = pd.DataFrame(VALUES, columns=["a", name, "b", "c"])
    pipeline = make_pipeline(StandardScaler() if asked_of == "scaler" else MinMaxScaler(), PCA())
    expected = pipeline.inverse_transform(pipeline.fit_transform(X))
    if asked_of != "config":
        (pipeline if asked_of == "pipeline" else pipeline[0]).set_output(transform="pandas")
    with config_context(transform_output="pandas" if asked_of == "config" else "default"):
        assert_allclose(pipeline.inverse_transform(pipeline.fit_transform(X)), expected)


def test_a_raw_frame_still_carries_its_label():
    X = pd.DataFrame(VALUES, columns=["a", "label", "b", "c"])
    assert PCA().fit(X.astype(float)).columns_ == ("a", "b", "c")
    assert PCA().set_output(transform="pandas").fit(X).columns_ == ("a", "b", "c")
