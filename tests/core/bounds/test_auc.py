"""The bound on AUC against scikit-learn, closed forms and simulation."""

import math

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from keras_gibbs_core.bounds import auc as module
from keras_gibbs_core.bounds.auc import auc


def tied_scores(seed, positives, negatives):
    rng = np.random.default_rng(seed)
    return rng.normal(1, 1, positives).round(1), rng.normal(0, 1, negatives).round(1)


@pytest.mark.parametrize("sizes", [(1, 1), (7, 100), (100, 7), (90, 91)])
def test_the_observed_value_is_scikit_learns_and_lies_between_the_bounds(sizes):
    positives, negatives = tied_scores(0, *sizes)
    lower, observed = auc(positives, negatives)
    upper = 1 - auc(negatives, positives)[0]
    labels = np.repeat([1, 0], sizes)
    assert observed == pytest.approx(roc_auc_score(labels, np.append(positives, negatives)))
    assert 0 <= lower <= observed <= upper <= 1


def test_a_perfect_ranking_of_a_rare_class_is_about_that_many_trials_without_an_error():
    most = 0.05 ** (1 / 20)
    assert most - 0.01 < auc(np.full(20, math.inf), np.zeros(1000))[0] <= most
    assert most - 0.01 < auc(np.ones(1000), np.zeros(20))[0] <= most


@pytest.mark.parametrize("scores", [([], [1]), ([1], []), ([], [])])
def test_an_empty_class_gives_the_trivial_bound(scores):
    lower, observed = auc(*scores)
    assert lower == 0
    assert math.isnan(observed)


def test_only_the_ranks_matter():
    positives, negatives = tied_scores(1, 50, 170)
    expected = auc(positives, negatives)
    assert auc(np.sort(positives), negatives[::-1]) == expected
    assert auc(np.exp(positives), np.exp(negatives)) == expected


@pytest.mark.parametrize("sign", [1, -1])
def test_breaking_a_tie_upward_raises_the_bound_a_little(sign):
    positives, negatives = (sign * scores for scores in tied_scores(2, 40, 100))
    before = auc(positives, negatives)[0]
    for row in range(20):
        positives[row] += 1e-9
        after = auc(positives, negatives)[0]
        assert before - 1e-12 <= after <= before + 2 / 40
        before = after


def normal_classes(rng):
    return np.sort(rng.normal(1, 1, 25)), np.sort(rng.normal(0, 1, 60))


def rare_class_with_a_hidden_part(rng):
    return np.where(rng.random(8) < 0.1, -1, 2), rng.random(100)


def two_scores(rng):
    return rng.random(50) < 0.9, rng.random(12) < 0.1


def heavy_tails(rng):
    return 4 + rng.standard_cauchy(20), rng.standard_cauchy(45)


@pytest.mark.parametrize(
    ("draw", "true"),
    [
        (normal_classes, stats.norm.cdf(1 / math.sqrt(2))),
        (rare_class_with_a_hidden_part, 0.9),
        (two_scores, 0.9),
        (heavy_tails, stats.cauchy.cdf(2)),
    ],
)
def test_it_fails_no_more_than_delta_and_does_if_pairs_count_as_independent(draw, true):
    rng = np.random.default_rng(3)
    failures = control_failures = 0
    for _ in range(150):
        positives, negatives = draw(rng)
        lower, observed = auc(positives, negatives, delta=0.2)
        pairs = len(positives) * len(negatives)
        failures += lower > true
        control_failures += stats.beta.ppf(0.2, observed * pairs, (1 - observed) * pairs + 1) > true
    assert failures <= stats.binom.isf(0.001, 150, 0.2) < control_failures


def test_the_cap_holds_the_bound_at_sizes_whose_stream_flatters(monkeypatch):
    true = stats.norm.cdf(1.5 / math.sqrt(2))

    def failures(size, samples):
        rng = np.random.default_rng(4)
        return sum(
            auc(rng.normal(1.5, 1, size), rng.normal(0, 1, size), delta=0.05)[0] > true
            for _ in range(samples)
        )

    # Of the equal class sizes from 200 to 699, this one's stream flatters most.
    allowed = stats.binom.isf(0.001, 60, 0.05)
    assert failures(302, 60) <= allowed
    monkeypatch.setattr(module, "_large_sample_limit", lambda *_: 0.0)
    assert failures(302, 60) > allowed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"positive_scores": [math.nan]}, "`positive_scores` must be numbers"),
        ({"negative_scores": [[0]]}, "`negative_scores` must have one dimension"),
        ({"delta": 1}, "`delta`"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        auc(**{"positive_scores": [1], "negative_scores": [0], **arguments})
