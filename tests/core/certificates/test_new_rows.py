"""New rows get the certified answers however they are stored, or are refused."""

import decimal

import keras
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import keras_gibbs as kg
from churn import ANSWERS, X, Y


@pytest.mark.parametrize(
    "stored",
    [
        lambda x: {name: column.to_numpy() for name, column in x.items()},
        lambda x: x.to_dict("records"),
        lambda x: x.to_records(index=False),
    ],
    ids=["dict", "records", "structured"],
)
def test_new_rows_get_the_certified_order_of_fields(stored):
    cert = kg.certify_holdout(lambda x: pd.DataFrame(x).to_numpy()[:, 0] > 0, stored(X), Y)
    assert cert.predict(stored(X[["c", "b", "a"]]))["answer"].tolist() == ANSWERS.tolist()


@pytest.mark.parametrize("stored", [dict, lambda x: x.to_dict("records")], ids=["dict", "records"])
def test_a_field_may_not_change_from_text_to_number(stored):
    x = X.assign(plan=np.where(ANSWERS, "3", "4"))
    cert = kg.certify_holdout(lambda x: pd.DataFrame(x)["plan"] == "3", stored(x), Y)
    assert cert.predict(stored(x))["answer"].tolist() == ANSWERS.tolist()
    with pytest.raises(ValueError, match="same type in each column"):
        cert.predict(stored(x.astype({"plan": int})))


@pytest.mark.parametrize("kind", [str.encode, decimal.Decimal])
def test_text_may_not_become_objects_of_another_type(kind):
    x = X.assign(plan=np.where(ANSWERS, "3", "4"))
    other = x.assign(plan=[kind(each) for each in x["plan"]])
    with pytest.raises(ValueError, match="same type in each column"):
        kg.certify_holdout(lambda x: x["plan"] == "3", x, Y).predict(other)
    lenient = kg.certify_holdout(lambda x: [int(each) == 3 for each in x["plan"]], x, Y)
    assert lenient.predict(other)["answer"].tolist() == ANSWERS.tolist()


@pytest.mark.parametrize("stored", [list, lambda x: np.array(x, object)], ids=["list", "array"])
def test_the_cells_of_a_list_keep_their_types(stored):
    rows = [[3 if answer else 4, a] for answer, a in zip(ANSWERS, X["a"], strict=True)]
    cert = kg.certify_holdout(lambda x: [row[0] == 3 for row in x], stored(rows), Y)
    assert cert.predict(rows)["answer"].tolist() == ANSWERS.tolist()
    with pytest.raises(ValueError, match="same type in each column"):
        cert.predict([list(map(str, row)) for row in rows])


@pytest.mark.torch
def test_a_tensor_may_change_its_type_only_where_that_does_not_matter():
    import torch

    x = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (500, 4))).float()
    y = (x[:, 0] > 128).numpy()
    with pytest.raises(ValueError, match="same type in each column"):
        kg.certify_holdout(lambda x: x[:, 0] - 128 > 0, x, y).predict(x.to(torch.uint8))
    lenient = kg.certify_holdout(lambda x: x[:, 0] > 128, x, y)
    assert lenient.predict(x.to(torch.uint8))["answer"].tolist() == y.tolist()


@pytest.mark.torch
def test_a_loader_s_tensors_reach_a_function_as_tensors():
    import torch

    x = np.random.default_rng(0).normal(size=(1000, 3))
    y = x.std(axis=1, ddof=1) > 0.7  # NumPy divides by n, and PyTorch by n - 1
    loader = torch.utils.data.DataLoader(list(zip(x, y, strict=True)), 64)
    assert kg.certify_holdout(lambda x: x.std(1) > 0.7, loader).error_bound < 0.005


def test_a_form_that_cannot_be_tried_is_refused():
    born = pd.Timestamp("1900") + pd.to_timedelta(X["b"].abs() * 1e5, "h")
    x = X.assign(born=born)
    cert = kg.certify_holdout(lambda x: x["a"] > 0, x, Y)
    with pytest.raises(ValueError, match="neither can be turned into the other"):
        cert.predict(x.assign(born=born.dt.tz_localize("Asia/Tokyo")))
    plain = kg.certify_holdout(lambda x: np.asarray(x)[:, 0] > 0, X.to_numpy(), Y)
    with pytest.raises(ValueError, match="neither can be turned into the other"):
        plain.predict(np.ma.masked_less(X.to_numpy(), -1))


def test_one_request_may_have_whole_numbers_for_floats_and_the_reverse():
    cert = kg.certify_holdout(lambda x: x["a"] > 0, X.assign(c=X["c"].round().astype(int)), Y)
    assert cert.predict(pd.DataFrame([{"a": 1, "b": 0, "c": 0.5}]))["answer"].item()


