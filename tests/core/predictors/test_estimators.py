"""Models of scikit-learn and the boosting libraries are counted by their own `predict`."""

import functools

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from scipy import sparse
from sklearn import linear_model, pipeline, preprocessing, svm, tree
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import FixedThresholdClassifier

from certifying import PETS, certify, pets, recounts
from keras_gibbs_core import Monitor, PremiseError, VerificationError

TRAIN, TRAIN_Y = pets(seed=1)
X, Y = pets()
TURNED = X[["c d", "a", "b"]]
MODELS = {
    "logistic": linear_model.LogisticRegression,
    "tree": lambda: tree.DecisionTreeClassifier(max_depth=4, random_state=0),
    "svm": svm.LinearSVC,
    "lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=5, n_jobs=1),
    "catboost": lambda: catboost.CatBoostClassifier(
        iterations=5, verbose=0, thread_count=1, allow_writing_files=False
    ),
}


def error_of(model, x, y):
    return pytest.approx(np.mean(np.ravel(model.predict(x)) != y))


@pytest.mark.parametrize("name", MODELS)
def test_columns_and_classes_are_matched_by_name(name, tmp_path):
    classes = np.arange(3) if name == "xgboost" else PETS[[2, 0, 1]]
    model = MODELS[name]().fit(TRAIN, classes[TRAIN_Y])
    given = X if name == "lightgbm" else TURNED  # its own call goes by position
    cert = certify(model, given.assign(unused=1), classes[Y])
    assert cert.empirical_error == error_of(model, X, classes[Y])
    assert cert.predict(TURNED)["answer"].tolist() == np.ravel(model.predict(X)).tolist()
    assert recounts(cert, tmp_path, X, classes[Y])
    with pytest.raises(ValueError, match="one column named 'b'"):
        certify(model, X.drop(columns="b"), classes[Y])


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("name", MODELS)
def test_a_model_that_was_fitted_on_an_array_takes_an_array_or_a_frame(name):
    model = MODELS[name]().fit(TRAIN.to_numpy(), TRAIN_Y == 0)
    expected = error_of(model, X.to_numpy(), Y == 0)
    assert certify(model, X.to_numpy(), Y == 0).empirical_error == expected
    assert certify(model, X, Y == 0).empirical_error == expected


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_frames_of_other_libraries_are_matched_by_name_too(convert, tmp_path):
    model = MODELS["logistic"]().fit(TRAIN, PETS[TRAIN_Y])
    cert = certify(model, convert(TURNED), pl.Series(PETS[Y]))
    assert cert.empirical_error == error_of(model, X, PETS[Y])
    assert recounts(cert, tmp_path, X, PETS[Y])


def test_an_old_model_gets_its_columns_by_name():
    old = MODELS["lightgbm"]().fit(TRAIN, TRAIN_Y)
    new = MODELS["tree"]().fit(TRAIN[TURNED.columns], TRAIN_Y)
    observed = certify(new, TURNED, Y, against=old).statement("error_difference").observed
    expected = np.mean(new.predict(TURNED) != Y) - np.mean(old.predict(X) != Y)
    assert observed == pytest.approx(expected)
    with pytest.raises(ValueError, match="Pass `x` as a DataFrame"):
        certify(new, TURNED.to_numpy(), Y, against=old)


def test_a_catboost_pool_holds_the_rows(tmp_path):
    train, x = (each.assign(shop=np.where(each.a > 0, "u", "v")) for each in (TRAIN, X))
    model = MODELS["catboost"]().fit(train, PETS[TRAIN_Y], cat_features=["shop"])
    with pytest.raises(ValueError, match="Pass the frame or array that it was made from"):
        certify(model, catboost.Pool(x, cat_features=["shop"]), PETS[Y])
    assert certify(model, x, PETS[Y]).empirical_error == error_of(model, x, PETS[Y])
    plain = MODELS["catboost"]().fit(TRAIN, TRAIN_Y)
    cert = certify(plain, catboost.Pool(X), Y)
    assert cert.empirical_error == error_of(plain, X, Y)
    assert recounts(cert, tmp_path, catboost.Pool(X), Y)


