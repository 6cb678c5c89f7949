"""What release 0.3.0 stores opens whole. `expected.json` holds what that release computed."""

import json

import keras
import numpy as np
import pandas as pd
import pytest

import keras_gibbs as kg
import keras_gibbs_core as core
from helpers import ROOT, cli

FOLDER = ROOT / "saved_models" / "runs_v3"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
TABLE = pd.read_csv(FOLDER / "churn.csv")
READING = {"label": "left", "drop": ["id", "score", "old"], "group": "household"}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_certificate_has_its_bounds_and_its_model_answers_as_it_did(name):
    cert = kg.load_certificate(FOLDER / name)
    assert cert.statements["bound"].tolist() == EXPECTED[name]["bounds"]
    if name != "recorded":
        found = cert.predict(TABLE[:20])["probability_yes"]
        np.testing.assert_allclose(found, EXPECTED[name]["probabilities"], atol=1e-5)


@pytest.mark.parametrize("name", ["run", "recorded"])
def test_the_output_of_a_command_verifies_on_its_rows_alone(name, tmp_path):
    output = cli("verify", FOLDER / name, FOLDER / "churn.csv").output
    assert output.startswith("Verified")
    assert "not recounted" not in output
    TABLE.assign(left=TABLE["left"].to_numpy()[::-1]).to_csv(tmp_path / "other.csv", index=False)
    cli("verify", FOLDER / name, tmp_path / "other.csv", status=1)


@pytest.mark.parametrize("name", ["data_free", "learned", "compressed"])
def test_a_trained_certificate_verifies(name):
    rows = kg.datasets.load(FOLDER / "churn.csv", test_size=0, **READING).train
    assert kg.verify(FOLDER / name, rows).recounted


def test_the_model_file_gives_the_certified_answers_and_knows_its_rows():
    model = keras.saving.load_model(FOLDER / "run" / "model.keras")
    answers = kg.load_certificate(FOLDER / "run").predict(TABLE)["answer"]
    assert (model.predict(TABLE, verbose=0).argmax(axis=1) == (answers == "yes")).all()
    with pytest.raises(kg.SeenDataError):
        kg.certify_holdout(model, kg.datasets.load(FOLDER / "churn.csv", **READING).train)


def test_a_table_is_not_said_to_differ_when_only_its_model_is_missing():
    rows = kg.datasets.load(FOLDER / "churn.csv", **READING).test
    with pytest.raises(kg.VerificationError, match="model is not loaded here"):
        core.verify(FOLDER / "run", rows)
