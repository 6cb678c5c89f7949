import dataclasses

import numpy as np
import pytest
from scipy import special

import keras_gibbs_core as core
from certifying import PETS, certify, churn, lower, pets, upper
from keras_gibbs_core.claims import cutoffs
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.predictors.predictions import Predictions
from keras_gibbs_core.predictors.scores import Scores
from keras_gibbs_core.samples.classes import Classes

LEAVES, SCORES, _ = churn()
SHARE = 0.05 / 3


def test_the_candidates_are_fixed_and_all_differ():
    assert len(np.unique(cutoffs.CANDIDATES)) == 961
    logits = special.logit(cutoffs.CANDIDATES)
    np.testing.assert_allclose(logits, np.linspace(-12, 12, 961), atol=0.006)


def test_a_required_recall_takes_the_highest_threshold_that_provably_meets_it():
    cert = core.certify_predictions(LEAVES, SCORES, require={"recall": 0.8})
    following = cutoffs.CANDIDATES[cert.threshold < cutoffs.CANDIDATES][0]
    assert lower(SCORES[LEAVES] > cert.threshold, SHARE).expected >= 0.8 == cert.bound("recall")
    assert lower(SCORES[LEAVES] > following, SHARE).expected < 0.8
    assert cert.bound("precision") == lower(LEAVES[cert.threshold < SCORES], SHARE / 961)


def test_a_model_that_abstains_counts_abstentions_as_errors_and_bounds_how_often_it_answers():
    cert = certify(lambda x: x, SCORES, LEAVES, require={"answered_error": 0.05})
    answers = cert.predict(SCORES)["answer"].notna().to_numpy()
    np.testing.assert_array_equal(answers, np.maximum(SCORES, 1 - SCORES) >= cert.min_confidence)
    wrong = (SCORES > 0.5) != LEAVES
    assert wrong[answers].mean() < 0.05 == cert.bound("answered_error")
    assert cert.bound("answered_share") == lower(answers, SHARE / 961)
    assert cert.error_bound == upper(wrong | ~answers, SHARE / 961)


def test_a_short_list_is_never_empty_and_is_counted_as_it_ships():
    table, y = pets()
    x, labels = table.to_numpy(), PETS[y]
    options = {"classes": PETS, "from_logits": True, "require": {"coverage": 0.95}}
    cert = certify(lambda x: 3 * x, x, labels, **options)
    lists = cert.predict(x)["answers"]
    ranked = PETS[np.argsort(-x, axis=1)].tolist()
    assert all(each and each == row[: len(each)] for each, row in zip(lists, ranked, strict=True))
    is_listed = np.array([label in each for label, each in zip(labels, lists, strict=True)])
    assert cert.statement("coverage").events == is_listed.sum()
    assert lower(is_listed, SHARE).expected >= 0.95 == cert.bound("coverage")
    assert (
        1
        < lists.map(len).mean()
        == cert.statement("list_size").observed
        < cert.bound("list_size")
        < 2
    )
    assert cert.error_bound == upper(x.argmax(axis=1) != y, SHARE)


@pytest.mark.parametrize(
    "save",
    [
        lambda p: p.round(2),
        lambda p: p.round(2).astype("float32"),
        np.vectorize(lambda p: float(f"{p:.2g}")),
    ],
    ids=["two decimals", "through float32", "two digits"],
)
def test_a_cut_off_for_rounded_scores_holds_for_the_scores_that_the_model_gives(save):
    for seed in range(10):
        leaves, scores, _ = churn(seed=seed)
        scores = scores**2
        cert = core.certify_predictions(leaves, save(scores), require={"recall": 0.9})
        assert lower(scores[leaves] > cert.threshold, SHARE).expected >= 0.9


@pytest.mark.parametrize("rate", cutoffs.SEARCHES)
def test_counts_at_all_cut_offs_are_those_of_each_cut_off_alone(rate):
    generator = np.random.default_rng(0)
    values = generator.choice(cutoffs.CANDIDATES[::40], 300) + generator.choice([0, 1e-9], 300)
    plan = Request.checked(require={rate: 0.5}).plan(Classes.numbered(2))
    for tolerance in (0, 1e-4):
        predictions = Predictions(None, Scores(values, (1,), 2, are_logits=False), tolerance)
        outcomes = Outcomes(generator.integers(2, size=300), predictions, 2, plan.rule, 1)
        tests = cutoffs.run_tests(plan, outcomes, 0.1)
        risk = plan.risks()[rate]
        for index in range(0, 961, 20):
            rule = type(plan.rule)(tests.cutoffs[index])
            bad, good = risk.tally(dataclasses.replace(outcomes, rule=rule), risk.side)
            assert (tests.bad[index], tests.trials[index]) == (bad.sum(), bad.sum() + good.sum())


@pytest.mark.parametrize(
    ("labels", "predictions", "options", "message"),
    [
        (
            LEAVES[:40],
            SCORES[:40],
            {"require": {"recall": 0.95}},
            r"About \d+ rows like them might",
        ),
        (LEAVES, SCORES[::-1], {"require": {"precision": 0.99}}, "No cut-off guarantees"),
        (LEAVES, SCORES, {"require": {"recall": 80}}, "above 0 and below 1"),
        (LEAVES, SCORES, {"require": {"error": 0.1}}, "require `answered_error`"),
        (LEAVES, SCORES, {"require": {"recall": 0.8, "precision": 0.8}}, "one rate"),
        (LEAVES, SCORES, {"require": {"recall": 0.8}, "threshold": 0.5}, "leave `threshold` out"),
        (
            PETS[LEAVES * 1],
            PETS[LEAVES * 1],
            {"positive": "dog", "require": {"recall": 0.8}},
            "only answers",
        ),
    ],
)
def test_a_requirement_that_cannot_be_met_says_why(labels, predictions, options, message):
    with pytest.raises(ValueError, match=message):
        core.certify_predictions(labels, predictions, **options)
