"""What works on a stock Keras model gives the same on a GibbsMLP, or a clear error."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import metrics
from scipy.special import softmax
from sklearn import metrics as reference

import keras_gibbs as kg
from helpers import assert_logs_match, blobs, numpy_logits, python

X, Y = blobs(80)
SOFT = (0.85 * np.eye(3)[Y] + 0.05).astype("float32")
QUIET = {"verbose": 0, "shuffle": False}


def dataset(x, y, *, of_known_length=True):
    rows = tf.data.Dataset.from_tensor_slices((x, y))
    return (rows if of_known_length else rows.filter(lambda *_: True)).batch(40)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="steps differ by backend")
def test_an_overridden_step_keeps_the_logs_that_it_returns():
    class Counting(kg.GibbsMLP):
        def train_step(self, data):
            return {**super().train_step(data), "rows": tf.shape(data[0])[0]}

        def test_step(self, data):
            return {**super().test_step(data), "rows": tf.shape(data[0])[0]}

    inputs = keras.Input((6,))
    model = Counting(inputs, keras.layers.Dense(3)(inputs))
    model.compile("sgd")
    history = model.fit(X, Y, batch_size=40, validation_data=(X[:7], Y[:7]), verbose=0)
    assert (history.history["rows"], history.history["val_rows"]) == ([40], [7])
    assert_logs_match(history, numpy_logits(model.get_weights(), X), Y)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="JAX has no strings")
def test_text_is_the_same_rows_as_a_list_a_series_or_a_tensor():
    texts = [f"{('late', 'früh')[label % 2]} parcel {row}" for row, label in enumerate(Y)]
    inputs = keras.Input((), dtype="string")
    words = keras.layers.TextVectorization(vocabulary=["late", "früh"], output_mode="count")
    model = kg.GibbsMLP(inputs, keras.layers.Dense(3)(words(inputs)))
    model.compile("sgd")
    history = model.fit(tf.constant(texts), Y, batch_size=80, verbose=0)
    assert_logs_match(history, model.predict(texts, 80, verbose=0), Y)
    with pytest.raises(ValueError, match="fitted on these rows"):
        kg.certify_holdout(model, pd.Series(texts[:40]), Y[:40])


@pytest.mark.filterwarnings("ignore:This input may be", "ignore:Your input ran out")
@pytest.mark.parametrize("prefix", ["", "running_"])
def test_soft_labels_in_a_dataset_count_as_their_likeliest_class(prefix):
    model = kg.build_mlp(6, (), 3)
    model.compile(keras.optimizers.SGD(0.0), keras.losses.CategoricalCrossentropy(from_logits=True))
    history = model.fit(dataset(X, SOFT, of_known_length=not prefix), **QUIET)
    assert_logs_match(history, numpy_logits(model.get_weights(), X), Y, prefix)


@pytest.mark.core
@pytest.mark.filterwarnings("ignore:This input may be", "ignore:Your input ran out")
@pytest.mark.parametrize(
    ("y", "of_known_length", "message"),
    [
        (np.where(np.arange(80) == 45, 3, Y), True, "batch 1 .* Row 5 is 3"),
        (np.where(np.arange(80) >= 45, 3, Y), False, "Row 45 of this epoch's batches is 3"),
        (SOFT, False, "not the label of one class"),
    ],
)
def test_a_bad_label_in_a_dataset_is_named(y, of_known_length, message):
    with pytest.raises(ValueError, match=message):
        kg.build_mlp(6, (), 3).fit(dataset(X, y, of_known_length=of_known_length), **QUIET)


def test_multi_label_targets_are_said_to_be_unsupported(model):
    several = np.maximum(np.eye(3)[Y], np.eye(3)[np.roll(Y, 1)])
    with pytest.raises(ValueError, match="Multi-label targets are not supported"):
        model.indicators(X, several)
    model.compile("sgd", keras.losses.BinaryCrossentropy(from_logits=True))
    with pytest.raises(ValueError, match="Multi-label targets are not supported"):
        model.fit(X, several)


def test_the_advice_on_text_labels_keeps_the_classes_order(trained):
    classes = ["sound", "bent", "cracked"]
    y = np.array(classes)[Y]
    with pytest.raises(ValueError, match="must hold numbers") as refusal:
        trained.indicators(X, y)
    advice = str(refusal.value).rpartition(": ")[2].rstrip(".")
    np.testing.assert_array_equal(eval(advice, {"pandas": pd, "classes": classes, "y": y}), Y)


@pytest.mark.core
def test_metrics_on_probabilities_get_probabilities(tmp_path):
    x, y = blobs(200, classes=2)
    model = kg.build_mlp(6, (), 2)
    model.set_weights([0.1 * np.eye(6, 2), np.zeros(2)])
    listed = [metrics.Recall(class_id=0, name="recall"), "precision", metrics.AUC(2000, name="auc")]
    model.compile(keras.optimizers.SGD(0.0), metrics=[*listed, "accuracy"])
    p = softmax(numpy_logits(model.get_weights(), x), axis=1)[:, 1]
    expected = {
        "recall": reference.recall_score(y, p > 0.5, pos_label=0),
        "precision": reference.precision_score(y, p > 0.5),
        "auc": reference.roc_auc_score(y, p),
        "accuracy": reference.accuracy_score(y, p > 0.5),
    }
    logs = model.fit(x, y, batch_size=100, epochs=2, log_bounds=False, **QUIET).history
    assert {name: logs[name][-1] for name in expected} == pytest.approx(expected, abs=1e-3)
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    found = loaded.evaluate(x, np.eye(2)[y], batch_size=200, verbose=0, return_dict=True)
    assert found["recall"] == pytest.approx(expected["recall"])


@pytest.mark.core
def test_auc_from_logits_ranks_by_the_odds_of_class_1(tmp_path):
    x, y = blobs(200, classes=2)
    model = kg.build_mlp(6, (), 2)
    model.set_weights([0.3 * np.eye(6, 2), np.zeros(2)])
    listed = [
        metrics.AUC(2000, from_logits=True, name="auc"),
        metrics.BinaryCrossentropy(from_logits=True, name="log_loss"),
    ]
    model.compile(keras.optimizers.SGD(0.0), metrics=listed)
    p = softmax(numpy_logits(model.get_weights(), x), axis=1)[:, 1]
    logs = model.fit(x, y, batch_size=200, log_bounds=False, **QUIET).history
    assert logs["auc"] == pytest.approx([reference.roc_auc_score(y, p)], abs=1e-3)
    assert logs["log_loss"] == pytest.approx([reference.log_loss(y, p)], rel=1e-4)
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    found = loaded.evaluate(x, y, batch_size=200, verbose=0, return_dict=True)
    assert found["auc"] == pytest.approx(logs["auc"][0])


def test_a_dataframes_columns_are_matched_by_name(model, tmp_path):
    table = pd.DataFrame(X, columns=list("abcdef"))
    model.fit(table, Y, batch_size=80, log_bounds=False, verbose=0)
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    logits = numpy_logits(model.get_weights(), X)
    for same in (table[list("fedcba")], pd.DataFrame(X), [X]):
        np.testing.assert_allclose(loaded.predict(same, 80, verbose=0), logits, atol=1e-5)
    with pytest.raises(ValueError, match=r"lacks \['a'\] and adds \['g'\]"):
        loaded.predict(table.drop(columns="a").assign(g=0))
    for other in (list("uvwxyz"), list("aabcde")):
        with pytest.raises(ValueError, match="does not have the 6 columns"):
            loaded.predict(table.set_axis(other, axis=1))


def test_a_backend_that_cannot_be_used_says_what_to_set(tmp_path):
    (tmp_path / "keras.json").write_text('{"backend": "torch"}')
    code = """
import os, sys
os.environ.pop("KERAS_BACKEND", None)
from click.testing import CliRunner
from keras_gibbs_cli.main import main
print(CliRunner().invoke(main, ["demo", "--out", sys.argv[1]]).output)
"""
    assert "KERAS_BACKEND=tensorflow" in python(code, tmp_path / "run", KERAS_HOME=str(tmp_path))
