"""Shipping a model for a table, from the CSV file to a served and verified folder."""

import json
import shutil

import keras
import numpy as np
import pandas as pd
import pytest

import keras_gibbs as kg
from helpers import cli, loans, with_tensorflow_alone
from keras_gibbs.layers.table import encoder_of
from keras_gibbs.networks.exposure import exposure_of, input_hashes
from keras_gibbs_core.samples.splits import held_out

READING = ("--label", "defaulted", "--drop", "id", "--group", "customer")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    loans(40_000).to_csv(folder / "loans.csv", index=False)
    result = cli(
        "train", folder / "loans.csv", "--out", folder / "run", *READING, "--epochs", 3, "--json"
    )
    return folder, json.loads(result.stdout), result.stderr


def test_each_class_is_certified_on_a_test_split_that_nothing_else_used(job):
    folder, summary, progress = job
    data = kg.datasets.load(folder / "loans.csv", label="defaulted", drop=["id"], group="customer")
    guarantees, model = summary["guarantees"], keras.saving.load_model(folder / "run/model.keras")
    assert guarantees["n"] == len(set(data.groups_test))
    assert guarantees["error_bound"] < summary["indicators"]["majority_error"]
    assert (
        guarantees["class_error_bounds"]["no"]
        < 0.02
        < guarantees["class_error_bounds"]["yes"]
        < 0.7
    )
    seen, encoded = exposure_of(model).fitted, encoder_of(model).to_matrix
    assert seen.overlaps(input_hashes(encoded(data.x_train)))
    assert not seen.overlaps(input_hashes(encoded(data.x_test)))
    # The watched rows are a tenth of the training split's groups, and never the test split.
    watched = held_out(len(data.y_train), data.train.groups.codes, 0.1, "validation 0")
    wrong = model.predict(data.x_train[watched], verbose=0).argmax(1) != data.y_train[watched]
    history = pd.read_csv(folder / "run/history.csv")
    assert history["val_error"].iloc[-1] == pytest.approx(wrong.mean(), rel=1e-6)
    assert "Categories: purpose (4)" in progress


def test_raw_rows_are_served_by_tensorflow_alone(job):
    code = """
import json, sys
import tensorflow as tf
served = tf.saved_model.load(sys.argv[1])
rows = {name: tf.constant(values) for name, values in json.loads(sys.argv[2]).items()}
answer = served.signatures["serving_default"](**rows)
print(json.dumps([answer["logits"].numpy().tolist(), [n.decode() for n in answer["class_name"].numpy()]]))
"""
    rows = {
        "purpose": [" Café", "", "boat"],
        "income": [9e3, np.nan, 9e4],
        "amount": [9e4, 5e3, 1e3],
        "late_payments": [4.0, 0.0, 0.0],
    }
    printed = with_tensorflow_alone(code, job[0] / "run/saved_model", json.dumps(rows))
    logits, names = json.loads(printed)
    model = keras.saving.load_model(job[0] / "run/model.keras")
    np.testing.assert_allclose(logits, model.predict(pd.DataFrame(rows), verbose=0), atol=1e-4)
    assert names == ["yes", "no", "no"]


def test_verify_checks_the_folder_against_the_file_however_it_is_saved(job, tmp_path):
    folder, table = job[0], loans(40_000)
    table.iloc[:, ::-1].to_csv(tmp_path / "same.csv", sep=";", decimal=",", encoding="cp1252")
    assert "Verified guarantee" in cli("verify", folder / "run", tmp_path / "same.csv").stdout
    table.assign(defaulted=table["defaulted"].where(table.index > 200, "yes")).to_csv(
        tmp_path / "other.csv"
    )
    assert "data differ" in cli("verify", folder / "run", tmp_path / "other.csv", status=1).stdout
    shutil.copytree(folder / "run", tmp_path / "swapped")
    kg.build_mlp(4, (), 2).save(tmp_path / "swapped/model.keras")
    assert (
        "model.keras" in cli("verify", tmp_path / "swapped", folder / "loans.csv", status=1).stdout
    )


