"""An audit's statements are true on hostile pools, and its draws are uniform."""

import collections
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import keras_gibbs_core as core
from keras_gibbs_core.provenance.audit import drawing, judging, parts, rates

ROWS, DELTA, TRIALS = 2000, 0.2, 100
PLACES = np.arange(ROWS)
EVERY_RATE = ["precision", "recall", "false_positive_rate", "negative_predictive_value", "f1"]


def true_rate(rate, y, answers, old=None):
    """With 1 as the positive class."""
    hits, flagged, positives = np.sum(y * answers), np.sum(answers), np.sum(y)
    return {
        "error": lambda: np.mean(y != answers),
        "error_difference": lambda: np.mean(y != answers) - np.mean(y != old),
        "precision": lambda: hits / flagged,
        "recall": lambda: hits / positives,
        "false_positive_rate": lambda: np.mean(answers[y == 0]),
        "negative_predictive_value": lambda: np.mean(y[answers == 0] == 0),
        "f1": lambda: 2 * hits / (flagged + positives),
    }[rate]()


def is_false(statements, y, answers, options):
    for each in statements:
        rows = PLACES if each.subgroup is None else options["by"] == each.subgroup
        old = options["against"][rows] if "against" in options else None
        gap = true_rate(each.rate, y[rows], answers[rows], old) - each.bound
        if (gap if each.side == "at most" else -gap) > 1e-12:
            return True
    return False


def sorted_pool():
    answers = (PLACES >= 1600).astype(int)
    return answers, answers, (PLACES >= 1750) | (PLACES < 200), {"rates": EVERY_RATE}


def copies():
    return np.ones(ROWS, int), np.ones(ROWS, int), PLACES < 1400, {}


def wrong_only_where_sure():
    scores = np.linspace(0.001, 0.999, ROWS)
    return scores, (scores > 0.5).astype(int), (scores > 0.5) ^ (abs(scores - 0.5) > 0.4), {}


def adversarial_judge():
    """It backs every mistake, and contradicts a fifth of the right answers."""
    answers, is_wrong = PLACES % 2, PLACES < 400
    return answers, answers, answers ^ is_wrong, {"judge": answers ^ (PLACES >= 1680)}


def good_judge():
    answers, is_wrong = PLACES % 2, PLACES < 400
    judge = answers ^ ((PLACES >= 60) & (PLACES < 450))
    return answers, answers, answers ^ is_wrong, {"judge": judge}


def small_regions():
    by = np.select([PLACES < 3, PLACES < 15, PLACES < 100], ["tiny", "small", "some"], "most")
    return PLACES % 2, PLACES % 2, (PLACES % 2) ^ (PLACES % 7 < 2), {"by": by}


def three_classes_compared():
    answers = PLACES % 3
    old = np.where(PLACES < 600, (answers + 1) % 3, answers)
    y = np.select([PLACES < 200, PLACES < 350], [old, (answers + 2) % 3], answers)
    return answers, answers, y, {"against": old}


def two_classes_compared():
    answers = PLACES % 2
    return answers, answers, answers ^ (PLACES < 250), {"against": answers ^ (PLACES < 600)}


def rounded_scores():
    """The model answers 1 for a twentieth of the rows that the file shows at the threshold."""
    scores = np.select([PLACES < 100, PLACES < 500], [0.504, 0.9], 0.1)
    y = (PLACES >= 200) & (PLACES < 600)
    return scores.round(1), (scores > 0.5).astype(int), y, {"rates": ["error", *EVERY_RATE]}


POOLS = [sorted_pool, copies, wrong_only_where_sure, adversarial_judge, good_judge, small_regions]
POOLS += [three_classes_compared, two_classes_compared, rounded_scores]


def share_of_false(make, trials=TRIALS):
    predictions, answers, y, options = make()
    pool = core.plan_audit(predictions, budget=60, delta=DELTA, **options).pool
    allotted, y = drawing.allotted(pool, 60), y.astype(np.int32)
    draws = (drawing.drawn(allotted, ROWS, str(trial)) for trial in range(trials))
    found = (rates.statements(pool, allotted, each, y) for each in draws)
    return np.mean([is_false(each, y, answers, options) for each in found])


