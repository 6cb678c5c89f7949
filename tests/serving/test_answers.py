"""Each file that ships gives the certified answers, or refuses the input."""

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers
from scipy.special import expit, softmax

import keras_gibbs as kg
from keras_gibbs.networks.archive import load_model, weights_hash
from keras_gibbs.serving import saved_model
from keras_gibbs.serving.model_file import original_model, shipped_bytes
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.predictors.rules import Abstain, Largest, ShortList, Threshold

tf = pytest.importorskip("tensorflow")
X = np.random.default_rng(0).normal(size=(200, 3)).astype("float32")
IMAGES = np.random.default_rng(0).random((5, 4, 4), "float32")


def plan(rule, classes="ab", positive=None):
    return Plan(delta=0.05, classes=tuple(classes), rule=rule, positive=positive)


def passing(width, activation=None):
    """A model whose logits are the first columns of its input."""
    head = layers.Dense(width, activation, kernel_initializer="identity")
    return keras.Sequential([keras.Input((3,)), head])


def functional(width):
    inputs = keras.Input((3,), name="rows")
    return keras.Model(inputs, {"scores": passing(width)(inputs)})


def called_twice():
    """A nested graph, whose first call swaps the two logits and whose second swaps them back."""
    inner = keras.Input((2,))
    swap = keras.Model(inner, layers.Dense(2)(inner))
    swap.set_weights([np.eye(2)[::-1], np.zeros(2)])
    inputs = keras.Input((3,))
    return keras.Model(inputs, swap(swap(passing(2)(inputs))))


def shipped(folder, model, plan, pixels=None):
    """The model as a user loads it from a certificate."""
    (folder / "model.keras").write_bytes(shipped_bytes(model, plan, None, pixels))
    return keras.saving.load_model(folder / "model.keras")


def exported(folder, model, **options):
    saved_model.export(model, folder / "export", **options)
    return tf.saved_model.load(str(folder / "export"))


