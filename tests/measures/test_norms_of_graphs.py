"""Norms of networks that are not a chain of dense layers, against equivalent ones that are."""

import keras
import numpy as np
import pytest
from keras import layers
from numpy.linalg import norm

import keras_gibbs as kg
from keras_gibbs.measures import names

RNG = np.random.default_rng(0)
Y = np.arange(8) % 2


def norms(model, x):
    return kg.measure(model, x, Y, measures=[*names.NORMS, *names.CAPACITIES], gamma=1).to_dict()


def chain(shape, *stack, dtype="float32"):
    return keras.Sequential([keras.Input(shape, dtype=dtype), *stack])


def randomize(model):
    for weight in model.weights:
        weight.assign(RNG.uniform(0.2 if "variance" in weight.name else -1, 1, weight.shape))
    return model


def test_a_skip_adds_its_paths_and_a_concatenation_adds_lengths():
    first, second = keras.Input((3,)), keras.Input((2,))
    inner, outer, head = (layers.Dense(units, "relu", use_bias=False) for units in (4, 3, 2))
    head.activation = keras.activations.linear
    block = first + outer(inner(first / 4))
    model = keras.Model([first, second], head(layers.Concatenate()([block, second])))
    a, b, c = (layer.get_weights()[0].astype(float) for layer in (inner, outer, head))
    found = norms(model, [np.ones((8, 3)), np.ones((8, 2))])
    for name, order in (("spectral_product", 2), ("frobenius_product", "fro")):
        through_block = 1 + norm(a / 4, order) * norm(b, order)
        assert found[name] == pytest.approx(np.hypot(through_block, 1) * norm(c, order))
    for p in (1, 2):
        a_p, b_p, c_p = (np.abs(kernel) ** p for kernel in (a / 4, b, c))
        assert found[f"path_norm_{p}"] ** p == pytest.approx(
            c_p.sum() + (a_p @ b_p @ c_p[:3]).sum()
        )
    assert found["l2_path_capacity"] == pytest.approx(4**3 * found["path_norm_2"] ** 2)


def test_an_embedding_is_a_matrix_on_one_hot_codes():
    embedding, head = layers.Embedding(5, 3), layers.Dense(2)
    model = randomize(chain((4,), embedding, layers.Flatten(), head, dtype="int32"))
    twin = chain((4, 5), layers.Dense(3, use_bias=False), layers.Flatten(), layers.Dense(2))
    twin.set_weights(model.get_weights())
    codes = RNG.integers(5, size=(8, 4))
    assert norms(model, codes) == pytest.approx(norms(twin, np.eye(5)[codes]))


def test_a_separable_convolution_is_two_sparse_ones():
    def network(*convolutions):
        front = [layers.RandomFlip(), layers.BatchNormalization()]
        return chain((4, 4, 2), *front, *convolutions, layers.Flatten(), layers.Dense(2))

    model = randomize(network(layers.SeparableConv2D(3, 2, strides=2, depth_multiplier=2)))
    twin = network(layers.Conv2D(4, 2, strides=2, use_bias=False), layers.Conv2D(3, 1))
    weights = model.get_weights()
    weights[4] = np.einsum("hwcm,cd->hwdcm", weights[4], np.eye(2)).reshape(2, 2, 2, 4)
    twin.set_weights(weights)
    x = RNG.normal(size=(8, 4, 4, 2))
    np.testing.assert_allclose(model(x, training=False), twin(x, training=False), atol=1e-4)
    assert norms(model, x) == pytest.approx(norms(twin, x), rel=1e-5)


@pytest.mark.core
def test_a_shift_before_padding_stays_a_step_of_its_own():
    convolution = layers.Conv1D(1, 2, padding="causal", kernel_initializer="ones")
    head = layers.Dense(2, kernel_initializer="ones")
    model = chain((3, 1), layers.Rescaling(2, -5), convolution, layers.Flatten(), head)
    found = norms(model, np.ones((8, 3, 1)))
    # Five edges of the kernel lie inside the input, and each carries |2| + |−5| to both logits.
    assert found["path_norm_1"] == pytest.approx(5 * 7 * 2)
    assert found["spectral_product"] == pytest.approx(2 * np.sqrt(2) * np.sqrt(6))


def test_dropout_that_stays_on_at_inference_is_named():
    class Always(layers.Dropout):
        def call(self, inputs):
            return super().call(inputs, training=True)

    model = chain((3,), Always(0.5, name="always"), layers.Dense(2))
    with pytest.raises(ValueError, match="`always`"):
        kg.from_keras(model)


@pytest.fixture
def deterministic_ops():
    from tensorflow.python.framework import config

    config.enable_op_determinism()
    yield
    config.disable_op_determinism()


def test_sharpness_of_max_pooling_with_deterministic_ops(deterministic_ops):
    model = chain(
        (4, 4, 1), layers.Conv2D(2, 1), layers.MaxPooling2D(), layers.Flatten(), layers.Dense(2)
    )
    x = np.random.default_rng(0).normal(size=(8, 4, 4, 1))
    assert kg.measure(model, x, Y, measures="sharpness", progress=False).iloc[0] > 0
