import dataclasses
import math

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import callbacks
from scipy import stats
from scipy.special import log_softmax

import keras_gibbs as kg
from helpers import assert_logs_match, assert_same_weights, blobs, numpy_logits, numpy_logs


@pytest.mark.core
def test_bound_uses_the_epochs_final_weights_unweighted_and_without_dropout(data):
    model, (x, y) = kg.build_mlp(6, (8,), 3, dropout=0.5, seed=0), data
    history = model.fit(
        x, y, epochs=2, batch_size=30, class_weight={0: 5}, validation_split=0.25, verbose=0
    )
    logits = numpy_logits(model.get_weights(), x)
    assert_logs_match(history, logits[:90], y[:90])
    assert history.history["val_error"][-1] == pytest.approx(
        np.mean(logits[90:].argmax(1) != y[90:])
    )


@pytest.mark.core
def test_every_indicator_matches_its_definition(trained, data):
    x, y = data
    logits = numpy_logits(trained.get_weights(), x)
    log_q, one_hot = log_softmax(logits, axis=1), np.eye(3)[y]
    loss = -(log_q * one_hot).sum(1).mean()
    target = np.where(one_hot, 1 - 2e-3, 1e-3)
    expected = numpy_logs(logits, y) | {
        "cross_entropy": loss,
        "likelihood_bound": math.exp(loss),
        "elbo": math.log(0.2) - loss,
        "elbo_bound": 2 / (1 - math.exp(-2)) * (1 - 0.1 ** (1 / 120) * 0.2 * math.exp(-loss)),
        "kl_asymmetry": loss - (np.exp(log_q) * (log_q - np.log(target))).sum(1).mean(),
    }
    expected["error"] = expected.pop("train_error")
    got = trained.indicators(x, y, delta=0.1, evidence=0.2, loss_bound=2, epsilon=1e-3)
    assert dataclasses.asdict(got) == pytest.approx(expected, rel=1e-5)
    assert {type(value) for value in dataclasses.astuple(got)} == {float}
    assert "none is a guarantee" in str(got)


@pytest.mark.core
@pytest.mark.parametrize("chunks_a_call", [2, 32])
def test_a_long_pass_pads_its_last_chunk_without_counting_it(model, chunks_a_call, monkeypatch):
    monkeypatch.setattr("keras_gibbs.indicating.means._CHUNKS_A_CALL", chunks_a_call)
    x, y = blobs(16384 * 2 + 5)
    history = model.fit(x, y, batch_size=len(x), verbose=0)
    assert_logs_match(history, numpy_logits(model.get_weights(), x), y)


def test_stock_callbacks_see_the_bound_wherever_the_logger_is_listed(model, data, tmp_path, capsys):
    listed = [
        callbacks.CSVLogger(tmp_path / "log.csv"),
        callbacks.EarlyStopping("energy_bound", mode="min", min_delta=1e9, patience=2),
        callbacks.ModelCheckpoint(
            tmp_path / "best.keras", "energy_bound", mode="min", save_best_only=True
        ),
        callbacks.TensorBoard(tmp_path / "board"),
        kg.BoundLogger(),
    ]
    history = model.fit(
        *data, batch_size=60, epochs=9, validation_data=data, validation_freq=2, callbacks=listed
    )
    table = pd.read_csv(tmp_path / "log.csv")
    assert len(table) == 3
    np.testing.assert_allclose(table["energy_bound"], history.history["energy_bound"])
    np.testing.assert_allclose(
        table[["val_error", "val_loss"]].iloc[1],
        [history.history[k][0] for k in ("val_error", "val_loss")],
    )
    assert (tmp_path / "best.keras").exists()
    assert any(
        b"epoch_energy_bound" in path.read_bytes()
        for path in (tmp_path / "board/train").glob("events*")
    )
    printed = capsys.readouterr().out
    assert "energy_bound:" in printed
    assert "indicators" in printed


def test_own_logger_replaces_the_default_and_may_skip_epochs(model, data):
    other = blobs(50, seed=3)
    history = model.fit(
        *data, epochs=7, batch_size=60, callbacks=[kg.BoundLogger(*other, every=3)], verbose=0
    )
    assert_logs_match(history, numpy_logits(model.get_weights(), other[0]), other[1])
    assert list(kg.plot(history).axes[2].lines[0].get_xdata()) == [1, 3, 6, 7]
    assert list(model.fit(*data, batch_size=60, log_bounds=False, verbose=0).history) == ["loss"]


