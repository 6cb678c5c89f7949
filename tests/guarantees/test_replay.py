import dataclasses
import runpy

import keras
import msgspec
import numpy as np
import pandas as pd
import pytest

import keras_gibbs as kg
import keras_gibbs_core as core
from helpers import ROOT, blobs, cli, numpy_logs
from keras_gibbs import runs
from keras_gibbs_core.commands.verifying import Inputs
from keras_gibbs_core.provenance.replay import split, trainer
from keras_gibbs_core.provenance.replay.recipe import Recipe
from keras_gibbs_core.samples.files import Source
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.options import Options

X, Y = blobs(1000, classes=2)
SIDE = np.where(X[:, 5] > 0, "north", "south")
FIXTURE = ROOT / "saved_models" / "replay_v3"


def replayed(model=None, x=X, y=Y, **options):
    model = model or kg.build_mlp(6, (16,), 2, dropout=0.1)
    return kg.train_replayable(model, x, y, **{"epochs": 5, "progress": False} | options)


@pytest.fixture(scope="module")
def cert():
    return replayed()


@pytest.mark.core
@pytest.mark.parametrize("name", ["images", "numbers", "table"])
def test_a_released_certificate_is_trained_again_to_the_same_bits(name):
    x, y, options = runpy.run_path(FIXTURE.parent / "make_replay.py")["examples"]()[name]
    assert "repeated bit for bit" in core.verify(FIXTURE / name, x, y, **options).headline


def test_the_bound_holds_on_new_rows_and_the_history_is_that_of_the_model_that_ships(cert):
    x, y = blobs(20_000, seed=1, classes=2)
    assert (cert.method, cert.n, type(cert.model)) == ("replay", 200, kg.GibbsMLP)
    assert np.mean(cert.predict(x)["answer"] != y) < cert.error_bound < 0.4
    training = split.split(X, Y, Sample.of(X, Y), 0.2).training
    last = cert.history.iloc[-1]
    for name, value in numpy_logs(cert.model.predict(X[training], verbose=0), Y[training]).items():
        assert last[name] == pytest.approx(value, abs=5e-3)
    assert (last["epoch"], last["error_bound"]) == (5, cert.error_bound)
    assert (cert.history["error_bound"] > cert.history["val_error"]).all()
    assert "guarantee" in kg.plot(cert.history).axes[1].get_title()


def test_the_history_counts_outliers_as_the_model_that_ships_meets_them():
    x = X.reshape(-1, 2, 3).copy()
    x[:, 0, 0] += 8 * Y - 4
    x[::12, 1, 2] = 99_999
    cert = replayed(kg.build_mlp((2, 3), (16,), 2), x, epochs=20)
    assert cert.history["val_error"].iloc[-1] == pytest.approx(cert.empirical_error)


def test_the_bar_does_not_pass_for_the_bound_on_a_thresholds_answers(capsys):
    replayed(threshold=0.05, epochs=1, progress=True)
    assert "error before any cut-off ≤" in capsys.readouterr().err


def test_a_record_cannot_name_a_split_of_the_file_or_an_earlier_format(cert, tmp_path):
    np.savez(tmp_path / "rows.npz", x=X, y=Y)
    cert.with_source(Source(Options(test_size=0.001, seed=77), "train")).save(tmp_path / "part")
    with pytest.raises(kg.VerificationError, match="takes a file whole"):
        runs.verify(tmp_path / "part", Inputs(tmp_path / "rows.npz"))
    record = msgspec.structs.replace(cert.record, issued_as=2)
    dataclasses.replace(cert, record=record).save(tmp_path / "old")
    with pytest.raises(kg.VerificationError, match="an earlier one"):
        core.load_certificate(tmp_path / "old")


def test_the_columns_that_the_network_reads_are_among_the_choices():
    table = pd.DataFrame(X, columns=list("abcdef"))
    assert replayed(x=table, epochs=1).record.provenance.choices()["columns"] == tuple("abcdef")


def test_a_class_that_only_a_counted_row_has_is_not_credited_to_a_list():
    y = np.where(np.arange(len(Y)) < 60, 2 + np.arange(len(Y)), Y)
    model = kg.build_mlp(6, (4,), 62, use_bias=False)
    for options in ({"require": {"coverage": 0.9}}, {"rates": ["top_20_error"]}):
        with pytest.raises(ValueError, match="class that the training part lacks"):
            replayed(model, y=y, **options)
    assert replayed(model, y=y, epochs=1).n == 200


def test_the_model_refuses_its_held_out_rows_which_may_have_tuned_it(cert):
    held_out = split.split(X, Y, Sample.of(X, Y), 0.2).held_out
    with pytest.raises(kg.SeenDataError):
        kg.certify_holdout(cert.model, X[held_out], Y[held_out])


@pytest.mark.parametrize(
    ("optimizer", "fields"),
    [
        (lambda: keras.optimizers.SGD(0.1), {"optimizer": "sgd", "learning_rate": 0.1}),
        (lambda: keras.optimizers.SGD(0.1, 0.9), {"optimizer": "sgd", "momentum": 0.9}),
        (lambda: keras.optimizers.Adam(0.1), {}),
    ],
)
def test_the_trainers_steps_are_those_of_keras(optimizer, fields):
    model = kg.build_mlp(6, (8,), 2, activation="tanh", optimizer=optimizer(), seed=0)
    recipe = Recipe(hidden=(8,), activation="tanh", epochs=1, batch_size=50, **fields)
    own = trainer._Trainer(recipe, model.get_weights()[::2])
    x = np.round(256 * X[:200].astype(float)) / 256
    for rows in np.split(np.arange(200), 4):
        own.find_gradients(x[rows], Y[rows])
        own.step(0.1)
    model.fit(x, Y[:200], batch_size=50, shuffle=False, verbose=0, log_bounds=False)
    for found, expected in zip(own.weights(np.arange(2), 2), model.get_weights(), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-4)


