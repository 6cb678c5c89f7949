"""`val_error_bound` is about the answers that the user gets, or it is refused."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import callbacks, layers, optimizers
from scipy import stats

import keras_gibbs as kg
from helpers import blobs
from keras_gibbs_core.errors import PremiseError

X, Y = blobs(60, classes=2)
X_VAL, Y_VAL = VALIDATION = blobs(100, seed=1, classes=2)


def plain(*stack, optimizer="sgd"):
    model = keras.Sequential([keras.Input((6,)), *(stack or [layers.Dense(2, "softmax")])])
    is_binary = model.output_shape[1] == 1
    model.compile(optimizer, "mse" if is_binary else "sparse_categorical_crossentropy")
    return model


def fit(model, *others, validation=VALIDATION, epochs=1, val_delta=0.05, **options):
    """Fit with the logger listed first, and return the logs."""
    logger = kg.BoundLogger(X, Y, validation_data=validation, val_delta=val_delta, **options)
    listed = [logger, *others]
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
    model.compile("sgd", keras.losses.BinaryCrossentropy(from_logits=activation is None))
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


def negating(model):
    """A callback that turns a linear model's answers round as each later epoch begins."""

    def negate(epoch, logs):
        model.set_weights([-weight if epoch else weight for weight in model.get_weights()])

    return callbacks.LambdaCallback(on_epoch_begin=negate)


def frozen(build):
    """A linear model that is mostly right, and that training leaves alone."""
    model = build(optimizer=optimizers.SGD(0.0))
    model.set_weights([np.eye(6, 2), np.zeros(2)])
    return model


BUILDS = pytest.mark.parametrize(
    "build", [plain, lambda **options: kg.build_mlp(6, (), 2, **options)], ids=["plain", "GibbsMLP"]
)


@pytest.mark.core
@BUILDS
def test_the_last_bound_holds_for_restored_weights(build, capsys):
    model = frozen(build)
    model.set_weights([-weight for weight in model.get_weights()])
    # It keeps the first and worse weights, as one that monitors another key may.
    stopper = callbacks.EarlyStopping("val_error", mode="max", restore_best_weights=True)
    logger = kg.BoundLogger(X, Y, validation_data=VALIDATION, val_delta=0.05)
    listed = [logger, negating(model), stopper]
    logs = model.fit(X, Y, batch_size=60, epochs=2, callbacks=listed, verbose=2).history
    assert logs["val_error"][-1] < 0.2 < 0.8 < wrong_rows(model).mean()
    assert logger.val_error_bound == pytest.approx(bound(wrong_rows(model)))
    assert logs["val_error_bound"][-1] == logger.val_error_bound
    assert "the model has now: an error of at most 9" in capsys.readouterr().out
    with pytest.raises(PremiseError, match="best weights restored"):
        fit(model)


def test_weights_that_were_never_counted_get_no_bound():
    model = kg.build_mlp(6, (), 2)
    logger = kg.BoundLogger(val_delta=0.05)
    double = callbacks.LambdaCallback(
        on_train_end=lambda logs: model.set_weights([2 * weight for weight in model.get_weights()])
    )
    options = {"validation_data": VALIDATION, "callbacks": [logger, double], "verbose": 0}
    assert np.isnan(model.fit(X, Y, 60, **options).history["val_error_bound"]).all()
    with pytest.raises(ValueError, match="counted no `val_error_bound`"):
        _ = logger.val_error_bound


@pytest.mark.parametrize("place", ["before", "after"])
def test_a_plain_models_bounds_end_once_validation_changes_its_rate(place):
    model = plain()
    reducer = callbacks.ReduceLROnPlateau("val_loss", min_delta=9, patience=1)
    logger = kg.BoundLogger(X, Y, validation_data=VALIDATION, val_delta=0.05)
    listed = [reducer, logger] if place == "before" else [logger, reducer]
    options = {"validation_data": VALIDATION, "callbacks": listed, "verbose": 0}
    with pytest.warns(UserWarning, match="no `val_error_bound`"):
        logs = model.fit(X, Y, 60, epochs=3, **options).history
    assert logs["learning_rate"] == pytest.approx([0.01, 0.01, 0.001])
    assert np.isnan(logs["val_error_bound"]).tolist() == [False, False, True]
    with pytest.raises(PremiseError, match="ReduceLROnPlateau"):
        fit(model)


