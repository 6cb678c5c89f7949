"""A model knows its rows however they reached `fit`, and however it is passed to be certified."""

import functools

import keras
import numpy as np
import pytest
from scipy import sparse, special
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import keras_gibbs as kg
from helpers import blobs

X, Y = blobs(400, seed=0)
FRESH = blobs(400, seed=1)
pytestmark = pytest.mark.filterwarnings("ignore:This input may be readable only once")


def new_model():
    return kg.build_mlp(X.shape[1:], (), 3, seed=0)


def batches(x=X, y=Y):
    import tensorflow as tf

    return tf.data.Dataset.from_tensor_slices((x, y)).batch(100)


def check_refuses_only_its_rows(model, form=np.asarray):
    with pytest.raises(kg.SeenDataError, match="these rows"):
        kg.certify_holdout(model, form(X), Y)
    assert kg.certify_holdout(model, form(FRESH[0]), FRESH[1]).n == 400


@pytest.fixture(scope="module")
def fitted():
    model = new_model()
    model.fit(X, Y, 400, verbose=0)
    return model


def test_sparse_rows_are_known(fitted):
    check_refuses_only_its_rows(fitted, sparse.csr_matrix)


class Wrapper:
    def __init__(self, network):
        self.network = network

    def predict(self, x):
        return self.network(x)


@pytest.mark.parametrize(
    "wrapped",
    [
        lambda model: model.predict_on_batch,
        lambda model: lambda x: np.argmax(model(x), axis=1),
        lambda model: functools.partial(keras.Model.predict_on_batch, model),
        Wrapper,
        lambda model: keras.Model(model.input, keras.layers.Softmax()(model.output)),
    ],
    ids=["method", "closure", "partial", "object", "shared layers"],
)
def test_whatever_calls_a_model_knows_its_rows(fitted, wrapped):
    check_refuses_only_its_rows(wrapped(fitted))


@pytest.mark.parametrize(
    "ask",
    [
        lambda model, x: model.predict(x, verbose=0),
        lambda model, x: model.predict_on_batch(x=x),
        lambda model, x: np.concatenate(
            [model(part) for part in np.array_split(x, 1 + len(x) // 99)]
        ),
    ],
    ids=["predict", "by keyword", "calls"],
)
def test_a_function_that_prepares_its_rows_knows_them(fitted, ask):
    before = set(vars(fitted))
    check_refuses_only_its_rows(lambda x: ask(fitted, -x), form=np.negative)
    assert set(vars(fitted)) == before


def compiled(model):
    import tensorflow as tf

    return tf.function(lambda x: model(-x), reduce_retracing=True)


def cached(model):
    load = functools.cache(lambda: model)
    return lambda x: load()(-x)


def through_a_dataset(model):
    import tensorflow as tf

    return lambda x: model.predict(tf.data.Dataset.from_tensor_slices(-x).batch(200), verbose=0)


def negated(*layers):
    return keras.Sequential([keras.Input(X.shape[1:]), keras.layers.Rescaling(-1.0), *layers])


@pytest.mark.parametrize(
    "wrapped",
    [
        negated,
        lambda model: negated(*[layer for layer in model.layers if layer.weights]),
        lambda model: negated(keras.layers.Lambda(lambda x: model(x))),
        lambda model: negated(model).predict_on_batch,
        lambda model: lambda x: np.asarray(model(-x) + model(0.1 - x)),
        lambda model: lambda x: model(np.pad(-x, [(0, 7), (0, 0)]))[: len(x)],
        cached,
        compiled,
        through_a_dataset,
    ],
    ids=[
        "nested",
        "its layers",
        "in a Lambda",
        "nested in a function",
        "augmented",
        "padded",
        "cached loader",
        "compiled",
        "dataset",
    ],
)
def test_a_model_knows_the_rows_that_reach_it_by_any_way(fitted, wrapped):
    before = keras.Layer.__call__
    check_refuses_only_its_rows(wrapped(fitted), form=np.negative)
    assert keras.Layer.__call__ is before


def test_training_rows_that_a_function_keeps_to_compare_with_are_not_the_counted_ones(fitted):
    check_refuses_only_its_rows(lambda x: np.asarray(fitted(-x)) - np.mean(fitted(X)), np.negative)


def test_a_model_that_was_trained_on_fractions_knows_the_bytes_that_a_layer_rescales():
    images = np.random.default_rng(0).integers(256, size=(800, 8, 8), dtype=np.uint8)
    model = kg.build_mlp((8, 8), (), 3, seed=0)
    model.fit(images[:400] / 255, Y, 400, verbose=0)
    served = keras.Sequential([keras.Input((8, 8)), keras.layers.Rescaling(1 / 255), model])
    with pytest.raises(kg.SeenDataError, match="these rows"):
        kg.certify_holdout(served, images[:400], Y)
    assert kg.certify_holdout(served, images[400:], FRESH[1]).n == 400


def test_a_scikit_learn_pipeline_that_ends_in_a_model_knows_its_rows(fitted):
    class Last(BaseEstimator):
        classes_ = np.arange(3)

        def __init__(self, network):
            self.network = network

        def fit(self, x, y):
            raise AssertionError

        def __sklearn_is_fitted__(self):
            return True

        def predict_proba(self, x):
            return special.softmax(self.network.predict_on_batch(x), axis=1)

        def predict(self, x):
            return self.predict_proba(x).argmax(axis=1)

    pipeline = make_pipeline(FunctionTransformer(np.negative), Last(fitted))
    check_refuses_only_its_rows(pipeline, form=np.negative)
    check_refuses_only_its_rows(lambda x: pipeline.predict(x), form=np.negative)


def test_each_of_several_models_knows_its_rows_in_its_own_form(fitted):
    other = kg.build_mlp((1,), (), 3, seed=0)
    other.fit(FRESH[0][:, :1] + 9, FRESH[1], 400, verbose=0)
    check_refuses_only_its_rows(lambda x: np.asarray(other(x[:, :1]) + fitted(x)))


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"x": batches().repeat(), "steps_per_epoch": 4},
        lambda: {"x": batches().filter(lambda x, y: True)},
        lambda: {"x": batches(), "log_bounds": False},
        lambda: {
            "x": batches(*blobs(200, seed=2)),
            "validation_data": batches().repeat(),
            "validation_steps": 4,
            "callbacks": [keras.callbacks.EarlyStopping()],
        },
    ],
    ids=["endless", "unknown length", "no logger", "endless validation"],
)
@pytest.mark.filterwarnings("ignore:Your input ran out of data")
def test_a_dataset_that_no_logger_reads_is_known(options):
    model = new_model()
    model.fit(**options(), shuffle=False, verbose=0)
    check_refuses_only_its_rows(model)


