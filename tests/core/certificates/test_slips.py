"""Slips in a call that would make a model look better than it is."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression

import keras_gibbs as kg
from churn import ANSWERS, X, Y
from helpers import cli


@pytest.mark.parametrize("copy", [Y, Y.map({True: "left", False: "stayed"}), 3 - Y.astype(int)])
def test_a_feature_that_is_the_label_is_refused(copy):
    with pytest.raises(kg.SeenDataError, match="'outcome' is the label"):
        kg.certify_holdout(lambda x: x["outcome"] == copy[Y].iloc[0], X.assign(outcome=copy), Y)


def test_a_feature_that_nearly_always_agrees_with_the_label_is_a_feature():
    x = X.assign(flag=Y ^ (np.arange(800) == 799))
    assert kg.certify_holdout(lambda x: x["flag"], x, Y).n == 800


@pytest.mark.parametrize("mark", [-100, -1])
def test_a_placeholder_in_both_labels_and_answers_is_no_right_answer(mark):
    generator = np.random.default_rng(1)
    is_masked = generator.random(800) < 0.5
    with pytest.raises(ValueError, match="just the same rows"):
        kg.certify_predictions(np.where(is_masked, mark, Y), np.where(is_masked, mark, ANSWERS))


def test_minus_one_is_a_class_where_the_model_may_miss_it():
    labels, answers = (np.digitize(X["a"] + noise, [-1, 1]) - 1 for noise in (0, X["b"]))
    assert kg.certify_predictions(labels, answers).n == 800


def test_frames_of_one_column_are_not_swapped():
    table = pd.DataFrame({"y_true": Y, "y_pred": ANSWERS})
    with pytest.raises(ValueError, match="Swap them"):
        kg.certify_predictions(table[["y_pred"]], table[["y_true"]])


def test_the_labels_are_not_their_own_predictions():
    with pytest.raises(ValueError, match="as the predictions too"):
        kg.certify_predictions(Y, Y.copy())


def test_a_confidence_is_no_delta():
    with pytest.raises(ValueError, match=r"For 95% confidence, pass 0\.05"):
        kg.certify_predictions(Y, ANSWERS, delta=0.95)


def test_the_largest_loss_that_was_seen_is_no_maximum():
    delay = np.exp(X["b"])
    with pytest.raises(ValueError, match="just that of its largest value"):
        kg.certify_predictions(Y, ANSWERS, rates=[kg.Loss("delay", delay, maximum=delay.max())])
    capped = kg.Loss("delay", delay.clip(upper=2.345), maximum=2.345)
    assert kg.certify_predictions(Y, ANSWERS, rates=[capped]).bound("delay") < 2


def test_a_claim_about_groups_needs_the_whole_groups_to_be_new():
    cert = kg.certify_predictions(Y, ANSWERS, groups=np.arange(800) // 2)
    assert "on the counted rows, nor on any other row of their groups" in str(cert).replace(
        "\n", " "
    )


def test_the_answers_of_two_versions_are_not_one_models():
    generator = np.random.default_rng(1)
    version = pd.Index(generator.choice(["v1", "v2"], 800), name="model_version")
    answers = pd.Series(np.where(version == "v1", ANSWERS, Y), version)
    with pytest.raises(kg.PremiseError, match="several models"):
        kg.certify_predictions(Y.to_numpy(), answers)


def test_labels_that_are_named_like_predictions_are_refused():
    with pytest.raises(ValueError, match="named like predictions"):
        kg.certify_holdout(lambda x: x["a"] > 0, X, pd.Series(ANSWERS, name="y_pred"))


@pytest.mark.parametrize(("name", "marks"), [("reviewed", (1, 0)), ("source", ("human", "model"))])
def test_labels_that_were_copied_from_the_answers_are_refused(name, marks):
    generator = np.random.default_rng(1)
    reviewed = generator.random(800) < 0.4
    y = pd.Series(np.where(reviewed, Y, ANSWERS), pd.Index(np.where(reviewed, *marks), name=name))
    with pytest.raises(kg.PremiseError, match="the model's answer as their label"):
        kg.certify_predictions(y, ANSWERS)


def test_spellings_are_one_subgroup_only_if_their_rows_are_alike():
    assert kg.certify_predictions(Y, ANSWERS, by=np.where(X["b"] > 0, "Male", "male")).n == 800
    with pytest.raises(kg.PremiseError, match="would be one subgroup"):
        kg.certify_predictions(Y, ANSWERS, by=np.where(X["a"].abs() < 0.5, "AA", "aa"))


def test_the_other_columns_of_a_file_of_labels_are_read(tmp_path):
    generator = np.random.default_rng(1)
    ids = generator.permutation(800)
    pd.DataFrame({"id": ids, "answer": ANSWERS}).to_csv(tmp_path / "scored.csv", index=False)
    labels = pd.DataFrame({"id": ids, "label": Y, "split": np.where(X["b"] > 0, "train", "test")})
    labels.to_csv(tmp_path / "labels.csv", index=False)
    result = cli(
        *("certify-predictions", tmp_path / "scored.csv", "--labels", tmp_path / "labels.csv"),
        *("--id", "id", "--label", "label", "--answer", "answer", "--out", tmp_path / "out"),
        status=2,
    )
    assert "'split' marks rows as 'train'" in result.output


def test_codes_that_differ_in_a_last_zero_can_be_kept_apart(tmp_path):
    generator = np.random.default_rng(1)
    codes = ["250.0", "250.00", "V58.1"]
    table = pd.DataFrame({name: generator.choice(codes, 900) for name in ("label", "answer")})
    table.to_csv(tmp_path / "p.csv", index=False)
    command = ("certify-predictions", tmp_path / "p.csv", "--label", "label", "--answer", "answer")
    assert "one class or several" in cli(*command, "--out", tmp_path / "merged", status=2).output
    cli(*command, *(f"--class={each}" for each in codes), "--out", tmp_path / "apart")
    error = kg.load_certificate(tmp_path / "apart").empirical_error
    assert error == np.mean(table["label"] != table["answer"])


def test_a_series_that_groupby_has_sorted_is_not_paired_by_position():
    old = X.groupby(X["b"] > 0).apply(lambda rows: rows["a"] > 0)
    with pytest.raises(kg.PremiseError, match="different orders"):
        kg.certify_predictions(Y, ANSWERS, against=old)


def test_a_listed_class_is_no_word_for_a_missing_label(tmp_path):
    labels = np.random.default_rng(0).choice(["O", ",", "?"], 900)
    table = pd.DataFrame({"label": labels, "answer": np.where(labels == "?", "O", labels)})
    table.to_csv(tmp_path / "p.csv", index=False)
    columns = ("--label", "label", "--answer", "answer")
    classes = ("--class=O", "--class=,", "--class=?")
    cli("certify-predictions", tmp_path / "p.csv", *columns, *classes, "--out", tmp_path / "cert")
    assert kg.load_certificate(tmp_path / "cert").empirical_error == np.mean(labels == "?")
    cli("verify", tmp_path / "cert", tmp_path / "p.csv")


@pytest.mark.parametrize("spread", [0, 0.08])
def test_an_id_with_many_rows_is_refused_if_it_gathers_errors_at_all(spread, tmp_path):
    generator = np.random.default_rng(0)
    author = generator.integers(50, size=5000)
    labels = generator.integers(2, size=5000)
    is_wrong = generator.random(5000) < 0.17 + spread * generator.normal(size=50)[author]
    table = pd.DataFrame({"author_id": author, "label": labels, "answer": labels ^ is_wrong})
    table.to_csv(tmp_path / "p.csv", index=False)
    options = ("--label", "label", "--answer", "answer", "--out", tmp_path / "cert")
    result = cli("certify-predictions", tmp_path / "p.csv", *options, status=2 if spread else 0)
    assert ("'author_id' repeats" in result.output) == bool(spread)


def test_the_label_is_refused_as_an_input_beside_a_matrix():
    with pytest.raises(kg.SeenDataError, match="'label' is the label"):
        kg.certify_holdout(lambda x: x["label"], {"rows": X.to_numpy(), "label": Y.to_numpy()}, Y)


def test_the_label_is_refused_in_one_hot_form():
    labels = np.digitize(X["a"] + X["b"], [-1, 1])
    x = pd.get_dummies(X.assign(kind=labels), columns=["kind"])
    with pytest.raises(kg.SeenDataError, match="label in one-hot form"):
        kg.certify_holdout(lambda rows: rows.iloc[:, 3:].to_numpy().argmax(axis=1), x, labels)
    one_marked = x.iloc[:, :4]
    assert (
        kg.certify_holdout(lambda rows: 1 - rows["kind_0"], one_marked, labels, classes=[0, 1, 2]).n
        == 800
    )


def test_a_certificate_is_saved_before_it_is_verified():
    with pytest.raises(TypeError, match="Call `save`"):
        kg.verify(kg.certify_predictions(Y, ANSWERS), ANSWERS, Y)


def test_a_table_model_needs_the_names_of_its_classes():
    with pytest.raises(ValueError, match="to list the classes"):
        kg.build_table_mlp(X, (4,), 2)


def scored_rows(rows):
    generator = np.random.default_rng(0)
    score = special.expit(2 * generator.normal(size=rows) - 1.5)
    return pd.DataFrame({"label": (generator.random(rows) < score).astype(int), "score": score})


def certified_file(table, folder, status):
    folder.mkdir(exist_ok=True)
    table.to_csv(folder / "p.csv", index=False)
    options = ("--label", "label", "--score", "score", "--out", folder / "cert")
    return " ".join(
        cli("certify-predictions", folder / "p.csv", *options, status=status).output.split()
    )


def test_recent_labels_that_are_all_still_0_are_refused(tmp_path):
    table = scored_rows(4000).assign(created_at=pd.date_range("2025", periods=4000, freq="h"))
    table.loc[2800:, "label"] = 0
    for at, rows in enumerate([table[["label", "score"]], table.sample(frac=1, random_state=0)]):
        assert "may have been filled in" in certified_file(rows, tmp_path / str(at), status=2)


@pytest.mark.parametrize("keys", [["label"], ["score"], ["label", "score"]])
def test_a_sorted_file_is_not_taken_for_a_filled_one(keys, tmp_path):
    assert "Guarantee" in certified_file(scored_rows(4000).sort_values(keys), tmp_path, status=0)


def test_a_weight_for_each_band_of_scores_is_a_sample_weight(tmp_path):
    table = scored_rows(2000)
    table["weight"] = np.array([50, 10, 1])[np.digitize(table["score"], [0.1, 0.3])]
    assert "sample weights that differ" in certified_file(table, tmp_path, status=2)


def test_a_ranking_is_not_certified_for_files_that_give_a_short_list():
    options = {"rates": "top_2_error", "require": {"coverage": 0.9}}
    with pytest.raises(ValueError, match="a certificate of its own"):
        kg.certify_holdout(kg.build_mlp(3, (4,), 3), X, X.to_numpy().argmax(axis=1), **options)


def test_a_mean_over_classes_keeps_those_that_the_labels_declare():
    labels = pd.Series(pd.Categorical(np.where(Y, "a", "b"), ["a", "b", "c"]))
    model = LogisticRegression().fit(X[:400], labels[:400])
    with pytest.raises(kg.PremiseError, match="the labels declare 'c'"):
        kg.certify_holdout(model, X[400:], labels[400:], rates="macro_f1")


def test_the_confidence_in_answers_at_another_threshold_is_no_score():
    generator = np.random.default_rng(0)
    chance = 1 / (1 + np.exp(-3 * generator.normal(size=2000)))
    y = generator.random(2000) < chance
    with pytest.raises(ValueError, match="common in both classes"):
        kg.certify_predictions(y, np.where(chance > 0.4, chance, 1 - chance))
    assert kg.certify_predictions(y, 0.2 + 0.8 * chance).n == 2000


def test_an_enum_declares_a_class_that_has_no_row():
    import polars as pl

    y = pl.Series(np.where(Y, "a", "b"), dtype=pl.Enum(["a", "b", "c"]))
    for labels in (y, y.to_arrow()):
        assert "lack 1 of the 3" in str(kg.certify_predictions(labels, np.where(ANSWERS, "a", "b")))


def test_unnamed_scores_do_not_say_which_class_they_lack():
    scores = special.softmax(X.to_numpy(), axis=1)
    y = np.array(["a", "c", "d"])[scores.argmax(axis=1)]
    with pytest.raises(ValueError, match="nothing says for which"):
        kg.certify_predictions(y, scores, classes=["a", "b", "c", "d"])
    named = pd.DataFrame(scores, columns=["a", "c", "d"])
    assert kg.certify_predictions(y, named, classes=["a", "b", "c", "d"]).empirical_error == 0


def test_numbers_as_text_have_two_orders():
    scores = special.softmax(np.random.default_rng(0).normal(size=(600, 12)), axis=1)
    names = sorted(map(str, range(12)))
    y = np.array(names)[scores.argmax(axis=1)]
    with pytest.raises(ValueError, match="numbers as text"):
        kg.certify_predictions(y, scores)
    assert kg.certify_predictions(y, scores, classes=names).empirical_error == 0