@pytest.mark.parametrize("is_callback", [True, False])
def test_a_fixed_schedule_of_rates_keeps_the_guarantee(is_callback):
    rate = 0.01 if is_callback else optimizers.schedules.ExponentialDecay(0.01, 1, 0.5)
    model = plain(optimizer=optimizers.SGD(rate))
    halving = [callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)] * is_callback
    logs = fit(model, *halving, epochs=2)
    assert logs["val_error_bound"][-1] == pytest.approx(bound(wrong_rows(model), look=2))


def test_a_plain_model_that_loads_a_checkpoint_was_picked_by_the_validation_rows(tmp_path):
    model, path = frozen(plain), tmp_path / "best.weights.h5"
    options = {"save_best_only": True, "save_weights_only": True, "mode": "min"}
    fit(model, negating(model), callbacks.ModelCheckpoint(path, "val_error", **options), epochs=2)
    model.load_weights(path)
    with pytest.raises(kg.SeenDataError, match="picked"):
        kg.certify_holdout(model, *VALIDATION)


class Centred(layers.Layer):
    def call(self, x):
        return x - keras.ops.mean(x, axis=0)


def test_a_model_that_scales_by_its_batch_is_refused():
    with pytest.raises(ValueError, match="depend on the other rows of its batch"):
        fit(plain(Centred(), layers.Dense(2, "softmax", kernel_initializer="identity")))


def test_what_shows_only_after_training_costs_the_guarantee_and_not_the_model():
    model = plain(Centred(), layers.Dense(2, "softmax", kernel_initializer="zeros"))
    model.optimizer.learning_rate = 1.0
    with pytest.warns(UserWarning, match="withdrawn.*other rows of its batch"):
        logs = fit(model, epochs=2)
    assert len(logs["loss"]) == 2
    assert np.isnan(logs["val_error_bound"]).all()


@pytest.mark.core
def test_a_plain_models_looks_last_across_fits_and_are_not_undercounted_after_loading(tmp_path):
    model = plain()
    fit(model, epochs=2)
    assert fit(model)["val_error_bound"] == pytest.approx([bound(wrong_rows(model), look=3)])
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    with pytest.raises(ValueError, match="fitted on these rows"):
        fit(loaded, validation=(X, Y))
    assert fit(loaded)["val_error_bound"] == pytest.approx([bound(wrong_rows(loaded), look=4)])


@pytest.mark.core
def test_a_plain_model_is_refused_what_would_void_it():
    model = plain()
    with pytest.raises(ValueError, match="fitted on these rows"):
        fit(model, validation=(X[:30], Y[:30]))
    with pytest.raises(ValueError, match="copies of another"):
        fit(model, validation=tf.data.Dataset.from_tensor_slices(VALIDATION).repeat(3).batch(50))
    fit(model, callbacks.EarlyStopping("val_error", mode="min", min_delta=2), epochs=3)
    with pytest.raises(ValueError, match="A model inside this one"):
        fit(plain(model))


def test_copied_validation_rows_are_refused_and_coarse_columns_are_not():
    model = plain()
    copies = np.random.default_rng(0).integers(0, 30, 300)
    with pytest.raises(PremiseError, match="copies of another"):
        fit(model, validation=(X_VAL[copies], Y_VAL[copies]))
    logs = fit(model, validation=(X_VAL[copies], Y_VAL[copies]), assume="independent")
    assert logs["val_error_bound"][0] <= 1
    coarse = np.random.default_rng(0).integers(0, 2, (300, 6)).astype("float32")
    assert fit(model, validation=(coarse, Y_VAL[copies]))["val_error_bound"][0] <= 1


def test_an_id_that_repeats_among_the_validation_rows_is_refused():
    table = pd.DataFrame(X_VAL, columns=[*"abcde", "patient_id"])
    with pytest.raises(PremiseError, match="'patient_id' repeats"):
        fit(plain(), validation=(table.assign(patient_id=np.arange(100) % 25), Y_VAL))


