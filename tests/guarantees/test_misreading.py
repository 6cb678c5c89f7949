"""A model is read as its user reads it, or the certificate says how it was read, or it is refused."""

import keras
import lightgbm
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.linear_model import LinearRegression, LogisticRegression

import keras_gibbs as kg
from helpers import blobs, cli
from keras_gibbs.networks.archive import load_model

SEEN, SEEN_Y = blobs(300, seed=1, classes=2)
X, Y = blobs(600, classes=2)
NAMES = np.array(["stay", "churn"])
NUMBERED = LogisticRegression().fit(SEEN, SEEN_Y)
NAMED = LogisticRegression().fit(SEEN, NAMES[SEEN_Y])


@pytest.fixture(scope="module")
def booster():
    """Its class 1 is "stay", as a LabelEncoder would have it."""
    options = {"objective": "binary", "verbose": -1, "num_threads": 1}
    return lightgbm.train(options, lightgbm.Dataset(SEEN, 1 - SEEN_Y), 10)


def difference(cert):
    return cert.statements.set_index("rate").loc["error_difference", "events"]


def test_scores_of_class_0_are_no_better_than_themselves(tmp_path):
    scores = NUMBERED.predict_proba(X)[:, 0]
    cert = kg.certify_predictions(Y, scores, positive=0, against=scores)
    assert difference(cert) == 0
    cert.save(tmp_path)
    assert kg.verify(tmp_path, scores, Y, against=scores).unchecked == ()
    assert kg.verify(tmp_path, scores, Y).unchecked == ("error_difference",)
    with pytest.raises(ValueError, match="could be answers or probabilities"):
        kg.certify_predictions(Y, scores.round(), positive=0)


def test_an_old_model_that_knows_only_numbers_is_never_guessed_at(booster, tmp_path):
    with pytest.raises(ValueError, match="Name its classes 0 and 1"):
        kg.certify_holdout(NAMED, X, NAMES[Y], positive="churn", against=booster)
    with pytest.raises(ValueError, match="numbers its classes otherwise"):
        kg.certify_holdout(NUMBERED, X, NAMES[Y], classes=NAMES, against=booster)
    with pytest.raises(ValueError, match="numbers its classes otherwise"):
        kg.certify_holdout(NUMBERED, X, Y, against=booster)
    cert = kg.certify_holdout(
        NAMED, X, NAMES[Y], classes=NAMES[::-1], positive="churn", against=booster
    )
    old_errors = np.sum((booster.predict(X) < 0.5) != Y)
    assert difference(cert) == np.sum(NUMBERED.predict(X) != Y) - old_errors
    assert f"The old model errs on {old_errors / 600:.2%}" in str(cert)
    cert.save(tmp_path)
    assert not kg.verify(tmp_path, X, NAMES[Y], model=NAMED, against=booster).cautions


def test_one_linear_unit_is_cut_at_0_only_if_the_claim_says_so():
    model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(1)])
    model.set_weights([NUMBERED.coef_.T, NUMBERED.intercept_])
    model.compile(loss=keras.losses.BinaryCrossentropy(from_logits=True))
    assert "where its logit is above 0" in str(kg.certify_holdout(model, X, Y)).splitlines()[0]
    model.compile(loss="mse")
    for new, old in [(model, None), (NUMBERED, model)]:
        with pytest.raises(ValueError, match="unclear where its answer changes"):
            kg.certify_holdout(new, X, Y, against=old)


def test_an_old_certificate_with_a_threshold_may_not_number_its_classes_otherwise():
    def certified(scores, y):
        return kg.certify_holdout(scores, X[::2], y[::2], threshold=0.7)

    flipped = certified(lambda x: NUMBERED.predict_proba(x)[:, ::-1], 1 - Y)
    with pytest.raises(ValueError, match="numbers its classes otherwise"):
        kg.certify_holdout(NUMBERED, X[1::2], Y[1::2], against=flipped)
    same = certified(NUMBERED.predict_proba, Y)
    assert (
        difference(kg.certify_holdout(NUMBERED, X[1::2], Y[1::2], threshold=0.7, against=same)) == 0
    )


