"""Inputs that other libraries are known to have misread in silence."""

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from scipy import sparse, special
from sklearn import svm
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import keras_gibbs_core as core
from certifying import certify, recounts
from keras_gibbs_cli.main import main
from keras_gibbs_core.commands.terms import read_costs

X = np.random.default_rng(0).normal(size=(400, 12))
Y = (X[:, 2] > 0).astype(int)
NEARLY_Y = np.r_[1 - Y[:1], Y[1:]]  # a feature that equals the label is refused
FRAME = pd.DataFrame(X, columns=[f"f{at}" for at in range(12)])
SORTED = FRAME[sorted(FRAME)]


def test_a_masked_value_is_missing():
    masked = np.ma.array(Y, mask=X[:, 0] > 0)
    with pytest.raises(ValueError, match="no value in row"):
        core.certify_predictions(masked, Y)
    with pytest.raises(ValueError, match="In `against`: .* row 0"):
        core.certify_predictions(Y, Y, against=masked)


def test_the_keys_of_a_dict_are_no_groups():
    with pytest.raises(ValueError, match="Received: a dict"):
        core.certify_predictions(Y, Y, groups={row: row % 20 for row in range(400)})


def test_an_entry_of_by_is_one_column():
    with pytest.raises(ValueError, match="one column"):
        core.certify_predictions(Y, Y, by={"both": np.c_[Y, Y]})


@pytest.mark.parametrize("index", [np.arange(200, 600), np.arange(499, 99, -1).astype(str)])
def test_an_index_that_holds_the_rows_elsewhere_is_refused(index):
    y = pd.Series(Y, np.arange(100, 500))
    with pytest.raises(core.PremiseError, match="different orders"):
        core.certify_predictions(y, Y, against=pd.Series(Y, index))
    assert (
        core.certify_predictions(y, pd.Series(Y), against=pd.Series(Y, y.index.map(str))).n == 400
    )


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_rows_of_named_scores_are_read_by_name(kind):
    rows = [kind({1: p, 0: 1 - p}) for p in 0.1 + 0.8 * Y]
    assert core.certify_predictions(Y, rows).error_bound < 0.01


def test_an_old_model_gets_its_columns_by_name():
    trees = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)
    pipeline = make_pipeline("passthrough", trees).fit(FRAME, Y)
    for old in (pipeline, trees.booster_):
        cert = certify(lambda x: x["f2"] > 0.5, SORTED, Y, against=old)
        assert cert.bound("error_difference") > 0.1


def test_predict_orders_a_dict_as_the_certified_frame():
    cert = certify(lambda x: pd.DataFrame(x).to_numpy()[:, 2] > 0, FRAME, Y)
    assert (cert.predict({name: SORTED[name].to_numpy() for name in SORTED})["answer"] == Y).all()


def test_scores_that_are_whole_in_some_batches_stay_scores():
    cert = certify(lambda x: (0.5 + 3 * x[:, 2]).clip(0, 1), X, Y + 1, positive=2)
    assert cert.predict(X[X[:, 2] > 1])["answer"].eq(2).all()


def test_a_label_that_a_model_hands_back_is_not_its_answer():
    records = FRAME.assign(label=Y).to_dict("records")
    with pytest.raises(ValueError, match="'label' may not be its answer"):
        certify(lambda rows: [row | {"prediction": 0} for row in rows], records, Y)


def test_logits_are_not_preferred_to_answers_beside_them():
    with pytest.raises(ValueError, match="'answers' beside its logits"):
        certify(lambda x: {"logits": x[:, 2], "answers": x[:, 2] > 1}, X, Y)
    cert = certify(lambda x: {"logits": x[:, 2], "energy": x[:, 0]}, X, Y, from_logits=True)
    assert cert.error_bound < 0.02


