"""No trace outlives a change of a model's layers or variables."""

import keras
import numpy as np
import pytest
from keras import layers
from scipy import special

import keras_gibbs as kg
from helpers import blobs

X, Y = blobs(60)


def assert_describes(model, y=Y):
    logits = np.asarray(model(X), "float64")
    np.testing.assert_allclose(model.predict(X, batch_size=60, verbose=0), logits, atol=1e-4)
    np.testing.assert_allclose(model.gibbs(X)["logits"]["energies"], -logits, atol=1e-4)
    energy = -logits[np.arange(60), y].mean()
    assert model.indicators(X, y).energy_bound == pytest.approx(energy, abs=1e-4)
    return energy


@pytest.fixture
def used():
    """A model for which every pass has been traced."""
    model = kg.build_mlp(6, (8,), 3, seed=0, optimizer=keras.optimizers.Adam(0.1))
    model.fit(X, Y, batch_size=60, epochs=3, verbose=0)
    assert_describes(model)
    return model


@pytest.mark.core
def test_lora(used):
    used.get_layer("logits").enable_lora(3)
    used.compile(keras.optimizers.Adam(0.1))
    other = (Y + 1) % 3
    logs = used.fit(X, other, batch_size=60, epochs=15, verbose=0).history
    assert logs["energy_bound"][-1] == pytest.approx(assert_describes(used, other), abs=1e-4)
    assert logs["train_error"][-1] < 0.5


@pytest.mark.core
def test_quantization_reaches_gibbs_layers(used, tmp_path):
    before = np.asarray(used(X))
    used.quantize("int8")
    assert [layer.quantization_mode for layer in used.layers[1:]] == ["int8", "int8"]
    assert 1e-3 < np.abs(used(X) - before).max() < 0.2
    assert_describes(used)
    parts = used.get_layer("hidden_1")(X, return_gibbs=True)
    expected = special.softmax(parts["activations"], axis=1)
    np.testing.assert_allclose(parts["probabilities"], expected, atol=1e-6)
    used.compile()
    used.save(tmp_path / "m.keras")
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "m.keras")(X), used(X), atol=1e-6)


def test_a_new_activation(used):
    used.get_layer("hidden_1").activation = keras.activations.tanh
    assert_describes(used)


def test_a_logger_that_is_used_again_after_layers_were_added():
    model = keras.Sequential([keras.Input((6,)), layers.Dense(3, "softmax")])
    logger = kg.BoundLogger(X, Y)
    for _ in range(2):
        model.compile("sgd", "sparse_categorical_crossentropy")
        logs = model.fit(X, Y, batch_size=60, callbacks=[logger], verbose=0).history
        loss = -np.log(np.asarray(model(X))[np.arange(60), Y]).mean()
        assert logs["energy_bound"][0] + logs["log_partition"][0] == pytest.approx(loss, rel=1e-5)
        model.add(layers.Dense(3, "softmax"))


def test_a_quantized_softmax_head_gives_its_own_logits():
    model = keras.Sequential([keras.Input((6,)), layers.Dense(3, "softmax", name="head")])
    model.quantize("int8")
    probabilities = model.predict(X, verbose=0)
    loss = -np.log(probabilities[np.arange(60), Y]).mean()
    assert kg.indicators(model, X, Y).cross_entropy == pytest.approx(loss, rel=1e-5)
    np.testing.assert_allclose(
        kg.gibbs(model, X)["head"]["probabilities"], probabilities, atol=1e-6
    )