def test_certify_takes_new_rows_and_refuses_the_training_file(job, tmp_path):
    model = job[0] / "run/model.keras"
    loans(2000, seed=1).iloc[:, ::-1].to_excel(tmp_path / "new.xlsx")
    arguments = (
        "--out",
        tmp_path / "cert",
        "--label",
        "defaulted",
        "--threshold",
        0.2,
        "--per-class",
        "--group",
        "customer",
    )
    assert (
        "--group customer"
        in cli("certify", model, tmp_path / "new.xlsx", *arguments[:-2], status=2).stderr
    )
    assert "fitted on" in cli("certify", model, job[0] / "loans.csv", *arguments, status=2).stderr
    assert "class 'yes': at most" in cli("certify", model, tmp_path / "new.xlsx", *arguments).stdout
    assert json.loads(cli("verify", tmp_path / "cert", tmp_path / "new.xlsx", "--json").stdout)[
        "verified"
    ]
    assert (
        "exists already"
        in cli("certify", model, tmp_path / "new.xlsx", *arguments, status=2).stderr
    )


@pytest.mark.parametrize("prior", ["data_free", "learned"])
def test_certified_training_encodes_on_uncounted_rows_and_admits_a_useless_model(prior, tmp_path):
    table = loans(2000).assign(defaulted=loans(2000, seed=5)["defaulted"])
    table.to_csv(tmp_path / "t.csv", index=False)
    printed = cli(
        "train",
        tmp_path / "t.csv",
        "--out",
        tmp_path / "run",
        *READING,
        "--certified",
        prior,
        "--hidden",
        4,
        "--epochs",
        20,
    ).stdout
    assert "no better than that" in printed
    record = json.loads((tmp_path / "run/certificate/certificate.json").read_text())
    counted, reserved = record["statements"][0]["trials"], record["provenance"]["setup"]["reserved"]
    assert counted + reserved == round(0.8 * table["customer"].nunique())
    assert "Verified guarantee" in cli("verify", tmp_path / "run", tmp_path / "t.csv").stdout


def test_an_id_or_an_unwritable_folder_is_one_message(job, tmp_path):
    source = job[0] / "loans.csv"
    message = cli("train", source, "--out", tmp_path, "--label", "defaulted", status=2).stderr
    assert "--drop id" in message
    assert "--group customer" in message
    assert (
        "Not a directory"
        in cli("train", source, "--out", source / "run", *READING, status=2).stderr
    )


def test_a_model_that_holds_code_is_not_loaded(tmp_path):
    keras.Sequential([keras.Input((32, 32)), keras.layers.Lambda(lambda x: x[:, 0, :4])]).save(
        tmp_path / "m.keras"
    )
    assert (
        "cannot be loaded safely"
        in cli(
            "certify", tmp_path / "m.keras", "diagonals", "--out", tmp_path / "c", status=2
        ).stderr
    )


def test_a_table_model_also_trains_and_validates_in_keras_own_loop():
    table = loans(200)
    x, y = table[["income", "purpose"]], table["defaulted"] == "yes"
    model = kg.build_table_mlp(x, (), ["no", "yes"])
    logs = model.fit(
        x, y, batch_size=100, steps_per_epoch=2, validation_data=(x, y), verbose=0
    ).history
    assert logs["val_loss"][0] == pytest.approx(
        logs["energy_bound"][0] + logs["log_partition"][0], rel=1e-4
    )


def test_a_run_s_encoding_is_not_applied_to_a_file_in_utf8(tmp_path):
    table = loans(1500).drop(columns=["id", "customer"])
    table = table.assign(city=np.random.default_rng(0).choice(["Köln", "Bonn"], 1500))
    table.to_csv(tmp_path / "old.csv", index=False, encoding="latin-1")
    table.to_csv(tmp_path / "new.csv", index=False)
    options = ("--label", "defaulted", "--encoding", "latin-1", "--epochs", 1)
    cli("train", tmp_path / "old.csv", *options, "--out", tmp_path / "run")

    def predict(name, *more, status=0):
        out = tmp_path / f"answers for {name}"
        return cli("predict", tmp_path / "run", tmp_path / name, "--out", out, *more, status=status)

    predict("old.csv")
    assert "valid UTF-8" in predict("new.csv", status=2).output
    predict("new.csv", "--encoding", "utf-8")
    old, new = (pd.read_csv(tmp_path / f"answers for {name}.csv") for name in ("old", "new"))
    pd.testing.assert_frame_equal(old, new)


def test_true_and_one_in_a_column_mean_the_same_in_any_order():
    flags = pd.DataFrame({"flag": pd.Series([True, 1, False, 0] * 10, dtype=object)})
    model = kg.build_table_mlp(flags, (), ["no", "yes"], seed=0)
    backwards = model.predict(flags[::-1], verbose=0)[::-1]
    np.testing.assert_array_equal(model.predict(flags, verbose=0), backwards)
    np.testing.assert_array_equal(model.predict(flags.map(str), verbose=0), backwards)