def test_an_export_must_answer_sparse_rows_with_their_zeros(tmp_path):
    generator = np.random.default_rng(0)
    x = sparse.csr_matrix(generator.integers(0, 4, (500, 12)))
    inputs = keras.Input((12,), sparse=True, dtype="int64")
    counts = keras.layers.CategoryEncoding(4, "count")
    model = keras.Sequential([inputs, counts, keras.layers.Dense(2, "softmax")])
    model.set_weights([np.array([[9, 0], [0, 1], [1, 0], [0, 0]]), np.array([0, 0.5])])
    cert = kg.certify_holdout(model, x, model.predict(x, verbose=0).argmax(axis=1))
    with pytest.raises(ValueError, match="would not give the certified rows"):
        cert.export(tmp_path / "export")
    cert.save(tmp_path / "saved")
    with pytest.raises(ValueError, match="certified in this process"):
        kg.load_certificate(tmp_path / "saved").export(tmp_path / "export")


def test_an_export_is_tried_as_it_is_written(tmp_path):
    x = np.random.default_rng(0).uniform(0.3, 0.7, (300, 1, 1)).repeat(1024, axis=1)
    x += np.random.default_rng(1).normal(0, 0.1, x.shape)
    pool = keras.layers.AveragePooling1D(1024, dtype="mixed_bfloat16")
    model = keras.Sequential([keras.Input((1024, 1)), pool, keras.layers.Flatten()])
    sums = np.asarray(model.predict(x, verbose=0), "float32")[:, 0]
    if np.allclose(sums, x.mean(axis=(1, 2)), atol=0.02):
        pytest.skip("This processor adds half precision in float32, as an export does.")
    model.add(keras.layers.Dense(1, "sigmoid"))
    model.set_weights([np.array([[20.0]]), np.array([-20 * np.median(sums) + 0.1])])
    cert = kg.certify_holdout(model, x.astype("float32"), sums >= np.median(sums))
    with pytest.raises(ValueError, match="would not give the certified rows"):
        cert.export(tmp_path / "export")


def test_new_rows_must_have_the_certified_shape_and_columns():
    cert = kg.certify_holdout(lambda x: np.asarray(x)[:, 0] > 0, X.to_numpy(), Y)
    for wider in (X.reset_index(), X.reset_index().to_numpy(), X.reset_index().to_numpy().tolist()):
        with pytest.raises(ValueError, match=r"shape \(3,\), and those of `x` have \(4,\)"):
            cert.predict(wider)
    parts = [X[["a", "b"]], X[["b", "c"]]]
    several = kg.certify_holdout(lambda x: x[0].iloc[:, 0] > 0, parts, Y)
    with pytest.raises(ValueError, match="in their place"):
        several.predict(parts[::-1])


@pytest.mark.torch
@pytest.mark.parametrize("stored", [list, tuple])
def test_two_inputs_of_two_rows_are_still_two_inputs(stored):
    import torch

    class Masked(torch.nn.Module):
        def forward(self, x, mask=1):
            return (x * mask)[..., :2].reshape(-1, 2)

    x = X.to_numpy()
    mask = np.where(X[["c", "c", "c"]] > 0, 1.0, -1.0)
    y = (x * mask)[:, :2].argmax(axis=1)
    cert = kg.certify_holdout(Masked(), stored([x, mask]), y, from_logits=True)
    assert cert.predict(stored([x[:2], mask[:2]]))["answer"].tolist() == y[:2].tolist()


@pytest.mark.parametrize("large", ["mask", "outlier"])
def test_one_large_logit_hides_no_change_in_the_others(large):
    weights = np.array([[-1.0, 1.0, 0.0]])

    def model(x):
        logits = x[["a"]].to_numpy() @ weights
        if large == "mask":
            return logits - [0, 0, 1e5]
        return logits * np.where(x[["a"]] == X["a"].min(), 1e5, 1)

    cert = kg.certify_holdout(model, X, np.asarray(Y, int), from_logits=True, classes=[0, 1, 2])
    weights[0, 1] = 0.5
    with pytest.raises(kg.VerificationError, match="have changed"):
        cert.predict(X)


def test_answers_may_not_depend_on_the_first_row_of_their_batch():
    def model(x):  # every name is cut to the length of the first
        return np.apply_along_axis(lambda row: ["A", "AA"][int(row[0] > 0)], 1, x)

    x = np.roll(X.to_numpy(), -np.argmax(ANSWERS), axis=0)
    with pytest.raises(ValueError, match="other rows of its batch"):
        kg.certify_holdout(model, x, model(x))


