"""How `fit` runs its steps: as a plain graph or compiled, and in which pieces."""

import gc
import weakref

import keras
import numpy as np
import pytest

import keras_gibbs as kg
from helpers import assert_same_weights, blobs
from keras_gibbs.models import passes
from keras_gibbs.models.arrays import Arrays
from keras_gibbs.networks.exposure import exposure_of, input_hashes
from keras_gibbs_ops.backends import backend

pytestmark = pytest.mark.core
on_tensorflow = pytest.mark.skipif(
    keras.backend.backend() != "tensorflow", reason="JAX compiles every loop, and frees it"
)
X, Y = blobs(60)
OPTIONS = {"batch_size": 20, "epochs": 2, "shuffle": False, "verbose": 0}


def fitted_pair(seed, **adam):
    """One of our models and one of Keras's, fitted from the same weights."""
    ours = kg.build_mlp(6, (), 3, seed=seed, optimizer=keras.optimizers.AdamW(0.1, **adam))
    stock = keras.Sequential([keras.Input((6,)), keras.layers.Dense(3)])
    stock.set_weights(ours.get_weights())
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    stock.compile(keras.optimizers.AdamW(0.1, **adam), loss, run_eagerly=True)
    ours.fit(X, Y, log_bounds=False, **OPTIONS)
    stock.fit(X, Y, **OPTIONS)
    return ours, stock


def is_freed_after_matching_keras(seed):
    pair = fitted_pair(seed)
    assert_same_weights(*pair, 1e-5)
    kernel = weakref.ref(pair[0].weights[0].value.handle)
    del pair
    gc.collect()
    return kernel() is None


@on_tensorflow
def test_models_share_a_program_only_if_their_steps_are_the_same(monkeypatch):
    from keras_gibbs_ops.backends import tensorflow_steps

    monkeypatch.setattr(tensorflow_steps, "_programs", programs := {})
    plain_fit_is_freed = is_freed_after_matching_keras(seed=0)
    assert not programs, "a short fit was compiled"
    monkeypatch.setattr(passes, "WORTH_COMPILING_STEPS", 0)
    # TensorFlow 2.20 itself keeps the variables of every traced train step.
    assert is_freed_after_matching_keras(seed=1) == plain_fit_is_freed
    assert_same_weights(*fitted_pair(2), 1e-5)
    assert len(programs) == 1
    assert_same_weights(*fitted_pair(2, beta_1=0.5), 1e-5)
    assert len(programs) == 2


@on_tensorflow
def test_a_shared_program_compiles_for_another_width_after_its_first_model_is_gone(monkeypatch):
    def fitted(width):
        model = kg.build_mlp(6, (width,), 3, seed=0, optimizer="sgd")
        model.fit(X, Y, log_bounds=False, **OPTIONS)
        return model

    expected = fitted(5)
    monkeypatch.setattr(passes, "WORTH_COMPILING_STEPS", 0)
    fitted(4)
    gc.collect()
    gc.collect()  # the first frees the model, and the second its traces
    assert_same_weights(fitted(5), expected, 1e-5)


@on_tensorflow
def test_fitting_many_models_prints_no_warning_of_retracing(caplog):
    for _ in range(6):
        kg.build_mlp(6, (), 3, optimizer="sgd").fit(X, Y, batch_size=60, verbose=0)
    assert "retracing" not in caplog.text


def test_bytes_reach_the_device_as_bytes_and_train_as_their_floats_do(monkeypatch):
    images = np.random.default_rng(0).integers(0, 256, (60, 6), np.uint8)
    expected, model = (kg.build_mlp(6, (), 3, seed=0, optimizer="sgd") for _ in range(2))
    logs = expected.fit(images.astype("float32"), Y, **OPTIONS).history
    sent = []
    to_device = backend.to_device
    monkeypatch.setattr(backend, "to_device", lambda part: sent.append(part) or to_device(part))
    assert model.fit(images, Y, **OPTIONS).history == logs
    assert sent[0] is images
    assert_same_weights(model, expected, 0)
    assert exposure_of(model).fitted.overlaps(input_hashes(images.astype("float32")))


def test_adam_with_amsgrad_keeps_its_own_update():
    assert_same_weights(*fitted_pair(0, amsgrad=True, beta_2=0.5), 1e-5)


def planned_calls(rows, batch_size, **plan):
    """The first step, the length and the use of XLA of each call in one pass."""
    calls = []
    labels = np.zeros(rows, np.int32)
    data = passes.Pass(
        lambda data, batches, start, steps, xla: calls.append((int(start), steps, xla)),
        Arrays(np.zeros((rows, 1), np.float32), labels, labels, None),
        batch_size,
        **{"parameters": 0} | plan,
    )
    for _, _, run in data.pieces(np.arange(rows), stepwise=False):
        run()
    return calls


@on_tensorflow
def test_a_resumed_run_compiles_if_the_whole_run_would():
    assert not any(xla for *_, xla in planned_calls(1000, 1, epochs=4))
    assert all(xla for *_, xla in planned_calls(1000, 1, epochs=6))
    assert all(xla for *_, xla in planned_calls(1000, 1, epochs=1, parameters=10**8))
    assert all(xla for *_, xla in planned_calls(1000, 1, epochs=1, steps_before=5000))


def test_on_a_gpu_every_loop_has_its_length_compiled_in(monkeypatch):
    expected = fitted_pair(0)[1]
    monkeypatch.setattr(backend, "accelerator", lambda: "a GPU")
    calls = planned_calls(1203, 2, epochs=1)
    assert calls == [
        (0, 200, True),
        (200, 200, True),
        (400, 200, True),
        (600, 1, True),
        (0, 1, True),
    ]
    assert {type(steps) for _, steps, _ in calls} == {int}
    assert_same_weights(fitted_pair(0)[0], expected, 1e-5)


@on_tensorflow
def test_full_precision_never_runs_a_program_that_was_compiled_for_tf32():
    import tensorflow as tf

    @backend.compiled
    def traced_with_tf32(x):
        return x * tf.config.experimental.tensor_float_32_execution_enabled()

    assert float(traced_with_tf32(tf.constant(1.0))) == 1
    with backend.full_precision():
        assert float(traced_with_tf32(tf.constant(1.0))) == 0


@pytest.mark.parametrize(("dtype", "size"), [("float32", 5_000_000), ("uint8", 20_000_000)])
def test_a_large_array_reaches_the_device_as_a_copy(dtype, size):
    array = np.resize(np.arange(251, dtype=dtype), (1000, size // 1000))[:, 1:]
    expected = array.copy()
    on_device = backend.to_device(array)
    array[:] = 0
    np.testing.assert_array_equal(backend.compiled(lambda x: x + 1)(on_device), expected + 1)


@on_tensorflow
def test_the_last_short_batch_shares_the_trace_of_the_others():
    class Watching(keras.layers.Layer):
        def call(self, inputs, training=False):
            traced.extend([inputs.shape] * training)
            return inputs

    traced = []
    inputs = keras.Input((6,))
    model = kg.GibbsMLP(inputs, keras.layers.Dense(3)(Watching()(inputs)))
    model.compile("sgd")
    model.fit(X, Y, batch_size=25, log_bounds=False, verbose=0)
    assert (len(traced), int(model.optimizer.iterations)) == (1, 3)
