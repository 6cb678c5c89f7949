import json

import keras
import numpy as np
import pytest
from scipy.special import expit, softmax

import keras_gibbs as kg

pytestmark = pytest.mark.core

TABLE_1_LINEAR = [
    [27.53, 8.98, -14.04, 6.89, 14.07, -22.24, 25.85, -27.13],
    [-27.51, -9.81, 12.96, -5.87, -13.05, 21.68, -26.02, 27.61],
    [-2.69, 26.28, 24.64, -28.39, -20.44, 12.23, 10.13, -6.84],
    [4.71, -26.20, -25.65, 28.91, 20.93, -13.18, -8.67, 4.97],
]
TABLE_1_PROBABILITIES = [
    [0.843, 0, 0, 0, 0, 0, 0.157, 0],
    [0, 0, 0, 0, 0, 0.003, 0, 0.997],
    [0, 0.837, 0.163, 0, 0, 0, 0, 0],
    [0, 0, 0, 1, 0, 0, 0, 0],
]


def test_table_1_of_the_paper():
    layer = kg.GibbsDense(8, "relu", kernel_initializer="identity")
    gibbs = layer(np.array(TABLE_1_LINEAR), return_gibbs=True)
    np.testing.assert_allclose(gibbs["probabilities"], TABLE_1_PROBABILITIES, atol=6e-4)
    np.testing.assert_allclose(gibbs["energies"], -np.maximum(TABLE_1_LINEAR, 0), rtol=1e-6)


def test_output_probabilities_are_the_softmax_and_a_product_of_experts(trained, data):
    gibbs = trained.gibbs(data[0])
    assert list(gibbs) == ["hidden_1", "hidden_2", "logits"]
    logits = trained.predict(data[0], batch_size=120, verbose=0)
    np.testing.assert_allclose(gibbs["logits"]["probabilities"], softmax(logits, axis=1), atol=1e-6)
    last, (kernel, bias) = gibbs["hidden_2"], trained.get_weights()[-2:]
    experts = np.log(last["probabilities"]) + last["log_partition"][:, None]
    np.testing.assert_allclose(bias + experts @ kernel, logits, atol=1e-5)


def test_stands_in_for_dense():
    x = np.random.default_rng(0).normal(size=(2, 4, 3))
    ours, stock = (
        kind(5, "tanh", kernel_regularizer="l2") for kind in (kg.GibbsDense, keras.layers.Dense)
    )
    ours.build(x.shape), stock.build(x.shape)
    ours.set_weights(stock.get_weights())
    np.testing.assert_array_equal(ours(x), stock(x))
    np.testing.assert_array_equal(ours.losses, stock.losses)
    assert ours.compute_output_shape((None, 4, 3)) == (None, 4, 5)
    assert kg.GibbsDense.from_config(ours.get_config()).get_config() == ours.get_config()
    assert "input_axes" not in json.dumps(ours.get_config())


def test_gibbs_outputs_are_symbolic_and_survive_saving(tmp_path):
    inputs = keras.Input((3,))
    outputs = kg.GibbsDense(4, "relu")(inputs, return_gibbs=True)
    assert (outputs["energies"].shape, outputs["log_partition"].shape) == ((None, 4), (None,))
    model, x = keras.Model(inputs, outputs), np.ones((2, 3))
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    np.testing.assert_array_equal(loaded(x)["probabilities"], model(x)["probabilities"])


@pytest.mark.parametrize(("units", "activation"), [(3, "softmax"), (1, "sigmoid")])
def test_an_output_layer_uses_its_logits(units, activation):
    x, layer = np.random.default_rng(0).normal(size=(4, 2)), kg.GibbsDense(units, activation)
    probabilities = layer(x, return_gibbs=True)["probabilities"]
    z = x @ layer.get_weights()[0]
    np.testing.assert_allclose(
        probabilities, softmax(z, axis=1) if units > 1 else expit(z * [-1, 1]), atol=1e-6
    )