@pytest.mark.core
def test_logger_reads_the_logits_of_a_convolutional_softmax_model():
    x, y = np.random.default_rng(0).random((20, 5, 5, 1), "float32"), np.arange(20) % 3
    layers = [keras.layers.Conv2D(2, 3), keras.layers.Flatten(), keras.layers.Dense(3, "softmax")]
    model = keras.Sequential([keras.Input((5, 5, 1)), *layers])
    model.compile("sgd", "sparse_categorical_crossentropy")
    history = model.fit(x, y, epochs=2, callbacks=[kg.BoundLogger(x, y)], verbose=0)
    assert_logs_match(history, numpy_logits(layers[2].get_weights(), np.array(layers[0](x))), y)


@pytest.mark.core
def test_a_generator_loses_no_batch_and_gets_running_averages(data):
    (x, y), model = data, kg.build_mlp(6, (8,), 3, seed=0, optimizer=keras.optimizers.SGD(0.0))

    def batches(rows):
        return ((x[i : i + 20], y[i : i + 20]) for i in range(0, rows, 20))

    with pytest.warns(UserWarning, match="only once") as caught:
        history = model.fit(
            batches(120),
            steps_per_epoch=6,
            validation_data=batches(60),
            validation_steps=3,
            shuffle=False,
            verbose=0,
        )
    assert sum("only once" in str(warning.message) for warning in caught) == 1
    logits = numpy_logits(model.get_weights(), x)
    assert_logs_match(history, logits, y, prefix="running_")
    assert "energy_bound" not in history.history
    assert history.history["val_error"] == pytest.approx([np.mean(logits[:60].argmax(1) != y[:60])])
    assert int(model.optimizer.iterations.numpy()) == 6


def test_a_dataset_of_known_length_gets_exact_values(model, data):
    x, y = data
    source = tf.data.Dataset.from_tensor_slices((x, np.eye(3)[y])).batch(60)
    history = model.fit(source, validation_data=source, shuffle=False, verbose=0)
    assert_logs_match(history, numpy_logits(model.get_weights(), x), y)
    assert history.history["val_error"] == pytest.approx(history.history["train_error"])


@pytest.mark.core
def test_a_diverged_run_logs_nan(data):
    model = kg.build_mlp(6, (8,), 3, seed=0, optimizer=keras.optimizers.SGD(1e30))
    logger = kg.BoundLogger(val_delta=0.05)
    history = model.fit(
        *data, batch_size=20, validation_data=blobs(40, seed=1), callbacks=[logger], verbose=0
    )
    for name in (
        "energy_bound",
        "log_partition",
        "elbo_bound",
        "train_error",
        "val_error",
        "val_error_bound",
    ):
        assert math.isnan(history.history[name][-1]), name


def test_val_error_bound_counts_its_looks_across_fits_and_saving(model, data, tmp_path):
    options = {"validation_data": blobs(200, seed=1), "batch_size": 60, "verbose": 0, "epochs": 2}
    first = model.fit(*data, callbacks=[kg.BoundLogger(val_delta=0.1)], **options).history
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    second = loaded.fit(*data, callbacks=[kg.BoundLogger(val_delta=0.1)], **options).history
    errors, t = np.round(200 * np.array(first["val_error"] + second["val_error"])), np.arange(1, 5)
    expected = stats.beta.isf(0.1 / (t * (t + 1)), errors + 1, 200 - errors)
    np.testing.assert_allclose(
        first["val_error_bound"] + second["val_error_bound"], expected, rtol=1e-8
    )
    # Training goes on from a file as if it had never stopped.
    model.fit(*data, **options)
    assert_same_weights(model, loaded)


def test_val_error_bound_refuses_what_would_void_it(model, data):
    def fit(*more, validation=blobs(40, seed=1), delta=0.05):  # noqa: B008
        listed = [kg.BoundLogger(val_delta=delta), *more]
        model.fit(*data, batch_size=60, validation_data=validation, callbacks=listed, verbose=0)

    with pytest.raises(ValueError, match="ReduceLROnPlateau"):
        fit(callbacks.ReduceLROnPlateau())
    with pytest.raises(ValueError, match="fitted on these rows"):
        fit(validation=(data[0][:30], data[1][:30]))
    with pytest.raises(ValueError, match="needs validation data"):
        fit(validation=None)
    fit(callbacks.EarlyStopping(restore_best_weights=True))
    with pytest.raises(ValueError, match="best weights restored"):
        fit()


def test_a_large_set_on_the_device_logs_the_same_as_from_the_host(model):
    x, y = blobs(70_001)
    logs = model.fit(x, y, batch_size=70_001, verbose=0).history
    exact = model.indicators(x, y)
    assert logs["train_error"] == [exact.error]
    assert logs["energy_bound"] == pytest.approx([exact.energy_bound], rel=1e-7)
