"""`val_error_bound` is about the answers that the user gets, or it is refused."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import callbacks, layers, optimizers
from scipy import stats

import keras_gibbs as kg
from helpers import blobs

X, Y = blobs(60, classes=2)
X_VAL, Y_VAL = VALIDATION = blobs(100, seed=1, classes=2)


def plain(*stack, optimizer="sgd"):
    model = keras.Sequential([keras.Input((6,)), *(stack or [layers.Dense(2, "softmax")])])
    is_binary = model.output_shape[1] == 1
    model.compile(optimizer, "mse" if is_binary else "sparse_categorical_crossentropy")
    return model


def fit(model, *others, validation=VALIDATION, epochs=1, val_delta=0.05):
    """Fit with the logger listed last, and return the logs."""
    logger = kg.BoundLogger(X, Y, validation_data=validation, val_delta=val_delta)
    listed = [*others, logger]
    return model.fit(X, Y, batch_size=60, epochs=epochs, callbacks=listed, verbose=0).history


def bound(wrong, look=1):
    return stats.beta.isf(0.05 / (look * (look + 1)), wrong.sum() + 1, (~wrong).sum())


def wrong_rows(model):
    return model.predict(X_VAL, verbose=0).argmax(axis=1) != Y_VAL


class Contrary(kg.GibbsMLP):
    def predict(self, x, *args, **kwargs):
        return -super().predict(x, *args, **kwargs)


@pytest.mark.core
def test_it_counts_what_predict_answers_and_not_the_logits():
    inputs = keras.Input((6,))
    model = Contrary(inputs, layers.Dense(2, kernel_initializer="identity")(inputs))
    model.compile("sgd")
    logs = fit(model)
    assert logs["train_error"][0] < 0.2
    assert wrong_rows(model).mean() > 0.8
    assert logs["val_error_bound"] == pytest.approx([bound(wrong_rows(model))])


def test_sigmoids_that_tie_in_predict_count_as_errors():
    saturated = layers.Dense(2, "sigmoid", bias_initializer=keras.initializers.Constant(50))
    model = plain(saturated, optimizer=optimizers.SGD(0.0))
    assert fit(model)["val_error_bound"] == [1.0]
    assert (model.predict(X_VAL, verbose=0) == 1).all()


@pytest.mark.parametrize(("activation", "cut"), [("sigmoid", 0.5), (None, 0.0)])
def test_a_single_unit_is_cut_where_its_answer_changes(activation, cut):
    model = plain(layers.Dense(1, activation))
    logs = fit(model)
    wrong = (model.predict(X_VAL, verbose=0)[:, 0] > cut) != Y_VAL
    assert logs["val_error_bound"] == pytest.approx([bound(wrong)])


@pytest.mark.parametrize("wrap", [lambda inner: inner, optimizers.LossScaleOptimizer])
@pytest.mark.parametrize(
    "build", [plain, lambda optimizer: kg.build_mlp(6, 4, 2, optimizer=optimizer)]
)
def test_an_optimizer_that_swaps_in_averaged_weights_is_refused(build, wrap):
    with pytest.raises(ValueError, match="use_ema"):
        fit(build(optimizer=wrap(optimizers.SGD(use_ema=True))))


def test_weights_that_a_callback_changes_after_the_count_get_a_warning():
    model = kg.build_mlp(6, (), 2)

    def negate(epoch, logs):
        model.set_weights([-weight for weight in model.get_weights()])

    with pytest.warns(UserWarning, match="weights changed after"):
        fit(model, callbacks.LambdaCallback(on_epoch_end=negate))


@pytest.mark.core
def test_a_plain_models_looks_last_across_fits_and_are_not_undercounted_after_loading(tmp_path):
    model = plain()
    fit(model, epochs=2)
    assert fit(model)["val_error_bound"] == pytest.approx([bound(wrong_rows(model), look=3)])
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    with pytest.raises(ValueError, match="fitted on validation rows"):
        fit(loaded, validation=(X, Y))
    assert fit(loaded)["val_error_bound"] == pytest.approx([bound(wrong_rows(loaded), look=4)])


@pytest.mark.core
def test_a_plain_model_is_refused_what_would_void_it():
    model = plain()
    with pytest.raises(ValueError, match="ReduceLROnPlateau"):
        fit(model, callbacks.ReduceLROnPlateau("val_error", mode="min"))
    with pytest.raises(ValueError, match="fitted on validation rows"):
        fit(model, validation=(X[:30], Y[:30]))
    with pytest.raises(ValueError, match="same rows 3 times over"):
        fit(model, validation=tf.data.Dataset.from_tensor_slices(VALIDATION).repeat(3).batch(50))
    fit(model, callbacks.EarlyStopping("val_error", mode="min", restore_best_weights=True))
    with pytest.raises(ValueError, match="best weights restored"):
        fit(model)
    with pytest.raises(ValueError, match="a model inside this one"):
        fit(plain(model))


def test_copied_validation_rows_get_a_warning_and_coarse_columns_do_not():
    copies = np.random.default_rng(0).integers(0, 30, 300)
    with pytest.warns(UserWarning, match="270 of the 300 validation rows repeat another"):
        fit(plain(), validation=(X_VAL[copies], Y_VAL[copies]))
    coarse = np.random.default_rng(0).integers(0, 2, (300, 6)).astype("float32")
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert "val_error_bound" in fit(plain(), validation=(coarse, Y_VAL[copies]))


def test_a_split_that_is_shuffled_anew_at_each_epoch_is_refused():
    rows = tf.data.Dataset.from_tensor_slices(blobs(200)).shuffle(200, seed=0)
    with pytest.raises(ValueError, match="fitted on validation rows"):
        kg.build_mlp(6, (), 3).fit(
            rows.take(150).batch(50),
            validation_data=rows.skip(150).batch(50),
            shuffle=False,
            callbacks=[kg.BoundLogger(val_delta=0.05)],
        )


def test_the_validation_dataset_given_to_fit_gets_the_guarantee():
    model = kg.build_mlp(6, (), 2)
    validation = tf.data.Dataset.from_tensor_slices(VALIDATION).shuffle(100).batch(50)
    logger = kg.BoundLogger(val_delta=0.05)
    logs = model.fit(X, Y, 60, validation_data=validation, callbacks=[logger], verbose=0).history
    assert logs["val_error_bound"] == pytest.approx([bound(wrong_rows(model))])


@pytest.mark.parametrize("build", [plain, lambda: kg.build_mlp(6, (), 2)])
def test_the_loggers_validation_rows_count_as_seen_once_a_callback_acts_on_them(build):
    model = build()
    fit(model, val_delta=None)
    assert kg.certify_holdout(model, *VALIDATION).empirical_error == wrong_rows(model).mean()
    stopper = callbacks.EarlyStopping("val_error", mode="min", min_delta=2, patience=1)
    assert len(fit(model, stopper, epochs=9, val_delta=None)["val_error"]) == 2
    for seen in (VALIDATION, (X, Y)):
        with pytest.raises(ValueError, match="these rows"):
            kg.certify_holdout(model, *seen)