def test_a_model_that_was_trained_on_a_held_out_row_is_refused(tmp_path, monkeypatch):
    honest = split.split

    def swapped(*arguments):
        parts = honest(*arguments)
        return dataclasses.replace(parts, training=np.append(parts.training[1:], parts.counted[0]))

    with monkeypatch.context() as patch:
        patch.setattr(split, "split", swapped)
        replayed(x=X.reshape(-1, 2, 3), model=kg.build_mlp((2, 3), (4,), 2)).save(tmp_path)
    with pytest.raises(kg.VerificationError, match="weights differ"):
        core.verify(tmp_path, X.reshape(-1, 2, 3), Y)


def test_rates_subgroups_a_cut_off_and_an_old_model_are_recounted(tmp_path):
    given = {"by": SIDE, "against": np.where(X[:, 4] > 0, Y, 0)}
    cert = replayed(epochs=20, rates=["auc"], require={"recall": 0.6}, **given)
    cert.save(tmp_path)
    result = core.verify(tmp_path, X, Y, **given)
    assert result.recounted_statements == len(cert.statements) == 18
    assert "old model was not trained" in str(result)
    x, y = blobs(20_000, seed=1, classes=2)
    assert np.mean(cert.predict(x[y == 1])["answer"] == 1) >= 0.6


def test_an_old_model_that_has_met_the_counted_rows_is_refused(cert):
    with pytest.raises(kg.SeenDataError, match="`against`"):
        replayed(against=cert)


def test_a_threshold_of_the_issuers_is_charged_for(cert):
    deltas = [replayed(threshold=cut).statements["delta"][0] for cut in (0.3, 0.3172)]
    assert cert.statements["delta"][0] > 100 * deltas[0] > 1e4 * deltas[1]


def test_without_a_model_a_search_keeps_text_labels_and_groups_the_copies():
    table = pd.DataFrame(np.repeat(X[:200], 3, axis=0)).add_prefix("column_")
    labels = np.array(["no", "yes"])[np.repeat(Y[:200], 3)]
    cert = kg.train_replayable(None, table, labels, epochs=3, progress=False)
    assert cert.n == 40
    assert "by copies of a row" in str(cert)
    assert set(cert.predict(table)["answer"]) == {"no", "yes"}


def with_loss(model):
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True, name="own"))
    return model


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: keras.Sequential([keras.Input((6,)), keras.layers.Dense(2)]), "a Sequential"),
        (lambda: kg.build_mlp(6, (4,), 2, optimizer="rmsprop"), "optimizer RMSprop"),
        (lambda: kg.build_mlp(6, (4,), 2, optimizer="adamw"), "optimizer AdamW"),
        (lambda: kg.build_mlp(6, (), 2, optimizer=keras.optimizers.Adam(clipnorm=1)), "clipnorm=1"),
        (lambda: kg.build_mlp(6, (4,), 2, activation="mish"), "activation mish"),
        (lambda: with_loss(kg.build_mlp(6, (4,), 2)), "the loss own"),
        (lambda: kg.build_mlp(5, (4,), 2), r"shape \(5,\)"),
    ],
)
def test_what_cannot_be_replayed_is_refused_by_name(make, cause):
    with pytest.raises(ValueError, match=cause):
        replayed(make())


def test_the_command_takes_a_whole_file_in_any_order_and_its_run_verifies(tmp_path):
    table = pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(side=SIDE, label=Y)
    table.to_csv(tmp_path / "rows.csv", index=False)
    options = ["--label", "label", "--certified", "replay", "--hidden", "4", "--epochs", "3"]
    cli("train", tmp_path / "rows.csv", "--out", tmp_path / "run", *options, "--by", "side")
    assert "bit for bit" in cli("verify", tmp_path / "run", tmp_path / "rows.csv").output
    rows = table[::-1]
    model = kg.build_table_mlp(rows[["side", "b", "a"]], (4,), ["0", "1"])
    again = replayed(model, rows[["side", "b", "a"]], rows["label"], epochs=3, by=rows["side"])
    stored = kg.load_certificate(tmp_path / "run")
    assert stored.statements["bound"].tolist() == again.statements["bound"].tolist()
    assert len(pd.read_csv(tmp_path / "run" / "history.csv")) == 3
    assert stored.record.rows.source.part == "all"


def test_verify_says_that_only_the_training_part_of_a_split_file_was_used(tmp_path):
    np.savez(
        tmp_path / "rows.npz", x_train=X[:900], y_train=Y[:900], x_test=X[900:], y_test=Y[900:]
    )
    source = Source(Options(test_size=0), "train")
    certificate = replayed(x=X[:900], y=Y[:900])
    certificate.with_source(source).save(tmp_path / "true")
    output = cli("verify", tmp_path / "true", tmp_path / "rows.npz").output
    assert "Rows: the training split of the data." in output
    certificate.with_source(msgspec.structs.replace(source, part="all")).save(tmp_path / "false")
    with pytest.raises(kg.VerificationError, match="the data are split"):
        runs.verify(tmp_path / "false", Inputs(tmp_path / "rows.npz"))
