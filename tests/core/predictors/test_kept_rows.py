"""An estimator that keeps its training rows is not certified on them."""

import pytest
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
