"""`keras-gibbs predict`, and its agreement with every other way to the certified answers."""

import json

import keras
import numpy as np
import pandas as pd
import pytest

import keras_gibbs as kg
import spellings
from helpers import ROOT, cli
from keras_gibbs_core.tables import options as limits
from spellings import CLASSES, FORMS

pytestmark = pytest.mark.filterwarnings("ignore:.*(pandas reads as missing|two spellings)")
READING = ("--label", "result", "--categorical", "code", "--drop", "id", "--keep-label", "NA")
MISSING = ("--missing", "-999", "--missing", "unknown")
NEW = spellings.true_table(250, seed=1)


def read(path):
    return pd.read_csv(path, dtype={"id": str, "Id": str}, keep_default_na=False)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """So briefly trained that it errs often, and its answers depend on every column."""
    folder = tmp_path_factory.mktemp("run")
    path = spellings.save(spellings.true_table(500, seed=0), "csv", folder, 0)
    cli("train", path, "--out", folder / "run", *READING, *MISSING, "--hidden", 8, "--epochs", 1)
    return folder / "run"


@pytest.fixture(scope="module")
def expected(run):
    """The model's own answers on the cleanly spelt rows."""
    logits = keras.saving.load_model(run / "model.keras").predict(NEW, verbose=0)
    return np.take(kg.load_certificate(run).record.plan.classes, logits.argmax(axis=1))


def classes(answers):
    return pd.Series(answers).str.normalize("NFC").str.strip().str.lower().tolist()


@pytest.mark.parametrize("form", FORMS)
def test_every_file_gets_the_models_answers_beside_its_ids(
    form, run, expected, tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "CELLS_AT_ONCE", 1)
    path = spellings.save(NEW, form, tmp_path, seed=3)
    summary = json.loads(cli("predict", run, path, "--out", tmp_path / "a.csv", "--json").stdout)
    answers = read(tmp_path / "a.csv").rename(columns={"Id": "id"})
    assert answers["answer"].tolist() == expected.tolist()
    assert answers["id"].tolist() == NEW["id"].tolist()
    assert summary["answers"] == pd.Series(expected).value_counts().to_dict()
    assert "result" not in answers


def test_certify_and_verify_count_those_answers_from_any_file(run, expected, tmp_path):
    first, second = (spellings.save(NEW, form, tmp_path, 4) for form in ("xlsx", "european csv"))
    cli("certify", run, first, "--out", tmp_path / "cert")
    wrong = np.array(classes(expected)) != np.array(classes(NEW["result"]))
    # A near tie might go either way on another machine, so it counts as an error.
    logits = np.sort(kg.load_certificate(run).model.predict(NEW, verbose=0))
    is_close = logits[:, -1] - logits[:, -2] < 5e-4
    counted = kg.load_certificate(tmp_path / "cert").empirical_error
    assert 0.1 < wrong.mean() <= counted <= np.mean(wrong | is_close) < wrong.mean() + 0.05
    assert json.loads(cli("verify", tmp_path / "cert", second, "--json").stdout)["verified"]
    assert len(set(expected)) == len(CLASSES)


def test_a_lost_column_is_refused_unless_it_is_allowed_or_the_file_is_small(
    run, tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "CELLS_AT_ONCE", 1)
    path, out = tmp_path / "new.csv", tmp_path / "a.csv"
    NEW.assign(region="Mars").to_csv(path, index=False)
    assert "--allow-unknown region" in cli("predict", run, path, "--out", out, status=2).stderr
    assert not out.exists()
    allowed = cli("predict", run, path, "--out", out, "--allow-unknown", "region")
    assert allowed.stderr.count("nearly all") == 1
    NEW.assign(region="Mars").head(30).to_csv(path, index=False)
    assert "'region' is missing" in cli("predict", run, path, "--out", tmp_path / "b.csv").stderr
    NEW.assign(region=NEW["region"].where(NEW.index >= 25, "Mars")).to_csv(path, index=False)
    assert "nearly all" not in cli("predict", run, path, "--out", tmp_path / "c.csv").stderr


