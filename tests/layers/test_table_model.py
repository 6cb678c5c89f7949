"""A table model answers the same by every path: DataFrames, files, the export and LiteRT."""

import json

import keras
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import keras_gibbs as kg
import spellings
from helpers import ROOT
from keras_gibbs.layers.table import TableEncoder, encoder_of
from spellings import CLASSES, IS_CATEGORY, READING

tf = pytest.importorskip("tensorflow")
pytestmark = pytest.mark.filterwarnings("ignore:.*pandas reads as missing")
TABLE = spellings.true_table(300, seed=1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Built on a file and reloaded. Its weights are random, so that every cell counts."""
    folder = tmp_path_factory.mktemp("model")
    data = kg.datasets.load(
        spellings.save(spellings.true_table(400, 0), "csv", folder, 0), **READING
    )
    kg.build_table_mlp(data.train, (), data.class_names, seed=0).save(folder / "m.keras")
    return keras.saving.load_model(folder / "m.keras")


def served(folder, table, kinds):
    """The export's outputs for a table's own text, and its numbers as a client would parse them."""
    inputs = {
        name: table[name].fillna("").astype(str).tolist()
        if kinds[name]
        else pd.to_numeric(table[name].replace(",", "", regex=True), errors="coerce").astype("f")
        for name in kinds
    }
    export = tf.saved_model.load(str(folder))
    return export.signatures["serving_default"](**{n: tf.constant(v) for n, v in inputs.items()})


def test_frames_and_the_export_give_the_same_logits(model, tmp_path):
    expected = model.predict(TABLE, verbose=0)
    assert len(np.unique(expected.argmax(axis=1))) == len(CLASSES)
    for frame in spellings.frames(TABLE, seed=2).values():
        np.testing.assert_array_equal(model.predict(frame, verbose=0), expected)
    model.export(tmp_path / "e")
    for seed in range(3):
        outputs = served(tmp_path / "e", spellings.respelt(TABLE, seed), IS_CATEGORY)
        np.testing.assert_allclose(outputs["logits"], expected, atol=1e-5)


def test_a_new_export_of_a_model_in_format_1_keeps_its_meaning(tmp_path):
    runs = ROOT / "saved_models" / "runs_v1"
    model = keras.saving.load_model(runs / "finished/model.keras")
    table = pd.read_csv(runs / "new.csv", dtype=str, keep_default_na=False)
    assert {"NA", "1", "1.0"} <= set(table["region"])
    table = table.replace({"spend": {"-999.0": ""}})  # format 1 does not store `--missing`
    expected = json.loads((runs / "new_logits.json").read_text())
    np.testing.assert_allclose(model.predict(table, verbose=0), expected, atol=1e-4)
    model.export(tmp_path / "e")
    outputs = served(tmp_path / "e", table, encoder_of(model).is_category)
    np.testing.assert_allclose(outputs["logits"], expected, atol=1e-4)


def test_one_hot_labels_and_arrow_tables_are_matched_by_their_headers():
    table = pd.DataFrame({"age": np.arange(9.0), "size": np.arange(9.0) % 2})
    model = kg.build_table_mlp(table, (), ["stays", "leaves"], seed=0)
    answers = np.array(["stays", "leaves"])[model.predict(table, verbose=0).argmax(axis=1)]
    labels = pd.DataFrame({"is_leaves": answers == "leaves", "is_stays": answers == "stays"})
    assert model.indicators(pa.table(table[["size", "age"]]), labels).error == 0
    with pytest.raises(ValueError, match="the model's classes are"):
        model.fit(table, labels.set_axis(["yes", "no"], axis=1))


def test_the_export_records_which_input_is_which_column(tmp_path):
    table = pd.DataFrame({"возраст": [30.0, 60.0], "доход": [1.0, 9.0]})
    kg.build_table_mlp(table, (), ["no", "yes"]).export(tmp_path / "e")
    about = json.loads((tmp_path / "e/assets.extra/keras_gibbs.json").read_text())
    assert about["columns"] == {"column_": "возраст", "column__": "доход"}


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="converts a TensorFlow graph")
def test_the_layer_runs_in_litert_with_the_values_of_asinh():
    layer = TableEncoder(
        [{"name": "a", "centre": 0, "spread": 1}, {"name": "b", "vocabulary": ["x"]}], "ab"
    )
    numbers = np.float32([0, 1e-20, -1e-4, 0.3, -7, 1e6, -1e14, np.nan])
    x = np.stack([numbers, np.arange(8, dtype="f") % 3], axis=1)
    graph = tf.function(layer.call).get_concrete_function(tf.TensorSpec(x.shape))
    content = tf.lite.TFLiteConverter.from_concrete_functions([graph], layer).convert()
    interpreter = tf.lite.Interpreter(model_content=content)
    (outputs,) = interpreter.get_signature_runner()(inputs=x).values()
    expected = np.nan_to_num(np.arcsinh(numbers))
    np.testing.assert_allclose(outputs[:, 0], expected, rtol=3e-7, atol=3e-7)
    assert outputs[:, 1:].tolist() == np.c_[np.isnan(numbers), np.eye(3)[np.arange(8) % 3]].tolist()


@pytest.mark.core
def test_a_stored_model_with_meaning_2_answers_as_it_did():
    folder = ROOT / "saved_models" / "table_model_v2"
    expected = json.loads((folder / "expected.json").read_text())
    model = keras.saving.load_model(folder / "model.keras")
    logits = model.predict(pd.DataFrame(expected["rows"]), verbose=0)
    np.testing.assert_allclose(logits, expected["logits"], atol=1e-5)
