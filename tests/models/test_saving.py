import json
import zipfile

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy.special import softmax

import keras_gibbs as kg
from helpers import ROOT, assert_same_weights, numpy_logits, numpy_logs, python

pytestmark = pytest.mark.core
FIXTURE = ROOT / "saved_models" / "mlp_v1"


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model"
    trained.export(path)
    return path


def test_keras_file_keeps_weights_optimizer_and_loss(trained, data, tmp_path):
    trained.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert isinstance(loaded, kg.GibbsMLP)
    assert loaded.output.shape == (None, 3)
    assert_same_weights(loaded, trained)
    for a, b in zip(loaded.optimizer.variables, trained.optimizer.variables, strict=True):
        np.testing.assert_array_equal(a.numpy(), b.numpy())
    loaded.compile("sgd")
    loaded.save(tmp_path / "m.keras")
    again = keras.saving.load_model(tmp_path / "m.keras")
    assert again.evaluate(*data, batch_size=120, verbose=0) == pytest.approx(
        trained.indicators(*data).cross_entropy, rel=1e-5
    )


def test_clone_and_summary_work(trained, capsys):
    clone = keras.models.clone_model(trained)
    assert isinstance(clone, kg.GibbsMLP)
    clone.summary()
    assert "hidden_2" in capsys.readouterr().out


def test_a_newer_format_is_refused(tmp_path):
    with (
        zipfile.ZipFile(FIXTURE / "model.keras") as old,
        zipfile.ZipFile(tmp_path / "m.keras", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(
                name, old.read(name).replace(b'"format_version": 1', b'"format_version": 9')
            )
    with pytest.raises(ValueError, match="Upgrade keras-gibbs"):
        keras.saving.load_model(tmp_path / "m.keras")


def test_signatures_match_numpy(exported, trained, data):
    (x, y), signatures = data, tf.saved_model.load(str(exported)).signatures
    logits = numpy_logits(trained.get_weights(), x)
    for rows in (1, 120):
        served = signatures["serving_default"](x=x[:rows])
        np.testing.assert_allclose(
            served["probabilities"], softmax(logits[:rows], axis=1), atol=1e-6
        )
        np.testing.assert_array_equal(served["class_id"], logits[:rows].argmax(1))
    bound, expected = signatures["bound"](x=x, y=y), numpy_logs(logits, y)
    np.testing.assert_allclose(bound["energy"], -logits[np.arange(120), y], atol=1e-5)
    for name in ("energy_bound", "elbo_bound"):
        assert float(bound[name]) == pytest.approx(expected[name], rel=1e-5)
    gibbs = signatures["gibbs"](x=x)
    assert len(gibbs) == 6
    np.testing.assert_allclose(gibbs["logits_energies"], -logits, atol=1e-5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="same number of rows"):
        signatures["bound"](x=x, y=y[:1])
    assert np.isnan(signatures["bound"](x=x[:1], y=np.array([2**32 + 1]))["energy_bound"])


def test_export_holds_plain_ops_and_each_weight_once(exported):
    graph = (exported / "saved_model.pb").read_bytes()
    assert b"XlaCallModule" not in graph
    assert b"_XlaMustCompile" not in graph
    stored = tf.train.list_variables(str(exported / "variables" / "variables"))
    assert sorted(shape for _, shape in stored if shape) == [[3], [5], [5, 3], [6, 8], [8], [8, 5]]


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="TFSMLayer needs TensorFlow")
def test_tfsm_layer_gives_the_logits(exported, trained, data):
    got = keras.layers.TFSMLayer(str(exported))(data[0])
    np.testing.assert_allclose(got, numpy_logits(trained.get_weights(), data[0]), atol=1e-5)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="the same on each backend")
def test_export_loads_with_tensorflow_alone_and_keras_may_be_imported_first(
    exported, trained, data
):
    code = """
import json, sys, numpy as np
sys.modules["keras_gibbs"] = sys.modules["keras_gibbs_ops"] = None
import tensorflow as tf
x = np.array(json.loads(sys.argv[2]), "float32")
new = tf.saved_model.load(sys.argv[1]).signatures["serving_default"](x=x)["logits"].numpy()
with tf.compat.v1.Session(graph=tf.Graph()) as session:
    graph = tf.compat.v1.saved_model.loader.load(session, ["serve"], sys.argv[1])
    signature = graph.signature_def["serving_default"]
    old = session.run(signature.outputs["logits"].name, {signature.inputs["x"].name: x})
del sys.modules["keras_gibbs"], sys.modules["keras_gibbs_ops"]
import keras, keras_gibbs
keras.saving.load_model(sys.argv[3])
print(json.dumps([new.tolist(), old.tolist()]))
"""
    printed = python(code, exported, json.dumps(data[0][:2].tolist()), FIXTURE / "model.keras")
    expected = numpy_logits(trained.get_weights(), data[0][:2])
    np.testing.assert_allclose(json.loads(printed), [expected] * 2, atol=1e-5)


def test_export_overwrites_nothing_unasked(exported, trained, tmp_path):
    with pytest.raises(FileExistsError, match="overwrite=True"):
        trained.export(exported)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError):
        trained.export(tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_version_1_fixtures_still_open():
    expected, data = (
        json.loads((FIXTURE / "expected.json").read_text()),
        kg.datasets.load("mnist_sample"),
    )
    model = keras.saving.load_model(FIXTURE / "model.keras")
    assert int(model.optimizer.iterations.numpy()) == expected["steps"]
    np.testing.assert_allclose(model(data.x_test[:3]), expected["logits"], atol=1e-4)
    served = tf.saved_model.load(str(FIXTURE / "saved_model"))
    np.testing.assert_allclose(served.serve(data.x_test[:3]), expected["logits"], atol=1e-4)
    bound = served.signatures["bound"](x=data.x_test, y=data.y_test)["energy_bound"]
    assert float(bound) == pytest.approx(expected["energy_bound"], rel=1e-5)


def test_a_stored_model_keeps_its_columns_and_its_metrics():
    folder = FIXTURE.with_name("frame_mlp_v1")
    expected = json.loads((folder / "expected.json").read_text())
    model = keras.saving.load_model(folder / "model.keras")
    table = pd.DataFrame(expected["table"])[["depth", "width"]]
    np.testing.assert_allclose(model.predict(table, verbose=0), expected["logits"], atol=1e-5)
    recall = np.argmax(expected["logits"], axis=1)[2:].mean()
    assert model.evaluate(table, expected["labels"], verbose=0)[1] == recall
