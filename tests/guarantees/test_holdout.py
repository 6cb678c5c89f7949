import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

import keras_gibbs as kg
from helpers import blobs, numpy_logits
from keras_gibbs_core.certificates import storage

X, Y = blobs(400, seed=5)


def beta(wrong, delta):
    exact = 1 if wrong.all() else stats.beta.isf(delta, wrong.sum() + 1, (~wrong).sum())
    return pytest.approx(exact, rel=1e-8)


@pytest.mark.core
def test_bounds_are_clopper_pearson_with_delta_shared_out(trained):
    wrong = numpy_logits(trained.get_weights(), X).argmax(1) != Y
    assert kg.certify_holdout(trained, X, Y).error_bound == beta(wrong, 0.05)
    cert = kg.certify_holdout(trained, X, Y, delta=0.1, per_class=True, compared=5)
    assert cert.error_bound == beta(wrong, 0.01)
    assert cert.class_error_bounds == tuple(beta(wrong[c == Y], 0.01 / 3) for c in range(3))
    assert cert.model is trained


def test_the_printed_claim_rounds_against_the_model():
    cert = kg.certify_holdout(lambda x: np.zeros(len(x)), X[:100], np.arange(100) < 3, delta=0.001)
    assert cert.error_bound == pytest.approx(0.124435, abs=1e-3)
    claim = str(cert).splitlines()[0]
    assert claim.startswith("Guarantee: With 99.9% confidence, this exact model errs on at most ")
    assert 0 <= float(claim.split("at most ")[1].split("%")[0]) / 100 - cert.error_bound < 1e-4
    assert "no better than that" in str(cert)
    assert "independent draws" in str(cert)


def test_any_callable_gives_the_same_bound():
    estimator = LogisticRegression().fit(*blobs(200))
    forms = [estimator, estimator.predict, estimator.predict_proba, estimator.decision_function]
    assert [kg.certify_holdout(form, X, Y).error_bound for form in forms] == [
        beta(estimator.predict(X) != Y, 0.05)
    ] * 4


def test_a_threshold_is_certified_and_exported(tmp_path):
    model, y = keras.Sequential([keras.Input((6,)), keras.layers.Dense(1, "sigmoid")]), Y == 0
    model.set_weights([np.eye(6, 1), np.array([-1.0])])
    answers = special.expit(X[:, 0] - 1) > 0.8
    for form in (lambda x: special.expit(x[:, 0] - 1), model):
        cert = kg.certify_holdout(form, X, y, threshold=0.8)
        assert cert.error_bound == beta(answers != y, 0.05)
    cert.export(tmp_path)
    np.testing.assert_array_equal(
        tf.saved_model.load(str(tmp_path)).signatures["serving_default"](x=X)["class_id"], answers
    )
    assert "0.8" in kg.verify(tmp_path, X, y).claim
    with pytest.raises(ValueError, match="binary"):
        kg.certify_holdout(lambda x: np.full((len(x), 3), 1 / 3), X, Y, threshold=0.5)
    with pytest.raises(ValueError, match="from_logits=True"):
        kg.certify_holdout(lambda x: x[:, 0], X, y)


def test_ties_and_non_finite_scores_count_as_errors():
    for scores in ([1, 1, 0], [np.inf, 0, 0], [1, np.nan, 0]):
        assert (
            kg.certify_holdout(lambda x, s=scores: np.tile(s, (len(x), 1)), X, 0 * Y).error_bound
            == 1
        )
    saturated = keras.Sequential([keras.Input((6,)), keras.layers.Dense(2, "sigmoid")])
    saturated.set_weights([np.zeros((6, 2)), np.array([50.0, 60.0])])
    assert kg.certify_holdout(saturated, X, 0 * Y + 1).error_bound == 1


def test_data_that_the_model_saw_is_refused_even_after_saving(model, data, tmp_path):
    best = keras.callbacks.ModelCheckpoint(
        tmp_path / "m.keras", "val_error", mode="min", save_best_only=True
    )
    model.fit(*data, batch_size=60, validation_data=(X, Y), callbacks=[best], verbose=0)
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    with pytest.raises(ValueError, match="fitted on these rows"):
        kg.certify_holdout(loaded, data[0][10:], data[1][10:])
    with pytest.raises(ValueError, match="picked or steered"):
        kg.certify_holdout(loaded, X, Y)
    x, y = blobs(50, seed=9)
    assert kg.certify_holdout(loaded, x, y).n == 50
    overruled = kg.certify_holdout(loaded, *data, assume=["unseen"])
    assert "never met the rows" in str(overruled).splitlines()[0]


def test_groups_count_one_row_each_and_copies_are_refused():
    x, y, groups = (
        np.repeat(X, 5, axis=0),
        np.repeat(Y, 5),
        np.repeat([f"c{i}" for i in range(400)], 5),
    )
    cert = kg.certify_holdout(lambda x: x[:, :3], x, y, groups=groups)
    assert (cert.n, cert.error_bound) == (400, beta(X[:, :3].argmax(1) != Y, 0.05))
    assert "new group" in str(cert)
    with pytest.raises(kg.PremiseError, match="of the 2,000 rows are copies"):
        kg.certify_holdout(lambda x: x[:, :3], x, y)


def test_a_changed_model_is_neither_saved_nor_exported(model, tmp_path):
    cert = kg.certify_holdout(model, X, Y)
    model.set_weights([weight * 1.0001 for weight in model.get_weights()])
    for write in (cert.save, cert.export):
        with pytest.raises(kg.VerificationError, match="weights have changed"):
            write(tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_costs_losses_and_both_sides_reach_the_certificate_and_verify(trained, tmp_path):
    answers = numpy_logits(trained.get_weights(), X).argmax(1)
    costs = np.array([[0, 1, 5], [2, 0, 1], [9, 1, 0]])
    delay = kg.Loss("delay", np.abs(X[:, 5]).clip(0, 3), maximum=3)
    cert = kg.certify_holdout(trained, X, Y, costs=costs, rates=[delay], sides="both")
    for rate, mean in (("cost", costs[Y, answers].mean()), ("delay", delay.values.mean())):
        assert cert.statement(rate).observed == pytest.approx(mean)
        assert cert.bound(rate, side="at least") < mean < cert.bound(rate)
    cert.save(tmp_path)
    assert kg.verify(tmp_path, X, Y).unchecked == ("delay",)
    assert kg.verify(tmp_path, X, Y, losses=[delay]).unchecked == ()


def test_the_refusal_of_seen_rows_advises_no_route_that_the_model_would_spoil(trained, data):
    with pytest.raises(kg.SeenDataError) as caught:
        kg.certify_holdout(trained, *data)
    assert "train_compressed" not in str(caught.value)


def test_a_model_file_is_compared_with_the_model_that_the_verifier_passes(tmp_path):
    def certified(activation):
        layers = [keras.layers.Dense(3, activation), keras.layers.Dense(3)]
        model = keras.Sequential([keras.Input((6,)), *layers])
        model.set_weights([np.eye(6, 3), np.zeros(3), np.eye(3), np.zeros(3)])
        return kg.certify_holdout(model, X, Y)

    counted, other = certified(None), certified("relu")
    other.save(tmp_path)
    assert "'model.keras'" in " ".join(kg.verify(tmp_path, X, Y, model=other.model).checked)
    swapped = storage.pack(counted.record, {}, (tmp_path / storage.MODEL).read_bytes())
    (tmp_path / storage.RECORD).write_bytes(swapped[storage.RECORD])
    with pytest.raises(kg.VerificationError, match="certified model's layers"):
        kg.verify(tmp_path, X, Y, model=counted.model)