def is_too_many(share, trials=TRIALS):
    return stats.binom.sf(round(share * trials) - 1, trials, DELTA) < 0.005


@pytest.mark.parametrize("make", POOLS)
def test_no_more_than_delta_of_the_draws_give_a_false_statement(make):
    assert not is_too_many(share_of_false(make))


@pytest.mark.parametrize("make", [sorted_pool, adversarial_judge, three_classes_compared])
def test_the_simulation_catches_bounds_that_allow_nothing_for_chance(make, monkeypatch):
    monkeypatch.setattr(parts, "most_events", lambda events, draws, rows, _: rows * events // draws)
    monkeypatch.setattr(judging, "bounded_mean", lambda values, *_, **__: values.mean())
    assert is_too_many(share_of_false(make))


@pytest.mark.parametrize("make", POOLS[:-1])
def test_a_budget_for_every_row_gives_the_true_rates(make):
    predictions, answers, y, options = make()
    options.pop("by", None)
    audit, y = core.plan_audit(predictions, budget=ROWS, **options), y.astype(int)
    for each in audit.certify({row: y[row] for row in audit.draw()}).record.statements:
        assert each.bound == pytest.approx(true_rate(each.rate, y, answers, options.get("against")))
        assert each.delta == 0


@pytest.mark.parametrize("make", POOLS)
def test_withholding_any_labels_never_improves_a_bound(make):
    predictions, _, y, options = make()
    audit = core.plan_audit(predictions, budget=60, **options)
    labels = pd.Series(y.astype(int)).iloc[audit.draw()]
    assert len(labels) <= 60
    whole = audit.certify(labels).statements
    sign = np.where(whole["side"] == "at most", 1, -1)
    for kept in (labels[labels == 0], labels[labels == 1], labels.iloc[1:], labels.iloc[:0]):
        assert (sign * (audit.certify(kept).statements["bound"] - whole["bound"]) >= 0).all()


@pytest.mark.parametrize("is_mean", [False, True])
def test_every_sequence_of_draws_is_equally_likely(is_mean):
    part = parts.Part("all", 0, np.array([1, 4, 5, 7]), 3, is_mean)
    seen = collections.Counter(tuple(drawing.drawn([part], 9, str(key))[0]) for key in range(3000))
    orders = (
        itertools.product(part.rows, repeat=3) if is_mean else itertools.permutations(part.rows, 3)
    )
    assert set(seen) == set(orders)
    assert stats.chisquare(list(seen.values())).pvalue > 0.001


@pytest.mark.parametrize("contradicted", [1, 10, 40])
def test_the_estimate_with_a_judge_has_the_true_mean(contradicted):
    losses = (np.arange(100) % 3 == 0).astype(int)
    part = parts.Part("all", 0, np.arange(100), 5000, True, np.arange(contradicted))
    rows = np.concatenate([drawing.drawn([part], 100, str(key))[0] for key in range(10)])
    share = np.mean(rows < contradicted)
    assert share / (1 - share) == pytest.approx((contradicted / (100 - contradicted)) ** 0.5, 0.07)
    limit, mean = judging.mean_loss(losses[rows], rows < contradicted, part.judged, 0.05)
    assert mean == pytest.approx(0.34, abs=0.009)  # four standard errors
    assert mean < limit < mean + 0.005


@pytest.mark.parametrize("flagged", [10, 400, 1990])
def test_the_error_costs_no_labels_beside_recall(flagged):
    answers = (flagged > PLACES).astype(int)
    for nonce in "abcde":
        audit = core.plan_audit(answers, budget=100, rates=["error", "recall"])
        assert len(audit.draw(nonce)) == 100
    assert audit.certify({}).record.error.trials == (50 if flagged == 400 else 90)


def test_the_order_of_the_rows_to_label_does_not_tell_the_answer():
    answers = (np.arange(20_000) < 400).astype(int)
    rows = core.plan_audit(answers, budget=400, rates=["recall"]).draw()
    assert answers[rows].sum() == 200
    assert 75 < answers[rows[:200]].sum() < 125
