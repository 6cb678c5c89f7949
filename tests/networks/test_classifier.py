import keras
import numpy as np
import pytest
from keras import layers
from scipy.special import log_softmax

from helpers import blobs
from keras_gibbs.networks.classifier import Classifier

pytestmark = pytest.mark.core
X = blobs(4)[0]


def functional(*steps):
    values = inputs = keras.Input((6,))
    for step in steps:
        values = step(values)
    return keras.Model(inputs, values)


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(3, "softmax")

    def call(self, x):
        return self.dense(x)


@pytest.mark.parametrize(
    "build",
    [
        lambda: functional(layers.Dense(3)),
        lambda: functional(layers.Dropout(0.5), layers.Dense(3, "softmax")),
        lambda: functional(layers.Dense(3), layers.Softmax()),
        lambda: functional(layers.Dense(3), keras.ops.softmax),
        lambda: functional(layers.Identity(), functional(layers.Dense(3, "log_softmax"))),
        lambda: keras.Sequential(
            [keras.Input((6,)), layers.Dense(3), layers.Activation("softmax")]
        ),
        lambda: keras.Sequential([keras.Input((6,)), layers.Dense(1, "sigmoid")]),
    ],
)
def test_logits_come_from_before_the_last_activation(build):
    model = build()
    z = X @ model.get_weights()[0]
    np.testing.assert_allclose(
        Classifier(model).logits(X), z if z.shape[1] > 1 else z * [-0.5, 0.5], atol=1e-5
    )


def test_asks_when_it_cannot_tell():
    model = Subclassed()
    with pytest.raises(ValueError, match="from_logits="):
        Classifier(model)
    with pytest.warns(UserWarning, match="log-probabilities"):
        logits = Classifier(model, from_logits=False).logits(X)
    np.testing.assert_allclose(logits, log_softmax(X @ model.get_weights()[0], axis=1), atol=1e-5)
    with pytest.raises(ValueError, match="ends in a softmax"):
        Classifier(functional(layers.Dense(3, "softmax")), from_logits=True)
