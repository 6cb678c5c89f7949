"""The files and commands that answer for a certificate give the answers that were counted."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import layers

import keras_gibbs as kg
from keras_gibbs import runs

pytestmark = pytest.mark.usefixtures("unrendered")
X = np.random.default_rng(0).normal(size=(300, 2)).astype("float32")
TINY = runs.Settings(hidden=(2,), epochs=1)
FIRST_COLUMN = [np.array([[-1.0, 1.0], [0.0, 0.0]]), np.zeros(2)]


@keras.saving.register_keras_serializable(package="counted_and_shipped")
class Shifting(keras.Sequential):
    def predict_step(self, data):
        return self(keras.utils.unpack_x_y_sample_weight(data)[0] - 1, training=False)


class Adjusted(layers.Dense):
    def call(self, inputs):
        return super().call(inputs - 1)


@keras.saving.register_keras_serializable(package="counted_and_shipped")
class Filling(layers.Layer):
    def __init__(self, fills, **options):
        super().__init__(**options)
        self.fills = fills

    def call(self, inputs):
        return keras.ops.where(inputs == -999, self.fills.get(0, 0.0), inputs)

    def get_config(self):
        return super().get_config() | {"fills": self.fills}


def test_a_setting_whose_keys_come_back_as_text_is_not_shipped(tmp_path):
    model = keras.Sequential([keras.Input((2,)), Filling({0: 3.0}), layers.Dense(2, "softmax")])
    model.set_weights(FIRST_COLUMN)
    with pytest.warns(UserWarning, match="saved without it"):
        kg.certify_holdout(model, X, X[:, 0] > 0).save(tmp_path)
    assert not (tmp_path / "model.keras").exists()


def test_a_layer_of_one_s_own_is_exported_only_after_a_trial(tmp_path):
    model = keras.Sequential([keras.Input((2,)), Filling({}), layers.Dense(2, "softmax")])
    model.set_weights(FIRST_COLUMN)
    certificate = kg.certify_holdout(model, X, X[:, 0] > 0)
    certificate.save(tmp_path / "saved")
    with pytest.raises(ValueError, match="a layer of your own"):
        kg.load_certificate(tmp_path / "saved").export(tmp_path / "export")
    certificate.export(tmp_path / "export")


def test_a_bare_operation_in_half_precision_is_exported_only_after_a_trial(tmp_path):
    x = keras.Input((2,))
    model = keras.Model(x, layers.Dense(2, "softmax")(keras.ops.cast(x, "bfloat16")))
    kg.certify_holdout(model, X, X[:, 0] > 0).save(tmp_path / "saved")
    with pytest.raises(ValueError, match="half precision"):
        kg.load_certificate(tmp_path / "saved").export(tmp_path / "export")


def test_a_sigmoid_near_one_is_as_coarse_for_the_other_class():
    model = keras.Sequential(
        [keras.Input((2,)), layers.Dense(1, "sigmoid", dtype="mixed_bfloat16")]
    )
    model.set_weights([np.array([[1.0], [0.0]]), np.array([7.0])])
    y = (X[:, 1] > -1.5).astype(int)
    options = {"positive": 0, "threshold": 0.001, "rates": ["false_positive_rate"]}
    with pytest.raises(kg.PremiseError, match="rounded too coarsely"):
        kg.certify_holdout(model, X, y, **options)


def test_integers_that_jax_would_wrap_around_are_refused():
    model = keras.Sequential([keras.Input((2,)), layers.Dense(2, "softmax")])
    model.set_weights(FIRST_COLUMN)
    x = (X * 1e10).astype(np.int64)
    if keras.backend.backend() == "jax":
        with pytest.raises(ValueError, match="do not fit in 32 bits"):
            kg.certify_holdout(model, x, x[:, 0] > 0)
    else:
        assert kg.certify_holdout(model, x, x[:, 0] > 0).empirical_error == 0


def summing(front, weight, bias):
    model = keras.Sequential([keras.Input((4, 4)), *front, layers.Flatten()])
    model.add(layers.Dense(1, "sigmoid"))
    model.set_weights([np.full((16, 1), weight), np.array([bias])])
    return model


@pytest.mark.filterwarnings("ignore:.*saved without it")
def test_no_file_leaves_out_a_models_own_predict_step(tmp_path):
    model = Shifting([keras.Input((2,)), layers.Dense(2, "softmax")])
    model.set_weights(FIRST_COLUMN)
    certificate = kg.certify_holdout(model, X, X[:, 0] > 1, threshold=0.4)
    with pytest.raises(ValueError, match="its own `predict_step`"):
        certificate.export(tmp_path / "export")
    with pytest.warns(UserWarning, match="saved without it"):
        certificate.save(tmp_path / "saved")


def test_the_last_layer_does_not_say_what_an_own_predict_step_gives():
    class Squashing(keras.Sequential):
        def predict_step(self, data):
            return keras.ops.sigmoid(super().predict_step(data))

    model = Squashing([keras.Input((2,)), layers.Dense(1)])
    model.set_weights([weight[..., 1:] for weight in FIRST_COLUMN])
    assert kg.certify_holdout(model, X, X[:, 0] > 0).empirical_error == 0


@pytest.mark.parametrize(("units", "activation"), [(2, "softmax"), (1, "sigmoid")])
def test_an_export_runs_the_call_of_a_dense_subclass(tmp_path, units, activation):
    model = keras.Sequential([keras.Input((2,)), Adjusted(units, activation)])
    model.set_weights([weight[..., -units:] for weight in FIRST_COLUMN])
    kg.export(model, tmp_path)
    served = tf.saved_model.load(str(tmp_path)).signatures["serving_default"](x=X)
    np.testing.assert_array_equal(served["class_id"], X[:, 0] > 1)


def test_predict_leaves_bytes_as_they_were_counted(tmp_path):
    x = np.random.default_rng(0).integers(0, 2, (300, 4, 4), np.uint8)
    y = (x.sum(axis=(1, 2)) > 8).astype(int)
    kg.certify_holdout(summing([], 1, -8.5), x, y).save(tmp_path / "c")
    np.savez(tmp_path / "x.npz", x=x)
    runs.predict(tmp_path / "c", tmp_path / "x.npz", tmp_path / "a.csv")
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "a.csv")["answer"], y)


def test_each_model_gets_images_on_its_own_scale_or_is_refused(tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (300, 4, 4), np.uint8)
    data, of_bytes, of_fractions = (tmp_path / name for name in ("i.npz", "b.keras", "f.keras"))
    np.savez(data, x=x, y=x.mean(axis=(1, 2)) > 127.5)
    summing([layers.Rescaling(1 / 255)], 1, -8).save(of_bytes)
    summing([], 1, -8).save(of_fractions)
    assert runs.certify(of_bytes, data, tmp_path / "a", against=of_bytes).empirical_error < 0.01
    assert runs.verify(tmp_path / "a", runs.Inputs(data, against=str(of_bytes))).result.recounted
    for new, old in [(of_fractions, of_bytes), (of_bytes, of_fractions)]:
        with pytest.raises(ValueError, match="on the other scale|is scaled or encoded"):
            runs.certify(new, data, tmp_path / "b", against=old)


def test_the_last_bound_is_about_the_last_weights():
    model, logger = kg.build_mlp(2, (), 2, seed=0), kg.BoundLogger(val_delta=0.05)
    y = (X[:, 0] > 0).astype(int)
    options = {"validation_data": (X[200:], y[200:]), "validation_freq": 2, "verbose": 0}
    history = model.fit(X[:200], y[:200], epochs=3, callbacks=[logger], **options)
    assert history.history["val_error_bound"][-1] == logger.val_error_bound


def test_a_run_takes_no_other_file_or_column_for_its_own(tmp_path):
    data, run = tmp_path / "rows.csv", tmp_path / "run"
    table = pd.DataFrame({"y": np.where(X[:, 0] > 0, "a", "b"), "u": X[:, 0], "v": X[:, 1]})
    table.to_csv(data, header=False, index=False)
    reading = {"header": False, "label": "column_1", "drop": "column_3"}

    def train():
        return runs.train(data, run, TINY, None, reading, progress=False)

    run.mkdir()
    (run / "train.json").write_text("[1]")
    with pytest.raises(ValueError, match=r"train\.json"):
        train()
    assert (run / "train.json").read_text() == "[1]"
    (run / "train.json").unlink()
    assert train().summary == train().summary

    table.assign(y="").to_csv(tmp_path / "blank.csv", header=False, index=False)
    assert runs.predict(run, tmp_path / "blank.csv", tmp_path / "a.csv")["rows"] == 300
    table[["u", "v"]].to_csv(tmp_path / "short.csv", header=False, index=False)
    with pytest.raises(ValueError, match="unclear which are the features"):
        runs.predict(run, tmp_path / "short.csv", tmp_path / "b.csv")

    model = keras.saving.load_model(run / "model.keras")
    model.set_weights([-weight for weight in model.get_weights()])
    model.save(run / "model.keras")
    with pytest.raises(FileExistsError, match="not the run's certified model"):
        train()
