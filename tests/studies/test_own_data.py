"""Sweeps and studies on a user's own files."""

import json

import numpy as np
import pandas as pd
import pytest

import keras_gibbs as kg
from helpers import blobs, cli, numpy_logits
from keras_gibbs.studies.catalogue import selection
from keras_gibbs.studies.engine import worker
from keras_gibbs.studies.engine.settings import Settings


@pytest.fixture
def table(tmp_path):
    """The label can be read only from a number and a category together."""
    generator = np.random.default_rng(0)
    size = generator.choice([1000, 2000], 300) + generator.normal(size=300)
    colour = generator.choice(["red", "blue"], 300)
    kind = np.where((size > 1500) == (colour == "red"), "oak", "ash")
    pd.DataFrame({"size": size, "colour": colour, "kind": kind}).to_csv(
        tmp_path / "trees.csv", index=False, sep=";", decimal=","
    )
    return tmp_path / "trees.csv"


def test_a_sweep_learns_from_the_numbers_and_categories_of_a_table(table, tmp_path):
    study = {
        "name": "trees",
        "dataset": table,
        "reading": {"label": "kind"},
        "seeds": np.arange(1),
        "settings": {"hidden": (16,), "optimizer": "adam", "learning_rate": 0.05, "epochs": 20},
    }
    results = kg.sweep({"study": [study]}, out=tmp_path / "out", workers=1)
    assert results.runs[["status", "test_error"]].to_numpy().tolist() == [["done", 0]]


def test_a_quick_study_runs_on_a_table_with_few_rows(table, tmp_path):
    options = ("--dataset", table, "--label", "kind", "--out", tmp_path / "out", "--workers", 1)
    printed = json.loads(cli("reproduce", "sample_size", "--quick", *options, "--json").stdout)
    assert printed["runs"] == {"done": 2}
    assert [row["verdict"] for row in printed["verdicts"]] == ["no verdict"]
    assert pd.read_csv(tmp_path / "out" / "runs.csv")["examples"].tolist() == [120, 240]


@pytest.mark.parametrize("name", selection.NAMES)
def test_a_full_study_fits_small_data_and_keeps_its_verdicts(name):
    (full,) = selection.select([name], ["digits.npz"])
    fitted = selection.within(full, 1438)
    assert fitted.rows_needed == min(1438, full.rows_needed)
    assert selection.is_unaltered(fitted)
    (shipped,) = selection.select([name], ["mnist"])
    assert selection.is_unaltered(selection.within(shipped, 1438)) == (shipped.rows_needed <= 1438)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reading": {"lable": "kind"}}, "Did you mean 'label'"),
        ({"reading": {"label": "kind", "test_size": "half"}}, "`reading.test_size`"),
        ({"reading": {"label": "kind", "test_size": 0}}, "needs test rows"),
        ({"reading": {"label": "kind"}, "settings": {"convolutions": [2]}}, "need images"),
    ],
)
def test_a_mistake_about_a_table_is_named_before_any_training(table, tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        kg.sweep({"study": [{"name": "trees", "dataset": table} | changes]}, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_unseen_error_is_on_every_row_that_the_run_did_not_train_on(tmp_path):
    x, y = blobs(200)
    np.savez(tmp_path / "blobs.npz", x=x, y=y)
    settings = {"hidden": [3], "examples": 40, "confusion": 10, "label_noise": 0.5, "epochs": 2}
    study = {"name": "blobs", "dataset": tmp_path / "blobs.npz", "measures": ["unseen_error"]}
    results = kg.sweep({"study": [study | {"settings": settings}]}, out=tmp_path / "out", workers=1)

    run = results.runs.iloc[0]
    seen, _ = worker.training_set(Settings.parse(settings), kg.datasets.load(study["dataset"]))
    unseen = ~np.isin(x[:, 0], seen[:, 0])
    weights = list(np.load(tmp_path / "out" / "weights" / f"{run['run']}.npz").values())
    wrong = numpy_logits(weights, x[unseen]).argmax(axis=1) != y[unseen]
    assert run["unseen_error"] == pytest.approx(wrong.mean())
    assert (run["test_rows"], run["unused_rows"]) == (40, 110)