def test_answers_are_not_turned_round_by_reading_them_as_scores():
    with pytest.raises(ValueError, match="turns answers round"):
        certify(lambda x: x[:, 2] > 1, X, Y, classes=[1, 0], positive=1, rates=["auc"])
    with pytest.raises(ValueError, match="turns answers round"):
        core.certify_predictions(Y, X[:, 2] > 1, positive=0, rates=["auc"])
    assert core.certify_predictions(Y, 1.0 - Y, positive=0, threshold=0.5).empirical_error == 0
    with pytest.raises(ValueError, match="an answer and its confidence"):
        certify(lambda x: [(z > 0, special.expit(abs(z))) for z in x[:, 2]], X, Y)


def test_one_score_of_a_method_of_ones_own_is_that_of_the_positive_class():
    class Churn(LogisticRegression):
        def risk(self, x):
            return self.predict_proba(x)[:, 0]

    labels = np.array(["stay", "leave"])[Y]
    model = Churn().fit(X, labels)
    assert certify(model.risk, X, labels, positive="leave").empirical_error < 0.05


def test_probabilities_are_not_taken_for_logits():
    with pytest.raises(ValueError, match="leave `from_logits` out"):
        certify(LogisticRegression().fit(X, Y), X, Y, from_logits=True)


def test_xgboost_raw_scores_give_its_own_probabilities():
    model = xgboost.XGBClassifier(n_estimators=3, n_jobs=1, objective="binary:logitraw").fit(X, Y)
    found = certify(model, X, Y, from_logits=True).predict(X)["probability_1"]
    assert np.allclose(found, special.expit(model.predict(X, output_margin=True)))


@pytest.mark.torch
def test_a_loader_names_its_classes():
    import torch
    from torch.utils import data

    folder = data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    folder.class_to_idx = {"ant": 0, "cat": 1}
    loader = data.DataLoader(data.Subset(folder, range(400)), 64)
    cert = certify(lambda x: (x[:, 2] > 0) * 1, loader, classes=["ant", "bee", "cat"])
    assert cert.error_bound > Y.mean()


@pytest.mark.torch
def test_a_loader_that_rebalances_is_refused():
    import torch
    from torch.utils import data

    rows = data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    sampler = data.WeightedRandomSampler(1.0 + 9 * Y, 100, replacement=False)
    with pytest.raises(core.PremiseError, match="more often"):
        certify(lambda x: x[:, 2] > 0, data.DataLoader(rows, 64, sampler=sampler))


def test_an_id_in_the_index_is_seen():
    patients = pd.Index(np.arange(400) % 100, name="patient_id")
    with pytest.raises(core.PremiseError, match="patient_id"):
        core.certify_predictions(pd.Series(Y, patients), Y)
    with pytest.raises(core.PremiseError, match="patient_id"):
        certify(lambda x: x["f2"] > 0, FRAME.set_axis(patients), Y)
    assert certify(lambda x: x["f2"] > 0, FRAME.set_axis(pd.Index(Y, name="kind")), Y).n == 400


def test_a_column_beside_the_probabilities_is_no_class():
    p = 0.1 + 0.8 * Y
    with pytest.raises(ValueError, match="'predict' beside probabilities"):
        core.certify_predictions(Y, pd.DataFrame({"predict": Y, "0": 1 - p, "1": p}))


def test_predict_refuses_numbered_columns_that_have_moved():
    frame = pd.DataFrame(X)
    cert = certify(LogisticRegression().fit(frame, Y), frame, Y)
    with pytest.raises(ValueError, match="by position"):
        cert.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize("header", ["ok", "p_ok"])
def test_a_score_that_is_named_for_the_other_class_is_refused(header):
    generator = np.random.default_rng(0)
    labels, scores = generator.choice(["ok", "fraud"], 200), generator.random(200)
    with pytest.raises(ValueError, match="named for the class 'ok'"):
        core.certify_predictions(labels, pd.Series(scores, name=header), positive="fraud")
    assert core.certify_predictions(labels, pd.Series(scores, name=header), positive="ok").n == 200


