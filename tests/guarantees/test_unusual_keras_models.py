"""Keras models whose inputs or outputs are not what their last layer or sorted names suggest."""

import collections

import keras
import numpy as np
import pandas as pd
import pytest

import keras_gibbs as kg
from keras_gibbs.networks import heads
from keras_gibbs.networks.archive import safe_copy

X = np.random.default_rng(0).normal(size=(600, 2)).astype("float32")
Y = (X[:, 0] > 0).astype(int)


def test_inputs_in_an_ordered_dict_are_matched_by_name():
    inputs = collections.OrderedDict((name, keras.Input((1,), name=name)) for name in ("z", "a"))
    joined = keras.layers.Concatenate()(list(inputs.values()))
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(joined))
    model.set_weights([np.array([[400.0], [0.0]]), np.zeros(1)])
    assert kg.certify_holdout(model, {"a": X[:, 1:], "z": X[:, :1]}, Y).empirical_error == 0


def one_unit(kind, loss):
    inputs = keras.Input((2,))
    model = kind(inputs, keras.layers.Dense(1)(inputs))
    model.set_weights([np.array([[4.0], [0.0]]), np.zeros(1)])
    model.compile(keras.optimizers.SGD(0.0), loss)
    return model


def test_a_regression_loss_in_a_list_leaves_the_cut_unclear():
    with pytest.raises(ValueError, match="unclear where its answer changes"):
        kg.certify_holdout(one_unit(keras.Model, ["mse"]), X, Y)


def validated(squash):
    class Own(keras.Model):
        def predict_step(self, data):
            return squash(super().predict_step(data))

    model = one_unit(Own, keras.losses.BinaryCrossentropy(from_logits=True))
    logger = kg.BoundLogger(X[:300], Y[:300], validation_data=(X[300:], Y[300:]), val_delta=0.05)
    return model.fit(X[:300], Y[:300], 300, callbacks=[logger], verbose=0).history


def test_the_logger_cuts_the_probability_of_a_models_own_predict_step_at_one_half():
    assert validated(keras.ops.sigmoid)["val_error"] == [0]
    with pytest.raises(ValueError, match="unclear where its answer changes"):
        validated(lambda logits: logits)