def test_listed_classes_keep_their_type_where_some_look_like_the_model_s_numbers():
    y = np.digitize(X["a"], [-0.5, 0.5])
    model = LogisticRegression().fit(X[:100], y[:100])
    names = np.array(["1", "2", "3"])
    cert = kg.certify_holdout(model, X[100:], names[y[100:]], classes=list(names))
    assert cert.predict(X)["answer"].tolist() == names[model.predict(X)].tolist()


def test_records_get_the_order_of_a_certified_frame():
    cert = kg.certify_holdout(lambda x: pd.DataFrame(x).to_numpy()[:, 0] > 0, X, Y)
    records = X[["c", "b", "a"]].to_dict("records")
    assert cert.predict(records)["answer"].tolist() == ANSWERS.tolist()


def test_a_matrix_that_was_certified_with_categories_takes_no_codes():
    x = X.assign(plan=pd.Categorical(np.where(ANSWERS, "big", "small")))
    matrix = xgboost.DMatrix(x, np.asarray(Y), enable_categorical=True)
    cert = kg.certify_holdout(lambda rows: rows.get_data().toarray()[:, 0] > 0, matrix, Y)
    with pytest.raises(ValueError, match="Pass `x` as it was certified"):
        cert.predict(xgboost.DMatrix(x.assign(plan=x["plan"].cat.codes)))


def test_a_matrix_that_was_certified_with_margins_needs_them():
    def with_margins():
        return xgboost.DMatrix(X[["b", "c"]], np.asarray(Y), base_margin=3 * X["a"])

    booster = xgboost.train(
        {"objective": "binary:logistic", "min_child_weight": 1e6}, with_margins()
    )
    cert = kg.certify_holdout(booster, with_margins(), Y)
    assert len(cert.predict(with_margins())) == len(X)
    with pytest.raises(ValueError, match="Pass `x` as it was certified"):
        cert.predict(xgboost.DMatrix(X[["b", "c"]]))


def test_a_threshold_that_moves_inside_the_model_is_noticed():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(20_000, 1))
    y = generator.random(20_000) < 1 / (1 + np.exp(11 - 4 * x[:, 0]))
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.1).fit(x[:5000], y[:5000])
    cert = kg.certify_holdout(model, x[5000:], y[5000:], rates=["recall"])
    assert len(cert.predict(x)) == 20_000
    model.set_params(threshold=0.3)
    with pytest.raises(kg.VerificationError, match="have changed"):
        cert.predict(x)


def test_answers_may_not_depend_on_where_a_row_once_stood():
    def aligned(x):
        return x.assign(z=pd.Series(x["a"].to_numpy()))["z"].fillna(x["b"]) > 0

    late = X.set_axis(X.index + 10_000)
    with pytest.raises(ValueError, match="once their index is reset"):
        kg.certify_holdout(aligned, late, np.asarray(Y))


def test_none_is_not_taken_for_nan_where_the_model_tells_them_apart():
    x = X.assign(job=pd.Series("clerk", X.index).mask(ANSWERS))
    request = pd.DataFrame([{"a": 1.0, "b": 0.0, "c": 0.0, "job": None}])
    strict = kg.certify_holdout(lambda x: [isinstance(each, float) for each in x["job"]], x, Y)
    with pytest.raises(ValueError, match="same type in each column"):
        strict.predict(request)
    assert kg.certify_holdout(lambda x: x["job"].isna(), x, Y).predict(request)["answer"].item()


JOBS = X.assign(job=pd.Series("clerk", X.index).mask(ANSWERS))
WITH_NONE = JOBS.astype(object).where(JOBS.notna(), None).astype(dict.fromkeys(X, float))
RATES = X.assign(job=np.where(ANSWERS, 0.1, 0.7))


@pytest.mark.parametrize(
    ("certified", "new"),
    [
        (JOBS, JOBS.astype({"job": "string"})),
        (WITH_NONE, JOBS),
        (JOBS.to_numpy(object), WITH_NONE.to_numpy(object)),
        (RATES, RATES.astype("float32")),
        (RATES.to_numpy(), RATES.to_numpy("float32")),
    ],
    ids=["string", "None", "array", "float32", "float32 array"],
)
def test_a_category_may_not_become_unknown_by_its_type(certified, new):
    def fitted(*steps):
        columns = make_column_transformer(*steps, remainder="passthrough")
        model = make_pipeline(columns, LogisticRegression()).fit(certified[:400], Y[:400])
        return kg.certify_holdout(model, certified[400:], Y[400:])

    with pytest.raises(ValueError, match="same type in each column"):
        fitted((OneHotEncoder(handle_unknown="ignore"), [3])).predict(new)
    assert len(fitted(("drop", [3])).predict(new)) == 800


