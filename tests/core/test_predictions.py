"""Certificates of recorded predictions, against SciPy and brute force."""

import hashlib
import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import keras_gibbs_core as core
from keras_gibbs_core.certificates.holdout.record import Requirement
from keras_gibbs_core.certificates.record import Decision
from keras_gibbs_core.claims import cutoffs
from keras_gibbs_core.claims.risks.rates import RATES
from keras_gibbs_core.predictors.predictions import Predictions

generator = np.random.default_rng(0)
LEAVES = generator.random(3000) < 0.3
LABELS = np.where(LEAVES, "leave", "stay")
SCORES = special.expit(2 * generator.normal(size=3000) + np.where(LEAVES, 2, -2))
REGION = generator.choice(["north", "south"], 3000)


def upper(events, delta):
    return pytest.approx(stats.beta.isf(delta, events.sum() + 1, (~events).sum()), rel=1e-7)


def lower(events, delta):
    return pytest.approx(stats.beta.ppf(delta, events.sum(), (~events).sum() + 1), rel=1e-7)


def test_importing_the_core_and_using_it_loads_no_framework(tmp_path):
    code = """
import pkgutil, sys, keras_gibbs_core as core
for module in pkgutil.walk_packages(core.__path__, "keras_gibbs_core."):
    __import__(module.name)
core.certify_predictions([0, 1] * 9, [0, 1] * 9).save(sys.argv[1])
core.verify(sys.argv[1], None, [0, 1] * 9)
print(sorted({"keras", "tensorflow", "jax", "matplotlib"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


def test_each_rate_is_clopper_pearson_on_the_rows_of_its_condition():
    names = ["recall", "false_positive_rate", "precision", "negative_predictive_value"]
    cert = core.certify_predictions(
        LABELS, SCORES, positive="leave", threshold=0.3, rates=names, by=REGION, compared=2
    )
    share = 0.05 / 2 / 5 / 3
    for subgroup in (None, "north", "south"):
        rows = np.ones(3000, bool) if subgroup is None else subgroup == REGION
        says, is_so = SCORES[rows] > 0.3, LEAVES[rows]
        assert [cert.bound(name, subgroup=subgroup) for name in ["error", *names]] == [
            upper(says != is_so, share),
            lower(says[is_so], share),
            upper(says[~is_so], share),
            lower(is_so[says], share),
            lower(~is_so[~says], share),
        ]
    assert list(cert.statements) == [
        "rate",
        "subgroup",
        "side",
        "bound",
        "observed",
        "events",
        "trials",
        "delta",
    ]
    assert cert.statements["delta"].sum() == pytest.approx(0.025)
    assert "share of positives" in str(cert)
    assert "In the subgroup 'north', it has a recall of at least" in str(cert)


@pytest.mark.parametrize(
    ("labels", "predictions", "options"),
    [
        (LEAVES, SCORES > 0.5, {}),
        (LEAVES.astype(float), SCORES, {}),
        (LABELS, np.where(SCORES > 0.5, " Leave", "STAY"), {"positive": "leave"}),
        (pd.Categorical(LABELS), list(SCORES), {"positive": "leave"}),
        (LABELS, special.logit(SCORES), {"positive": "leave", "from_logits": True}),
        (LABELS, SCORES, {"positive": "leave", "classes": ["leave", "stay"]}),
        (LABELS, np.c_[SCORES, 1 - SCORES], {"positive": "leave", "classes": ["leave", "stay"]}),
        (LABELS, pd.DataFrame({"leave": SCORES, "stay": 1 - SCORES}), {"positive": "leave"}),
        (LEAVES * 1, pd.DataFrame({1: SCORES, 0: 1 - SCORES}), {}),
        (LABELS, (SCORES < 0.5) * 1, {"positive": "leave", "classes": ["leave", "stay"]}),
        (np.where(LEAVES, -1, 1), np.where(SCORES > 0.5, "-1.0", "1.0"), {"positive": -1}),
        (~LEAVES * 1, SCORES, {"positive": 0}),
    ],
)
def test_every_way_to_write_the_same_predictions_gives_the_same_bounds(
    labels, predictions, options, tmp_path
):
    cert = core.certify_predictions(labels, predictions, rates=["recall"], **options)
    assert cert.error_bound == upper((SCORES > 0.5) != LEAVES, 0.025)
    assert cert.bound("recall") == lower(SCORES[LEAVES] > 0.5, 0.025)
    cert.save(tmp_path)
    assert core.verify(tmp_path, predictions, labels).error_bound == cert.error_bound


def test_a_required_recall_takes_the_highest_threshold_that_provably_meets_it():
    cert = core.certify_predictions(LABELS, SCORES, positive="leave", require={"recall": 0.8})
    following = cutoffs.CANDIDATES[cert.threshold < cutoffs.CANDIDATES][0]
    share = 0.05 / 3
    assert lower(SCORES[LEAVES] > cert.threshold, share).expected >= 0.8 == cert.bound("recall")
    assert lower(SCORES[LEAVES] > following, share).expected < 0.8
    assert cert.bound("precision") == lower(LEAVES[cert.threshold < SCORES], share / 961)
    assert f"above probability {cert.threshold}, has a recall of at least 80.00%" in str(cert)
    assert "majority" not in str(cert)


def test_a_model_that_abstains_counts_abstentions_as_errors_and_bounds_how_often_it_answers():
    cert = core.certify_predictions(LEAVES, SCORES, require={"answered_error": 0.05})
    answers = np.maximum(SCORES, 1 - SCORES) >= cert.min_confidence
    wrong = (SCORES > 0.5) != LEAVES
    assert wrong[answers].mean() < 0.05 == cert.bound("answered_error")
    assert cert.bound("answered_share") == lower(answers, 0.05 / 3 / 961)
    assert cert.error_bound == upper(wrong | ~answers, 0.05 / 3 / 961)


@pytest.mark.parametrize("rate", cutoffs.SEARCHES)
def test_counts_at_all_cut_offs_are_those_of_each_cut_off_alone(rate):
    scores = generator.choice(cutoffs.CANDIDATES[::40], 300) + generator.choice([0, 1e-9], 300)
    labels = generator.integers(2, size=300)
    unsure = generator.random(300) < 0.05
    found = Predictions((scores > 0.5) * 1, unsure, scores, np.maximum(scores, 1 - scores), 1e-4)
    start = cutoffs.with_cutoff(Decision(1), rate, 0.5)
    tests = cutoffs.run_tests(found, labels, start, Requirement(rate, 0.5), 0.1)
    for index in range(0, 961, 20):
        decision = cutoffs.with_cutoff(start, rate, tests.cutoffs[index])
        bad, good = RATES[rate].outcomes(labels, found.possible(decision), 1)
        assert (tests.bad[index], tests.trials[index]) == (bad.sum(), bad.sum() + good.sum())


def test_the_candidates_are_fixed_and_all_differ():
    assert len(np.unique(cutoffs.CANDIDATES)) == 961
    np.testing.assert_allclose(
        special.logit(cutoffs.CANDIDATES), np.linspace(-12, 12, 961), atol=0.006
    )


def test_the_difference_in_error_is_the_largest_product():
    new, old = SCORES > 0.5, SCORES > 0.9
    cert = core.certify_predictions(LEAVES, new, against=old)
    only_new = (new != LEAVES) & (old == LEAVES)
    differ = new != old
    theta = upper(only_new[differ], 0.9 * 0.025).expected
    ends = [side(differ, 0.05 * 0.025).expected for side in (lower, upper)]
    largest = max(end * (2 * theta - 1) for end in ends)
    assert cert.bound("error_difference") == pytest.approx(largest, rel=1e-6)
    assert core.certify_predictions(LEAVES, new, against=new).bound("error_difference") > 0
    worse = core.certify_predictions(LEAVES, new, against=LEAVES)
    assert worse.bound("error_difference") > worse.empirical_error
    assert "is better than the old model" in str(
        core.certify_predictions(LEAVES, LEAVES, against=old)
    )


def test_subgroups_of_several_columns_blanks_and_empty_categories():
    by = pd.DataFrame(
        {
            "region": pd.Categorical(REGION, ["north", "south", "west"]),
            "plan": np.where(LEAVES, None, np.where(SCORES > 0.1, "Gold", "gold ")),
        }
    )
    cert = core.certify_predictions(LEAVES, SCORES, by=by)
    assert list(cert.statements["subgroup"][1:]) == [
        *("region=north", "region=south", "region=west", "plan=(blank)", "plan=Gold")
    ]
    assert cert.bound(subgroup="west") == 1
    assert cert.bound(subgroup="plan=(blank)") == upper(SCORES[LEAVES] <= 0.5, 0.05 / 6)


def test_groups_count_equally_and_the_claim_and_a_warning_say_so():
    groups = np.r_[np.arange(1000), np.repeat(np.arange(1000, 1010), 200)]
    with pytest.warns(UserWarning, match="errs on 66.67% of all rows"):
        cert = core.certify_predictions(groups % 2, (groups % 2) ^ (groups >= 1000), groups=groups)
    assert cert.error_bound < 0.02
    assert "each new group counts equally" in str(cert).splitlines()[0]
    with pytest.warns(UserWarning, match="use `by=`"):
        core.certify_predictions(LEAVES, LEAVES, groups=REGION)


def test_columns_that_an_index_would_pair_otherwise_warn():
    with pytest.warns(UserWarning, match="same index in different orders"):
        core.certify_predictions(pd.Series(LEAVES), pd.Series(LEAVES), by=pd.Series(REGION)[::-1])


def test_verify_says_that_no_model_ran_and_checks_what_it_is_given(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"weights")
    given = {"by": REGION, "against": SCORES > 0.9, "model_file": tmp_path / "model.onnx"}
    core.certify_predictions(LEAVES, SCORES, require={"precision": 0.8}, **given).save(
        tmp_path / "c"
    )
    result = core.verify(tmp_path / "c", SCORES, LEAVES, **given)
    assert str(result).startswith("Verified from recorded answers only (holdout; no model was run)")
    assert hashlib.sha256(b"weights").hexdigest() in str(result)
    (tmp_path / "other.onnx").write_bytes(b"other")
    for x, y, other, message in [
        (SCORES, ~LEAVES, {}, "data differ"),
        (SCORES, LEAVES[::-1], {}, "another order"),
        (1 - SCORES, LEAVES, {}, "errors differ"),
        (SCORES, LEAVES, {"by": REGION[::-1]}, "subgroups differ"),
        (SCORES, LEAVES, {"against": LEAVES}, "old_wrong"),
        (SCORES, LEAVES, {"model_file": tmp_path / "other.onnx"}, "not the model file"),
    ]:
        with pytest.raises(core.VerificationError, match=message):
            core.verify(tmp_path / "c", x, y, **other)


@pytest.mark.parametrize(
    ("labels", "predictions", "options", "message"),
    [
        (LABELS, SCORES, {"positive": "left"}, "'left', which is not one of the classes"),
        (LABELS, LABELS, {"positive": "left"}, "'left', which is not one of the classes"),
        (LABELS, SCORES, {}, "whose probability"),
        (LABELS, LABELS, {"rates": ["recall"]}, "needs a positive class"),
        (LABELS, LEAVES * 1, {}, "never answers"),
        (np.where(LEAVES, 1, -1), LEAVES * 1, {}, "never answers"),
        (LEAVES, np.r_[SCORES[1:], np.nan], {}, "NaN or infinite, the first being row 2999"),
        (LEAVES, SCORES[1:], {}, "2,999 predictions and 3,000 labels"),
        ([*LABELS[1:], np.nan], LABELS, {}, "no value in row 2999"),
        (LEAVES, SCORES, {"by": SCORES}, "3,000 subgroups"),
        (LEAVES, SCORES, {"by": "region"}, "not a name"),
        (LEAVES, SCORES, {"rates": ["recal"]}, "Did you mean 'recall'"),
        (LEAVES, 3 * SCORES, {}, "not probabilities"),
        (
            LEAVES[:40],
            SCORES[:40],
            {"require": {"recall": 0.95}},
            r"About \d+ rows like them might",
        ),
        (LEAVES, SCORES[::-1], {"require": {"precision": 0.99}}, "No cut-off guarantees"),
        (LEAVES, SCORES, {"require": {"recall": 80}}, "above 0 and below 1"),
        (LEAVES, SCORES, {"require": {"recall": 0.8, "precision": 0.8}}, "one rate"),
        (LEAVES, SCORES, {"require": {"recall": 0.8}, "threshold": 0.5}, "leave `threshold` out"),
        (LABELS, LABELS, {"positive": "stay", "require": {"recall": 0.8}}, "only answers"),
        (np.c_[LEAVES, LEAVES], SCORES, {}, "multi-label"),
    ],
)
def test_bad_input_gets_a_message_that_names_the_cause(labels, predictions, options, message):
    with pytest.raises(ValueError, match=message):
        core.certify_predictions(labels, predictions, **options)


@pytest.mark.parametrize(
    ("expected", "bound", "delta", "power"),
    [
        *itertools.product([0.0, 0.3], [0.36, 0.5], [0.05, 0.001], [0.8]),
        (0.05, 0.06, 0.05, 0.8),
        (0.01, 0.013, 0.05, 0.5),
    ],
)
def test_rows_needed_is_the_first_size_with_enough_power(expected, bound, delta, power):
    sizes = np.arange(1, 15_000)
    allowed = stats.binom.ppf(delta, sizes, bound) - 1
    first = sizes[stats.binom.cdf(allowed, sizes, expected) >= power][0]
    assert core.bounds.rows_needed(expected, bound, delta=delta, power=power) == first


def test_rows_needed_refuses_what_no_sample_can_show():
    with pytest.raises(ValueError, match="above `expected`"):
        core.bounds.rows_needed(0.05, 0.05)
    with pytest.raises(ValueError, match="over 100,000,000 rows"):
        core.bounds.rows_needed(0.0, 1e-9)