def test_a_model_that_changes_when_it_is_loaded_is_neither_saved_nor_exported(tmp_path):
    layers = [keras.Input((2,)), keras.layers.Normalization(), keras.layers.Dense(2, "softmax")]
    model = keras.Sequential(layers)
    model.set_weights(
        [np.full(2, 3.0), np.ones(2), np.array(1), np.eye(2)[:, ::-1] * [1, 2], np.zeros(2)]
    )
    certificate = kg.certify_holdout(model, X, Y)
    for write in (certificate.save, certificate.export):
        with pytest.raises(ValueError, match="once it is saved and loaded"):
            write(tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_vocabulary_that_would_load_otherwise_gets_no_file():
    def reader(word):
        lookup = keras.layers.StringLookup(output_mode="one_hot")
        lookup.adapt(np.array(["a", word, "z"]))
        return keras.Sequential([keras.Input((), dtype="string"), lookup, keras.layers.Dense(2)])

    assert safe_copy(reader("one line")) is not None
    assert safe_copy(reader("two\u2028lines")) is None


@pytest.mark.parametrize(
    ("is_masked", "step", "size"), [(True, 1, 10), (False, 1, 40), (False, -1, 10)]
)
def test_batches_that_are_each_padded_need_a_model_that_ignores_padding(is_masked, step, size):
    import tensorflow as tf

    generator = np.random.default_rng(0)
    rows = [generator.integers(1, 100, generator.integers(5, 60)) for _ in range(200)]
    batches = tf.data.Dataset.from_tensor_slices((tf.ragged.constant(rows), Y[:200]))
    batches = batches.map(lambda x, y: (x, y)).padded_batch(size)
    batches = batches.map(lambda x, y: (x[:, ::step], y))
    keras.utils.set_random_seed(0)
    embedding = keras.layers.Embedding(100, 4, "ones", mask_zero=is_masked)
    layers = [embedding, keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(2)]
    model = keras.Sequential([keras.Input((None,), dtype="int64"), *layers])
    embedding.set_weights([generator.normal(size=(100, 4))])
    if is_masked:
        assert kg.certify_holdout(model, batches).n == 200
    else:
        with pytest.raises(ValueError, match="how far its batch is padded"):
            kg.certify_holdout(model, batches)


@pytest.mark.parametrize(("kind", "centre"), [("mixed_bfloat16", 100), ("float64", 100)])
def test_an_export_rounds_as_predict_does(kind, centre, tmp_path):
    import tensorflow as tf

    inputs = keras.Input((2,), dtype="float64" if kind == "float64" else "float32")
    model = keras.Model(inputs, keras.layers.Dense(2, "softmax", dtype=kind)(inputs))
    model.set_weights([np.array([[0, 4.0], [0, -4.0]]), np.array([0, -1.0])])
    x = (centre + X.astype(float)).astype(inputs.dtype)
    certificate = kg.certify_holdout(model, x, Y, assume=["independent"])
    certificate.export(tmp_path / "export")
    served = tf.saved_model.load(tmp_path / "export").signatures["serving_default"](x=x)
    assert served["class_id"].numpy().tolist() == certificate.predict(x)["answer"].tolist()


def test_an_export_is_refused_if_its_model_gives_answers_for_probabilities(tmp_path):
    inputs = keras.Input((2,))
    scores = keras.layers.Dense(3, kernel_initializer=keras.initializers.Orthogonal(seed=0))(inputs)
    model = keras.Model(inputs, keras.ops.argmax(scores, axis=1))
    certificate = kg.certify_holdout(model, X, model.predict(X, verbose=0), from_logits=False)
    with pytest.warns(UserWarning, match="stand in"), pytest.raises(ValueError, match="would not"):
        certificate.export(tmp_path / "export")
    assert not list(tmp_path.iterdir())


def test_whole_numbers_that_an_export_would_round_are_refused():
    inputs = keras.Input((2,), dtype="float64")
    gaps = keras.ops.cast(inputs[:, 1:] - inputs[:, :1], "float32")
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid", kernel_initializer="ones")(gaps))
    x = (X * 9).astype(int) + 2**30
    with pytest.raises(ValueError, match="would round them differently"):
        kg.certify_holdout(model, x, x[:, 1] > x[:, 0], assume=["independent"])


def test_an_export_is_refused_if_it_would_change_the_counted_answers(tmp_path, monkeypatch):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, "softmax")])
    certificate = kg.certify_holdout(model, X, Y)
    logits = heads.own_logits
    monkeypatch.setattr(heads, "own_logits", lambda layer, x: -logits(layer, x))
    with pytest.raises(ValueError, match="would not give the certified rows"):
        certificate.export(tmp_path / "export")


def test_a_model_whose_answers_depend_on_rounding_is_refused():
    import tensorflow as tf

    inputs = keras.Input((2,), dtype="float64")
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(inputs[:, 1:] - inputs[:, :1]))
    model.compile(loss="binary_crossentropy")
    x = X.astype(float) + 1e9
    batches = tf.data.Dataset.from_tensor_slices((x, Y)).batch(100)
    for rows in ((batches,), (x, Y)):
        with pytest.raises(ValueError, match="to arrays and not to a dataset"):
            kg.certify_holdout(model, *rows)
    logger = kg.BoundLogger(-X, Y, validation_data=batches, val_delta=0.05)
    with pytest.raises(ValueError, match="to arrays and not to a dataset"):
        model.fit(-X, Y, callbacks=[logger], verbose=0)
    assert kg.certify_holdout(model, x - 1e9, Y).n == 600


class FirstInput(keras.Model):
    def call(self, inputs):
        first = keras.tree.flatten(inputs)[0]
        return keras.ops.concatenate([-first, first], axis=1) * 1e3


