import keras
import numpy as np
import pandas as pd
import pytest
from keras import callbacks

import keras_gibbs as kg
from helpers import assert_logs_match, assert_same_weights, blobs, numpy_logits, python
from keras_gibbs.models import passes


@pytest.mark.core
def test_weights_and_logs_match_stock_keras(data):
    ours = kg.build_mlp(6, (8,), 3, seed=0)
    stock = keras.Sequential(
        [keras.Input((6,)), keras.layers.Dense(8, "relu"), keras.layers.Dense(3)]
    )
    stock.set_weights(ours.get_weights())
    ours.compile(keras.optimizers.Adam(0.01, use_ema=True), metrics=["accuracy"])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    stock.compile(keras.optimizers.Adam(0.01, use_ema=True), loss, metrics=["accuracy"])
    options = {"sample_weight": np.linspace(0, 2, 120), "validation_split": 0.2, "batch_size": 36}
    options |= {"epochs": 4, "initial_epoch": 1, "shuffle": False, "verbose": 0}
    got, expected = ours.fit(*data, **options), stock.fit(*data, **options)
    assert ours.train_function is None, "the compiled loop was not used"
    assert_same_weights(ours, stock, 1e-5)
    assert got.epoch == expected.epoch == [1, 2, 3]
    for name, values in expected.history.items():
        np.testing.assert_allclose(got.history[name], values, rtol=1e-5)


@pytest.mark.core
@pytest.mark.parametrize("resident", [True, False])
def test_each_example_is_used_exactly_once_an_epoch(resident, monkeypatch):
    if not resident:
        monkeypatch.setattr(passes, "RESIDENT_BYTES", 0)
        monkeypatch.setattr(passes, "STREAMED_BYTES", 4000)
    # Row i alone feeds weight i, and this loss lowers that weight by 1 for each visit.
    model = kg.build_mlp(43, (), 2, use_bias=False, seed=0)
    model.compile(keras.optimizers.SGD(1.0), lambda y, logits: keras.ops.sum(logits[:, 0]))
    before = model.get_weights()[0]
    model.fit(np.eye(43), np.zeros(43), batch_size=5, epochs=3, log_bounds=False, verbose=0)
    np.testing.assert_allclose((before - model.get_weights()[0])[:, 0], 3, atol=1e-5)


@pytest.mark.core
def test_the_features_go_to_the_device_once_for_all_epochs(model, data, monkeypatch):
    sent, send = [], passes.backend.to_device
    monkeypatch.setattr(passes.backend, "to_device", lambda a: sent.append(a.shape) or send(a))
    model.fit(*data, batch_size=120, epochs=3, verbose=0)
    assert sent.count(data[0].shape) == 1


def test_batch_hooks_see_every_batch_and_steps_per_epoch_is_exact(model, data):
    seen = []

    class Watcher(callbacks.Callback):
        def on_test_batch_end(self, batch, logs=None):
            seen.append(f"test {batch}")

    hook = callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: seen.append(batch))
    options = {"batch_size": 20, "verbose": 0, "log_bounds": False}
    model.fit(*data, callbacks=[hook, Watcher()], validation_data=blobs(60), **options)
    assert seen == [0, 1, 2, 3, 4, 5, "test 0", "test 1", "test 2"]
    model.fit(*data, steps_per_epoch=2, epochs=2, **options)
    assert int(model.optimizer.iterations.numpy()) == 6 + 4


def test_a_seed_fixes_the_run_and_leaves_global_state_alone(data):
    import random

    before = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
    models = [kg.build_mlp(6, (6, 6), 3, dropout=0.3, seed=7) for _ in range(2)]
    assert not np.allclose(*models[0].get_weights()[0:3:2])
    models[0].fit(*data, batch_size=30, epochs=2, verbose=0, log_bounds=False)
    for _ in range(2):
        models[1].fit(*data, batch_size=30, verbose=0, log_bounds=False)
    assert_same_weights(*models)
    assert before == (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
    )


