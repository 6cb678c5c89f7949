"""The documented requests against TensorFlow Serving's rules for REST, and the other formats.

No server runs here. `respond` follows "Predict API" in TensorFlow Serving's page "RESTful API".
"""

import contextlib
import json
import re

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy.special import logsumexp

import keras_gibbs as kg
from helpers import ROOT, numpy_logits

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
PAGE = (ROOT / "docs" / "serving.md").read_text()
ABOUT_ARRAYS, ABOUT_TABLES = PAGE.split("### A table")


def tensor(values, dtype):
    """By "JSON mapping": text is a JSON string, and a number a JSON number or NaN. Nothing is null."""
    kinds = {tf.string: (str,), tf.float32: (int, float), tf.int64: (int,)}[dtype]
    for value in np.array(values, object).flat:
        if type(value) not in kinds:
            raise TypeError(
                f"JSON Value: {json.dumps(value)} is not of expected type: {dtype.name}"
            )
    return tf.constant(values, dtype)


def respond(base_path, request):
    newest = max(int(path.name) for path in base_path.iterdir() if path.name.isdigit())
    signatures = tf.saved_model.load(str(base_path / str(newest))).signatures
    signature = signatures[request.get("signature_name", "serving_default")]
    specs = signature.structured_input_signature[1]
    columns = request.get("inputs")
    if instances := request.get("instances"):
        is_named = isinstance(instances[0], dict)
        columns = (
            {name: [row[name] for row in instances] for name in specs} if is_named else instances
        )
    if not isinstance(columns, dict):
        (name,) = specs
        columns = {name: columns}
    outputs = signature(**{name: tensor(columns[name], specs[name].dtype) for name in specs})
    if instances:
        assert all(output.shape[:1] == [len(instances)] for output in outputs.values())
    return {name: output.numpy() for name, output in outputs.items()}


def follow(text, folder):
    """Run the first example of `text`. Return its names, the server's base path and the requests."""
    names = {}
    with contextlib.chdir(folder):
        exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], names)
    base_path = folder / re.search(r'--model_base_path="\$PWD/(\S+)"', text)[1]
    return (
        names,
        base_path,
        [json.loads(body) for body in re.findall(r"-d '(.*?)'", text, re.DOTALL)],
    )


def test_the_documented_requests_are_answered(tmp_path):
    names, base_path, requests = follow(ABOUT_ARRAYS, tmp_path)
    answers, energies, bound = (respond(base_path, request) for request in requests)
    weights = names["model"].get_weights()
    logits = numpy_logits(weights, requests[0]["instances"])
    np.testing.assert_array_equal(answers["class_id"], logits.argmax(axis=1))
    logits = numpy_logits(weights, [row["x"] for row in requests[1]["instances"]])
    np.testing.assert_allclose(energies["log_partition"], logsumexp(logits, axis=1), atol=1e-5)
    x, y = requests[2]["inputs"].values()
    expected = -numpy_logits(weights, x)[np.arange(len(y)), y].mean()
    assert bound["energy_bound"] == pytest.approx(expected, abs=1e-5)
    rows = respond(base_path, {**requests[0], "signature_name": "gibbs"})
    assert rows["hidden_energies"].shape[1] == 8


def test_the_documented_request_for_a_table_is_answered(tmp_path):
    names, base_path, (request,) = follow(ABOUT_TABLES, tmp_path)
    rows = pd.DataFrame({"Income": [None, 52000], "Zip code": ["02139", None]})
    expected = names["model"].predict(rows, verbose=0)
    np.testing.assert_allclose(respond(base_path, request)["logits"], expected, atol=1e-5)
    unknown = names["model"].predict(rows.assign(**{"Zip code": "99999"}), verbose=0)
    assert np.abs(unknown - expected).max(axis=1).min() > 1e-3
    for mistake in ({"income": None}, {"zip_code": None}, {"zip_code": 2139}):
        with pytest.raises(TypeError, match="is not of expected type"):
            respond(base_path, {"instances": [request["instances"][0] | mistake]})


@pytest.mark.skipif(not ON_TENSORFLOW, reason="JAX cannot hold a lookup table")
@pytest.mark.core
def test_a_vocabulary_file_travels_with_the_export(tmp_path):
    vocabulary = tmp_path / "codes.txt"
    vocabulary.write_text("10\n20\n30")
    lookup = keras.layers.IntegerLookup(vocabulary=str(vocabulary), output_mode="one_hot")
    stack = [keras.Input((1,), dtype="int64"), lookup, keras.layers.Dense(3, "softmax")]
    model = keras.Sequential(stack)
    kg.export(model, tmp_path / "codes" / "1")
    x = [[10], [30], [7]]
    expected = model.predict(np.array(x), verbose=0)
    vocabulary.unlink()
    found = respond(tmp_path / "codes", {"instances": x})["probabilities"]
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.skipif(not ON_TENSORFLOW, reason="custom code cannot reach the exporting process")
def test_a_subclassed_model_is_exported_as_the_refusal_says(tmp_path, data):
    class Subclassed(keras.Model):
        def __init__(self):
            super().__init__(name="own")
            self.dense = keras.layers.Dense(3, name="head")

        def call(self, x):
            return self.dense(x)

    model = Subclassed()
    with pytest.raises(ValueError, match=re.escape("keras.Model(inputs, model(inputs))")):
        kg.export(model, tmp_path / "1", from_logits=True)
    inputs = keras.Input((6,))
    kg.export(keras.Model(inputs, model(inputs)), tmp_path / "1", from_logits=True)
    found = respond(tmp_path, {"signature_name": "gibbs", "instances": data[0].tolist()})
    np.testing.assert_allclose(-found["own/head_energies"], model(data[0]), atol=1e-5)


@pytest.mark.skipif(not ON_TENSORFLOW, reason="Keras exports to LiteRT from TensorFlow")
@pytest.mark.core
def test_litert_gives_the_logits(trained, data, tmp_path):
    trained.export(tmp_path / "m.tflite", format="litert", verbose=False)
    runner = tf.lite.Interpreter(str(tmp_path / "m.tflite")).get_signature_runner()
    (name,) = runner.get_input_details()
    (logits,) = runner(**{name: data[0]}).values()
    np.testing.assert_allclose(logits, numpy_logits(trained.get_weights(), data[0]), atol=1e-5)
    with pytest.raises(FileExistsError):
        trained.export(tmp_path / "m.tflite", format="litert")


def test_onnx_gives_the_logits(trained, data, tmp_path):
    import onnxruntime

    trained.export(tmp_path / "m.onnx", format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    (logits,) = session.run(None, {session.get_inputs()[0].name: data[0]})
    np.testing.assert_allclose(logits, numpy_logits(trained.get_weights(), data[0]), atol=1e-5)
