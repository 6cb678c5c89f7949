import re

import numpy as np
import pytest

import keras_gibbs_core as core
from keras_gibbs_core.commands import gate


def with_recall(rows, recall):
    order = np.random.default_rng(0).permutation(2 * rows)
    labels = np.repeat([1, 0], rows)
    answers = np.where(np.arange(2 * rows) < round(recall * rows), 1, 0)
    return core.certify_predictions(labels[order], answers[order], rates=["recall"])


def test_only_the_guarantee_meets_an_expectation():
    cert = with_recall(200, 0.85)
    assert cert.meets("recall>=0.75", "error <= 0.2")
    assert not cert.meets("recall>=0.75", "recall>=0.82")
    assert "unlikely to help" in repr(cert.meets("recall>=0.9"))


def test_the_rows_that_are_said_to_settle_it_do_and_half_as_many_do_not():
    reason = " ".join(repr(with_recall(200, 0.85).meets("recall>=0.82")).split())
    rows = int(re.search(r"About ([\d,]+) new rows", reason)[1].replace(",", ""))
    assert with_recall(rows // 2, 0.85).meets("recall>=0.82")
    assert not with_recall(rows // 4, 0.85).meets("recall>=0.82")


@pytest.mark.parametrize(
    ("expected", "cause"),
    [
        ("recal>=0.8", "recall"),
        ("recall=0.8", "<= or >="),
        ("recall<=0.9", "sides='both'"),
        ("error<=5", "no percentage"),
    ],
)
def test_a_mistaken_expectation_is_refused(expected, cause):
    with pytest.raises(ValueError, match=cause):
        with_recall(200, 0.85).meets(expected)


def test_an_allowance_that_was_meant_in_points_is_refused():
    labels = [0, 1] * 100
    cert = core.certify_predictions(labels, labels, against=labels)
    assert cert.meets("error_difference<=0.05")
    with pytest.raises(ValueError, match="half a point is 0.005"):
        cert.meets("error_difference<=0.5")


def test_rows_of_one_class_meet_only_an_expectation_about_that_class():
    cert = core.certify_predictions([1] * 200, [1] * 200, rates=["recall"])
    assert cert.meets("recall>=0.9")
    assert not cert.meets("error<=0.1")


def test_a_verifier_sets_the_confidence_that_a_gate_needs():
    y = np.random.default_rng(0).integers(2, size=200)
    cert = core.certify_predictions(y, y, delta=0.5)
    assert gate.judge(cert, ["error<=0.1"], most_delta=0.5)
    assert not gate.judge(cert, ["error<=0.1"], most_delta=0.05)


def test_a_rate_of_each_class_is_no_expectation():
    labels = np.random.default_rng(0).integers(2, size=100)
    with pytest.raises(ValueError, match="a bound for each of '0', '1', and none for all rows"):
        core.certify_predictions(labels, labels, per_class=True).meets("class_error<=0.5")
