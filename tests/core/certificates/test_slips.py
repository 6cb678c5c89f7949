"""Slips in a call that would make a model look better than it is."""

import collections

import keras
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import BaggingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import keras_gibbs as kg
from helpers import cli

GENERATOR = np.random.default_rng(0)
X = pd.DataFrame(GENERATOR.normal(size=(800, 3)), columns=["a", "b", "c"])
Y = pd.Series(X["a"] + GENERATOR.normal(size=800) > 0, name="churn")
ANSWERS = (X["a"] > 0).to_numpy()


@pytest.mark.parametrize("copy", [Y, Y.map({True: "left", False: "stayed"}), 3 - Y.astype(int)])
def test_a_feature_that_is_the_label_is_refused(copy):
    with pytest.raises(kg.SeenDataError, match="'outcome' is the label"):
        kg.certify_holdout(lambda x: x["outcome"] == copy[Y].iloc[0], X.assign(outcome=copy), Y)


def test_a_feature_that_nearly_always_agrees_with_the_label_is_a_feature():
    x = X.assign(flag=Y ^ (np.arange(800) == 799))
    assert kg.certify_holdout(lambda x: x["flag"], x, Y).n == 800


@pytest.mark.parametrize("mark", [-100, -1])
def test_a_placeholder_in_both_labels_and_answers_is_no_right_answer(mark):
    is_masked = GENERATOR.random(800) < 0.5
    with pytest.raises(ValueError, match="just the same rows"):
        kg.certify_predictions(np.where(is_masked, mark, Y), np.where(is_masked, mark, ANSWERS))


def test_minus_one_is_a_class_where_the_model_may_miss_it():
    labels, answers = (np.digitize(X["a"] + noise, [-1, 1]) - 1 for noise in (0, X["b"]))
    assert kg.certify_predictions(labels, answers).n == 800


def test_frames_of_one_column_are_not_swapped():
    table = pd.DataFrame({"y_true": Y, "y_pred": ANSWERS})
    with pytest.raises(ValueError, match="Swap them"):
        kg.certify_predictions(table[["y_pred"]], table[["y_true"]])


def test_the_labels_are_not_their_own_predictions():
    with pytest.raises(ValueError, match="as the predictions too"):
        kg.certify_predictions(Y, Y.copy())


def test_a_confidence_is_no_delta():
    with pytest.raises(ValueError, match=r"For 95% confidence, pass 0\.05"):
        kg.certify_predictions(Y, ANSWERS, delta=0.95)


def test_the_largest_loss_that_was_seen_is_no_maximum():
    delay = np.exp(X["b"])
    with pytest.raises(ValueError, match="just that of its largest value"):
        kg.certify_predictions(Y, ANSWERS, rates=[kg.Loss("delay", delay, maximum=delay.max())])
    capped = kg.Loss("delay", delay.clip(upper=2.345), maximum=2.345)
    assert kg.certify_predictions(Y, ANSWERS, rates=[capped]).bound("delay") < 2


@pytest.mark.parametrize(
    "stored",
    [
        lambda x: {name: column.to_numpy() for name, column in x.items()},
        lambda x: x.to_dict("records"),
        lambda x: x.to_records(index=False),
    ],
    ids=["dict", "records", "structured"],
)
def test_new_rows_get_the_certified_order_of_fields(stored):
    cert = kg.certify_holdout(lambda x: pd.DataFrame(x).to_numpy()[:, 0] > 0, stored(X), Y)
    assert cert.predict(stored(X[["c", "b", "a"]]))["answer"].tolist() == ANSWERS.tolist()


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(),
        make_pipeline(StandardScaler(), SVC()),
        GridSearchCV(make_pipeline(StandardScaler(), KNeighborsClassifier()), {}, cv=2),
        OneVsRestClassifier(SVC()),
        make_pipeline(StandardScaler(), CalibratedClassifierCV(SVC(), cv=2)),
        BaggingClassifier(KNeighborsClassifier(), max_features=2, bootstrap=False),
    ],
    ids=["neighbours", "pipeline", "search", "one against the rest", "calibrated", "bagged"],
)
def test_an_estimator_that_keeps_its_training_rows_is_held_to_them(model):
    model.fit(X[:400], Y[:400])
    with pytest.raises(kg.SeenDataError, match="fitted on these rows"):
        kg.certify_holdout(model, X[300:], Y[300:])
    with pytest.raises(kg.SeenDataError, match="fitted on these rows"):
        kg.certify_holdout(lambda x: model.predict(-x), -X[300:], Y[300:])
    assert kg.certify_holdout(model, X[400:], Y[400:]).n == 400


