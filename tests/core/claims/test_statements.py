"""How often statements are false, on samples from a population whose true rates are known.

δ is large, so that a fault would show. Samples in which each row comes many times are the control:
they must fail too often.
"""

import collections
import dataclasses

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from certifying import churn
from keras_gibbs_core.claims import statements
from keras_gibbs_core.claims.outcomes import OldOutcomes, Outcomes
from keras_gibbs_core.claims.plan import OwnLoss, Plan
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.errors import RequirementError
from keras_gibbs_core.predictors.predictions import Predictions
from keras_gibbs_core.predictors.rules import Abstain, Largest, ShortList, Threshold
from keras_gibbs_core.predictors.scores import Scores
from keras_gibbs_core.samples.classes import Classes

DELTA = 0.6
REPEATS = 100
LEAVES, SCORES, _ = churn(5000)
OLD = (churn(5000, seed=1)[1] + 2 * SCORES) / 3 > 0.45
DELAY = 30 * np.abs(SCORES - LEAVES) ** 3
COSTS = np.array([[0.0, 1.0], [5.0, 0.0]])
Y = LEAVES * 1
CONFIDENCE = np.maximum(SCORES, 1 - SCORES)


def true_rate(rate, rule, scores=SCORES):
    says = scores > (rule.cut if isinstance(rule, Threshold) else 0.5)
    answers = (rule.cut if isinstance(rule, Abstain) else 0) <= CONFIDENCE
    lists_both = (rule.cut if isinstance(rule, ShortList) else 1) <= 1 - CONFIDENCE
    is_right = says == LEAVES
    return {
        "error": lambda: 1 - np.mean(is_right & answers),
        "recall": lambda: says[LEAVES].mean(),
        "false_positive_rate": lambda: says[~LEAVES].mean(),
        "precision": lambda: LEAVES[says].mean(),
        "negative_predictive_value": lambda: 1 - LEAVES[~says].mean(),
        "answered_error": lambda: 1 - is_right[answers].mean(),
        "answered_share": answers.mean,
        "coverage": (is_right | lists_both).mean,
        "list_size": (1 + lists_both).mean,
        "f1": lambda: metrics.f1_score(LEAVES, says),
        "auc": lambda: metrics.roc_auc_score(LEAVES, scores),
        "balanced_accuracy": lambda: metrics.balanced_accuracy_score(LEAVES, says),
        "macro_f1": lambda: metrics.f1_score(LEAVES, says, average="macro"),
        "top_1_error": lambda: 1 - is_right.mean(),
        "cost": COSTS[Y, says * 1].mean,
        "delay": DELAY.mean,
        "error_difference": lambda: np.mean(OLD == LEAVES) - is_right.mean(),
        "recall_difference": lambda: says[LEAVES].mean() - OLD[LEAVES].mean(),
        "cost_difference": (COSTS[Y, says * 1] - COSTS[Y, OLD * 1]).mean,
    }[rate]()


def samples(rule, rows, copies, repeats, scores=SCORES):
    predictions = Predictions(None, Scores(scores, (1,), 2, are_logits=False))
    old = OldOutcomes(Outcomes(Y, Predictions(OLD * 1), 2), np.arange(2))
    population = Outcomes(Y, predictions, 2, rule, 1, None, old, {"delay": DELAY})
    generator = np.random.default_rng(0)
    for _ in range(repeats):
        yield population.take(np.repeat(generator.integers(5000, size=rows // copies), copies))


def is_false(statement, truth):
    return truth > statement.bound if statement.side == "at most" else truth < statement.bound


def allowed(chance, repeats=REPEATS):
    return stats.binom.ppf(0.999, repeats, chance)


EXACT = ["error", "recall", "false_positive_rate", "precision", "negative_predictive_value", "f1"]
OTHERS = ["auc", "balanced_accuracy", "macro_f1", "top_1_error", "cost", "delay"]
OTHERS += ["error_difference", "recall_difference", "cost_difference"]


@pytest.mark.parametrize("rate", [*EXACT, *OTHERS])
def test_neither_side_of_a_rate_fails_more_often_than_its_share_of_delta(rate):
    plan = Plan(
        delta=DELTA / 2,
        classes=("0", "1"),
        positive="1",
        rates=(rate,),
        sides="both",
        costs=COSTS.tolist(),
        losses=(OwnLoss("delay", 30),) * (rate == "delay"),
    )
    truth = true_rate(rate, Largest())

    def failures(copies, repeats):
        drawn = samples(Largest(), 800, copies, repeats)
        found = (statements.held_out(plan, each, plan.delta) for each in drawn)
        return collections.Counter(s.side for each in found for s in each if is_false(s, truth))

    repeats = 20 if rate == "auc" else REPEATS  # its bound is slow, and has simulations of its own
    independent = failures(1, repeats)
    assert max(independent.values(), default=0) <= allowed(plan.delta / 2, repeats)
    assert failures(100, 30).total() > allowed(plan.delta, 30)
    if rate in EXACT:  # a share that is halved would show as too few failures
        assert independent.total() > 0.55 * REPEATS * plan.delta


def required(rate, value, copies, scores=SCORES):
    """How often a certificate is issued, its required rate is false, and any other statement is."""
    plan = Request.checked(delta=DELTA, require={rate: value}).plan(Classes.numbered(2))
    counts = collections.Counter()
    for outcomes in samples(plan.rule, 1600, copies, REPEATS, scores):
        try:
            chosen = statements.with_chosen_rule(plan, outcomes, DELTA)
        except RequirementError:
            continue
        counts["issued"] += 1
        for each in statements.held_out(
            chosen, dataclasses.replace(outcomes, rule=chosen.rule), DELTA
        ):
            truth = true_rate(each.rate, chosen.rule, scores)
            counts[each.rate] += is_false(each, truth)
    return counts


@pytest.mark.parametrize(
    ("rate", "value"),
    [
        ("recall", 0.8),
        ("false_positive_rate", 0.1),
        ("precision", 0.8),
        ("negative_predictive_value", 0.95),
        ("answered_error", 0.07),
        ("answered_share", 0.7),
        ("coverage", 0.95),
    ],
)
def test_a_required_rate_keeps_its_share_and_the_others_pay_for_every_candidate(rate, value):
    counts = required(rate, value, copies=1)
    assert counts.pop("issued") > REPEATS / 2
    assert counts.pop(rate) <= allowed(DELTA / 3)
    if rate == "coverage":  # the model's own answer does not depend on the cut-off
        assert counts.pop("error") <= allowed(DELTA / 3)
    assert counts.total() <= allowed(2 * DELTA / 3 / 961)
    assert required(rate, value, copies=100)[rate] > allowed(DELTA / 3)


def test_a_search_over_many_cut_offs_finds_no_precision_in_random_scores():
    scores = np.random.default_rng(2).permutation(SCORES)
    assert required("precision", 0.35, 1, scores)["issued"] <= allowed(DELTA / 3)
    assert required("precision", 0.35, 100, scores)["issued"] > allowed(DELTA / 3)