def test_an_xgboost_booster_takes_its_own_matrix(tmp_path):
    options = {"objective": "binary:logistic", "nthread": 1}
    booster = xgboost.train(options, xgboost.DMatrix(TRAIN, TRAIN_Y == 0), 5)
    matrix = xgboost.DMatrix(X)
    cert = certify(booster, matrix, Y == 0)
    assert cert.empirical_error == np.mean((booster.predict(matrix) > 0.5) != (Y == 0))
    assert recounts(cert, tmp_path, matrix, Y == 0)


@pytest.mark.parametrize("matrix", [xgboost.DMatrix, catboost.Pool])
def test_the_premises_read_the_columns_of_a_boosting_librarys_matrix(matrix):
    patients = np.random.default_rng(0).permutation(len(X)) // 10
    x = X.assign(patient_id=patients, gaps=X.a.where(X.b > 0))
    with pytest.raises(PremiseError, match="'patient_id' repeats"):
        certify(lambda rows: np.zeros(rows.num_row(), int), matrix(x), Y)


def test_an_id_is_read_from_a_matrix_that_is_mostly_empty():
    patients = 1 + np.random.default_rng(0).permutation(len(X)) // 10
    cells = sparse.hstack([X.to_numpy(), sparse.csr_matrix((len(X), 99)), patients[:, None]], "csr")
    names = [f"word{at}" for at in range(cells.shape[1] - 1)]

    def certified(name):
        matrix = xgboost.DMatrix(cells, feature_names=[*names, name])
        return certify(lambda rows: rows.get_data()[:, :3].toarray(), matrix, Y)

    assert certified("height").n == len(X)
    with pytest.raises(PremiseError, match="'patient_id' repeats"):
        certified("patient_id")


def test_an_id_without_a_name_is_found_in_a_sparse_matrix():
    patients = np.random.default_rng(0).permutation(len(X)) // 10
    visits = X.to_numpy()[patients] + 0.05 * TRAIN.to_numpy()
    x = sparse.csr_matrix(np.c_[visits, patients])
    with pytest.raises(PremiseError, match=r"share a value of 'x\[:, 3\]'"):
        certify(lambda rows: rows[:, :3].toarray(), x, Y[patients])


def test_coarse_rows_that_repeat_by_chance_are_no_copies_in_a_sparse_matrix():
    codes = np.random.default_rng(0).geometric(0.5, size=(len(Y), 5))
    x = preprocessing.OneHotEncoder().fit_transform(codes)
    assert certify(lambda rows: rows[:, :3].toarray(), x, Y).n == len(Y)


def test_a_matrix_that_cannot_be_sliced_is_refused_with_a_way_on():
    groups = np.arange(len(X)) // 10
    for x in (xgboost.QuantileDMatrix(X), catboost.Pool(X, Y, group_id=groups)):
        with pytest.raises(ValueError, match="Make a plain DMatrix or Pool"):
            certify(lambda rows: np.zeros(rows.num_row(), int), x, Y)