@pytest.mark.parametrize("drop_first", [False, True])
def test_a_model_that_encodes_a_lone_row_otherwise_is_refused(drop_first):
    kind = np.random.default_rng(0).choice(list("abc"), len(X))
    rows, labels = pd.DataFrame({"size": X[:, 0], "kind": kind}), kind == "b"
    encoded = pd.get_dummies(rows, drop_first=drop_first)
    fitted = LogisticRegression().fit(encoded, labels)

    def model(x):
        dummies = pd.get_dummies(x, drop_first=drop_first)
        return fitted.predict(dummies.reindex(columns=encoded.columns, fill_value=0))

    if not drop_first:
        assert certify(model, rows, labels).empirical_error == 0
        return
    with pytest.raises(ValueError, match="other outputs alone"):
        certify(model, rows, labels)


def test_a_truth_may_be_spelt_as_a_command_passes_it():
    scores = special.expit(X[:, 2])
    cert = core.certify_predictions(Y == 1, scores, positive="TRUE", rates=["recall"])
    assert cert.statement("recall").events == Y.sum()
    assert cert.record.plan.classes == ("False", "True")


@pytest.mark.parametrize(
    ("method", "encode", "from_logits"),
    [
        ("__call__", lambda answers: answers + 1, None),
        ("predict", lambda answers: answers + 1, True),
        ("predict", lambda answers: np.eye(2)[answers], None),
    ],
)
def test_scores_replace_no_form_of_a_models_own_answers(method, encode, from_logits):
    answers = {method: lambda self, x: encode((x[:, 2] > 1) * 1)}
    scores = {"predict_proba": lambda self, x: x[:, 2] if from_logits else special.expit(x[:, 2])}
    model = type("Cautious", (), answers | scores)()
    rates = ["recall"] if from_logits else ["recall", "auc"]
    cert = certify(
        model, X, Y + 1, classes=[1, 2], positive=2, rates=rates, from_logits=from_logits
    )
    assert cert.statement("recall").observed == pytest.approx(np.mean(X[Y == 1, 2] > 1))


def test_a_column_of_answers_beside_logits_is_seen():
    with pytest.raises(ValueError, match="'answers' beside its logits"):
        certify(lambda x: {"logits": x[:, 2:3], "answers": x[:, 2:3] > 1}, X, Y)


def test_scores_of_pairs_of_classes_are_not_those_of_classes():
    x, y = X[:, :3], X[:, :3].argmax(axis=1)
    with pytest.raises(ValueError, match="do not stand for the classes"):
        certify(svm.SVC(decision_function_shape="ovo").fit(x, y).decision_function, x, y)
    assert certify(svm.SVC().fit(-x, (-x).argmax(1)).decision_function, x, y).empirical_error < 0.1


def test_a_lone_rows_class_number_is_renamed_as_it_was_counted():
    x, y = X[:, :3], X[:, :3].argmax(axis=1)
    cert = certify(svm.LinearSVC().fit(x, y), x, y + 1, classes=[1, 2, 3])
    assert cert.predict(np.array([[0.0, 5, 0]]))["answer"].tolist() == [2]


def test_a_functions_score_is_refused_where_the_positive_class_is_not_the_second(tmp_path):
    def leaving(x):
        return special.expit(9 * x[:, 2])

    y = np.where(Y, "leave", "stay")
    cert = certify(leaving, X, y, classes=["stay", "leave"], positive="leave", rates=["recall"])
    assert cert.empirical_error == 0
    with pytest.raises(ValueError, match="list that second"):
        certify(leaving, X, y, classes=["leave", "stay"], positive="leave", rates=["recall"])
    again = certify(cert, -X, np.where(Y, "stay", "leave"), positive="stay", rates=["recall"])
    assert again.empirical_error == 0
    assert recounts(again, tmp_path, -X, np.where(Y, "stay", "leave"))