def test_null_is_not_taken_for_nan_where_the_model_tells_them_apart():
    with_nan = pl.DataFrame({"a": X["a"].mask(ANSWERS).to_numpy(), "b": X["b"].to_numpy()})
    with_null = with_nan.fill_nan(None)
    for certified, new, model in (
        (with_null, with_nan, lambda x: x["a"].is_null()),
        (with_nan, with_null, lambda x: x["a"].is_nan().fill_null(False)),
    ):
        with pytest.raises(ValueError, match="same type in each column"):
            kg.certify_holdout(model, certified, Y).predict(new)
    either = kg.certify_holdout(lambda x: x["a"].fill_nan(None).is_null(), with_null, Y)
    assert either.predict(with_nan)["answer"].tolist() == ANSWERS.tolist()


@pytest.mark.parametrize("joined", [lambda *parts: dict(enumerate(parts)), lambda *parts: [*parts]])
def test_frames_among_several_inputs_keep_their_order_and_types(joined):
    codes = pd.DataFrame({"plan": np.where(X["b"] > 0, "3", "4")})

    def model(x):
        return (x[0].to_numpy()[:, 0] > 0) & (x[1]["plan"] == "3")

    cert = kg.certify_holdout(model, joined(X, codes), Y)
    answers = cert.predict(joined(X[["c", "b", "a"]], codes))["answer"]
    assert answers.tolist() == model([X, codes]).tolist()
    with pytest.raises(ValueError, match="same type in each column"):
        cert.predict(joined(X, codes.astype(int)))


def test_a_certificate_keeps_its_columns_when_it_is_renewed_on_an_array():
    first = kg.certify_holdout(lambda x: np.asarray(x)[:, 0] > 0, X[:400], Y[:400])
    renewed = kg.certify_holdout(first, X[400:].to_numpy(), Y[400:])
    assert renewed.predict(X[["c", "b", "a"]])["answer"].tolist() == ANSWERS.tolist()


def test_ordered_categories_may_not_be_listed_anew():
    def graded(x):
        return x.assign(grade=pd.Categorical(np.where(x["a"] > 0, "top", "low"), ordered=True))

    cert = kg.certify_holdout(lambda x: x["grade"].cat.codes, graded(X), Y.astype(int))
    assert cert.predict(graded(X[:50]))["answer"].tolist() == ANSWERS[:50].tolist()
    with pytest.raises(ValueError, match="same type in each column"):
        cert.predict(graded(X[ANSWERS]))


def test_a_narrower_type_and_stored_zeros_are_tried():
    counts = np.round(X.abs() * 200).astype(int).to_numpy() * (X > -0.5).to_numpy()
    cert = kg.certify_holdout(lambda x: x[:, 0] * x[:, 1] > 30_000, counts, Y)
    assert len(cert.predict(counts.astype(np.int32))) == 800
    with pytest.raises(ValueError, match="same type in each column"):
        cert.predict(counts.astype(np.int16))
    plain, full = sparse.csr_matrix(counts), sparse.csr_matrix(counts + 1)
    full.data -= 1
    for certified, new in ((plain, full), (full, plain)):
        with pytest.raises(ValueError, match="as it was certified"):
            kg.certify_holdout(
                lambda x: x.getnnz(axis=1) > 2, certified, Y, assume="labelled_at_random"
            ).predict(new)


def test_flags_that_were_read_as_text_are_the_same_flags():
    x = X.assign(flag=np.where(ANSWERS, "True", "False"))
    cert = kg.certify_holdout(lambda x: x["flag"].astype(str) == "True", x, Y)
    assert cert.predict(X.assign(flag=ANSWERS))["answer"].tolist() == ANSWERS.tolist()


def test_a_matrix_may_not_move_its_named_columns():
    booster = xgboost.train({}, xgboost.DMatrix(X[:300].to_numpy(), Y[:300]), 2)
    x, y = xgboost.DMatrix(X[300:]), Y[300:]
    cert = kg.certify_holdout(lambda x: booster.predict(x) > 0.5, x, y)
    with pytest.raises(ValueError, match="Put `x` in that order"):
        cert.predict(xgboost.DMatrix(X[["c", "b", "a"]]))


def test_an_export_keeps_the_mask_of_the_last_softmax(tmp_path):
    import tensorflow as tf

    inputs = keras.Input((3,))
    model = keras.Model(
        inputs, keras.layers.Softmax()(inputs, mask=np.array([[True, False, True]]))
    )
    x = X.to_numpy(np.float32)
    answers = model.predict(x, verbose=0).argmax(axis=1)
    kg.certify_holdout(model, x, answers, from_logits=False).save(tmp_path / "cert")
    kg.load_certificate(tmp_path / "cert").export(tmp_path / "export")
    served = tf.saved_model.load(tmp_path / "export").signatures["serving_default"](x=x)
    assert served["class_id"].numpy().tolist() == answers.tolist()