def test_a_lightgbm_booster_gets_its_columns_by_name():
    options = {"objective": "multiclass", "num_class": 3, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(options, lightgbm.Dataset(TRAIN, TRAIN_Y), 5)
    expected = np.mean(booster.predict(X).argmax(axis=1) != Y)
    for model in (booster, functools.partial(booster.predict, num_iteration=5)):
        certificate = certify(model, X, Y)
        assert certificate.empirical_error == expected
        assert certificate.predict(TURNED)["answer"].equals(certificate.predict(X)["answer"])
        with pytest.raises(ValueError, match="in another order"):
            certify(model, TURNED, Y)


@pytest.mark.filterwarnings("ignore:Cannot compute class probabilities")
def test_raw_scores_of_a_loss_of_ones_own_are_read_as_logits():
    def logistic(y, raw):
        p = 1 / (1 + np.exp(-raw))
        return p - y, p * (1 - p)

    model = MODELS["lightgbm"]().set_params(objective=logistic).fit(TRAIN, TRAIN_Y == 0)
    expected = np.mean((model.predict(X, raw_score=True) > 0) != (Y == 0))
    assert certify(model, X, Y == 0, from_logits=True).empirical_error == expected


def test_logits_do_not_replace_an_estimators_own_answers(tmp_path):
    model = MODELS["xgboost"]().set_params(objective="binary:logitraw").fit(TRAIN, TRAIN_Y == 0)
    assert (model.predict(X) != (model.predict(X, output_margin=True) > 0)).any()
    cert = certify(model, X, Y == 0, from_logits=True, positive=True, rates=["auc"])
    assert cert.predict(X)["answer"].tolist() == model.predict(X).tolist()
    assert cert.empirical_error == error_of(model, X, Y == 0)
    assert recounts(cert, tmp_path, X, Y == 0)


def test_answers_are_never_read_as_logits():
    model = svm.LinearSVC().fit(TRAIN, 1 + (TRAIN_Y == 0))
    with pytest.raises(ValueError, match="no `predict_proba`"):
        certify(model, X, 1 + (Y == 0), from_logits=True)


def test_sparse_rows_and_texts():
    model = MODELS["logistic"]().fit(TRAIN.to_numpy(), TRAIN_Y)
    expected = error_of(model, X.to_numpy(), Y)
    assert certify(model, sparse.coo_matrix(X), Y).empirical_error == expected
    texts = [f"note {row} on a {pet}" for row, pet in enumerate(PETS[X.to_numpy().argmax(axis=1)])]
    reader = pipeline.make_pipeline(CountVectorizer(vocabulary=PETS), MODELS["logistic"]())
    reader.fit(PETS, PETS)
    for x in (texts, pd.array(texts, "string"), pd.Index(texts), pd.Categorical(texts)):
        assert certify(reader, x, PETS[Y]).empirical_error == error_of(reader, texts, PETS[Y])


def test_the_estimators_own_threshold_is_counted_and_not_its_highest_probability():
    model = FixedThresholdClassifier(MODELS["logistic"](), threshold=0.95).fit(TRAIN, TRAIN_Y == 0)
    assert certify(model, X, Y == 0).empirical_error == error_of(model, X, Y == 0)


@pytest.mark.parametrize("columns", [slice(None), 1], ids=["two scores", "one score"])
def test_asking_for_scores_does_not_replace_the_answers_of_a_model_without_classes(
    columns, tmp_path
):
    inner = MODELS["logistic"]().fit(TRAIN, TRAIN_Y == 0)

    class Cautious:
        def predict_proba(self, x):
            return inner.predict_proba(x)[:, columns]

        def predict(self, x):
            return inner.predict_proba(x)[:, 1] > 0.95

    model = Cautious()
    cert = certify(model, X, Y == 0, positive=True, rates=["recall", "auc"])
    assert cert.statement("recall").observed == pytest.approx(model.predict(X)[Y == 0].mean())
    assert cert.predict(X)["answer"].tolist() == model.predict(X).tolist()
    assert recounts(cert, tmp_path, X, Y == 0)
    cut = certify(model, X, Y == 0, positive=True, threshold=0.5)
    assert cut.empirical_error == error_of(inner, X, Y == 0)


def test_a_method_has_the_classes_and_columns_of_its_estimator():
    model = MODELS["logistic"]().fit(TRAIN, PETS[TRAIN_Y])
    for method in (model.predict, model.predict_proba, model.decision_function):
        assert certify(method, TURNED, PETS[Y]).empirical_error == error_of(model, X, PETS[Y])


def test_a_step_that_works_in_place_changes_neither_the_rows_nor_the_count():
    scaler = preprocessing.StandardScaler(copy=False)
    model = pipeline.make_pipeline(scaler, MODELS["logistic"]())
    model.fit(TRAIN.to_numpy() * 5 + 3, TRAIN_Y == 0)
    x = X.to_numpy() * 5 + 3
    before = x.copy()
    by_answers = certify(model, x, Y == 0)
    by_scores = certify(model, x, Y == 0, threshold=0.5)
    by_answers.predict(x)
    np.testing.assert_array_equal(x, before)
    assert by_answers.empirical_error == by_scores.empirical_error == error_of(model, x, Y == 0)


@pytest.mark.parametrize("name", ["logistic", "svm"])
def test_a_model_that_is_fitted_again_no_longer_answers_under_its_certificate(name, tmp_path):
    model = MODELS[name]().fit(TRAIN, TRAIN_Y)
    cert = certify(model, X, Y)
    model.fit(TRAIN[:30], TRAIN_Y[:30])
    for use in (lambda: cert.predict(X), lambda: cert.save(tmp_path / "cert")):
        with pytest.raises(VerificationError, match="changed since it was certified"):
            use()


def test_labels_in_other_terms_than_the_models_are_refused_until_the_classes_are_listed():
    model = MODELS["logistic"]().fit(TRAIN, TRAIN_Y)
    with pytest.raises(ValueError, match="`classes=`"):
        certify(model, X, PETS[Y])
    cert = certify(model, X, PETS[Y], classes=PETS)
    assert cert.empirical_error == error_of(model, X, Y)
    assert cert.predict(X)["answer"].tolist() == PETS[model.predict(X)].tolist()


def test_a_monitor_does_not_place_one_hot_labels_in_the_order_that_an_estimator_sorted():
    names = PETS[[2, 0, 1]]
    monitor = Monitor(certify(MODELS["logistic"]().fit(TRAIN, names[TRAIN_Y]), X, names[Y]))
    x, y = pets(seed=2)
    with pytest.raises(ValueError, match="which class a position stands for"):
        monitor.update(x, np.eye(3)[y])
    assert monitor.update(x, pd.DataFrame(np.eye(3)[y], columns=names)) == "no sign"


def test_a_booster_that_reads_the_codes_in_a_dmatrix_is_refused():
    import xgboost

    generator = np.random.default_rng(0)
    kinds = generator.integers(8, size=1200)
    labels = (kinds % 2 + generator.normal(0, 0.4, 1200) > 0.5).astype(int)
    frame = pd.DataFrame({"kind": pd.Categorical(kinds), "size": generator.normal(size=1200)})
    seen, held = (
        xgboost.DMatrix(frame[part], labels[part], enable_categorical=True)
        for part in (slice(600), slice(600, None))
    )
    booster = xgboost.train({"objective": "binary:logistic", "max_depth": 2, "nthread": 1}, seen, 6)
    assert certify(booster, held, labels[600:]).empirical_error < 0.2
    # One that was trained on the codes does not know the categories' names.
    codes = frame.assign(kind=kinds)[:600].to_numpy()
    options = {"feature_names": list(frame), "feature_types": ["c", "float"]}
    by_code = xgboost.DMatrix(codes, labels[:600], enable_categorical=True, **options)
    booster = xgboost.train({"objective": "binary:logistic", "max_depth": 2, "nthread": 1}, by_code)
    with pytest.raises(ValueError, match="alone than in a batch"):
        certify(booster, held, labels[600:])


def test_moved_columns_show_in_the_scores_and_beside_other_columns():
    rare = lightgbm.LGBMClassifier(n_estimators=1, verbose=-1, n_jobs=1).fit(TRAIN, TRAIN_Y == 0)
    assert not rare.predict(TURNED).any()
    for x in (TURNED, TURNED.assign(other=1.0)):
        with pytest.raises(ValueError, match="in another order"):
            certify(rare, x, Y == 0, rates=["auc"], positive=True)
    assert certify(rare, X.assign(other=1.0), Y == 0, rates=["auc"], positive=True).n == len(X)
