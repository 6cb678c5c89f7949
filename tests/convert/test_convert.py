import keras
import numpy as np
import pytest
from keras import layers
from scipy.special import softmax
from sklearn.neural_network import MLPClassifier

import keras_gibbs as kg
from helpers import blobs, quickly_certified

X, Y = blobs(60)


def randomized(*stack, shape=(6,)):
    model, generator = keras.Sequential([keras.Input(shape), *stack]), np.random.default_rng(0)
    for weight in model.weights:
        if weight.dtype == "float32":
            weight.assign(
                generator.uniform(0.2 if "variance" in weight.name else -1, 1, weight.shape)
            )
    return model


@pytest.mark.core
@pytest.mark.parametrize("units", [1, 3])
def test_keras_models_convert_to_the_same_probabilities(units, tmp_path):
    model = randomized(
        layers.Rescaling(1 / 255, offset=-1),
        layers.Normalization(mean=[0, 1, 2], variance=[1, 2, 3]),
        layers.Flatten(),
        layers.Dense(7, use_bias=False),
        layers.BatchNormalization(),
        layers.LeakyReLU(0.1),
        layers.Dense(5, "tanh"),
        layers.BatchNormalization(),
        layers.Dropout(0.5),
        layers.Dense(units, "sigmoid" if units == 1 else "softmax"),
        shape=(2, 3),
    )
    x = 255 * X.reshape(-1, 2, 3)
    kg.from_keras(model).save(tmp_path / "m.keras")
    converted = keras.saving.load_model(tmp_path / "m.keras")
    np.testing.assert_allclose(softmax(converted(x), axis=1)[:, -units:], model(x), atol=1e-5)
    assert list(converted.gibbs(x)) == ["hidden_1", "hidden_2", "logits"]


def test_unknown_layers_and_hidden_behaviour_are_refused():
    class Doubling(layers.Dense):
        def call(self, x):
            return 2 * super().call(x)

    inputs = keras.Input((6,))
    branched = keras.Model(
        inputs, layers.Dense(3)(layers.Add(name="skip")([inputs, layers.Dense(6)(inputs)]))
    )
    for model, message in [
        (randomized(layers.LayerNormalization(name="odd"), layers.Dense(3)), "`odd`"),
        (
            randomized(
                layers.Conv1D(2, 2, name="edges"), layers.Flatten(), layers.Dense(3), shape=(6, 1)
            ),
            "`edges`",
        ),
        (branched, "`skip`"),
        (randomized(Doubling(3)), "logits differ"),
    ]:
        with pytest.raises(ValueError, match=message):
            kg.from_keras(model)


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.parametrize(("y", "activation"), [(Y, "relu"), (Y == 0, "logistic")])
def test_scikit_learn_models_convert_and_are_measured(y, activation):
    mlp = MLPClassifier((6, 6), activation, learning_rate_init=0.05, random_state=0).fit(X, y)
    model = kg.from_weights(
        zip(mlp.coefs_, mlp.intercepts_, strict=True), layout="in_out", activation=mlp.activation
    )
    np.testing.assert_allclose(softmax(model(X), axis=1), mlp.predict_proba(X), atol=1e-5)
    assert kg.measure(model, X, y, measures=["error"])["error"] == pytest.approx(
        1 - mlp.score(X, y)
    )


def test_the_layout_is_never_guessed():
    pairs = [(np.ones((4, 6)), np.ones(4)), (np.ones((3, 4)), None)]
    assert kg.from_weights(pairs, layout="out_in").output.shape == (None, 3)
    with pytest.raises(ValueError, match="layout the other one"):
        kg.from_weights(pairs, layout="in_out")
    with pytest.raises(TypeError, match="layout"):
        kg.from_weights(pairs)


def test_train_certified_takes_the_layers_that_from_keras_takes():
    images = keras.Input((2, 3, 1))
    values = layers.Reshape((6,))(layers.RandomFlip()(images))
    values = layers.LeakyReLU(0.1)(layers.Dense(5)(layers.GaussianNoise(0.1)(values)))
    values = keras.ops.tanh(keras.Sequential([layers.Dense(4)])(values))
    model = keras.Model(images, layers.Dense(3, "softmax")(values))
    x = X.reshape(-1, 2, 3, 1)
    expected = model(x, training=False)
    np.testing.assert_allclose(softmax(kg.from_keras(model)(x), axis=1), expected, atol=1e-5)
    with pytest.warns(UserWarning, match="negative_slope=0.2"):
        cert = quickly_certified(x, Y, "data_free", model, epochs=1)
    hidden = [cert.model.get_layer(name) for name in ("hidden_1", "hidden_2")]
    assert [(layer.units, layer.activation.__name__) for layer in hidden] == [
        (5, "leaky_relu"),
        (4, "tanh"),
    ]