def first_column_model():
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1, "sigmoid")])
    model.set_weights([np.array([[4.0], [0], [0]]), np.zeros(1)])
    return model


def test_a_loaded_certificate_knows_the_columns_of_a_datasets_frames(tmp_path):
    class Frames(keras.utils.PyDataset):
        def __len__(self):
            return 8

        def __getitem__(self, at):
            return X[100 * at : 100 * at + 100], Y[100 * at : 100 * at + 100]

    kg.certify_holdout(first_column_model(), Frames()).save(tmp_path / "cert")
    loaded, turned = kg.load_certificate(tmp_path / "cert"), X[["c", "b", "a"]]
    for x in (turned, turned.to_records(index=False)):
        assert loaded.predict(x)["answer"].tolist() == ANSWERS.tolist()
    assert "Verified" in str(kg.verify(tmp_path / "cert", Frames()))


def test_an_input_of_float64_is_not_exported_untried(tmp_path):
    inputs = keras.Input((3,), dtype="float64")
    model = keras.Model(inputs, first_column_model()(keras.ops.cast(inputs, "float32")))
    kg.certify_holdout(model, X, Y).save(tmp_path / "cert")
    with pytest.raises(ValueError, match="has an input of float64"):
        kg.load_certificate(tmp_path / "cert").export(tmp_path / "export")


def test_one_probability_from_an_unreadable_head_is_exported(tmp_path):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1, "hard_sigmoid")])
    with pytest.warns(UserWarning, match="logits of .* cannot be read"):
        kg.export(model, tmp_path / "export", from_logits=False)
    assert (tmp_path / "export" / "saved_model.pb").exists()


def test_a_table_model_refuses_many_rows_that_have_lost_a_column(tmp_path):
    x = X.assign(member=X["b"] > 0)
    model = kg.build_table_mlp(x[:400], (4,), [False, True])
    kg.certify_holdout(model, x[400:], Y[400:]).save(tmp_path / "cert")
    loaded, recoded = kg.load_certificate(tmp_path / "cert"), x.astype({"member": int})
    with pytest.raises(ValueError, match="`allow_unknown=`"):
        loaded.predict(recoded)
    with pytest.warns(UserWarning, match="'member'"):
        assert len(loaded.predict(recoded, allow_unknown=["member"])) == 800


def test_a_logger_leaves_its_record_with_the_layers_that_were_trained():
    frozen = keras.layers.Dense(3, trainable=False)
    inner = kg.build_mlp(3, (4,), 2)
    plain = keras.Sequential([keras.Input((3,)), frozen, keras.layers.Dense(2)])
    x, y = X.to_numpy(), Y.to_numpy(int)
    for model in (plain, keras.Sequential([keras.Input((3,)), inner])):
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        model.fit(x, y, batch_size=400, verbose=0, callbacks=[kg.BoundLogger(x, y)])
    with_softmax = keras.Model(plain.inputs[0], keras.layers.Softmax()(plain.outputs[0]))
    for model in (with_softmax, inner):
        with pytest.raises(kg.SeenDataError, match="fitted on these rows"):
            kg.certify_holdout(model, x, y)
    other_head = keras.Sequential([keras.Input((3,)), frozen, keras.layers.Dense(2)])
    assert kg.certify_holdout(other_head, x, y).n == 800


def normalizing_model(shift):
    model = keras.Sequential(
        [keras.Input((3,)), keras.layers.Normalization(), first_column_model()]
    )
    model.layers[0].adapt(X.to_numpy() + shift)
    model.compile(keras.optimizers.SGD(0.0), "binary_crossentropy")
    return model


def last_bound(model):
    x, y = X.to_numpy(), Y.to_numpy(int)
    logger = kg.BoundLogger(x[:100], y[:100], validation_data=(x[100:], y[100:]), val_delta=0.05)
    return model.fit(x[:100], y[:100], verbose=0, callbacks=[logger]).history["val_error_bound"][-1]


def test_an_old_trace_of_predict_is_neither_counted_nor_kept():
    for bound_of in (last_bound, lambda model: kg.certify_holdout(model, X, Y).error_bound):
        model = normalizing_model(0)
        model.predict(X, verbose=0)
        model.layers[0].adapt(X.to_numpy() + 5)
        assert bound_of(model) > 0.45
        assert not (model.predict(X, verbose=0) > 0.5).any()


def test_a_logger_refuses_statistics_that_only_a_loaded_model_would_use():
    model = normalizing_model(0)
    model.set_weights(normalizing_model(5).get_weights())
    with pytest.raises(ValueError, match="finalize_state"):
        last_bound(model)


