"""A model that XLA cannot compile, although its layers say that it can."""

import keras
import numpy as np
import pytest
from keras import layers

import keras_gibbs as kg
from helpers import numpy_logs
from keras_gibbs_ops.backends import backend

pytestmark = pytest.mark.core
X = np.random.default_rng(0).normal(size=(40, 4, 4, 1)).astype("float32")
Y = np.arange(40) % 3


@pytest.fixture
def resizing():
    stack = [layers.Resizing(6, 6, "bicubic"), layers.Flatten(), layers.Dense(3, name="head")]
    model = keras.Sequential([keras.Input((4, 4, 1)), *stack])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("sgd", loss, jit_compile=False)
    return model


def test_gibbs_and_measure_run_a_bicubic_resizing(resizing):
    logits = np.asarray(resizing(X))
    np.testing.assert_allclose(kg.gibbs(resizing, X)["head"]["energies"], -logits, atol=1e-5)
    measures = kg.measure(resizing, X, Y, measures=["cross_entropy", "sharpness"])
    logs = numpy_logs(logits, Y)
    loss = logs["energy_bound"] + logs["log_partition"]
    assert measures["cross_entropy"] == pytest.approx(loss, rel=1e-4)
    assert measures["sharpness"] > 0


def test_the_logger_runs_it_where_xla_is_preferred_as_on_a_gpu(resizing, monkeypatch):
    monkeypatch.setattr(backend, "prefers_plain_graphs", lambda: False)
    logs = resizing.fit(X, Y, callbacks=[kg.BoundLogger(X, Y)], verbose=0).history
    expected = numpy_logs(np.asarray(resizing(X)), Y)["energy_bound"]
    assert logs["energy_bound"][-1] == pytest.approx(expected, abs=1e-5)
