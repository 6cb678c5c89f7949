"""A certificate's errors are those of the model that ships, on the raw rows.

The expected answers come from the user's own calls: `model.predict`, `cert.predict` and the export.
"""

import keras
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import tensorflow as tf
from keras import layers
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression

import keras_gibbs as kg
from helpers import blobs, quickly_certified
from keras_gibbs.guarantees.predictor import KerasPredictor
from keras_gibbs_core.provenance.pac_bayes.accounting import split

X, Y = blobs(240, classes=2, distance=1.5)
KERNEL = np.eye(6, 2) @ np.array([[1.0, -0.6], [-1.0, 1.4]])
NAMES = {"numbers": [0, 1], "text": ["stay", "leave"], "from one": [1, 2], "signs": [1, -1]}
RULES = {
    "own answer": {},
    "threshold": {"threshold": 0.7},
    "threshold for the first class": {"threshold": 0.3, "positive": 0},
    "required recall": {"require": {"recall": 0.7}, "positive": 1},
    "abstention": {"require": {"answered_share": 0.6}},
}


def network(*head, kernel=KERNEL):
    model = keras.Sequential([keras.Input((6,)), *head])
    model.layers[0].set_weights([kernel, np.full(kernel.shape[1], 0.1)])
    return model


def pair(second):
    return np.c_[1 - second, second]


# Each gives a model, and its probabilities by the user's own reading of its outputs.
KERAS_HEADS = {
    "softmax": lambda: (network(layers.Dense(2, "softmax")), lambda out: out),
    "logits": lambda: (network(layers.Dense(2)), lambda out: special.softmax(out, 1)),
    "two sigmoids": lambda: (network(layers.Dense(2, "sigmoid")), lambda out: out),
    "log softmax": lambda: (network(layers.Dense(2, "log_softmax")), np.exp),
    "one sigmoid": lambda: (network(layers.Dense(1, "sigmoid"), kernel=KERNEL[:, 1:]), pair),
    "one logit": lambda: (
        network(layers.Dense(1), kernel=KERNEL[:, 1:]),
        lambda out: pair(special.expit(out)),
    ),
}


def own_answers(probabilities, cert, positive):
    if cert.threshold is not None:
        return np.where(probabilities[:, positive] > cert.threshold, positive, 1 - positive)
    is_sure = probabilities.max(axis=1) >= (cert.min_confidence or 0)
    return np.where(is_sure, probabilities.argmax(axis=1), -1)


def options_for(rule, names, grouped):
    options = dict(RULES[rule])
    if "positive" in options:
        options["positive"] = names[options["positive"]]
    return options | ({"groups": np.arange(240).repeat(2)} if grouped else {})