def test_backup_and_restore_resumes(model, data, tmp_path):
    def crash(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    options = {"epochs": 4, "batch_size": 60, "verbose": 0, "log_bounds": False}
    with pytest.raises(KeyboardInterrupt):
        model.fit(
            *data,
            callbacks=[
                callbacks.BackupAndRestore(tmp_path),
                callbacks.LambdaCallback(on_epoch_begin=crash),
            ],
            **options,
        )
    assert model.fit(*data, callbacks=[callbacks.BackupAndRestore(tmp_path)], **options).epoch == [
        2,
        3,
    ]


def test_all_forms_of_labels_give_the_same_numbers(trained, data):
    x, y = data
    forms = [y[:, None], np.eye(3)[y], y.tolist(), pd.Series(y, index=y), y.astype("float64")]
    expected = trained.indicators(x, y)
    assert [trained.indicators(pd.DataFrame(x), form) for form in forms] == [expected] * 5
    for form in forms[:2]:
        assert trained.evaluate(x, form, batch_size=120, verbose=0) == pytest.approx(
            expected.cross_entropy, rel=1e-5
        )


def changed(array, row, value):
    array = np.array(array, dtype=object if isinstance(value, str) else "float64")
    array[row] = value
    return array


X, Y = blobs(10)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X, changed(Y, 4, 3), "Row 4 is 3"),
        (X, changed(Y, 4, -1), "Row 4 is -1"),
        (X, changed(Y, 2, 1.7), "Row 2 is 1.7"),
        (X, changed(Y, 2, np.nan), "Row 2 is nan"),
        (X, changed(Y, 5, "cat"), "row 5 has 'cat'"),
        (X, np.full((10, 3), 1 / 3), "row 0 is not one-hot"),
        (X, np.eye(4)[Y], r"shape \(10, 4\)"),
        (X, None, "y` is missing"),
        (changed(X, 7, np.nan), Y, "Row 7 has nan"),
        (changed(X, 7, np.inf), Y, "Row 7 has inf"),
        (changed(X, 7, 1e300), Y, "Row 7 has 1e"),
        (X, Y[:9], "10 rows and .*y` has 9"),
        (X[:0], Y[:0], "no rows"),
        (X[:, :5], Y, r"shape \(n, 6\).*\(10, 5\)"),
    ],
)
def test_bad_input_is_named_before_training(model, x, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(x, y)
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y, validation_data=(x, y))
    with pytest.raises(ValueError, match=message):
        model.evaluate(x, y)
    assert int(model.optimizer.iterations.numpy()) == 0


@pytest.mark.parametrize(
    "loss",
    [
        "sparse_categorical_crossentropy",
        keras.losses.categorical_crossentropy,
        keras.losses.SparseCategoricalCrossentropy(),
    ],
)
def test_a_loss_on_probabilities_is_refused(model, loss):
    with pytest.raises(ValueError, match="from_logits=True"):
        model.compile("sgd", loss)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((6, (0,), 3), "hidden"),
        ((6, (4,), 1), "num_classes"),
        (((), (4,), 3), "input_shape"),
        ((6, 2.5, 3), "hidden"),
    ],
)
def test_bad_sizes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        kg.build_mlp(*arguments)


@pytest.mark.core
def test_mixed_precision_keeps_the_head_in_float32(data):
    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        model = kg.build_mlp(6, (8,), 3, seed=0, optimizer="sgd")
    finally:
        keras.mixed_precision.set_global_policy("float32")
    weights = model.get_weights()
    model.set_weights([*weights[:3], weights[3] + 1e5])
    history = model.fit(*data, batch_size=60, verbose=0)
    assert model.output.dtype == "float32"
    assert history.history["energy_bound"][0] == pytest.approx(-1e5, abs=20)


def mirrored_fit(folder):
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    assert strategy.num_replicas_in_sync == 2
    with strategy.scope():
        model = kg.build_mlp(6, (8,), 3, seed=0)
    x, y = blobs(100)
    held_out = tf.data.Dataset.from_tensor_slices((x, y)).batch(50)
    history = model.fit(x, y, batch_size=20, epochs=2, validation_data=held_out, verbose=0)
    assert_logs_match(history, numpy_logits(model.get_weights(), x), y)
    assert history.history["val_error"] == pytest.approx(history.history["train_error"])
    x, y = blobs(50, seed=1)
    logger = kg.BoundLogger(validation_data=(x, y), val_delta=0.05)
    logs = model.fit(held_out, callbacks=[logger], shuffle=False, verbose=0).history
    assert logs["val_error"] == [np.mean(numpy_logits(model.get_weights(), x).argmax(1) != y)]
    model.export(folder)
    served = tf.saved_model.load(folder)
    np.testing.assert_allclose(served.serve(x), numpy_logits(model.get_weights(), x), atol=1e-5)


def test_bounds_are_exact_under_mirrored_strategy(tmp_path):
    # Logical devices can be set only before TensorFlow starts.
    code = "import runpy, sys; runpy.run_path(sys.argv[1])['mirrored_fit'](sys.argv[2]); print('exact')"
    assert "exact" in python(code, __file__, tmp_path, KERAS_BACKEND="tensorflow")
