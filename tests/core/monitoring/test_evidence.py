"""The test on plain numbers: its level at the bound, its power, and its arithmetic."""

import math

import numpy as np
import pytest
from scipy import stats

from keras_gibbs_core.monitoring import evidence
from keras_gibbs_core.monitoring.evidence import Evidence, Values

DELTA, LIMIT, ROWS, RUNS = 0.2, 0.1, 100_000, 70


def sizes(rng):
    """Batches of 1 to 5,000 rows."""
    drawn = np.exp(rng.uniform(0, math.log(5000), 1000)).astype(int)
    return drawn[: np.searchsorted(drawn.cumsum(), ROWS) + 1].tolist()


def events(rng, rows):
    """Only about half of the rows meet the rate's condition."""
    trials = rng.binomial(rows, 0.5)
    count = rng.binomial(trials, LIMIT)
    return Values.of_events(rows, count, trials - count)


def losses(rng, rows):
    return Values(rows, np.array([0, 0.25, 1]), rng.multinomial(rows, [0.75, 0.2, 0.05]))


def false_alarms(draw, runs=RUNS):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(runs):
        found = Evidence()
        for number, rows in enumerate(sizes(rng), 1):
            found = found.after(draw(rng, rows), LIMIT, DELTA, number)
            if found.alarm:
                alarms += 1
                break
    return alarms


@pytest.mark.parametrize("draw", [events, losses])
def test_false_alarms_stay_within_delta_with_the_mean_at_its_limit(draw):
    assert 0 < false_alarms(draw) <= DELTA * RUNS


def test_without_the_weights_they_do_not(monkeypatch):
    monkeypatch.setattr(evidence, "weight", lambda before, rows: 1.0)
    assert false_alarms(events, runs=40) > 30


def test_the_weights_add_up_to_less_than_one():
    rows = np.array([1, 7, 5000, 1, 10**9, 3])
    assert 0.999 < sum(map(evidence.weight, rows.cumsum() - rows, rows)) < 1


def test_the_evidence_is_a_weighted_sum_of_likelihood_ratios():
    odds = LIMIT / (1 - LIMIT) * np.array([1.03, 1.15, 1.3, 1.6, 2.2, 3.5, 6, 20])
    first, second = (
        stats.binom.pmf(k, n, odds / (1 + odds)) / stats.binom.pmf(k, n, LIMIT)
        for k, n in ((90, 1000), (260, 2000))
    )
    found = Evidence().after(Values.of_events(1000, 90, 910), LIMIT, DELTA, 1)
    found = found.after(Values.of_events(2000, 260, 1740), LIMIT, DELTA, 2)
    assert math.exp(found.log) == pytest.approx(np.mean(first * second / 2 + second / 4))


def test_a_late_change_is_found_soon_and_dated_and_the_alarm_stays():
    found = Evidence()
    for number, count in enumerate([5] * 200 + [20] * 6 + [0] * 50, 1):
        found = found.after(Values.of_events(100, count, 100 - count), LIMIT, 0.01, number)
    assert found.alarm.since == 201
    assert 201 < found.alarm.batch <= 205
    assert found.log < 0
    assert found.recent_mean < 0.01