def assert_counts(cert, x, answers, names):
    """Grouped rows come in equal pairs, so whichever is counted, the error is the same."""
    labels = Y.repeat(len(answers) // len(Y))
    assert cert.empirical_error == np.mean(answers != labels)
    expected = [names[answer] if answer >= 0 else None for answer in answers]
    assert cert.predict(x)["answer"].to_numpy(object, na_value=None).tolist() == expected


def crossed(*axes, count):
    """A seeded choice of combinations in which every value of every axis takes part."""
    generator = np.random.default_rng(0)
    columns = [generator.permutation(np.resize(np.arange(len(axis)), count)) for axis in axes]
    return [
        tuple(list(axis)[i] for axis, i in zip(axes, row, strict=True))
        for row in zip(*columns, strict=True)
    ]


@pytest.mark.parametrize(
    ("head", "spelling", "rule", "grouped"),
    [
        *crossed(KERAS_HEADS, NAMES, RULES, [False, True], count=12),
        ("two sigmoids", "numbers", "threshold", False),
    ],
)
def test_a_keras_model_and_its_export(head, spelling, rule, grouped, tmp_path):
    model, read = KERAS_HEADS[head]()
    names = NAMES[spelling]
    x = X.repeat(1 + grouped, axis=0)
    y = np.array(names)[Y.repeat(1 + grouped)]
    options = options_for(rule, names, grouped)
    options |= {"from_logits": True} if head == "one logit" else {}
    cert = kg.certify_holdout(model, x, y, classes=None if names == [0, 1] else names, **options)
    answers = own_answers(read(np.asarray(model(x))), cert, RULES[rule].get("positive", 1))
    assert_counts(cert, x, answers, names)
    cert.export(tmp_path)
    served = tf.saved_model.load(str(tmp_path)).signatures["serving_default"](x=x)
    np.testing.assert_array_equal(served["class_id"], answers)
    if rule == "abstention":
        np.testing.assert_array_equal(served["abstained"], answers < 0)
    assert kg.verify(tmp_path, x, y, groups=options.get("groups")).recounted


@pytest.mark.parametrize(
    ("kind", "spelling", "rule"),
    crossed(["linear", "sparse", "trees"], NAMES, RULES, count=24),
)
def test_a_scikit_learn_estimator(kind, spelling, rule, tmp_path):
    names = NAMES[spelling]
    form = {
        "linear": lambda x: x,
        "sparse": sparse.csr_matrix,
        "trees": lambda x: pd.DataFrame(np.where(x > 2.5, np.nan, x), columns=list("abcdef")),
    }[kind]
    seen, seen_labels = blobs(100, seed=1, classes=2)
    model = (
        lightgbm.LGBMClassifier(n_estimators=9, verbose=-1, n_jobs=1)
        if kind == "trees"
        else LogisticRegression()
    )
    model.fit(form(seen), np.array(names)[seen_labels])
    x, y = form(X), pd.Series(np.array(names)[Y])
    options = options_for(rule, names, False)
    options |= {"positive": names[1]} if rule == "threshold" else {}
    cert = kg.certify_holdout(model, x, y, **options)
    probabilities = model.predict_proba(x)[:, [list(model.classes_).index(name) for name in names]]
    assert_counts(cert, x, own_answers(probabilities, cert, RULES[rule].get("positive", 1)), names)
    cert.save(tmp_path)
    assert kg.verify(tmp_path, x, y, model=model).recounted


def messy_table(rows, seed):
    """The label follows the region, whose spellings include words that often mean missing."""
    generator = np.random.default_rng(seed)
    region = generator.choice(
        ["NA", "None", "?", "", "1", "1.0", "Québec", "Que\u0301bec ", "EU"], rows
    )
    spend = generator.normal(size=rows).round(3)
    renewed = np.isin(region, ["NA", "?", "1", "1.0"]) ^ (spend > 1.5)
    spend[generator.random(rows) < 0.1] = np.nan
    return pd.DataFrame(
        {"spend": spend, "region": region, "renewed": np.where(renewed, "yes", "no")}
    )


@pytest.mark.parametrize("route", ["threshold", "compression", "data_free"])
def test_a_table_model_and_its_export_on_the_files_own_text(route, tmp_path):
    table = messy_table(600, 0)
    table.to_csv(tmp_path / "t.csv", index=False)
    data = kg.datasets.load(tmp_path / "t.csv", label="renewed", categorical="region", test_size=0)
    model = kg.build_table_mlp(
        messy_table(300, 1)[["spend", "region"]], (8,), data.class_names, seed=0
    )
    if route == "threshold":
        seen = messy_table(300, 1)
        model.fit(seen, seen["renewed"] == "yes", epochs=30, verbose=0, log_bounds=False)
        cert = kg.certify_holdout(model, data.train, threshold=0.8)
    elif route == "compression":
        cert = kg.train_compressed(data.train, progress=False)
    else:
        cert = quickly_certified(data.train, None, route, model, epochs=20)
    cert.export(tmp_path / "served")
    served = tf.saved_model.load(str(tmp_path / "served")).signatures["serving_default"]
    cells = {
        "region": tf.constant(list(table["region"])),
        "spend": tf.constant(table["spend"], tf.float32),
    }
    answers = served(**cells)["class_name"].numpy().astype(str)
    assert answers.tolist() == cert.predict(table)["answer"].tolist()
    counted = split(600, None, 0, 600 - cert.n)[1]
    wrong = np.mean((answers != table["renewed"].to_numpy())[counted])
    # Compression counts a row on which its classes nearly tie as an error.
    assert wrong <= cert.empirical_error <= wrong + 0.01 * (route == "compression")
    assert kg.verify(tmp_path / "served", table, table["renewed"]).recounted


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        rows = slice(60 * index, 60 * index + 60)
        return {"left": X[rows, :1], "right": X[rows, 1:]}, np.eye(2)[Y[rows]]


@pytest.mark.core
def test_two_inputs_as_a_dict_and_datasets(tmp_path):
    inputs = {"left": keras.Input((1,), name="left"), "right": keras.Input((5,), name="right")}
    joined = layers.Concatenate()(list(inputs.values()))
    head = network(layers.Dense(2, "softmax"))
    model = keras.Model(inputs, keras.ops.cast(head(joined), "float32"))
    parts = {"right": X[:, 1:], "left": X[:, :1]}
    shuffled = tf.data.Dataset.from_tensor_slices((parts, Y)).shuffle(240).batch(50)
    error = np.mean(np.argmax(head(X), 1) != Y)
    for rows in [(parts, Y), (Batches(), None), (shuffled, None)]:
        cert = kg.certify_holdout(model, *rows)
        assert cert.empirical_error == error
    cert.save(tmp_path)
    assert kg.verify(tmp_path, shuffled).recounted
    assert kg.verify(tmp_path, parts, Y).recounted
    for bad, options, message in [
        (shuffled.repeat(), {}, "never ends"),
        (shuffled.unbatch(), {}, "Batch it"),
        (shuffled, {"by": Y}, "may shuffle"),
    ]:
        with pytest.raises(ValueError, match=message):
            kg.certify_holdout(model, bad, None, **options)


def test_text_goes_to_a_keras_model_as_it_is(tmp_path):
    texts = [
        f"{('late', 'early')[label ^ (row % 7 == 0)]} parcel {row}" for row, label in enumerate(Y)
    ]
    words = layers.TextVectorization(vocabulary=["late", "early"], output_mode="count")
    model = keras.Sequential([keras.Input((1,), dtype="string"), words, layers.Dense(2, "softmax")])
    model.set_weights([np.eye(3, 2, k=-1), np.zeros(2)])
    cert = kg.certify_holdout(model, texts, Y)
    assert cert.empirical_error == np.mean(np.arange(240) % 7 == 0)
    cert.save(tmp_path)
    assert kg.verify(tmp_path, pd.Series(texts), Y).recounted


def test_nan_goes_to_a_model_that_takes_it():
    inputs = keras.Input((6,))
    head = network(layers.Dense(2))
    model = keras.Model(inputs, head(keras.ops.nan_to_num(inputs)))
    x = np.where((X > 1) & (np.arange(6) == 0), np.nan, X)
    expected = np.mean(np.argmax(head(np.nan_to_num(x)), 1) != Y)
    assert kg.certify_holdout(model, [x], Y).empirical_error == expected


def test_a_stale_trace_of_predict_takes_no_part():
    model = network(layers.Dense(2))
    before = model.predict(X, batch_size=1024, verbose=0).argmax(1)
    model.layers[0].enable_lora(2)
    model.layers[0].lora_kernel_a.assign(KERNEL)
    model.layers[0].lora_kernel_b.assign(-2 * np.eye(2))
    cert = kg.certify_holdout(model, X, Y)
    assert cert.empirical_error == np.mean(np.argmax(model(X), 1) != Y) > np.mean(before != Y) + 0.5


def test_heads_and_layers_that_no_guarantee_can_cover_are_refused():
    with pytest.raises(ValueError, match="softmax over one unit"):
        kg.certify_holdout(network(layers.Dense(1, "softmax"), kernel=KERNEL[:, 1:]), X, Y)
    inputs = keras.Input((6,))
    centred = inputs - keras.ops.mean(inputs, axis=0, keepdims=True)
    with pytest.raises(ValueError, match="depend on the other rows"):
        kg.certify_holdout(keras.Model(inputs, network(layers.Dense(2))(centred)), X, Y)


def test_a_file_with_only_some_of_a_models_classes_keeps_their_values(tmp_path):
    model = network(layers.Dense(3, "softmax"), kernel=np.eye(6, 3) * [1, 1, 0])
    pd.DataFrame(X).add_prefix("x").assign(y=Y + 1).to_csv(tmp_path / "t.csv", index=False)
    data = kg.datasets.load(tmp_path / "t.csv", label="y", test_size=0)
    with pytest.raises(ValueError, match="file that lacks a class"):
        kg.certify_holdout(model, data.x_train, data.y_train)
    cert = kg.certify_holdout(model, data.train)
    assert cert.empirical_error == np.mean(np.argmax(model(X), 1) != Y + 1) > 0.6


def test_labels_that_could_be_classes_or_their_numbers_are_refused():
    table = pd.DataFrame(X).add_prefix("x")
    model = kg.build_table_mlp(table + 9, (), ["1", "2", "3"], seed=0)
    with pytest.raises(ValueError, match="could be the classes"):
        kg.certify_holdout(model, table, Y + 1)
    wrong = model.predict(table, verbose=0).argmax(1) != Y
    assert kg.certify_holdout(model, table, (Y + 1).astype(str)).empirical_error == wrong.mean()


def test_a_model_that_answers_at_random_is_refused():
    inputs = keras.Input((6,))
    noisy = layers.Dropout(0.5)(inputs, training=True)
    with pytest.raises(ValueError, match="other outputs each time"):
        kg.certify_holdout(keras.Model(inputs, network(layers.Dense(2))(noisy)), X, Y)


def test_a_layer_that_treats_a_lone_row_otherwise_is_refused():
    def varying(rows):
        is_varying = keras.ops.max(rows, axis=0) > keras.ops.min(rows, axis=0)
        return rows * keras.ops.cast(is_varying, rows.dtype)

    inputs = keras.Input((6,))
    model = keras.Model(inputs, network(layers.Dense(2))(layers.Lambda(varying)(inputs)))
    with pytest.raises(ValueError, match="other outputs alone"):
        kg.certify_holdout(model, X, Y)


def test_one_named_output_with_named_labels_and_a_polars_frame():
    head = network(layers.Dense(2, "softmax"))
    model = keras.Model(head.inputs[0], {"pet": head.outputs[0]})
    error = np.mean(np.argmax(head(X), 1) != Y)
    batches = tf.data.Dataset.from_tensor_slices((X, {"pet": Y})).batch(64)
    for rows in [(X, {"pet": Y}), (batches, None), (pl.DataFrame(X), pl.Series(Y))]:
        assert kg.certify_holdout(model, *rows).empirical_error == error


@pytest.mark.core
def test_a_model_in_half_precision_verifies_whether_or_not_it_was_compiled(tmp_path):
    options = {"dtype": "mixed_bfloat16", "kernel_initializer": keras.initializers.HeNormal(0)}
    hidden = [layers.Dense(64, "gelu", **options) for _ in range(2)]
    model = keras.Sequential([keras.Input((6,)), *hidden, layers.Dense(2, **options)])
    model.compile(jit_compile=True)
    x, y = blobs(3000, classes=2)
    cert = kg.certify_holdout(model, x, y)
    assert cert.empirical_error >= np.mean(np.argmax(np.float32(model(x)), 1) != y)
    cert.save(tmp_path)
    assert kg.verify(tmp_path, x, y).recounted


def test_certified_answers_are_computed_at_full_precision_and_traced_once():
    class Watching(layers.Layer):
        def call(self, inputs):
            rounds.append(tf.config.experimental.tensor_float_32_execution_enabled())
            return inputs

        def compute_output_shape(self, shape):
            return shape

    rounds = []
    model = network(layers.Dense(2), Watching(), layers.Softmax())
    cert = kg.certify_holdout(model, X, Y)
    cert.predict(X)
    traces = len(rounds)
    cert.predict(X)
    assert rounds == [False] * traces
    model.predict(X, verbose=0)
    assert rounds[-1], "the user's own call keeps its own trace and precision"


def test_a_layer_that_is_changed_after_certifying_stops_the_save(tmp_path):
    class Scale(layers.Layer):
        factor = 1.0

        def call(self, inputs):
            return self.factor * inputs

    model = network(layers.Dense(2), Scale(), layers.Softmax())
    cert = kg.certify_holdout(model, X, Y)
    model.layers[1].factor = -1.0
    with pytest.raises(kg.VerificationError, match="have changed"):
        cert.export(tmp_path / "served")


@pytest.mark.core
@pytest.mark.parametrize("dtype", ["float64", "float16", "int64"])
def test_the_counted_outputs_are_those_of_predict_in_any_type_and_batch(dtype):
    inputs = keras.Input((2,), dtype="float64" if dtype == "float64" else "float32")
    # `predict` rounds float64 to float32 first, and this difference shows whether that was done.
    model = keras.Model(inputs, keras.ops.cast(inputs - 1, "float32"))
    x = (1 + np.arange(2100).reshape(-1, 2) * (1e-9 if dtype == "float64" else 1)).astype(dtype)
    counted = KerasPredictor(model).call(x, from_logits=True, expects_scores=True)
    np.testing.assert_array_equal(counted.scores, model.predict(x, 1024, verbose=0))
