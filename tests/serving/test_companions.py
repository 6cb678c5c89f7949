"""`verify` accounts for each model file and export that comes with a certificate."""

import hashlib
import json
import os
import shutil

import keras
import numpy as np
import pytest
from keras import layers

import keras_gibbs as kg
from helpers import ROOT
from keras_gibbs.guarantees import companions
from keras_gibbs_core.provenance.evidence import Findings

tf = pytest.importorskip("tensorflow")
X = np.random.default_rng(0).normal(size=(300, 3)).astype("float32")
Y = (X[:, 1] > X[:, 0]).astype(int)
GRAPH_IS_CERTIFIED = "The SavedModel's graph is that of the certified model and rule."


def network(activation=None):
    steps = [layers.Dense(3, activation, kernel_initializer="identity")]
    steps += [layers.Dense(2, kernel_initializer="identity")]
    return keras.Sequential([keras.Input((3,), name="x"), *steps])


@pytest.fixture(scope="module")
def certificate():
    return kg.certify_holdout(network(), X, Y, threshold=0.3)


@pytest.fixture(scope="module")
def written(certificate, tmp_path_factory):
    """The layout of a `train` folder."""
    folder = tmp_path_factory.mktemp("run")
    certificate.save(folder / "certificate")
    certificate.export(folder / "saved_model")
    shutil.copy(folder / "certificate" / "model.keras", folder)
    return folder


@pytest.fixture
def run(written, tmp_path):
    return shutil.copytree(written, tmp_path / "run")


@pytest.fixture
def without_export(run):
    shutil.rmtree(run / "saved_model")
    return run


def change_about(export, **fields):
    path = export / "assets.extra" / "keras_gibbs.json"
    digest = hashlib.sha256((export / "saved_model.pb").read_bytes()).hexdigest()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"graph_sha256": digest, **fields}))


def test_each_file_is_checked_or_named(run):
    (run / "notes.txt").write_text("mine")
    (run / "saved_model" / "variables" / "more").write_text("mine")
    result = kg.verify(run, X, Y)
    assert GRAPH_IS_CERTIFIED in result.checked
    assert not result.cautions
    (models,) = (line for line in result.checked if "layers, weights and rule" in line)
    assert models.count("model.keras") == 3
    (others,) = (line for line in result.trusted if "says nothing of" in line)
    assert others.endswith(": 'notes.txt', 'saved_model/variables/more'.")


def test_nothing_about_one_row_is_in_an_export(written):
    export = written / "saved_model"
    assert {path.name for path in (export / "assets.extra").iterdir()} == {
        "certificate.json",
        "keras_gibbs.json",
        "model.keras",
    }
    content = b"".join(path.read_bytes() for path in export.rglob("*") if path.is_file())
    assert not any(row.tobytes() in content for row in X)


def test_the_model_without_its_threshold_is_not_vouched_for(certificate, without_export):
    certificate.model.save(without_export / "model.keras")
    with pytest.raises(kg.VerificationError, match=r"lacks the certified cut-off of 0\.3"):
        kg.verify(without_export, X, Y)


def other_weights():
    model = network()
    model.set_weights([weight + 1 for weight in model.get_weights()])
    return model


@pytest.mark.parametrize(
    ("model", "threshold", "cause"),
    [
        (other_weights, 0.3, "does not hold the certified weights"),
        (lambda: network("relu"), 0.3, "does not have the certified model's layers and rule"),
        (network, 0.6, "does not have the certified model's layers and rule"),
    ],
)
def test_another_model_file_fails(model, threshold, cause, without_export, tmp_path):
    kg.certify_holdout(model(), X, Y, threshold=threshold).save(tmp_path / "other")
    shutil.copy(tmp_path / "other" / "model.keras", without_export)
    with pytest.raises(kg.VerificationError, match=cause):
        kg.verify(without_export, X, Y)


def test_a_graph_without_the_threshold_fails_or_is_not_vouched_for(certificate, run, tmp_path):
    export = run / "saved_model"
    kg.export(certificate.model, tmp_path / "plain")
    shutil.copy(tmp_path / "plain" / "saved_model.pb", export)
    with pytest.raises(kg.VerificationError, match="has changed since it was exported"):
        kg.verify(export, X, Y)
    change_about(export)
    with pytest.raises(kg.VerificationError, match="is not the certified model and rule"):
        kg.verify(export, X, Y)
    change_about(export, written_by={"keras": "3.13.2"})
    result = kg.verify(export, X, Y)
    assert GRAPH_IS_CERTIFIED not in result.checked
    assert "nothing shows that it gives the certified answers" in result.cautions[0]
    assert "the export's graph is not vouched for" in result.headline


@pytest.mark.parametrize(
    ("name", "size"),
    [("variables/variables.data-00000-of-00001", 1 << 30), ("saved_model.pb", 8 << 20)],
)
def test_an_export_far_larger_than_the_model_is_not_parsed(run, name, size):
    os.truncate(run / "saved_model" / name, size)
    change_about(run / "saved_model")
    with pytest.raises(kg.VerificationError, match="the limit for this model"):
        kg.verify(run, X, Y)


def test_a_model_file_far_larger_than_the_model_is_not_read(without_export):
    os.truncate(without_export / "model.keras", 1 << 30)
    with pytest.raises(kg.VerificationError, match="the limit for this model"):
        kg.verify(without_export, X, Y)


def test_large_variables_are_not_read_or_vouched_for_without_the_model(certificate, run):
    os.truncate(run / "saved_model/variables/variables.data-00000-of-00001", 1 << 30)
    findings = Findings([])
    known = companions.check(run, certificate.record, None, None, findings)
    assert findings.doubts_a_file
    assert run / "saved_model/saved_model.pb" not in known


def released_runs():
    stored = ROOT / "saved_models"
    return sorted(path.parent for path in stored.glob("*_v[12]/*/saved_model") if path.is_dir())


@pytest.mark.parametrize("folder", released_runs(), ids=lambda path: path.name)
def test_a_released_run_is_accounted_for_and_a_missing_cut_off_is_named(folder):
    certificate, findings = kg.load_certificate(folder), Findings([])
    known = companions.check(
        folder, certificate.record, certificate.shipped.predictor, None, findings
    )
    assert {*folder.rglob("*.keras"), *folder.rglob("*.pb")} <= known
    has_cut_off = (certificate.threshold or certificate.min_confidence) is not None
    lacking = [line for line in findings.cautions if "lacks the cut-off" in line]
    assert len(lacking) == 2 * has_cut_off
