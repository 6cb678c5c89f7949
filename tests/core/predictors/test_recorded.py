"""Recorded predictions are read by name, in whatever way they were written down."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import special

import keras_gibbs_core as core
from certifying import PETS, churn, lower, pets, upper

LEAVES, SCORES, REGION = churn()
LABELS = np.where(LEAVES, "leave", "stay")
SAYS = SCORES > 0.5
LEAVE = {"positive": "leave"}
LISTED = {"positive": "leave", "classes": ["leave", "stay"]}
TABLE, Y = pets()
P = special.softmax(3 * TABLE.to_numpy(float), axis=1)
BACKWARDS = dict(zip(PETS[::-1].tolist(), P.T[::-1], strict=True))


@pytest.mark.parametrize(
    ("labels", "predictions", "options"),
    [
        (LEAVES, SAYS, {}),
        (LEAVES.astype(float), SCORES, {}),
        (LEAVES, SAYS.astype(float), {}),
        (LEAVES, np.where(SCORES > 0.99, 1.00001, SCORES), {}),
        (LABELS, np.where(SAYS, " Leave", "STAY"), LEAVE),
        (pd.Categorical(LABELS), list(SCORES), LEAVE),
        (pd.Categorical(LABELS, ["?", "leave", "stay"]), SCORES, LEAVE),
        (np.where(LEAVES, "+", "-"), SCORES, {"positive": "+"}),
        (np.where(LEAVES, "leave", "?"), SCORES, LEAVE | {"classes": ["?", "leave"]}),
        (pl.Series(LABELS), pa.array(SCORES), LEAVE),
        (LABELS, special.logit(SCORES), LEAVE | {"from_logits": True}),
        (LABELS, SCORES, LISTED),
        (LABELS, np.c_[SCORES, 1 - SCORES], LISTED),
        (LABELS, pd.DataFrame({"leave": SCORES, "stay": 1 - SCORES}), LEAVE),
        (LEAVES * 1, pd.DataFrame({1: SCORES, 0: 1 - SCORES}), {}),
        (LABELS, ~SAYS * 1, LISTED),
        (np.where(LEAVES, -1, 1), np.where(SAYS, "-1.0", "1.0"), {"positive": -1}),
        (~LEAVES * 1, SCORES, {"positive": 0}),
    ],
)
def test_every_way_to_write_two_classes_gives_the_same_bounds(
    labels, predictions, options, tmp_path
):
    cert = core.certify_predictions(labels, predictions, rates=["recall"], **options)
    assert cert.error_bound == upper(SAYS != LEAVES, 0.025)
    assert cert.bound("recall") == lower(SAYS[LEAVES], 0.025)
    cert.save(tmp_path)
    assert core.verify(tmp_path, predictions, labels).error_bound == cert.error_bound


@pytest.mark.parametrize(
    ("labels", "predictions", "classes"),
    [
        (Y, pd.Series(list(P)), None),
        (Y, pl.Series(P.tolist()), None),
        (Y, pd.DataFrame(P[:, ::-1]), [2, 1, 0]),
        (Y, pd.DataFrame(P).add_prefix("proba_").iloc[:, ::-1], None),
        (np.eye(3)[Y], P, None),
        (PETS[Y], pd.DataFrame(BACKWARDS).add_prefix("p_"), None),
        (PETS[Y], pl.DataFrame(BACKWARDS), PETS),
        (PETS[Y], pa.table(BACKWARDS), None),
        (pd.get_dummies(PETS[Y]), pd.DataFrame(BACKWARDS), None),
        (pd.get_dummies(PETS[Y]).iloc[:, ::-1], P, PETS),
    ],
)
def test_every_way_to_write_a_score_a_class_gives_the_same_bound(
    labels, predictions, classes, tmp_path
):
    cert = core.certify_predictions(labels, predictions, classes=classes)
    assert cert.error_bound == upper(P.argmax(axis=1) != Y, 0.05)
    cert.save(tmp_path)
    assert core.verify(tmp_path, predictions, labels).error_bound == cert.error_bound


@pytest.mark.torch
def test_scores_in_bfloat16():
    import torch

    scores = torch.tensor(SCORES, requires_grad=True).bfloat16()
    says = (scores > 0.5).numpy()
    assert core.certify_predictions(LEAVES, scores).empirical_error == np.mean(says != LEAVES)


def test_rows_of_the_positive_class_alone_bound_the_recall():
    answers = np.where(SAYS, "leave", "stay")[LEAVES]
    for predictions in (answers, SCORES[LEAVES]):
        cert = core.certify_predictions(LABELS[LEAVES], predictions, rates=["recall"], **LEAVE)
        assert cert.bound("recall") == lower(SAYS[LEAVES], 0.025)


def test_spellings_are_one_class_unless_the_answers_tell_them_apart():
    is_odd = np.random.default_rng(0).random((2, len(LABELS))) < [[0.1], [0.5]]
    words = np.array([LABELS, np.where(SAYS, "leave", "stay")])
    labels, answers = np.where(is_odd, np.char.capitalize(words), words)
    with pytest.raises(ValueError, match="may be one class or several"):
        core.certify_predictions(labels, answers)
    cert = core.certify_predictions(labels, words[1], rates=["false_positive_rate"], **LEAVE)
    assert cert.bound("false_positive_rate") == upper(SAYS[~LEAVES], 0.025)
    assert "counting as one class the labels 'Leave' and 'leave'" in str(cert)
    listed = ["stay", "Stay", "leave", "Leave"]
    apart = core.certify_predictions(labels, answers, classes=listed)
    assert apart.empirical_error == np.mean(labels != answers)


def test_codes_that_differ_in_their_zeros_are_different_answers():
    y = np.random.default_rng(0).choice(["042", "V10"], 500)
    answers = np.where(y == "042", "0042", y)
    with pytest.raises(ValueError, match="answers '0042'"):
        core.certify_predictions(y, answers)
    cert = core.certify_predictions(y, answers, classes=["042", "0042", "V10"])
    assert cert.empirical_error == np.mean(y == "042")


@pytest.mark.parametrize("mark", [-100, "-1", "nan", "?", "-"])
def test_a_label_that_stands_for_none_is_no_class_unless_it_is_listed(mark):
    y = [mark if row % 3 else label for row, label in enumerate((LEAVES * 1).tolist())]
    with pytest.raises(ValueError, match="may stand for no label"):
        core.certify_predictions(y, SAYS * 1, rates=["false_positive_rate"], positive=1)
    listed = core.certify_predictions(y, SAYS * 1, classes=[0, 1, mark], assume=["independent"])
    assert listed.empirical_error > 2 / 3


@pytest.mark.parametrize(
    ("old", "message"),
    [
        (np.where(SCORES > 0.9, -100, SAYS), "answers -100"),
        ([*SAYS[1:], np.nan], "row 2999"),
        (np.where(SCORES > 0.9, "nan", SAYS), "answers 'nan'"),
        (np.round(10 * SCORES).astype(int), "answers .*`classes=`"),
        (~SAYS * 1, "in another order"),
    ],
)
def test_an_old_model_is_refused_where_it_could_be_misread(old, message):
    with pytest.raises(ValueError, match=message):
        core.certify_predictions(LEAVES, SAYS, against=old)


def test_an_old_models_scores_in_tenths_are_scores():
    old = np.floor(5 * SCORES) / 5 + np.where(SCORES < 0.6, 0.0, 0.1)
    found = core.certify_predictions(LEAVES, SCORES > 0.6, against=old)
    assert found.statement("error_difference").observed == 0


def test_an_old_models_numbers_are_not_taken_for_the_sorted_names():
    answers = P.argmax(axis=1)
    with pytest.raises(ValueError, match="In `against`.*`classes=`"):
        core.certify_predictions(PETS[Y], PETS[answers], against=np.array([0, 2, 1])[answers])


@pytest.mark.parametrize(
    ("labels", "predictions", "options", "message"),
    [
        (LABELS, SCORES, {"positive": "left"}, "'left', which is not one of the classes"),
        (LABELS, LABELS, {"positive": "left"}, "'left', which is not one of the classes"),
        (np.where(LEAVES, "leave", "?"), SCORES, LEAVE, "may stand for no label"),
        (LABELS, SCORES, {}, "whose probability"),
        (LABELS, LEAVES * 1, {}, "same terms"),
        (LABELS, LABELS, {"classes": ["leaves", "stays"]}, "same terms"),
        (np.where(LEAVES, 1, -1), LEAVES * 1, {}, "same terms"),
        (LEAVES, np.r_[SCORES[1:], np.nan], {}, "NaN or infinite, the first being row 2999"),
        (LEAVES, SCORES[1:], {}, "2,999 predictions and 3,000 labels"),
        ([*LABELS[1:], np.nan], LABELS, {}, "no value in row 2999"),
        (LABELS, [*LABELS[1:], np.nan], {}, "no value in row 2999"),
        (LEAVES, 3 * SCORES, {}, "needs probabilities"),
        (np.c_[LEAVES, LEAVES], SCORES, {}, "multi-label"),
        (PETS[Y], P, {}, "`classes=`"),
        (PETS[Y], pd.DataFrame(P, columns=["cat", "dog", "elk"]), {"classes": PETS}, "or none"),
        (pd.Series(LEAVES), pd.Series(SCORES)[::-1], {}, "same index in different orders"),
        (LEAVES, np.argmax, {}, "use `certify_holdout`"),
    ],
)
def test_bad_input_gets_a_message_that_names_the_cause(labels, predictions, options, message):
    with pytest.raises(ValueError, match=message):
        core.certify_predictions(labels, predictions, **options)