@pytest.mark.parametrize("kind", ["arrays", "series", "dataset"])
def test_a_subclassed_model_gets_an_ordered_dict_as_keras_passes_it(kind):
    import tensorflow as tf

    x = collections.OrderedDict(z=X[:, :1], a=X[:, 1:])
    series = collections.OrderedDict((name, pd.Series(each[:, 0])) for name, each in x.items())
    batches = tf.data.Dataset.from_tensor_slices((x, Y)).batch(100)
    rows = {"arrays": (x, Y), "series": (series, Y), "dataset": (batches,)}[kind]
    certificate = kg.certify_holdout(FirstInput(), *rows, from_logits=True)
    assert certificate.empirical_error == 0
    assert certificate.predict(x)["answer"].tolist() == Y.tolist()


def test_an_export_is_tried_on_an_ordered_dict_by_name(tmp_path):
    named = collections.OrderedDict((name, keras.Input((1,), name=name)) for name in "za")
    joined = keras.layers.Concatenate()(list(named.values()))
    model = keras.Model(named, keras.layers.Dense(1, "sigmoid")(joined))
    model.set_weights([np.array([[400.0], [0.0]]), np.zeros(1)])
    kg.certify_holdout(model, {"z": X[:, :1], "a": X[:, 1:]}, Y).export(tmp_path / "export")
    assert (tmp_path / "export" / "saved_model.pb").exists()


@pytest.mark.parametrize("order", [dict, lambda named: [named["deep"], named["wide"]]])
def test_a_list_is_not_matched_with_inputs_that_are_named_otherwise(order):
    def built(order):
        named = {name: keras.Input((1,), name=name) for name in ("wide", "deep")}
        joined = keras.layers.Concatenate()(list(named.values()))
        model = keras.Model(order(named), keras.layers.Dense(1, "sigmoid")(joined))
        model.set_weights([np.array([[400.0], [0.0]]), np.zeros(1)])
        return model

    new, old = built(lambda named: list(named.values())), built(order)
    x = {"wide": X[:, :1], "deep": X[:, 1:]}
    with pytest.raises(ValueError, match="as a dict of these"):
        kg.certify_holdout(new, list(x.values()), Y, against=old)
    assert kg.certify_holdout(new, x, Y, against=old).bound("error_difference") > 0


class Products(keras.Model):
    """It tells apart two codes that float32 does not."""

    def call(self, codes):
        is_odd = keras.ops.cast(codes[:, :1] % 2, "float32")
        return keras.ops.concatenate([1 - is_odd, is_odd], axis=1) * self.scale

    def build(self, shape):
        self.scale = self.add_weight((), "ones")


def test_a_logger_counts_whole_numbers_as_predict_gets_them():
    codes = np.random.default_rng(0).integers(4 * 10**8, 5 * 10**8, (600, 2))
    y = codes[:, 0] % 2
    model = Products()
    model.compile(loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    seen, held = (codes[:300], y[:300]), (codes[300:], y[300:])
    logger = kg.BoundLogger(*seen, validation_data=held, val_delta=0.05, from_logits=True)
    logs = model.fit(*seen, callbacks=[logger], verbose=0).history
    assert logs["val_error"] == logs["train_error"] == [0]


def test_a_logger_does_not_guess_what_ones_own_loss_makes_of_one_unit():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile(loss=lambda labels, scores: keras.losses.mean_squared_error(labels, scores))

    def fit(**options):
        seen, held = (X[:300], Y[:300]), (X[300:], Y[300:])
        logger = kg.BoundLogger(*seen, validation_data=held, val_delta=0.05, **options)
        return model.fit(*seen, callbacks=[logger], verbose=0).history

    with pytest.raises(ValueError, match="unclear where its answer changes"):
        fit()
    assert 0 < fit(from_logits=True)["val_error_bound"][0] <= 1


def test_an_export_gives_the_probabilities_of_a_sigmoid_for_each_class(tmp_path):
    import tensorflow as tf

    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3, "sigmoid")])
    kg.certify_holdout(model, X, Y + (X[:, 1] > 0)).export(tmp_path / "export")
    served = tf.saved_model.load(tmp_path / "export").signatures["serving_default"](x=X)
    np.testing.assert_allclose(served["probabilities"], model.predict(X, verbose=0), atol=1e-6)