def test_long_codes_reach_an_integer_input_only_as_integers():
    inputs = keras.Input((1,), dtype="int64")
    buckets = keras.layers.Hashing(8, output_mode="one_hot")(inputs)
    model = keras.Model(inputs, keras.layers.Dense(2)(buckets))
    codes = 123_456_789 + np.random.default_rng(0).integers(8, size=(800, 1))
    with pytest.raises(ValueError, match="would round them differently"):
        kg.certify_holdout(model, codes.astype(float), Y)


def test_a_nan_that_only_some_processors_remove_counts_as_an_error():
    def swallowing(x):
        return keras.ops.nan_to_num(x)

    x = X.assign(b=X["b"].mask(X["c"] > 0))
    stock = keras.Sequential([keras.Input((3,)), keras.layers.ReLU(), first_column_model()])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keras.layers.ReLU, "call", lambda layer, x: swallowing(x))
        assert kg.certify_holdout(stock, x, Y).empirical_error > 0.5
    inputs = keras.Input((3,))
    filling = keras.Model(inputs, first_column_model()(swallowing(inputs)))
    assert kg.certify_holdout(filling, x, Y).empirical_error == np.mean(ANSWERS != Y)


@pytest.mark.parametrize("kind", ["graph", "stack", "gibbs"])
def test_a_cut_off_is_shipped_after_a_nested_model(kind, tmp_path):
    own, inputs = keras.Input((3,)), keras.Input((3,))
    bases = {
        "graph": keras.Model(own, first_column_model()(own)),
        "stack": first_column_model(),
        "gibbs": kg.build_mlp(3, (4,), 2, seed=0),
    }
    model = keras.Model(inputs, bases[kind](keras.layers.Rescaling(2.0)(inputs)))
    cert = kg.certify_holdout(model, X, Y, threshold=0.45)
    cert.save(tmp_path / "cert")
    scores = keras.saving.load_model(tmp_path / "cert" / "model.keras")(X.to_numpy())
    assert np.argmax(scores, axis=1).tolist() == cert.predict(X)["answer"].astype(int).tolist()
    assert kg.verify(tmp_path / "cert", X, Y).recounted


def test_categories_in_float32_are_spelt_as_a_plain_column_is():
    rates = np.where(ANSWERS, 0.1, 0.7)
    x = X.assign(rate=pd.Categorical(rates.astype("float32")))
    with pytest.raises(ValueError, match="Make them text"):
        kg.build_table_mlp(x, (4,), [False, True])
    model = kg.build_table_mlp(X.assign(rate=pd.Categorical(rates)), (4,), [False, True], seed=0)
    as_text = model.predict(X.assign(rate=rates.astype(str)), verbose=0)
    np.testing.assert_array_equal(as_text, model.predict(x, verbose=0))


def test_a_table_model_refuses_many_numbers_in_another_unit():
    cert = kg.certify_holdout(kg.build_table_mlp(X[:400], (4,), [False, True]), X[400:], Y[400:])
    with pytest.raises(ValueError, match="'b' is missing, or holds a value unlike"):
        cert.predict(X.assign(b=100 * (X["b"] + 3)))


def test_a_table_model_refuses_many_numbers_in_a_larger_unit():
    x = X.assign(b=(15 + 5 * X["b"]).round(1), c=np.where(X["c"] > 2, 5000, 0.5))
    cert = kg.certify_holdout(kg.build_table_mlp(x[:400], (4,), [False, True]), x[400:], Y[400:])
    assert len(cert.predict(x)) == 800
    for name, column in (("a", x["a"] / 100), ("b", x["b"].astype(str) + "%")):
        with pytest.raises(ValueError, match=f"'{name}' is missing, or holds a value unlike"):
            cert.predict(x.assign(**{name: column}))


def test_a_row_whose_scores_are_nan_gets_no_answer():
    cert = kg.certify_holdout(lambda x: 1 / (1 + np.exp(-x["a"])), X, Y)
    new = X.head(3).assign(a=[2.0, np.nan, -2.0])
    assert cert.predict(new)["answer"].tolist() == [1, pd.NA, 0]


def test_a_masked_class_does_not_hide_what_rounding_changes():
    inputs = keras.Input((1,), dtype="float64")
    centred = keras.ops.cast(inputs - 1e9, "float32")
    model = keras.Model(inputs, keras.ops.concatenate([-centred, centred, 0 * centred - 1e9], -1))
    with pytest.raises(ValueError, match="rounded to float32"):
        kg.certify_holdout(model, X[["a"]].to_numpy() + 1e9, Y, from_logits=True)