@pytest.mark.parametrize("container", ["dict", "dataset", "index"])
def test_so_is_one_that_the_model_does_not_take(container):
    patients = pd.Index(np.arange(100) % 25, name="patient_id")
    rows = {"x": X_VAL, "patient_id": patients.to_numpy()}
    validation = {
        "dict": (rows, Y_VAL),
        "dataset": tf.data.Dataset.from_tensor_slices((rows, Y_VAL)).batch(50),
        "index": (pd.DataFrame(X_VAL, patients), Y_VAL),
    }[container]
    model = keras.Sequential([keras.Input((6,), name="x"), layers.Dense(2, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    with pytest.raises(PremiseError, match="'patient_id' repeats"):
        fit(model, validation=validation)


def test_validation_labels_that_may_be_renumbered_are_refused_unless_one_hot():
    model = kg.build_mlp(6, (), 3)
    with pytest.raises(ValueError, match="a file that lacks a class"):
        fit(model)
    logs = fit(model, validation=(X_VAL, np.eye(3)[Y_VAL]))
    assert logs["val_error_bound"] == pytest.approx([bound(wrong_rows(model))])


def test_a_validation_folder_that_lacks_a_class_is_refused(tmp_path):
    (tmp_path / "dog").mkdir()
    keras.utils.save_img(tmp_path / "dog" / "a.png", np.zeros((2, 2, 3)), scale=False)
    folder = keras.utils.image_dataset_from_directory(tmp_path, image_size=(2, 2))
    options = {"validation_data": folder, "callbacks": [kg.BoundLogger(val_delta=0.05)]}
    with pytest.raises(ValueError, match="has the classes .*dog"):
        kg.build_mlp((2, 2, 3), (), 2).fit(np.ones((2, 2, 2, 3)), [0, 1], **options)


def test_validation_labels_in_another_order_than_their_rows_are_refused():
    with pytest.raises(PremiseError, match="same index in different orders"):
        fit(plain(), validation=(pd.DataFrame(X_VAL), pd.Series(Y_VAL)[::-1]))


def test_validation_split_is_refused_on_sorted_rows():
    model, (x, y) = kg.build_mlp(6, (), 2), blobs(400, classes=2)
    options = {
        "validation_split": 0.25,
        "callbacks": [kg.BoundLogger(val_delta=0.05)],
        "verbose": 0,
    }
    for order in (np.argsort(y, kind="stable"), np.argsort(x[:, 5])):
        with pytest.raises(PremiseError, match="takes the last rows"):
            model.fit(x[order], y[order], 300, **options)
    with pytest.raises(PremiseError, match="'patient_id' repeats"):
        model.fit(x, pd.Series(y, pd.Index(np.arange(400) % 50, name="patient_id")), **options)
    logs = model.fit(x, y, 300, **options).history
    wrong = model.predict(x[300:], verbose=0).argmax(axis=1) != y[300:]
    assert logs["val_error_bound"] == pytest.approx([bound(wrong)])


def test_a_split_that_is_shuffled_anew_at_each_epoch_is_refused():
    rows = tf.data.Dataset.from_tensor_slices(blobs(200)).shuffle(200, seed=0)
    with pytest.raises(ValueError, match="shuffled anew"):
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


@pytest.mark.parametrize("may_have_watched", [False, True])
def test_a_stop_between_two_validations_leaves_no_earlier_bound_last(may_have_watched):
    model = kg.build_mlp(6, (), 2, seed=0)
    stop = callbacks.EarlyStopping("loss", min_delta=1e9, patience=2)
    own = [callbacks.LambdaCallback()] if may_have_watched else []
    listed = [kg.BoundLogger(val_delta=0.05), stop, *own]
    options = {"validation_data": VALIDATION, "validation_freq": 2, "verbose": 0}
    history = model.fit(X, Y, epochs=9, callbacks=listed, **options)
    assert history.logged_epochs["val_error_bound"] == [1, 2]
    expected = np.nan if may_have_watched else bound(wrong_rows(model), look=2)
    assert history.history["val_error_bound"][-1] == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("stored", [tuple, lambda rows: tf.data.Dataset.from_tensors(rows)])
def test_a_guarantee_does_not_count_a_soft_label_as_its_likeliest_class(stored):
    x = np.random.default_rng(0).normal(size=(400, 4)).astype("float32")
    soft = np.where(x[:, :1] > 0, [0.4, 0.6], [0.6, 0.4])
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, "softmax")])
    model.compile("sgd", "categorical_crossentropy")
    held_out = stored((x[200:], soft[200:]))
    logger = kg.BoundLogger(x[:200], soft[:200], validation_data=held_out, val_delta=0.05)
    with pytest.raises(ValueError, match="needs one class a row"):
        model.fit(x[:200], soft[:200], callbacks=[logger], verbose=0)


def test_a_setting_that_a_callback_changes_is_counted():
    relu = layers.ReLU()
    model = plain(layers.Dense(8), relu, layers.Dense(2, "softmax"), optimizer=optimizers.SGD(0.5))
    raising = callbacks.LambdaCallback(
        on_epoch_begin=lambda at, logs: setattr(relu, "threshold", 99.0 * at)
    )
    logs = fit(model, raising, epochs=2)
    assert logs["val_error"][-1] == np.mean(np.argmax(model(X_VAL), axis=1) != Y_VAL) > 0.3
