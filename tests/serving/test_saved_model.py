"""Replacing an export, and reading one that may be a stranger's."""

import os
import shutil

import numpy as np
import pytest

from helpers import ROOT
from keras_gibbs.serving import saved_model

tf = pytest.importorskip("tensorflow")
RELEASED = ROOT / "saved_models" / "runs_v2" / "run" / "saved_model"
VALUES = "variables/variables.data-00000-of-00001"


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    saved_model.export(trained, folder, assets={"record.txt": b"written by the export"})
    return folder


@pytest.fixture
def folder(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "1")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["notes.txt", "assets.extra/tf_serving_warmup_requests"])
@pytest.mark.parametrize("is_released", [False, True])
def test_overwriting_deletes_only_what_the_export_wrote(
    trained, exported, tmp_path, name, is_released
):
    folder = shutil.copytree(RELEASED if is_released else exported, tmp_path / "1")
    (folder / name).write_text("mine")
    before = contents(folder)
    with pytest.raises(FileExistsError, match=name):
        trained.export(folder, overwrite=True)
    assert contents(folder) == before
    (folder / name).unlink()
    trained.export(folder, overwrite=True)
    assert [path.name for path in (folder / "assets.extra").iterdir()] == ["keras_gibbs.json"]


def test_the_weights_are_read_without_the_graph(trained, folder):
    assert saved_model.graph_is_unchanged(folder)
    (folder / "saved_model.pb").write_bytes(b"")
    assert not saved_model.graph_is_unchanged(folder)
    for found, weight in zip(saved_model.read_weights(folder), trained.get_weights(), strict=True):
        np.testing.assert_array_equal(found, weight)


def test_weights_that_declare_more_than_is_stored_are_refused(folder):
    # One slice of a tensor of 4 GB: the index has the whole shape, and the values take 4 bytes.
    name = "weights/0/.ATTRIBUTES/VARIABLE_VALUE"
    prefix = str(folder / "variables" / "variables")
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=[name], shape_and_slices=["1000000000 0,1"], tensors=[[1.0]]
    )
    with pytest.raises(ValueError, match="declare 4,000,000,000 bytes, and 4 are stored"):
        saved_model.read_weights(folder)
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=[name], shape_and_slices=[""], tensors=[["a"]])
    with pytest.raises(ValueError, match="not all numbers"):
        saved_model.read_weights(folder)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("saved_model.pb", saved_model.graph_is_unchanged),
        ("variables/variables.index", saved_model.read_weights),
        (VALUES, saved_model.read_weights),
    ],
)
def test_a_huge_or_endless_file_is_not_read(folder, name, read):
    os.truncate(folder / name, 9 << 30)
    with pytest.raises(ValueError, match="the limit is"):
        read(folder)
    (folder / name).unlink()
    os.mkfifo(folder / name)
    with pytest.raises(ValueError, match="not a regular file"):
        read(folder)