P2, P3 = softmax(X[:, :2], axis=1), softmax(X, axis=1)
# A model, its plan, and the answers. The number of classes stands for an abstention.
CASES = {
    "logits": (lambda: passing(2), plan(Threshold(0.2), positive="b"), P2[:, 1] > 0.2),
    "the first class": (lambda: functional(2), plan(Threshold(0.2), positive="a"), P2[:, 0] <= 0.2),
    "a graph called twice": (called_twice, plan(Threshold(0.2), positive="b"), P2[:, 1] > 0.2),
    "one sigmoid": (
        lambda: passing(1, "sigmoid"),
        plan(Threshold(0.8), positive="b"),
        expit(X[:, 0]) > 0.8,
    ),
    "two sigmoids": (
        lambda: passing(2, "sigmoid"),
        plan(Threshold(0.3), positive="b"),
        expit(X[:, 1]) > 0.3,
    ),
    "abstention": (
        lambda: passing(3, "softmax"),
        plan(Abstain(0.6), "abc"),
        np.where(P3.max(axis=1) >= 0.6, P3.argmax(axis=1), 3),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_every_file_and_endpoint_gives_the_certified_answers(case, tmp_path):
    build, plan, expected = CASES[case]
    model = build()
    assert (expected != X[:, : len(plan.classes)].argmax(axis=1)).mean() > 0.1
    loaded = shipped(tmp_path, model, plan)
    (scores,) = keras.tree.flatten(loaded.predict(X, verbose=0))
    np.testing.assert_array_equal(scores.argmax(axis=1), expected)
    served = exported(tmp_path, model, plan=plan)
    np.testing.assert_array_equal(np.argmax(served.serve(X), axis=1), expected)
    answers = served.signatures["serving_default"](x=tf.constant(X))
    names = np.array([*plan.classes, ""], "S")[expected.astype(int)]
    np.testing.assert_array_equal(answers["class_name"].numpy().astype("S"), names)
    np.testing.assert_array_equal(answers["class_id"], np.where(expected == 3, -1, expected))
    original = original_model(load_model(tmp_path / "model.keras"))
    assert weights_hash(original) == weights_hash(model)
    keras.tree.map_structure(np.testing.assert_array_equal, original(X), model(X))


@pytest.mark.core
def test_a_probability_at_the_threshold_is_not_above_it(tmp_path):
    loaded = shipped(tmp_path, passing(2, "softmax"), plan(Threshold(0.5), positive="a"))
    assert loaded.predict(np.zeros((1, 3)), verbose=0).argmax() == 1


def test_a_threshold_keeps_the_order_of_large_logits(tmp_path):
    model, cut, x = passing(2), plan(Threshold(0.3), positive="b"), 500 * X
    served = exported(tmp_path, model, plan=cut)
    for scores in (shipped(tmp_path, model, cut)(x), served.serve(x)):
        odds = np.diff(scores)[:, 0]
        np.testing.assert_allclose(odds, x[:, 1] - x[:, 0] - np.log(0.3 / 0.7), atol=1e-3)


def test_a_short_list_is_in_the_export_and_in_the_file(tmp_path):
    model, listing = passing(3, "softmax"), plan(ShortList(0.3), "abc")
    expected = [[c for c in np.argsort(-p) if p[c] >= 0.3 or c == p.argmax()] for p in P3]
    assert {len(each) for each in expected} == {1, 2, 3}
    answers = exported(tmp_path, model, plan=listing).signatures["serving_default"](
        x=tf.constant(X)
    )
    assert [[c for c in row if c >= 0] for row in answers["class_ids"].numpy()] == expected
    names = [b"".join(row).decode() for row in answers["class_names"].numpy()]
    assert names == ["".join("abc"[c] for c in row) for row in expected]
    scores = shipped(tmp_path, model, listing).predict(X, verbose=0)
    assert [np.flatnonzero(row).tolist() for row in scores] == list(map(sorted, expected))


@pytest.mark.parametrize(("scale", "right", "wrong"), [("0 to 1", 1, 255), ("0 to 255", 255, 1)])
def test_images_on_the_other_scale_are_refused_everywhere(scale, right, wrong, tmp_path):
    model = kg.build_mlp((4, 4), (3,), 2, seed=0)
    expected = model.predict(IMAGES * right, verbose=0)
    loaded = shipped(tmp_path, model, plan(Largest()), scale)
    np.testing.assert_allclose(loaded.predict(IMAGES * right, verbose=0), expected, rtol=1e-4)
    served = exported(tmp_path, loaded)  # which brings its scale along
    np.testing.assert_allclose(served.serve(IMAGES * right), expected, rtol=1e-4)
    assert original_model(loaded).predict(IMAGES * wrong, verbose=0).shape == (5, 2)
    x, y = tf.constant(IMAGES * wrong), tf.zeros(len(IMAGES), tf.int64)
    calls = [
        lambda: loaded.predict(IMAGES * wrong, verbose=0),
        lambda: loaded(IMAGES * wrong),
        lambda: served.serve(x),
        *(lambda n=n: served.signatures[n](x=x) for n in ("serving_default", "gibbs")),
        *(lambda n=n: served.signatures[n](x=x, y=y) for n in ("bound", "energies")),
    ]
    for call in calls:
        with pytest.raises(Exception, match="not on the scale that was certified"):
            call()


def test_a_shipped_table_model_takes_a_frame_and_keeps_its_rule_in_an_export(tmp_path):
    rows = pd.DataFrame({"size": X[:, 0], "kind": np.where(X[:, 1] > 0, "up", "down")})
    model = kg.build_table_mlp(rows, (4,), ["a", "b"], seed=0)
    p = softmax(model.predict(rows, verbose=0), axis=1)[:, 1]
    cut = float(np.quantile(p, 0.8))
    loaded = shipped(tmp_path, model, plan(Threshold(cut), positive="b"))
    assert isinstance(loaded, kg.GibbsMLP)
    np.testing.assert_array_equal(loaded.predict(rows, verbose=0).argmax(axis=1), p > cut)
    serve = exported(tmp_path, loaded).signatures["serving_default"]
    answers = serve(size=tf.constant(X[:, 0]), kind=tf.constant(rows["kind"].tolist()))
    np.testing.assert_array_equal(answers["class_id"], p > cut)


def test_a_shipped_model_that_is_certified_again_keeps_the_rule_that_was_counted(tmp_path):
    first = shipped(tmp_path, passing(2), plan(Threshold(0.2), positive="b"))
    again = original_model(shipped(tmp_path, first, plan(Largest())))
    np.testing.assert_array_equal(again.predict(X, verbose=0).argmax(axis=1), P2[:, 1] > 0.2)


@keras.saving.register_keras_serializable(package="tests")
class Subclassed(keras.Model):
    def call(self, x):
        return x[:, :2]


def test_a_model_that_cannot_take_the_rule_is_left_out():
    model = Subclassed()
    model.compile("sgd", "mse")
    model.evaluate(X, X[:, :2], verbose=0)
    assert shipped_bytes(model, plan(Largest()), True, None)
    assert shipped_bytes(model, plan(Threshold(0.2), positive="b"), True, None) is None
