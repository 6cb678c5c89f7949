"""Exports on a stock CPU server, for which a process without XLA and oneDNN stands in."""

import json
import sys

import keras
import numpy as np
import pytest
from keras import layers, ops
from keras.src.applications.convnext import ConvNeXt

import keras_gibbs as kg
from helpers import with_tensorflow_alone

tf = pytest.importorskip("tensorflow")
pytestmark = pytest.mark.skipif(
    keras.backend.backend() != "tensorflow", reason="JAX exports through a TensorFlow process"
)
# TensorFlow Serving calls this C++ function unless it is given --xla_cpu_compilation_enabled.
SERVER = """
import ctypes, json, pathlib, sys, numpy as np, tensorflow as tf
library = pathlib.Path(tf.__file__).with_name("libtensorflow_cc.so.2")
ctypes.CDLL(str(library))._ZN10tensorflow21DisableXlaCompilationEv()
results = {}
for inputs in pathlib.Path(sys.argv[1]).glob("*.npy"):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        try:
            graph = tf.compat.v1.saved_model.load(session, ["serve"], str(inputs.with_suffix("")))
            signature = graph.signature_def["serving_default"]
            (x,) = signature.inputs.values()
            logits = signature.outputs.get("logits") or signature.outputs["output_0"]
            results[inputs.stem] = session.run(logits.name, {x.name: np.load(inputs)}).tolist()
        except (KeyError, tf.errors.OpError) as error:
            results[inputs.stem] = str(error)
print(json.dumps(results))
"""
FIRST = {"data_format": "channels_first"}


def chain(shape, *steps):
    x = inputs = keras.Input(shape)
    for step in (*steps, layers.Flatten(), layers.Dense(3)):
        x = step(x)
    return keras.Model(inputs, x)


def attention():
    return chain(
        (5, 8), lambda x: layers.MultiHeadAttention(2, 4)(x, x), layers.LayerNormalization()
    )


def grouped():
    return chain(
        (6, 6, 4), layers.Conv2D(8, 3, groups=2, activation="relu", bias_initializer="ones")
    )


NETWORKS = {
    "recurrent": lambda: chain(
        (5, 2), layers.Bidirectional(layers.LSTM(3, return_sequences=True)), layers.GRU(3)
    ),
    "grouped": grouped,
    "channels_first": lambda: chain((2, 8, 7), layers.Conv2D(4, (3, 2), (2, 1), **FIRST)),
    "attention": attention,
    "attention mixed_bfloat16": attention,
    # The sum of these 90,000 values is beyond float16.
    "mean mixed_float16": lambda: chain(
        (300, 300, 1), layers.Rescaling(1, 3), layers.GlobalAveragePooling2D()
    ),
    "convnext": lambda: ConvNeXt(
        [1] * 4,
        [8] * 4,
        input_shape=(32, 32, 3),
        classes=3,
        classifier_activation=None,
        weights=None,
    ),
}


def built(name):
    keras.utils.set_random_seed(0)
    keras.mixed_precision.set_global_policy(name.partition(" ")[2] or "float32")
    try:
        return NETWORKS[name]()
    finally:
        keras.mixed_precision.set_global_policy("float32")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """For each network, its logits in Keras, and the server's logits or its error."""
    if sys.platform != "linux":
        pytest.skip("switches XLA off through a Linux library")
    folder = tmp_path_factory.mktemp("server")
    expected = {}
    for name in NETWORKS:
        model = built(name)
        x = np.random.default_rng(0).normal(size=(3, *model.input_shape[1:])).astype("float32")
        np.save(folder / f"{name}.npy", x)
        expected[name] = np.asarray(ops.cast(model(x), "float32"))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: True)
            kg.export(model, folder / name)
    grouped().export(folder / "by_keras", verbose=False)
    (folder / "by_keras.npy").write_bytes((folder / "grouped.npy").read_bytes())
    return expected, json.loads(with_tensorflow_alone(SERVER, folder, TF_ENABLE_ONEDNN_OPTS="0"))


@pytest.mark.parametrize("name", NETWORKS)
def test_the_server_gives_the_logits(served, name):
    expected, found = (each[name] for each in served)
    assert not isinstance(found, str), found
    tolerance = {"": 1e-5, "mixed_float16": 3e-3, "mixed_bfloat16": 3e-2}[name.partition(" ")[2]]
    np.testing.assert_allclose(found, expected, atol=tolerance * max(1, np.abs(expected).max()))


def test_the_server_fails_on_an_export_that_needs_xla(served):
    assert "XLA compilation disabled" in served[1]["by_keras"]


def test_a_layer_that_demands_cudnn_is_exported_and_left_as_it_was(tmp_path):
    layer = layers.GRU(2, use_cudnn=True)
    kg.export(chain((3, 2), layer), tmp_path)
    assert layer.use_cudnn is True
    assert b"Cudnn" not in (tmp_path / "saved_model.pb").read_bytes()


def custom(function):
    return chain((4,), layers.Lambda(function, output_shape=(4,)))


REFUSED = {
    "calls Python": lambda: custom(
        lambda x: tf.ensure_shape(tf.numpy_function(np.sin, [x], x.dtype), x.shape)
    ),
    "needs XLA": lambda: custom(lambda x: ops.slice_update(x, [0, 0], x[:, 2:])),
    "has no CPU kernel": lambda: custom(
        lambda x: tf.raw_ops.NcclAllReduce(
            input=x, reduction="sum", num_devices=1, shared_name="all"
        )
    ),
    "Conv3D .* has groups": lambda: chain((3, 3, 3, 4), layers.Conv3D(4, 2, groups=2)),
    "is dilated": lambda: chain((3, 3, 1), layers.Conv2DTranspose(2, 2, dilation_rate=2)),
    "takes channels first": lambda: chain((1, 3, 3), layers.Conv2DTranspose(2, 2, **FIRST)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_a_cpu_cannot_run_is_refused(cause, tmp_path):
    with pytest.raises(ValueError, match=f"stock CPU server: the op .*{cause}"):
        kg.export(REFUSED[cause](), tmp_path / "1")
    assert list(tmp_path.iterdir()) == []


def test_a_refusal_comes_through_from_the_process_that_exports_for_jax(tmp_path, monkeypatch):
    model = REFUSED["is dilated"]()
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    with pytest.raises(ValueError, match="^The export would not run .* is dilated"):
        kg.export(model, tmp_path / "1")