def test_an_export_gives_a_nested_model_the_type_that_it_declares(tmp_path):
    inner = keras.Sequential([keras.Input((3,), dtype="int32"), keras.layers.Dense(1, "sigmoid")])
    inner.set_weights([np.array([[4.0], [0], [0]]), -np.ones(1)])
    model = keras.Sequential([keras.Input((3,)), keras.layers.Rescaling(2.0), inner])
    cert = kg.certify_holdout(model, X, Y)
    cert.export(tmp_path / "export")  # which is tried on the certified rows
    assert kg.load_certificate(tmp_path / "export").error_bound == cert.error_bound


def test_columns_that_are_numbered_in_order_may_be_names_or_places():
    x = pd.DataFrame(X.to_numpy())
    model = kg.build_mlp(3, (4,), 2, seed=0)
    model.fit(x[[2, 0, 1]][:400], Y[:400], verbose=0)
    cert = kg.certify_holdout(model, x[[2, 0, 1]][400:], Y[400:])
    for ask in (cert.predict, model.predict):
        with pytest.raises(ValueError, match="names or only places"):
            ask(x)


@pytest.mark.parametrize("stored", [lambda levels: levels, lambda levels: pa.table({"g": levels})])
def test_ordered_categories_keep_their_order_in_any_container(stored):
    grades = pd.Categorical(np.where(ANSWERS, "high", "low"), ["low", "high"], ordered=True)
    cert = kg.certify_holdout(
        lambda x: np.asarray(x.codes if len(x.shape) == 1 else x.to_pandas()["g"].cat.codes),
        stored(grades),
        Y * 1,
    )
    with pytest.raises(ValueError, match="List them alike"):
        cert.predict(stored(grades.reorder_categories(["high", "low"])))


def test_new_rows_need_an_index_that_the_model_reads():
    x = X.set_axis(pd.Index(np.random.default_rng(0).permutation(len(X)), name="place"))
    known = pd.Series(ANSWERS, x.index)
    cert = kg.certify_holdout(lambda rows: known[rows.index].to_numpy(), x, np.asarray(Y))
    with pytest.raises(ValueError, match="reads the index 'place'"):
        cert.predict(x.reset_index(drop=True))


def test_a_model_that_depends_on_a_setting_of_keras_is_not_saved(tmp_path):
    scaling = keras.layers.Normalization(mean=0, variance=1e-18)
    model = keras.Sequential([keras.Input((3,)), scaling, first_column_model()])
    keras.config.set_epsilon(1e-12)
    try:
        cert = kg.certify_holdout(model, X * 1e-9, Y)
        with pytest.raises(ValueError, match="Keras's epsilon"):
            cert.save(tmp_path / "cert")
    finally:
        keras.config.set_epsilon(1e-7)


def test_an_infinite_input_counts_as_an_error_beside_an_addition():
    inputs = keras.Input((3,))
    model = keras.Model(inputs, first_column_model()(inputs + inputs))
    x = X.assign(a=X["a"].mask(X["c"] > 0, np.inf * X["a"]))
    assert kg.certify_holdout(model, x, Y).empirical_error > 0.45


def test_a_model_may_not_depend_on_how_categories_are_listed():
    x = pd.DataFrame({"plan": pd.Categorical(np.where(ANSWERS, "gold", "basic"))})
    with pytest.raises(ValueError, match="listed in another order"):
        kg.certify_holdout(lambda rows: pd.get_dummies(rows).to_numpy()[:, 1], x, Y)


@pytest.mark.parametrize(
    "stored",
    [
        lambda x: list(x.itertuples(index=False)),
        lambda x: [row for _, row in x.iterrows()],
        lambda x: [x],
    ],
)
def test_names_inside_a_list_are_not_passed_over(stored, tmp_path):
    kg.certify_holdout(first_column_model(), X, Y).save(tmp_path / "cert")
    with pytest.raises(ValueError, match="Pass one DataFrame"):
        kg.load_certificate(tmp_path / "cert").predict(stored(X[["c", "b", "a"]]))


def test_records_may_not_all_lose_a_field():
    cert = kg.certify_holdout(lambda x: [row.get("a", 0) > 0 for row in x], X.to_dict("records"), Y)
    with pytest.raises(ValueError, match="rows with 'a', which `x` lacks"):
        cert.predict(X.rename(columns={"a": "A"}).to_dict("records"))


def test_the_parts_of_new_rows_must_be_in_one_order():
    cert = kg.certify_holdout(lambda x: x["a"].to_numpy() > 0, dict(X), Y)
    with pytest.raises(ValueError, match="The parts of `x` have the same index"):
        cert.predict(dict(X) | {"b": X["b"].sort_values()})