def test_old_scores_get_no_threshold_by_guessing():
    scores = NUMBERED.predict_proba(X)[:, 1]
    for options in ({"threshold": 0.2}, {"require": {"recall": 0.8}}):
        with pytest.raises(ValueError, match="nothing says where the scores in `against` are cut"):
            kg.certify_predictions(Y, scores, against=scores, **options)
        for old in (NUMBERED.predict_proba(X), NUMBERED.predict_proba):
            with pytest.raises(ValueError, match="nothing says where"):
                kg.certify_holdout(NUMBERED, X, Y, against=old, **options)
    assert difference(kg.certify_predictions(Y, scores, against=scores)) == 0
    assert difference(kg.certify_predictions(Y, scores, threshold=0.2, against=scores > 0.2)) == 0


def regression():
    model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(1)])
    fitted = LinearRegression().fit(SEEN, SEEN_Y)
    model.set_weights([fitted.coef_[:, None], fitted.intercept_[None]])
    return model


@pytest.mark.parametrize(
    ("loss", "is_logit"),
    [
        ("mse", False),
        ([keras.losses.mean_squared_error], False),
        (keras.losses.BinaryCrossentropy(), False),
        (keras.losses.BinaryCrossentropy(from_logits=True), True),
        (keras.losses.Hinge(), True),
    ],
)
def test_the_loss_of_one_linear_unit_is_read_in_a_file_and_in_a_nested_model(
    loss, is_logit, tmp_path
):
    model = regression()
    model.compile(loss=loss)
    nested = keras.Sequential([keras.Input((6,)), keras.layers.Rescaling(1.0), model])
    model.save(tmp_path / "model.keras")
    for each in (nested, load_model(tmp_path / "model.keras")):
        if is_logit:
            assert "where its logit is above 0" in str(kg.certify_holdout(each, X, Y))
        else:
            with pytest.raises(ValueError, match="unclear where its answer changes"):
                kg.certify_holdout(each, X, Y)


def test_one_unit_whose_loss_takes_logits_needs_no_option_on_any_route(tmp_path):
    model = regression()
    model.compile(loss=keras.losses.BinaryCrossentropy(from_logits=True))
    cert = kg.certify_holdout(model, X, Y, against=model)
    cert.export(tmp_path / "export")
    assert kg.verify(tmp_path / "export", X, Y, against=model).recounted
    model.save(tmp_path / "model.keras")
    np.savez(tmp_path / "rows.npz", x=X, y=Y)
    cli("certify", tmp_path / "model.keras", tmp_path / "rows.npz", "--out", tmp_path / "cert")
    renewed = kg.certify_holdout(kg.load_certificate(tmp_path / "cert"), X, Y)
    assert renewed.error_bound == kg.certify_holdout(model, X, Y).error_bound


def test_one_score_is_no_logit_unless_a_loss_or_the_user_says_so(tmp_path):
    model = regression()
    for unclear in (model, lambda x: {"logits": np.asarray(model(x))}):
        for new, old in [(unclear, None), (NUMBERED, unclear)]:
            with pytest.raises(ValueError, match="unclear where its answer changes"):
                kg.certify_holdout(new, X, Y, against=old)
    kg.certify_holdout(model, X, Y, from_logits=True).save(tmp_path / "cert")
    assert "above 0" in str(kg.certify_holdout(NUMBERED, X, Y, against=tmp_path / "cert"))
    model.compile(loss="mse")
    for route in (kg.from_keras, lambda model: kg.export(model, tmp_path / "export")):
        with pytest.raises(ValueError, match="unclear where its answer changes"):
            route(model)


def test_labels_that_are_read_as_one_class_are_in_the_claim(tmp_path):
    labels = np.resize(["a", "A", "b", "b "], 400)
    answers = np.resize(["a", "a", "b", "b"], 400)
    pd.DataFrame({"y": labels, "answer": answers}).to_csv(tmp_path / "t.csv", index=False)
    flags = ("--label", "y", "--answer", "answer", "--out", tmp_path / "c")
    for printed in (
        cli("certify-predictions", tmp_path / "t.csv", *flags).stdout,
        cli("verify", tmp_path / "c", tmp_path / "t.csv").stdout,
        str(kg.certify_predictions(labels, answers, classes=["a", "b"])),
    ):
        assert "counting as one class the labels 'A' and 'a'," in printed.splitlines()[0]