def test_a_claim_about_groups_needs_the_whole_groups_to_be_new():
    cert = kg.certify_predictions(Y, ANSWERS, groups=np.arange(800) // 2)
    assert "on the counted rows, nor on any other row of their groups" in str(cert).replace(
        "\n", " "
    )


def test_an_id_inside_a_file_name_ties_its_rows():
    subject = GENERATOR.permutation(800) // 8
    x = X.iloc[subject].reset_index(drop=True) + GENERATOR.normal(0, 0.3, (800, 3))
    x.index = [f"take{row}_S{each:03}.wav" for row, each in enumerate(subject)]
    with pytest.raises(kg.PremiseError, match=r"share one piece of .* such as 'S0"):
        kg.certify_holdout(lambda x: x["a"] > 0, x, Y.to_numpy()[subject])
    assert kg.certify_holdout(lambda x: x["a"] > 0, X.set_axis(x.index), Y.to_numpy()).n == 800


def test_the_answers_of_two_versions_are_not_one_models():
    version = pd.Index(GENERATOR.choice(["v1", "v2"], 800), name="model_version")
    answers = pd.Series(np.where(version == "v1", ANSWERS, Y), version)
    with pytest.raises(kg.PremiseError, match="several models"):
        kg.certify_predictions(Y.to_numpy(), answers)


def test_an_unnamed_id_that_settles_the_errors_ties_its_rows():
    writer = GENERATOR.permutation(800) // 8
    slant, is_misread = GENERATOR.normal(0, 2, 100), GENERATOR.random(100) < 0.2
    x = X[["a"]].assign(writer=[f"k{each}" for each in writer], slant=X["b"] + slant[writer])
    with pytest.raises(kg.PremiseError, match="share a value of 'writer'"):
        kg.certify_holdout(lambda x: x["a"] > 0, x, ANSWERS ^ is_misread[writer])


@pytest.mark.parametrize("form", ["%d %b %Y", "%b %d, %Y", "%d/%b/%Y:%H:%M:%S +0000"])
def test_a_series_is_known_by_its_dates_though_the_first_are_in_may(form):
    days = np.r_[0:3, 3 + GENERATOR.permutation(797)]
    dates = pd.date_range("2021-05-13", periods=800)[days].strftime(form)
    is_bad_spell = np.repeat(GENERATOR.random(40) < 0.3, 20)[days]
    with pytest.raises(kg.PremiseError, match="order of 'date'"):
        kg.certify_holdout(lambda x: x["a"] > 0, X.assign(date=dates), ANSWERS ^ is_bad_spell)


def test_named_tuples_frames_in_batches_and_series_keep_their_names():
    import tensorflow as tf

    class Frames(keras.utils.PyDataset):
        num_batches = 2

        def __getitem__(self, at):
            return x[400 * at :][:400], ANSWERS[400 * at :][:400]

    x = X[["a"]].assign(patient_id=GENERATOR.permutation(800) // 8)
    named = collections.namedtuple("Row", x.columns)(*(each.to_numpy() for _, each in x.items()))
    for model, *rows in [
        (lambda x: x.a > 0, tf.data.Dataset.from_tensor_slices((named, ANSWERS)).batch(400)),
        (lambda x: x[:, 0] > 0, Frames()),
        (lambda x: [row["a"] > 0 for row in x], [row for _, row in x.iterrows()], ANSWERS),
    ]:
        with pytest.raises(kg.PremiseError, match="'patient_id' repeats"):
            kg.certify_holdout(model, *rows)


def test_labels_that_are_named_like_predictions_are_refused():
    with pytest.raises(ValueError, match="named like predictions"):
        kg.certify_holdout(lambda x: x["a"] > 0, X, pd.Series(ANSWERS, name="y_pred"))


@pytest.mark.parametrize(("name", "marks"), [("reviewed", (1, 0)), ("source", ("human", "model"))])
def test_labels_that_were_copied_from_the_answers_are_refused(name, marks):
    reviewed = GENERATOR.random(800) < 0.4
    y = pd.Series(np.where(reviewed, Y, ANSWERS), pd.Index(np.where(reviewed, *marks), name=name))
    with pytest.raises(kg.PremiseError, match="the model's answer as their label"):
        kg.certify_predictions(y, ANSWERS)


def test_spellings_are_one_subgroup_only_if_their_rows_are_alike():
    assert kg.certify_predictions(Y, ANSWERS, by=np.where(X["b"] > 0, "Male", "male")).n == 800
    with pytest.raises(kg.PremiseError, match="would be one subgroup"):
        kg.certify_predictions(Y, ANSWERS, by=np.where(X["a"].abs() < 0.5, "AA", "aa"))


@pytest.mark.parametrize("stored", [dict, lambda x: x.to_dict("records")], ids=["dict", "records"])
def test_a_field_may_not_change_from_text_to_number(stored):
    x = X.assign(plan=np.where(ANSWERS, "3", "4"))
    cert = kg.certify_holdout(lambda x: pd.DataFrame(x)["plan"] == "3", stored(x), Y)
    assert cert.predict(stored(x))["answer"].tolist() == ANSWERS.tolist()
    with pytest.raises(ValueError, match="same type in each column"):
        cert.predict(stored(x.astype({"plan": int})))


def test_none_is_not_taken_for_nan_where_the_model_tells_them_apart():
    x = X.assign(job=pd.Series(np.where(ANSWERS, None, "clerk"), dtype="str"))
    request = pd.DataFrame([{"a": 1.0, "b": 0.0, "c": 0.0, "job": None}])
    strict = kg.certify_holdout(lambda x: [isinstance(each, float) for each in x["job"]], x, Y)
    with pytest.raises(ValueError, match="same type in each column"):
        strict.predict(request)
    assert kg.certify_holdout(lambda x: x["job"].isna(), x, Y).predict(request)["answer"].item()


def test_the_other_columns_of_a_file_of_labels_are_read(tmp_path):
    ids = GENERATOR.permutation(800)
    pd.DataFrame({"id": ids, "answer": ANSWERS}).to_csv(tmp_path / "scored.csv", index=False)
    labels = pd.DataFrame({"id": ids, "label": Y, "split": np.where(X["b"] > 0, "train", "test")})
    labels.to_csv(tmp_path / "labels.csv", index=False)
    result = cli(
        *("certify-predictions", tmp_path / "scored.csv", "--labels", tmp_path / "labels.csv"),
        *("--id", "id", "--label", "label", "--answer", "answer", "--out", tmp_path / "out"),
        status=2,
    )
    assert "'split' marks rows as 'train'" in result.output


def test_a_frozen_estimator_is_held_to_its_rows():
    frozen = FrozenEstimator(KNeighborsClassifier().fit(X[:400], Y[:400]))
    with pytest.raises(kg.SeenDataError, match="fitted on these rows"):
        kg.certify_holdout(CalibratedClassifierCV(frozen).fit(X[400:], Y[400:]), X[:400], Y[:400])


@pytest.mark.parametrize("joined", [lambda *parts: dict(enumerate(parts)), lambda *parts: [*parts]])
def test_frames_among_several_inputs_keep_their_order_and_types(joined):
    codes = pd.DataFrame({"plan": np.where(X["b"] > 0, "3", "4")})

    def model(x):
        return (x[0].to_numpy()[:, 0] > 0) & (x[1]["plan"] == "3")

    cert = kg.certify_holdout(model, joined(X, codes), Y)
    answers = cert.predict(joined(X[["c", "b", "a"]], codes))["answer"]
    assert answers.tolist() == model([X, codes]).tolist()
    with pytest.raises(ValueError, match="same type in each column"):
        cert.predict(joined(X, codes.astype(int)))


def test_a_certificate_keeps_its_columns_when_it_is_renewed_on_an_array():
    first = kg.certify_holdout(lambda x: np.asarray(x)[:, 0] > 0, X[:400], Y[:400])
    renewed = kg.certify_holdout(first, X[400:].to_numpy(), Y[400:])
    assert renewed.predict(X[["c", "b", "a"]])["answer"].tolist() == ANSWERS.tolist()


def test_ordered_categories_may_not_be_listed_anew():
    def graded(x):
        return x.assign(grade=pd.Categorical(np.where(x["a"] > 0, "top", "low"), ordered=True))

    cert = kg.certify_holdout(lambda x: x["grade"].cat.codes, graded(X), Y.astype(int))
    assert cert.predict(graded(X[:50]))["answer"].tolist() == ANSWERS[:50].tolist()
    with pytest.raises(ValueError, match="same type in each column"):
        cert.predict(graded(X[ANSWERS]))


def test_a_narrower_type_and_stored_zeros_are_tried():
    counts = np.round(X.abs() * 200).astype(int).to_numpy() * (X > -0.5).to_numpy()
    cert = kg.certify_holdout(lambda x: x[:, 0] * x[:, 1] > 30_000, counts, Y)
    assert len(cert.predict(counts.astype(np.int32))) == 800
    with pytest.raises(ValueError, match="same type in each column"):
        cert.predict(counts.astype(np.int16))
    plain, full = sparse.csr_matrix(counts), sparse.csr_matrix(counts + 1)
    full.data -= 1
    for certified, new in ((plain, full), (full, plain)):
        with pytest.raises(ValueError, match="as it was certified"):
            kg.certify_holdout(lambda x: x.getnnz(axis=1) > 2, certified, Y).predict(new)


def test_flags_that_were_read_as_text_are_the_same_flags():
    x = X.assign(flag=np.where(ANSWERS, "True", "False"))
    cert = kg.certify_holdout(lambda x: x["flag"].astype(str) == "True", x, Y)
    assert cert.predict(X.assign(flag=ANSWERS))["answer"].tolist() == ANSWERS.tolist()


def test_codes_that_differ_in_a_last_zero_can_be_kept_apart(tmp_path):
    codes = ["250.0", "250.00", "V58.1"]
    table = pd.DataFrame({name: GENERATOR.choice(codes, 900) for name in ("label", "answer")})
    table.to_csv(tmp_path / "p.csv", index=False)
    command = ("certify-predictions", tmp_path / "p.csv", "--label", "label", "--answer", "answer")
    cli(*command, "--out", tmp_path / "merged")
    assert "one class the labels '250.0' and '250.00'" in " ".join(
        str(kg.load_certificate(tmp_path / "merged")).split()
    )
    cli(*command, *(f"--class={each}" for each in codes), "--out", tmp_path / "apart")
    error = kg.load_certificate(tmp_path / "apart").empirical_error
    assert error == np.mean(table["label"] != table["answer"])


def test_a_series_that_groupby_has_sorted_is_not_paired_by_position():
    old = X.groupby(X["b"] > 0).apply(lambda rows: rows["a"] > 0)
    with pytest.raises(kg.PremiseError, match="different orders"):
        kg.certify_predictions(Y, ANSWERS, against=old)


def test_a_kernel_step_is_held_to_the_rows_that_it_keeps():
    model = make_pipeline(StandardScaler(), KernelPCA(5), RidgeClassifier()).fit(X[:400], Y[:400])
    with pytest.raises(kg.SeenDataError, match="fitted on these rows"):
        kg.certify_holdout(model, X[:400], Y[:400])
    assert kg.certify_holdout(model, X[400:], Y[400:]).n == 400


def test_a_matrix_may_not_move_its_named_columns():
    booster = xgboost.train({}, xgboost.DMatrix(X.to_numpy(), Y), 2)
    cert = kg.certify_holdout(lambda x: booster.predict(x) > 0.5, xgboost.DMatrix(X), Y)
    with pytest.raises(ValueError, match="Put `x` in that order"):
        cert.predict(xgboost.DMatrix(X[["c", "b", "a"]]))


def test_an_export_keeps_the_mask_of_the_last_softmax(tmp_path):
    import tensorflow as tf

    inputs = keras.Input((3,))
    model = keras.Model(
        inputs, keras.layers.Softmax()(inputs, mask=np.array([[True, False, True]]))
    )
    x = X.to_numpy(np.float32)
    answers = model.predict(x, verbose=0).argmax(axis=1)
    kg.certify_holdout(model, x, answers, from_logits=False).save(tmp_path / "cert")
    kg.load_certificate(tmp_path / "cert").export(tmp_path / "export")
    served = tf.saved_model.load(tmp_path / "export").signatures["serving_default"](x=x)
    assert served["class_id"].numpy().tolist() == answers.tolist()


def test_an_oversampled_class_shows_among_coarse_columns_that_repeat_by_chance():
    generator = np.random.default_rng(0)
    x = generator.geometric(0.55, (8000, 12))
    y = (x[:, 0] + generator.normal(size=8000) > 3).astype(int)
    assert kg.certify_holdout(lambda x: x[:, 0] > 2, x, y).n == 8000
    again = generator.choice(np.flatnonzero(y), 3000)
    rows = generator.permutation(np.r_[np.flatnonzero(y == 0)[:3000], again])
    with pytest.raises(kg.PremiseError, match="are copies"):
        kg.certify_holdout(lambda x: x[:, 0] > 2, x[rows], y[rows])