def test_a_frame_that_the_model_itself_would_read_otherwise_is_refused():
    boosted = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(FRAME, Y)
    with pytest.raises(ValueError, match="in another order"):
        certify(boosted, SORTED, Y)
    by_name = certify(boosted, FRAME, Y).predict(SORTED)["answer"]
    assert by_name.tolist() == boosted.predict(FRAME).tolist()


def test_a_record_batch_names_its_columns():
    certificate = certify(LogisticRegression().fit(FRAME, Y), FRAME, Y)
    batch = pa.RecordBatch.from_pandas(SORTED)
    assert certificate.predict(batch)["answer"].equals(certificate.predict(FRAME)["answer"])


def test_one_hot_rows_are_refused_for_classes_that_are_numbers_out_of_order():
    model = LogisticRegression().fit(X, Y)
    assert certify(model, X, sparse.csr_matrix(np.eye(2)[Y])).empirical_error < 0.05
    model.classes_ = model.classes_[::-1]
    with pytest.raises(ValueError, match="in that order or in that of the numbers"):
        certify(model, X, pd.get_dummies(Y))


def test_the_confidence_in_an_answer_is_not_read_as_one_classs_probability():
    p = special.expit(3 * X[:, 2])
    with pytest.raises(ValueError, match="confidence"):
        core.certify_predictions(Y, np.maximum(p, 1 - p))
    with pytest.raises(ValueError, match="confidence"):
        core.certify_predictions(Y, np.maximum(p, 1 - p), sampled_by=X[:, 0] > 0)
    assert core.certify_predictions(Y, p).empirical_error == 0


def test_labels_and_predictions_whose_names_are_swapped_are_refused():
    with pytest.raises(ValueError, match="Swap them"):
        core.certify_predictions(pd.Series(Y, name="y_pred"), pd.Series(Y, name="y_true"))
    assert core.certify_predictions(pd.Series(Y, name="y_true"), pd.Series(Y, name="y_pred"))


def test_a_table_of_costs_is_not_read_against_the_names_of_its_axes(tmp_path):
    costs = pd.DataFrame([[0, 20], [1, 0]]).rename_axis(index="predicted", columns="actual")
    costs.to_csv(tmp_path / "costs.csv")
    for given in (costs, read_costs(tmp_path / "costs.csv")):
        with pytest.raises(ValueError, match="Transpose"):
            core.certify_predictions(Y, 0 * Y, costs=given)
    never = core.certify_predictions(Y, 0 * Y, costs=costs.T, assume="labelled_at_random")
    assert never.bound("cost") > 20 * Y.mean()


def test_the_codes_of_categories_that_each_frame_lists_anew_are_refused():
    rows = pd.DataFrame(
        {"level": X[:, 0], "colour": pd.Categorical(np.where(NEARLY_Y, "red", "blue"))}
    )
    with pytest.raises(ValueError, match="fixed list of categories"):
        certify(lambda x: x["colour"].cat.codes.to_numpy(), rows, Y)
    assert certify(lambda x: x["colour"] == "red", rows, Y).empirical_error < 0.01


def test_the_users_word_on_logits_comes_before_the_name_of_an_output():
    p = special.expit(9 * X[:, 2:3])
    assert certify(lambda x: {"logits": x}, p, Y, from_logits=False).empirical_error == 0


def test_a_common_label_that_is_never_answered_needs_the_list_of_classes():
    answers = np.where(Y, "fraud", "legit")
    labels = np.where(X[:, 0] > 0, answers, "pending")
    with pytest.raises(ValueError, match="'pending', which the model never answers"):
        core.certify_predictions(labels, answers)
    listed = core.certify_predictions(labels, answers, classes=["fraud", "legit", "pending"])
    assert listed.empirical_error == np.mean(X[:, 0] <= 0)