def test_a_certificate_is_certified_again_as_it_ships():
    table = pd.DataFrame(X).add_prefix("x")

    def scores(table):
        return NUMBERED.predict_proba(table.to_numpy())

    first = kg.certify_holdout(scores, table[:300], Y[:300], require={"recall": 0.8})
    again = kg.certify_holdout(
        first, table[300:].iloc[:, ::-1], Y[300:], positive=0, rates=["recall"]
    )
    answers = first.predict(table[300:])["answer"]
    assert again.predict(table[300:])["answer"].equals(answers)
    assert again.statements["observed"][1] == np.mean(answers[Y[300:] == 0] == 0)
    with pytest.raises(kg.SeenDataError, match="got its cut-off from these rows"):
        kg.certify_holdout(first, table[100:400], Y[100:400])


def test_true_and_false_in_any_spelling_and_whole_percentages():
    answers = np.where(Y, "TRUE", "FALSE")
    assert kg.certify_predictions(Y == 1, answers, rates=["recall"]).empirical_error == 0
    with pytest.raises(ValueError, match="The model answers 92, 100"):
        kg.certify_predictions(Y, (100 * NUMBERED.predict_proba(X)[:, 1]).round())


def covers(rows, seed):
    cover = np.random.default_rng(seed).choice(["None", "Basic", "Full", "Extra"], rows)
    return pd.DataFrame({"cover": cover, "age": np.arange(rows) % 7, "y": cover == "None"})


def test_a_word_that_pandas_lost_in_training_is_missing_in_a_file_and_in_the_export(tmp_path):
    covers(400, seed=0).to_csv(tmp_path / "old.csv", index=False)
    new = covers(100, seed=1)
    new.to_csv(tmp_path / "new.csv", index=False)
    read = pd.read_csv(tmp_path / "old.csv")
    cert = kg.train_compressed(read[["cover", "age"]], read["y"].astype(int), progress=False)
    cert.export(tmp_path / "served")
    cert.save(tmp_path / "cert")
    expected = cert.predict(pd.read_csv(tmp_path / "new.csv"))["probability_1"]
    cli("predict", tmp_path / "cert", tmp_path / "new.csv", "--out", tmp_path / "answers.csv")
    answers = pd.read_csv(tmp_path / "answers.csv")
    np.testing.assert_allclose(answers["probability_1"], expected, atol=1e-5)
    served = tf.saved_model.load(str(tmp_path / "served")).signatures["serving_default"](
        cover=tf.constant(list(new["cover"])), age=tf.constant(new["age"], tf.float32)
    )
    np.testing.assert_allclose(served["probabilities"][:, 1], expected, atol=1e-5)


def test_a_model_is_not_called_better_than_its_own_abstaining_self():
    x, y = blobs(2000, seed=2, classes=2, distance=1.2)
    model = LogisticRegression().fit(x[:200], y[:200])
    old = kg.certify_holdout(model, x[200:1200], y[200:1200], require={"answered_error": 0.1})
    text = " ".join(str(kg.certify_holdout(model, x[1200:], y[1200:], against=old)).split())
    assert "below the old model's, counting each abstention as an error" in text
    assert "The old model errs or abstains on" in text
    assert "is better" not in text


def test_an_old_model_may_not_err_less_in_the_new_models_order_of_classes():
    names = np.array(["approve", "review", "decline"])

    def rows(count, seed):
        generator = np.random.default_rng(seed)
        y = generator.choice(3, count, p=[0.975, 0.01, 0.015])
        return generator.normal(size=(count, 3)) + 5 * np.eye(3)[y], names[y]

    seen, labels = rows(3000, 0)
    new = LogisticRegression().fit(seen, labels)
    swapped = LogisticRegression().fit(seen, np.unique(labels, return_inverse=True)[1])
    with pytest.raises(ValueError, match="new model's own order"):
        kg.certify_holdout(new, *rows(400, 1), classes=names, against=swapped)
    as_listed = LogisticRegression().fit(seen, pd.Index(names).get_indexer(labels))
    assert kg.certify_holdout(new, *rows(400, 1), classes=names, against=as_listed).n == 400


def test_numbers_may_be_a_datasets_own_or_the_names_of_its_folders():
    numbers = np.random.default_rng(0).integers(12, size=600)
    rows = tf.data.Dataset.from_tensor_slices((np.c_[X, numbers], numbers)).batch(100)
    rows.class_names = sorted(map(str, range(12)))
    with pytest.raises(ValueError, match="those numbers or those names"):
        kg.certify_holdout(lambda x: x[:, -1].astype(int), rows)
    names = np.array(rows.class_names)
    assert kg.certify_holdout(lambda x: names[x[:, -1].astype(int)], rows).empirical_error == 0
