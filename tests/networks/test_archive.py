"""Opening a `.keras` file that may be a stranger's, and writing one that can be handed over."""

import io
import json
import zipfile

import h5py
import keras
import numpy as np
import pytest
from keras import layers, ops

import keras_gibbs as kg
from helpers import ROOT
from keras_gibbs.networks import archive
from keras_gibbs_core.records import array_hash

pytestmark = pytest.mark.core
WEIGHTS = "model.weights.h5"
KERNEL = "layers/dense/vars/0"


def chain(shape, *steps):
    x = inputs = keras.Input(shape)
    for step in steps:
        x = step(x)
    return keras.Model(inputs, x)


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        return {name: file.read(name) for name in file.namelist()}


def written(folder, members):
    with zipfile.ZipFile(folder / "model.keras", "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return folder / "model.keras"


@pytest.fixture(scope="module")
def members():
    model = chain((4,), layers.RepeatVector(2), layers.Flatten(), layers.Dense(3))
    return members_of(archive.model_bytes(model))


@pytest.mark.parametrize("path", sorted((ROOT / "saved_models").glob("*/model.keras")), ids=str)
def test_a_released_file_opens_with_its_weights(path):
    expected = keras.saving.load_model(path, compile=False).get_weights()
    assert archive.weights_hash(archive.load_model(path)) == array_hash(*expected)


def test_a_model_of_many_kinds_of_layers_comes_back_with_its_outputs(tmp_path):
    model = chain(
        (6, 6, 2),
        lambda x: x / 127.5 - np.array([1.0, 2.0], "float32"),
        keras.Sequential([layers.RandomFlip(), layers.Normalization(mean=1.0, variance=2.0)]),
        layers.Conv2D(4, 3, kernel_regularizer="l2", kernel_constraint="non_neg"),
        layers.BatchNormalization(),
        layers.Activation(keras.activations.gelu),
        lambda x: keras.activations.relu(ops.amax(x[:, 1:, ...], axis=1)),
        lambda x: layers.MultiHeadAttention(2, 2)(x, x),
        layers.Bidirectional(layers.GRU(2)),
        layers.Dense(3, dtype="mixed_float16"),
    )
    content = archive.model_bytes(model)
    x = np.random.default_rng(0).random((2, 6, 6, 2), "float32")
    loaded = archive.load_model(written(tmp_path, members_of(content)))
    np.testing.assert_array_equal(loaded(x, training=False), model(x, training=False))
    for unknown_to_keras_3_13 in (b"input_axes", b"renorm", b"use_gate", b'"initial"'):
        assert unknown_to_keras_3_13 not in members_of(content)["config.json"]


def test_a_newer_argument_that_matters_is_kept(members, tmp_path):
    config = json.loads(members["config.json"])
    config["config"]["layers"][3]["config"] |= {"use_gate": True, "renorm": False}
    path = written(tmp_path, members | {"config.json": json.dumps(config)})
    kept = archive.Archive.read(path).config["config"]["layers"][3]["config"]
    assert {"use_gate", "renorm"} & set(kept) == {"use_gate"}


def test_the_file_holds_nothing_of_the_last_row_that_was_trained_on():
    model = kg.build_mlp(3, (), 2, optimizer=keras.optimizers.SGD(momentum=0.9), seed=0)
    model.fit(np.array([[1.0, 2.0, 3.0]]), np.array([1]), verbose=0)
    velocity = ops.convert_to_numpy(model.optimizer.momentums[0])
    np.testing.assert_allclose(velocity[:, 0] / velocity[0, 0], [1, 2, 3], rtol=1e-4)
    assert velocity.tobytes() not in archive.model_bytes(model)
    assert model.get_weights()[0].tobytes() in archive.model_bytes(model)


@keras.saving.register_keras_serializable(package="tests")
class Shift(layers.Layer):
    def __init__(self, by=0.0, **kwargs):
        super().__init__(**kwargs)
        self.by = by

    def call(self, x):
        return x + self.by


def test_a_registered_layer_is_stored_unless_its_config_lacks_a_setting():
    model = chain((2,), layers.Dense(2), Shift(1.0))
    model.compile("sgd", "mse")
    assert archive.safe_copy(model).layers[-1].by == 1.0
    model.layers[-1].by = 2.0
    assert archive.model_bytes(model) is None


class Unregistered(layers.Layer):
    def call(self, x):
        return x


@pytest.mark.parametrize(
    "layer", [Unregistered, lambda: layers.Lambda(ops.abs), lambda: layers.Dense(2, ops.abs)]
)
def test_a_model_with_code_has_no_file_and_does_not_load(layer, tmp_path):
    model = chain((4,), layer())
    assert archive.model_bytes(model) is None
    model.save(tmp_path / "model.keras")
    with pytest.raises(ValueError, match="neither one of Keras's plain layers nor registered"):
        archive.load_model(tmp_path / "model.keras")


@pytest.mark.parametrize(
    ("place", "change", "cause"),
    [
        (3, {"units": 20_000_000}, "more weights than it holds"),
        (1, {"n": 1 << 30}, "values a row"),
        (0, {"batch_shape": [None, 1 << 30]}, "values a row"),
        (3, {"vocabulary": "words.txt"}, "from another file"),
    ],
)
def test_a_config_that_asks_too_much_is_refused(members, place, change, cause, tmp_path):
    config = json.loads(members["config.json"])
    config["config"]["layers"][place]["config"] |= change
    with pytest.raises(ValueError, match=cause):
        archive.load_model(written(tmp_path, members | {"config.json": json.dumps(config)}))
    assert layers.Dense(2_000_000)(ops.ones((1, 1))).shape == (1, 2_000_000)  # no limit is left on


def virtual(file, other):
    layout = h5py.VirtualLayout((8, 3), "float32")
    layout[:] = h5py.VirtualSource(other, "values", (8, 3))
    file.create_virtual_dataset(KERNEL, layout)


KERNELS = {
    "hold a link": lambda file, other: file.update({KERNEL: h5py.ExternalLink(other, "values")}),
    "kept in another file": lambda file, other: file.create_dataset(
        KERNEL, (8, 3), "float32", external=[(other, 0, 96)]
    ),
    "are kept in another": virtual,
    "declare 4,000,000,": lambda file, other: file.create_dataset(KERNEL, (10**9,), "float32"),
    "in two places": lambda file, other: file.update({KERNEL: file["layers"]}),
}


@pytest.mark.parametrize("cause", KERNELS)
def test_weights_that_are_not_in_the_file_are_refused(members, cause, tmp_path):
    weights = io.BytesIO(members[WEIGHTS])
    with h5py.File(weights, "r+") as file:
        del file[KERNEL]
        KERNELS[cause](file, str(tmp_path / "other.h5"))
    with pytest.raises(ValueError, match=cause):
        archive.load_model(written(tmp_path, members | {WEIGHTS: weights.getvalue()}))


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"assets/words.txt": bytes(20 << 20)}, "unpacks to"),
        ({"assets/../words.txt": b""}, "holds the file"),
        ({"config.json": b"[" * 100_000}, "nested more than 200"),
        ({WEIGHTS: b"not HDF5"}, "cannot be loaded safely"),
    ],
    ids=["packed", "outside", "deep", "damaged"],
)
def test_a_bad_member_is_refused(members, more, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        archive.load_model(written(tmp_path, members | more))


def test_the_hash_is_the_same_whichever_backend_counts():
    model = chain((2,), layers.Normalization())
    model.layers[-1].adapt(np.eye(2))
    mean, variance, count = model.get_weights()
    by_backend = [array_hash(mean, variance, count.astype(kind)) for kind in ("int64", "int32")]
    assert archive.weights_hash(model) == by_backend[0]
    assert archive.weights_hashes(model) == tuple(by_backend)


def test_the_coarsest_layer_sets_the_tolerance():
    found = [
        archive.tolerance_of(chain((2,), layers.Dense(2, dtype=policy), layers.Dense(2)))
        for policy in ("float32", "mixed_float16", "mixed_bfloat16")
    ]
    assert found == [1e-4, 5e-3, 4e-2]