def test_a_score_that_is_lower_in_its_own_class_is_refused():
    labels = np.where(Y, "fraud", "legit")
    with pytest.raises(ValueError, match="higher in the rows of 'legit'"):
        certify(lambda x: special.expit(-x[:, 2]), X, labels, positive="fraud")
    assert certify(lambda x: special.expit(x[:, 2]), X, labels, positive="fraud").n == len(X)


def test_a_column_may_be_named_like_a_method_of_a_matrix():
    rows = pd.DataFrame({"num_row": X[:, 2]})
    assert certify(lambda x: x["num_row"] > 0, rows, Y).empirical_error == 0


def test_the_codes_of_categories_are_refused_in_other_containers_too():
    colour = pd.Categorical(np.where(NEARLY_Y, "red", "blue"))
    table = pa.table({"level": X[:, 0], "colour": colour})
    readers = [
        (table, lambda x: x["colour"].combine_chunks().indices.to_numpy()),
        (pl.from_arrow(table), lambda x: x["colour"].to_physical().to_numpy() % 2),
        ({"colour": pd.Series(colour), "level": X[:, 0]}, lambda x: x["colour"].cat.codes),
    ]
    for rows, read in readers:
        with pytest.raises(ValueError, match="fixed list of categories"):
            certify(read, rows, Y)
    assert certify(lambda x: x["colour"] == "red", pl.from_arrow(table), Y).empirical_error < 0.01


def test_labels_that_are_named_like_predictions_are_refused():
    with pytest.raises(ValueError, match="named like predictions"):
        core.certify_predictions(pd.Series(Y, name="y_pred"), pd.Series(Y, name="churn"))
    assert core.certify_predictions(pd.Series(Y, name="decision"), Y).empirical_error == 0


@pytest.mark.parametrize("more", [[], ["--sampled-by", "answer"]])
def test_a_command_refuses_swapped_columns(tmp_path, capsys, more):
    rows = pd.DataFrame({"y_pred": pd.Series(Y).mask(np.arange(len(Y)) % 2 == 0), "churn": Y})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    names = ["--label", "y_pred", "--answer", "churn", *more]
    file, out = str(tmp_path / "rows.csv"), str(tmp_path / "cert")
    with pytest.raises(SystemExit):
        main(["certify-predictions", file, *names, "--out", out])
    assert "named like predictions" in capsys.readouterr().err


def test_an_old_model_does_not_get_rows_that_were_prepared_for_the_new_one():
    new = LogisticRegression().fit(X, Y)
    with pytest.raises(ValueError, match="prepared for the new model"):
        certify(new, X, Y, against=LogisticRegression().fit(FRAME / 2, Y))
    with pytest.raises(ValueError, match="every row the same answer"):
        certify(new, X, Y, against=lambda x: x[:, 2] > 50)


@pytest.mark.parametrize("finish", [np.asarray, np.squeeze])
def test_dummies_of_a_rare_value_are_probed_alone_though_the_output_is_squeezed(finish):
    rows = pd.DataFrame({"level": X[:, 2], "plan": np.where(X[:, 0] > 2, "rare", "common")})

    def model(x):
        dummies = pd.get_dummies(x["plan"], drop_first=True).reindex(columns=["rare"], fill_value=0)
        return finish(special.expit(x["level"] + dummies["rare"]).to_numpy(float))

    with pytest.raises(ValueError, match="other outputs alone"):
        certify(model, rows, Y)


def test_a_model_that_squeezes_its_outputs_answers_a_single_row():
    certificate = certify(
        lambda x: special.softmax(x[:, :3], axis=1).squeeze(), X, X[:, :3].argmax(1)
    )
    assert certificate.predict(X[:1])["answer"].tolist() == [X[0, :3].argmax()]


