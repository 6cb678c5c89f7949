"""Rows that were kept by a model's answer are refused, and a cautious model is not."""

import numpy as np
import pytest
from scipy.special import expit

import keras_gibbs_core as kg

GENERATOR = np.random.default_rng(0)
LOGITS = 2 * GENERATOR.normal(size=6000) - 1.5
Y = (GENERATOR.random(6000) < expit(LOGITS)).astype(int)
NEW, OLD = (expit(LOGITS + GENERATOR.normal(size=6000)) for _ in range(2))


@pytest.mark.parametrize(
    ("kept", "predictions", "options"),
    [
        (NEW > 0.5, (NEW > 0.5).astype(int), {"per_class": True}),
        (NEW < 0.5, NEW, {}),
        (NEW < 0.5, NEW.round(2), {"require": {"false_positive_rate": 0.05}}),
        (NEW > 0.5, np.c_[1 - NEW, NEW], {"threshold": 0.7}),
        (NEW < 0.3, NEW, {"threshold": 0.3}),
        (NEW > 0.3, NEW.round(2), {"threshold": 0.3}),
        (NEW > 0.5, np.c_[1 - NEW, NEW].round(2), {}),
        (NEW > 0.5, np.c_[1 - NEW, NEW], {}),
    ],
)
def test_rows_of_one_answer_are_refused(kept, predictions, options):
    with pytest.raises(kg.PremiseError, match="only flagged rows"):
        kg.certify_predictions(Y[kept], predictions[kept], **options)
    assert kg.certify_predictions(Y, predictions, **options).n == 6000


@pytest.mark.parametrize("old", [OLD, (OLD > 0.5).astype(int)], ids=["scores", "answers"])
def test_rows_that_the_old_model_approved_are_refused(old):
    kept = OLD < 0.5
    with pytest.raises(kg.PremiseError, match="in `against` gives every row the same answer"):
        kg.certify_predictions(Y[kept], NEW[kept], against=old[kept])


def test_rows_that_either_model_flagged_are_refused():
    kept = (OLD > 0.5) | (NEW > 0.5)
    with pytest.raises(kg.PremiseError, match="either one flagged"):
        kg.certify_predictions(Y[kept], NEW[kept], against=OLD[kept] > 0.5)
    assert kg.certify_predictions(Y, NEW, against=OLD > 0.5).n == 6000


def test_scores_that_thin_out_below_the_threshold_are_a_cautious_models():
    for seed in range(20):
        generator = np.random.default_rng(seed)
        logits = generator.normal(size=3000)
        scores = expit(logits - logits.max() - 0.01)
        labels = (generator.random(3000) < scores).astype(int)
        assert kg.certify_predictions(labels, scores).n == 3000


def test_logits_that_stop_at_zero_are_an_untrained_networks():
    logits = np.maximum(LOGITS, 0)[:, None] * [1, -1]
    assert kg.certify_predictions(Y, logits, from_logits=True).n == 6000


def test_a_log_of_flagged_rows_and_reported_misses_is_refused():
    kept = (NEW > 0.5) | ((Y == 1) & (np.arange(6000) % 4 == 0))
    with pytest.raises(kg.PremiseError, match="common and never right"):
        kg.certify_predictions(Y[kept], NEW[kept], rates=["recall"])
    assert kg.certify_predictions(NEW < 0.8, NEW, classes=[False, True]).error_bound > 0.5
