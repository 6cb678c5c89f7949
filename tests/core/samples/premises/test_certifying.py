"""The premises as a user meets them: the issuer refuses, and `verify` finds the same evidence."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, ensemble, linear_model

import keras_gibbs_core as core
from certifying import certify, churn, pets
from keras_gibbs_core.certificates import recorded
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.samples import files
from keras_gibbs_core.tables.options import Options

TABLE, Y = pets()
CUSTOMER = np.random.default_rng(0).permutation(np.repeat(np.arange(100), 50))


def model(x):
    return x[["a", "b", "c d"]].to_numpy()


def certify_file(folder, columns, kind, **options):
    pd.DataFrame(columns).to_csv(folder / "scored.csv", index=False)
    source = files.Source(Options(label="y"), "all", **{kind[:-1]: "p"})
    sample, _ = files.read_predictions(folder / "scored.csv", source, ())
    return recorded.certify_sample(sample, Request.checked(**options), kind=kind)


@pytest.mark.parametrize("kind", ["answers", "scores"])
@pytest.mark.parametrize("name", ["customer_id", "ref"])
def test_a_file_of_predictions_with_fifty_lines_a_customer_is_refused(name, kind, tmp_path):
    leaves, scores, _ = churn(100)
    p = scores if kind == "scores" else scores > 0.5
    columns = {name: CUSTOMER, "y": leaves[CUSTOMER], "p": p[CUSTOMER]}
    with pytest.raises(core.PremiseError, match="--group"):
        certify_file(tmp_path, columns, kind)


@pytest.mark.parametrize("order", [np.sort(CUSTOMER), CUSTOMER], ids=["consecutive", "shuffled"])
def test_recorded_scores_that_repeat_are_refused_until_they_are_grouped(order):
    leaves, scores, _ = churn(100)
    with pytest.raises(core.PremiseError, match="--group"):
        core.certify_predictions(leaves[order], scores[order])
    assert core.certify_predictions(leaves[order], scores[order], groups=order).n == 100


@pytest.mark.parametrize("kind", ["answers", "scores"])
def test_a_file_in_which_flagged_rows_got_more_labels_is_refused(kind, tmp_path):
    leaves, scores, _ = churn(20_000)
    is_flagged = scores > 0.99
    lots = np.random.default_rng(1).random(20_000)

    def columns(has_label):
        p = scores if kind == "scores" else is_flagged * 1
        return {"y": np.where(has_label, leaves.astype(int).astype(str), ""), "p": p}

    with pytest.raises(core.PremiseError, match="no random sample"):
        certify_file(tmp_path, columns(lots < np.where(is_flagged, 0.5, 0.015)), kind)
    assert certify_file(tmp_path, columns(lots < 0.03), kind).n == np.sum(lots < 0.03)


def test_an_oversampled_class_is_refused_and_an_overruled_premise_is_in_the_claim():
    rows = np.random.default_rng(0).permutation(
        np.r_[:600, np.tile(np.flatnonzero(Y == 2)[:20], 9)]
    )
    with pytest.raises(core.PremiseError, match="copies of another"):
        certify(model, TABLE.iloc[rows], Y[rows])
    cert = certify(model, TABLE.iloc[rows], Y[rows], assume=["independent"])
    assert "only if the rows are independent" in str(cert).splitlines()[0]


def test_verify_finds_an_id_that_the_issuer_left_out(tmp_path):
    certify(model, TABLE, Y).save(tmp_path)
    with pytest.raises(core.VerificationError, match="void.*'patient_id' repeats"):
        core.verify(tmp_path, TABLE.assign(patient_id=np.arange(600) // 3), Y, model=model)


@pytest.mark.parametrize("key", ["label", "score", "confidence", "error", "answer"])
def test_independent_predictions_may_be_sorted_in_any_usual_way(key):
    leaves, scores, _ = churn()
    says = scores > 0.5
    keys = {"label": leaves, "score": scores, "confidence": abs(scores - 0.5), "answer": says}
    order = np.argsort(keys.get(key, says != leaves), kind="stable")
    for predictions in (scores, scores.astype("float32"), says):
        assert core.certify_predictions(leaves[order], predictions[order]).n == 3000


@pytest.mark.parametrize("rows", [CUSTOMER, np.r_[:3000, :900]], ids=["50 each", "30% twice"])
def test_copies_of_recorded_scores_are_refused_although_the_model_never_errs(rows):
    scores = churn()[1][rows]
    with pytest.raises(core.PremiseError, match="copies of another"):
        core.certify_predictions(scores > 0.5, scores)


def test_the_few_scores_of_small_trees_are_no_copies_however_they_are_sorted():
    x, y = datasets.make_classification(6000, 8, n_informative=5, n_classes=5, random_state=0)
    forest = ensemble.RandomForestClassifier(3, max_depth=4, random_state=0).fit(x[::2], y[::2])
    p, y = forest.predict_proba(x[1::2]), y[1::2]
    for key in (np.arange(3000), p.argmax(axis=1), -p.max(axis=1), p[np.arange(3000), y]):
        order = np.argsort(key, kind="stable")
        assert core.certify_predictions(y[order], p[order]).n == 3000


def test_one_recorded_answer_for_each_of_many_classes_is_no_row_number():
    y = np.random.default_rng(0).permutation(300)
    assert core.certify_predictions(y, y).empirical_error == 0


@pytest.mark.parametrize("name", ["iris", "digits", "breast_cancer", "wine"])
def test_the_usual_data_sets_are_certified_in_the_order_of_their_files(name):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    fitted = linear_model.RidgeClassifier().fit(x[::2], y[::2])
    assert certify(fitted, x[1::2], y[1::2]).n == len(y) // 2
    assert core.certify_predictions(y[1::2], fitted.predict(x[1::2])).n == len(y) // 2


def test_a_file_of_predictions_may_be_sorted_by_a_feature_that_it_keeps(tmp_path):
    generator = np.random.default_rng(0)
    income = np.sort(generator.normal(size=3000))
    y = income + generator.normal(size=3000) > 0
    assert certify_file(tmp_path, {"income": income, "y": y, "p": income > 0}, "answers").n == 3000


MARKS = {
    "split": ("train", "test"),
    "origin": ("Training", "PublicTest"),
    "dataset": ("train_2019", "new"),
    "isTrain": (True, False),
    "is_test": (0, 1),
    "fold": (3, 0),
}


@pytest.mark.parametrize("name", MARKS)
def test_a_file_that_marks_training_rows_is_refused_until_they_are_left_out(name, tmp_path):
    leaves, scores, _ = churn(600)
    is_held_out = np.arange(600) >= 400
    table = pd.DataFrame({name: np.take(MARKS[name], is_held_out), "y": leaves, "p": scores})
    with pytest.raises(core.SeenDataError, match=f"'{name}'.*held out.*--assume unseen"):
        certify_file(tmp_path, table, "scores")
    assert certify_file(tmp_path, table[is_held_out], "scores").n == 200
    assert certify_file(tmp_path, table, "scores", assume=["unseen"]).n == 600


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("transport", ["train", "bus"]),
        ("mode", ["train"]),
        ("department", ["Training", "Testing", "Sales"]),
        ("split", ["val", "test"]),
        ("test", [0, 1]),
        ("is_test", [False]),
        ("fold_change", [1, 2]),
    ],
)
def test_a_column_that_only_sounds_like_a_split_marks_nothing(name, values, tmp_path):
    leaves, scores, _ = churn(600)
    columns = {name: np.resize(values, 600), "y": leaves, "p": scores}
    assert certify_file(tmp_path, columns, "scores").n == 600


def test_training_rows_may_be_marked_in_a_frame_or_in_the_subgroups():
    split = np.resize(["train", "train", "test"], 600)
    with pytest.raises(core.SeenDataError, match="'split' marks rows as 'train'"):
        certify(model, TABLE.assign(split=split), Y)
    with pytest.raises(core.SeenDataError, match="marks rows as 'train'"):
        core.certify_predictions(Y, Y, by=split)


def test_an_id_that_is_passed_only_as_subgroups_is_refused_and_other_subgroups_are_not():
    leaves, scores, _ = churn(5000)
    with pytest.raises(core.PremiseError, match="'patient_id' repeats"):
        core.certify_predictions(leaves, scores, by={"patient_id": CUSTOMER})
    assert core.certify_predictions(leaves, scores, by={"store_id": CUSTOMER}).n == 5000
    regions = {"region_id": 2 * leaves + CUSTOMER % 2}
    assert core.certify_predictions(leaves, scores, by=regions).n == 5000


@pytest.mark.parametrize("distinct", [100, 150_000])
def test_copies_of_scores_are_found_among_more_rows_than_the_checks_read(distinct):
    generator = np.random.default_rng(0)
    scores = generator.permutation(np.resize(generator.random(distinct), 200_000))
    with pytest.raises(core.PremiseError, match="copies of another"):
        core.certify_predictions(scores > 0.5, scores)
