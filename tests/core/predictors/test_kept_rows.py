"""An estimator that keeps its training rows, or a trace of them, is not certified on them."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import keras_gibbs as kg
from churn import X, Y


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(),
        make_pipeline(StandardScaler(), SVC()),
        GridSearchCV(make_pipeline(StandardScaler(), KNeighborsClassifier()), {}, cv=2),
        OneVsRestClassifier(SVC()),
        make_pipeline(StandardScaler(), CalibratedClassifierCV(SVC(), cv=2)),
        BaggingClassifier(KNeighborsClassifier(), max_features=2, bootstrap=False, n_jobs=2),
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


def test_a_frozen_estimator_is_held_to_its_rows():
    frozen = FrozenEstimator(KNeighborsClassifier().fit(X[:400], Y[:400]))
    with pytest.raises(kg.SeenDataError, match="fitted on these rows"):
        kg.certify_holdout(CalibratedClassifierCV(frozen).fit(X[400:], Y[400:]), X[:400], Y[:400])


def test_a_kernel_step_is_held_to_the_rows_that_it_keeps():
    model = make_pipeline(StandardScaler(), KernelPCA(5), RidgeClassifier()).fit(X[:400], Y[:400])
    with pytest.raises(kg.SeenDataError, match="fitted on these rows"):
        kg.certify_holdout(model, X[:400], Y[:400])
    assert kg.certify_holdout(model, X[400:], Y[400:]).n == 400


TREES = {
    "tree": DecisionTreeClassifier(random_state=0),
    "forest": make_pipeline(StandardScaler(), RandomForestClassifier(5, random_state=0)),
    "boosting": GradientBoostingClassifier(n_estimators=3, max_depth=4),
    "histograms": HistGradientBoostingClassifier(max_iter=3),
    "weighted": xgboost.XGBClassifier(n_estimators=3, n_jobs=1, scale_pos_weight=3),
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1),
    "xgboost": xgboost.XGBClassifier(n_estimators=3, n_jobs=1),
    "catboost": catboost.CatBoostClassifier(3, verbose=0, allow_writing_files=False),
}


@pytest.mark.parametrize("name", TREES)
def test_trees_know_their_training_rows_by_the_sizes_of_their_leaves(name):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(4000, 4))
    y = (x[:, 0] + generator.normal(size=4000) > 0).astype(int)
    model = TREES[name].fit(x[:3000], y[:3000])
    for asked in (model, model.predict, lambda rows: model.predict(rows)):
        with pytest.raises(kg.SeenDataError, match="fitted on these rows"):
            kg.certify_holdout(asked, x[2999::-1], y[2999::-1])
    assert kg.certify_holdout(model, x[3000:], y[3000:]).n == 1000


def test_an_estimator_in_a_dict_is_held_to_its_rows():
    class Own(BaseEstimator):
        def predict(self, x):
            return self.models_["near"].predict(x)

    model = Own()
    model.models_ = {"near": KNeighborsClassifier().fit(X, Y)}
    with pytest.raises(kg.SeenDataError, match="fitted on these rows"):
        kg.certify_holdout(model, X, Y)


def test_a_booster_knows_its_training_rows():
    booster = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(X[:500], Y[:500]), 3)
    with pytest.raises(kg.SeenDataError, match="fitted on these rows"):
        kg.certify_holdout(booster, xgboost.DMatrix(X[:500]), Y[:500])
    with pytest.raises(kg.SeenDataError, match="fitted on these rows"):
        kg.certify_holdout(lambda x: booster.inplace_predict(x) > 0.5, X[:500], Y[:500])
    assert kg.certify_holdout(booster, xgboost.DMatrix(X[500:]), Y[500:]).n == 300


CONTAINERS = {
    "pandas": lambda table: table,
    "polars": pl.from_pandas,
    "array": np.asarray,
    "dict": lambda table: {name: column.to_numpy() for name, column in table.items()},
    "records": lambda table: table.to_dict("records"),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_model_that_reads_an_id_shows_that_it_knows_the_groups(container):
    generator = np.random.default_rng(0)
    table = pd.DataFrame(
        {"shop": generator.integers(400, size=4000), "a": generator.normal(size=4000)}
    )
    y = table["a"] + 3 * generator.normal(size=400)[table["shop"]] > 0
    encoder = (OneHotEncoder(handle_unknown="ignore"), [0])
    columns = make_column_transformer(encoder, remainder="passthrough")
    model = make_pipeline(columns, RidgeClassifier())

    def answers(x):
        return model.predict(pd.DataFrame(x).to_numpy(float))

    def certified(is_held_out):
        model.fit(table[~is_held_out].to_numpy(), y[~is_held_out])
        x, labels = table[is_held_out], y[is_held_out].to_numpy()
        groups = x["shop"].to_numpy()
        return kg.certify_holdout(answers, CONTAINERS[container](x), labels, groups=groups)

    with pytest.raises(kg.SeenDataError, match="other rows of these same groups"):
        certified(np.arange(4000) < 1000)
    assert certified(table["shop"] < 100).n == 100


def test_a_tree_in_a_pipeline_is_asked_only_about_prepared_rows(capfd):
    first_two = make_column_transformer(("passthrough", [0, 1]))
    model = make_pipeline(first_two, lightgbm.LGBMClassifier(n_estimators=3, verbose=-1))
    assert kg.certify_holdout(model.fit(X[:400], Y[:400]), X[400:], Y[400:]).n == 400
    assert not capfd.readouterr().err


def test_neighbours_are_found_at_any_depth_and_in_any_object_that_was_fitted():
    class Ensemble:
        def fit(self, x, y):
            self.single = KNeighborsClassifier(1).fit(x, y)
            return self

    class Wrapper:
        def __init__(self, x, y):
            self.parts = [Ensemble().fit(x, y)]
            for _ in range(10):
                self.parts = [self.parts]

        def get_params(self):
            return {}

        def predict(self, x):
            return np.ravel(self.parts)[0].single.predict(x)

    x = np.random.default_rng(0).normal(size=(300, 4))
    with pytest.raises(kg.SeenDataError):
        kg.certify_holdout(Wrapper(x, x[:, 0] > 0), x, x[:, 0] > 0)


def test_the_kernel_of_the_training_rows_is_refused():
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=(400, 300)), generator.integers(2, size=400)
    model = SVC(kernel="precomputed").fit(x[:200] @ x[:200].T, y[:200])
    with pytest.raises(kg.PremiseError, match="square and symmetric"):
        kg.certify_holdout(model, x[:200] @ x[:200].T, y[:200])
    assert kg.certify_holdout(model, x[200:] @ x[:200].T, y[200:]).error_bound > 0.5


@pytest.mark.parametrize(
    "steps",
    [
        [StandardScaler(), RidgeClassifier()],
        [GaussianNB()],
        [MultinomialNB()],
        [LinearDiscriminantAnalysis()],
    ],
)
def test_the_rows_whose_mean_a_model_keeps_are_refused(steps):
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=(600, 40)), generator.integers(2, size=600)
    x = (x + 100).astype("float32")
    model = make_pipeline(*steps).fit(x[:300], y[:300])
    with pytest.raises(kg.SeenDataError, match="fitted on these rows"):
        kg.certify_holdout(model, x[:300], y[:300])
    assert kg.certify_holdout(model, x[300:], y[300:]).n == 300


def test_a_tree_that_is_asked_through_an_alias_is_shown_the_passed_rows():
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=(600, 4)), generator.integers(2, size=600)
    ask = DecisionTreeClassifier(random_state=0).fit(x, y).predict
    with pytest.raises(kg.SeenDataError, match="fitted on these rows"):
        kg.certify_holdout(lambda rows: ask(rows), x, y)


@pytest.mark.parametrize("keeper", [[KNeighborsClassifier(1)], [Nystroem(), RidgeClassifier()]])
def test_many_scalers_hide_no_estimator_that_keeps_its_rows(keeper):
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=(500, 9)), generator.integers(2, size=500)
    scalers = make_column_transformer(*((StandardScaler(), [at]) for at in range(9)))
    with pytest.raises(kg.SeenDataError, match="fitted on these rows"):
        kg.certify_holdout(make_pipeline(scalers, *keeper).fit(x[:400], y[:400]), x, y)