@pytest.mark.filterwarnings("ignore:Your input ran out of data")
def test_a_generator_inside_a_dataset_is_not_used_up():
    import tensorflow as tf

    once = batches().as_numpy_iterator()
    dataset = tf.data.Dataset.from_generator(lambda: once, output_signature=batches().element_spec)
    model = new_model()
    model.fit(dataset, shuffle=False, verbose=0)
    assert int(model.optimizer.iterations) == 4


@pytest.mark.parametrize("log_bounds", [True, False])
def test_images_are_known_by_their_files_though_they_were_augmented(tmp_path, log_bounds):
    pixels = np.random.default_rng(0).integers(256, size=(400, 2, 2, 3))
    for at, image in enumerate(pixels):
        (tmp_path / str(at % 2)).mkdir(exist_ok=True)
        keras.utils.save_img(tmp_path / str(at % 2) / f"{at}.png", image)
    read = functools.partial(
        keras.utils.image_dataset_from_directory, tmp_path, image_size=(2, 2), validation_split=0.3
    )
    model = kg.build_mlp((2, 2, 3), (), 2, seed=0)
    brighter = read(subset="training", seed=1).map(lambda x, y: (x + 1, y))
    model.fit(brighter, shuffle=False, verbose=0, log_bounds=log_bounds)
    assert kg.certify_holdout(model, read(subset="validation", seed=1)).n == 120
    with pytest.raises(kg.SeenDataError, match="these files"):
        kg.certify_holdout(model, read(subset="validation", seed=2))
    logger = kg.BoundLogger(val_delta=0.05)
    with pytest.raises(kg.SeenDataError, match="these files"):
        model.fit(
            brighter,
            shuffle=False,
            validation_data=read(subset="validation", seed=2),
            callbacks=[logger],
        )


def test_short_epochs_of_an_endless_dataset_go_on_to_later_rows():
    model = new_model()
    model.fit(batches().repeat(), steps_per_epoch=1, epochs=4, shuffle=False, verbose=0)
    with pytest.raises(kg.SeenDataError, match="these rows"):
        kg.certify_holdout(model, X[200:], Y[200:])


def test_a_model_is_found_through_helpers_lists_and_methods(fitted):
    askers = [fitted.predict_on_batch]

    def helper(x):
        return np.mean([ask(x) for ask in askers], axis=0)

    check_refuses_only_its_rows(lambda x: helper(x).argmax(1))