def test_a_table_model_refuses_a_column_with_many_more_gaps():
    x = X.assign(b=X["b"].mask(X["c"] > 0.5))
    cert = kg.certify_holdout(kg.build_table_mlp(x[:400], (4,), [False, True]), x[400:], Y[400:])
    assert len(cert.predict(x)) == len(x)
    with pytest.raises(ValueError, match=r"'a' is missing.*far more than in training"):
        cert.predict(x.assign(a=x["a"].mask(x["c"] > 0.3)))


def test_a_code_is_known_however_pandas_reads_it():
    x = X.assign(dose=np.where(ANSWERS, ".5", "1E5"))
    model = kg.build_table_mlp(x, (4,), [False, True], seed=0)
    again = model.predict(X.assign(dose=np.where(ANSWERS, 0.5, 1e5)), verbose=0)
    np.testing.assert_array_equal(again, model.predict(x, verbose=0))


def test_a_loaded_certificates_export_is_tried_on_made_up_rows(tmp_path, monkeypatch):
    steps = keras.Input((4, 2), dtype="float64")
    head = keras.Model(steps, keras.layers.Dense(2, "softmax")(keras.layers.SimpleRNN(4)(steps)))
    words = keras.layers.Embedding(9, 2, "random_normal", mask_zero=True)
    model = keras.Sequential([keras.Input((4,), dtype="int32"), words, head])
    words.set_weights([40 * words.get_weights()[0]])
    x = np.random.default_rng(0).integers(1, 9, size=(len(Y), 4))
    kg.certify_holdout(model, x, Y).save(tmp_path / "cert")
    kg.load_certificate(tmp_path / "cert").export(tmp_path / "export")
    monkeypatch.setattr("keras_gibbs.networks.heads._as_taken", lambda model, x: -x)
    with pytest.raises(ValueError, match="would not give"):
        kg.load_certificate(tmp_path / "cert").export(tmp_path / "faulty")


def test_the_file_of_a_gibbs_mlp_knows_the_certified_columns(tmp_path):
    model = kg.build_mlp(3, (4,), 2, seed=0)
    kg.certify_holdout(model, X, Y).save(tmp_path / "cert")
    shipped = keras.saving.load_model(tmp_path / "cert" / "model.keras")
    expected = model.predict(X.to_numpy(), verbose=0)
    np.testing.assert_allclose(shipped.predict(X[["c", "b", "a"]], verbose=0), expected, rtol=1e-5)


def test_an_old_table_model_is_not_judged_on_words_that_it_does_not_know():
    x = X.assign(member=X["b"] > 0)
    old = kg.build_table_mlp(x[:400], (4,), [False, True], seed=0)
    new = x[400:].astype({"member": int})
    with pytest.raises(ValueError, match="'member' is missing or unknown"):
        kg.certify_holdout(lambda rows: rows["a"] > 0, new, Y[400:], against=old)


def test_every_call_of_a_table_model_reads_a_frame_alike():
    x = X.assign(plan=pd.Categorical(np.where(ANSWERS, 1, 2)))
    model = kg.build_table_mlp(x, (4,), [False, True], seed=0)
    expected, turned = model.predict(x, verbose=0), x.iloc[:, ::-1]
    for found in (model(turned), model([turned]), model.predict_on_batch(turned)):
        np.testing.assert_allclose(found, expected, atol=1e-5)
    for ask in (model, model.predict_on_batch):
        with pytest.raises(ValueError, match="Expected a DataFrame"):
            ask(x.to_numpy(float))


def test_a_threshold_on_two_sigmoids_keeps_the_order_of_the_positive_one(tmp_path):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, "sigmoid")])
    model.set_weights([np.array([[0, 1.0], [3, 0], [0, 0]]), np.zeros(2)])
    kg.certify_holdout(model, X, Y, threshold=0.4, positive=True).save(tmp_path / "cert")
    shipped = keras.saving.load_model(tmp_path / "cert" / "model.keras").predict(X, verbose=0)
    assert pd.Series(shipped[:, 1]).corr(X["a"], "spearman") > 0.9999


def test_a_layer_whose_tensor_is_not_saved_gets_no_file(tmp_path):
    @keras.saving.register_keras_serializable("tests")
    class Fill(keras.layers.Layer):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self._usual = keras.ops.zeros(3)

        def call(self, x):
            return keras.ops.where(x == -999, self._usual, x)

    fill = Fill()
    fill._usual = keras.ops.ones(3)
    cert = kg.certify_holdout(
        keras.Sequential([keras.Input((3,)), fill, first_column_model()]), X, Y
    )
    with pytest.warns(UserWarning, match="saved without it"):
        cert.save(tmp_path / "cert")