def test_predict_refuses_a_container_that_the_model_reads_otherwise():
    ones = (X > 0).astype(float)
    boosted = xgboost.XGBClassifier(n_estimators=3).fit(sparse.csr_matrix(ones), Y)
    with pytest.raises(ValueError, match="certified on a csr_matrix"):
        certify(boosted, sparse.csr_matrix(ones), Y).predict(ones)
    linear = certify(LogisticRegression().fit(ones, Y), sparse.csr_matrix(ones), Y)
    assert linear.predict(ones)["answer"].tolist() == Y.tolist()


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("container", [np.asarray, lambda x: x.to_numpy().tolist(), pl.from_pandas])
def test_predict_refuses_categories_that_another_container_turns_into_numbers(container):
    rows = pd.DataFrame({"level": X[:, 0], "kind": pd.Categorical(np.where(NEARLY_Y, 7, 3))})
    boosted = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1)
    boosted.fit(rows.assign(level=X[:, 1]), Y)
    with pytest.raises(ValueError, match="certified on a DataFrame"):
        certify(boosted, rows, Y).predict(container(rows))


def test_predict_refuses_whole_numbers_where_the_model_reads_them_as_other_text():
    rows = pd.DataFrame({"level": X[:, 0], "code": np.where(X[:, 1] > 2, np.nan, Y)})
    whole = rows.dropna().astype({"code": int})
    with pytest.raises(ValueError, match="same type in each column"):
        certify(lambda x: x["code"].astype(str) == "1.0", rows, Y).predict(whole)
    answers = certify(lambda x: x["code"] == 1, rows, Y).predict(whole)["answer"]
    assert answers.tolist() == whole["code"].tolist()


def test_rare_gaps_in_an_array_are_probed_alone():
    def model(x):
        filled = pd.DataFrame(x).fillna(pd.DataFrame(x).max().clip(upper=1))
        return special.expit(x[:, 2] + filled[0].fillna(0).to_numpy() / 10)

    gaps = np.where(X[:, 1] > 2.3, np.nan, X[:, 0] > -2)
    with pytest.raises(ValueError, match="other outputs alone"):
        certify(model, np.c_[gaps, X[:, 1:]], Y)


def test_predictions_that_are_named_as_the_truth_are_refused():
    with pytest.raises(ValueError, match="Swap them"):
        core.certify_predictions(Y, pd.Series(Y, name="y_true"))
    assert core.certify_predictions(Y, pd.Series(Y, name="label")).empirical_error == 0


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize(("before", "after"), [(int, str), (str, int)])
@pytest.mark.parametrize("as_categories", [False, True])
def test_predict_refuses_codes_that_changed_between_number_and_text(
    container, before, after, as_categories
):
    def rows(kind):
        codes = pd.Series(NEARLY_Y).astype(kind)
        codes = codes.astype("category") if as_categories else codes
        return container(pd.DataFrame({"level": X[:, 0], "code": codes}))

    def strict(x):
        return np.array([code == before(1) for code in x["code"]])

    def lenient(x):
        return np.array([int(code) == 1 for code in x["code"]])

    with pytest.raises(ValueError, match="same type in each column"):
        certify(strict, rows(before), Y).predict(rows(after))
    assert (
        certify(lenient, rows(before), Y).predict(rows(after))["answer"].tolist()
        == NEARLY_Y.tolist()
    )


def test_predict_refuses_an_array_of_another_type_that_the_model_reads_otherwise():
    certificate = certify(lambda x: x[:, 0] == 1, np.c_[Y, np.arange(len(Y)) * 7919 % 1009], Y)
    with pytest.raises(ValueError, match="same type in each column"):
        certificate.predict(np.array([["1", "5"]]))
    assert certificate.predict(np.array([[1.0, 5.5]]))["answer"].tolist() == [1]


@pytest.mark.parametrize("columns", [1, slice(None)])
def test_a_functions_probabilities_are_not_taken_for_logits(columns):
    model = LogisticRegression().fit(X, Y)
    with pytest.raises(ValueError, match="leave `from_logits` out"):
        certify(lambda x: model.predict_proba(x)[:, columns], X, Y, from_logits=True)