def test_text_stays_text(run, tmp_path):
    rows = NEW.drop(columns="result").assign(id="=1+1", answer="-7")
    rows.to_csv(tmp_path / "new.csv", index=False)
    cli("predict", run, tmp_path / "new.csv", "--out", tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[1].startswith("'=1+1,-7,")
    cli("predict", run, tmp_path / "new.csv", "--out", tmp_path / "a.parquet")
    stored = pd.read_parquet(tmp_path / "a.parquet")
    assert stored[["id", "input_answer"]].to_numpy().tolist() == [["=1+1", "-7"]] * len(NEW)
    np.testing.assert_allclose(stored.filter(like="probability_").sum(axis=1), 1, atol=1e-6)


def test_a_bad_row_or_destination_leaves_no_file_and_loses_none(run, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CELLS_AT_ONCE", 1)
    path = tmp_path / "new.csv"
    NEW.assign(spend=[1] * 249 + ["much"]).to_csv(path, index=False)
    for out, message in (
        (tmp_path / "a.csv", "'spend' should hold numbers, but row 250 has 'much'"),
        (tmp_path / "a.xlsx", "must end in"),
        (path, "exists already"),
    ):
        assert message in cli("predict", run, path, "--out", out, status=2).stderr
    assert list(tmp_path.iterdir()) == [path]


def test_a_plain_model_gets_its_columns_by_name_and_its_cutoffs(tmp_path):
    table = pd.DataFrame(
        np.random.default_rng(0).normal(size=(400, 2)).round(3), columns=["a", "b"]
    )
    table["y"] = (table["a"] > 0).astype(int)
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, "sigmoid")])
    model.set_weights([np.array([[2.0], [0.5]]), np.zeros(1)])
    model.save(tmp_path / "m.keras")
    table.to_csv(tmp_path / "t.csv", index=False)
    table[["b", "a"]].to_csv(tmp_path / "new.csv", index=False)
    np.savez(tmp_path / "new.npz", x=table[["a", "b"]].to_numpy())
    chance = 1 / (1 + np.exp(-2 * table["a"] - 0.5 * table["b"]))
    certify = ("certify", tmp_path / "m.keras", tmp_path / "t.csv", "--label", "y", "--out")

    cli(*certify, tmp_path / "cut", "--threshold", 0.8)
    for name in ("new.csv", "new.npz"):
        cli("predict", tmp_path / "cut", tmp_path / name, "--out", tmp_path / f"{name}.csv")
        answers = pd.read_csv(tmp_path / f"{name}.csv")
        assert answers["answer"].tolist() == (chance > 0.8).astype(int).tolist()
        np.testing.assert_allclose(answers["probability_1"], chance, atol=1e-6)

    cli(*certify, tmp_path / "sure", "--require", "answered_error=0.05")
    least = kg.load_certificate(tmp_path / "sure").min_confidence
    printed = cli("predict", tmp_path / "sure", tmp_path / "new.csv", "--out", tmp_path / "s.csv")
    unsure = np.maximum(chance, 1 - chance) < least
    assert pd.read_csv(tmp_path / "s.csv")["answer"].isna().tolist() == unsure.tolist()
    assert f"no answer ({unsure.sum()})" in printed.stdout
    again = ("certify", tmp_path / "sure/model.keras", *certify[2:], tmp_path / "again")
    assert "its certificate's folder" in cli(*again, status=2).stderr


def test_a_run_in_format_1_answers_as_it_did(tmp_path):
    runs = ROOT / "saved_models" / "runs_v1"
    cli("predict", runs / "finished", runs / "new.csv", "--out", tmp_path / "a.csv")
    logits = np.array(json.loads((runs / "new_logits.json").read_text()))
    chance = 1 / (1 + np.exp(logits[:, 0] - logits[:, 1]))
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "a.csv")["probability_yes"], chance, atol=1e-4
    )


def test_a_short_list_is_written_as_json(run, tmp_path):
    path = spellings.save(NEW, "csv", tmp_path, seed=0)
    cli("certify", run, path, "--require", "coverage=0.8", "--out", tmp_path / "lists")
    cli("predict", tmp_path / "lists", path, "--out", tmp_path / "a.csv")
    answers = read(tmp_path / "a.csv")
    lists = [classes(json.loads(text)) for text in answers["answers"]]
    assert [each[0] for each in lists] == classes(answers["answer"])
    assert np.mean(list(map(list.__contains__, lists, classes(NEW["result"])))) > 0.8
