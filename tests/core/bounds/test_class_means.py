"""The bounds on means over classes against SciPy, mpmath, exact enumeration and simulation."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from keras_gibbs_core.bounds import class_means
from keras_gibbs_core.bounds.class_means import balanced_accuracy, macro_f1

SIDES = ["at least", "at most"]


def test_two_classes_get_clopper_pearson_at_half_of_delta():
    hits, trials = np.array([80, 9]), np.array([100, 29])
    lower = stats.beta.ppf(0.025, hits, trials - hits + 1)
    upper = stats.beta.isf(0.025, hits + 1, trials - hits)
    for side, rates in zip(SIDES, (lower, upper), strict=True):
        f1 = np.mean(2 * rates / (1 + rates))
        assert balanced_accuracy(hits, trials, delta=0.05, side=side) == pytest.approx(rates.mean())
        assert macro_f1(hits, trials, 109, delta=0.05, side=side) == pytest.approx(f1)


@pytest.mark.parametrize("delta", [0.05, 1e-12])
def test_the_joint_bound_is_close_to_mpmath_and_never_above(delta):
    hits, trials = [0, 1, 30, 200, 45], [3, 1, 40, 200, 90]

    def evidence(mean):
        total = 0
        for power in range(3, 18):
            bet = mp.mpf(2) ** power / 5
            sums = [
                sum(bet**j / mp.factorial(j) * mp.ff(h, j) / mp.ff(n, j) for j in range(h + 1))
                for h, n in zip(hits, trials, strict=True)
            ]
            total += (8 - abs(power - 10)) / 64 * mp.fprod(sums) * mp.exp(-5 * bet * mean)
        return total

    bound = balanced_accuracy(hits, trials, delta=delta)
    with mp.workdps(30):
        assert evidence(bound) >= 1 / delta > evidence(bound + 1e-10)


@pytest.mark.parametrize("kept", [1, 0.5])
@pytest.mark.parametrize("n", [1, 4, 30])
def test_a_class_has_evidence_of_mean_at_most_one_at_its_true_rate(n, kept):
    events = np.arange(n + 1.0)
    # A hundred equal classes bring the bets on each down to where they are nearly fair.
    logs = [class_means._log_evidence(np.full(100, x), np.full(100, n - x), kept) for x in events]
    for rate in (0.001, 0.3, 0.9, 1):
        kept_rate = kept * rate / (kept * rate + 1 - rate)
        evidence = np.exp((np.array(logs) - class_means._BETS * kept_rate) / 100)
        means = stats.binom.pmf(events, n, rate) @ evidence
        assert 0.95 < means.max() <= 1


def test_half_of_the_misses_give_f1_evidence_of_mean_at_most_one_and_a_quarter_does_not():
    """Every outcome of 12 rows with two classes, whose misses are one and the same."""
    n, chances = 12, [0.5, 0.2, 0.3]
    true = np.mean([1.0 / 1.3, 0.4 / 0.7])

    def means(share):
        total = 0
        for first, second in itertools.product(range(n + 1), repeat=2):
            if (errors := n - first - second) >= 0:
                hits = np.array([first, second], float)
                logs = class_means._log_evidence(hits, np.full(2, share * errors))
                chance = stats.multinomial.pmf([first, second, errors], n, chances)
                total += chance * np.exp(logs - class_means._BETS * true)
        return total

    assert means(0.5).max() <= 1 < means(0.25).max()


@pytest.mark.parametrize("classes", [2, 20])
def test_a_class_without_trials_is_unknown(classes):
    hits = np.array([5000, 0] * (classes // 2))
    trials = 2 * hits
    assert 0.24 < balanced_accuracy(hits, trials, delta=0.05) < 0.25
    assert 0.75 < balanced_accuracy(hits, trials, delta=0.05, side="at most") < 0.76
    rows = int(trials.sum())
    assert 0.32 < macro_f1(hits, trials, rows, delta=0.05) < 1 / 3
    assert 5 / 6 < macro_f1(hits, trials, rows, delta=0.05, side="at most") < 0.85
    none = np.zeros(classes)
    assert [balanced_accuracy(none, none, delta=0.05, side=side) for side in SIDES] == [0, 1]
    assert [macro_f1(none, none, 0, delta=0.05, side=side) for side in SIDES] == [0, 1]


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("classes", [2, 12])
def test_fewer_hits_or_more_misses_never_raise_a_bound(classes, side):
    def bounds(hit, miss):
        hits, trials = [hit] + [36] * (classes - 1), [hit + miss] + [40] * (classes - 1)
        return (
            balanced_accuracy(hits, trials, delta=0.05, side=side),
            macro_f1(hits, trials, 1000, delta=0.05, side=side),
        )

    counts = [0, 1, 2, 3, 10, 11, 200]
    table = np.array([[bounds(hit, miss) for miss in counts] for hit in counts])
    assert np.diff(table, axis=0).min() >= -1e-11
    assert np.diff(table, axis=1).max() <= 1e-11


def confusion(shares, recalls):
    """The chances of (label, answer). Each class is mistaken only for the next."""
    right = np.diag(shares * recalls)
    wrong = np.roll(np.diag(shares * (1 - recalls)), 1, axis=1)
    return (right + wrong) / shares.sum()


def counts_of(table):
    hits, labelled = np.diag(table), table.sum(axis=1)
    return hits, labelled, labelled + table.sum(axis=0) - hits


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize(
    ("chances", "rows"),
    [
        (confusion(np.array([1, 0.1]), np.array([0.9, 0.6])), 200),
        (confusion(np.ones(10), np.full(10, 0.7)), 500),
        (confusion(np.geomspace(1, 0.015, 12), np.linspace(0.95, 0.2, 12)), 400),
    ],
    ids=["two classes", "even classes", "rare and empty classes"],
)
def test_it_fails_no_more_than_delta_and_does_if_rows_are_counted_many_times(chances, rows, side):
    rng = np.random.default_rng(0)
    hits, labelled, either = counts_of(chances)
    true = np.array([np.mean(hits / labelled), np.mean(2 * hits / (hits + either))])
    sign = 1 if side == "at least" else -1

    def fails(table):
        hits, labelled, either = counts_of(table)
        bounds = (
            balanced_accuracy(hits, labelled, delta=0.1, side=side),
            macro_f1(hits, either, int(table.sum()), delta=0.1, side=side),
        )
        return sign * (bounds - true) > 0

    tables = rng.multinomial(rows, chances.ravel(), 100).reshape(-1, *chances.shape)
    allowed = stats.binom.isf(0.001, len(tables), 0.1)
    assert sum(fails(table) for table in tables).max() <= allowed
    assert sum(fails(1000 * table) for table in tables).min() > allowed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hits": [1]}, "one count for each class"),
        ({"hits": [], "trials": []}, "one count for each class"),
        ({"hits": [1, 0.5]}, "whole numbers"),
        ({"hits": [1, -1]}, "whole numbers"),
        ({"hits": [1, np.nan]}, "whole numbers"),
        ({"hits": [1, 4]}, "cannot exceed"),
        ({"side": "at_most"}, "Did you mean 'at most'"),
        ({"delta": 0}, "`delta`"),
    ],
)
def test_bad_input_is_named(arguments, message):
    arguments = {"hits": [1, 2], "trials": [2, 3], "delta": 0.05, **arguments}
    with pytest.raises(ValueError, match=message):
        balanced_accuracy(**arguments)
    with pytest.raises(ValueError, match=message):
        macro_f1(rows=4, **arguments)


def test_more_counts_than_the_rows_can_give_are_refused():
    with pytest.raises(ValueError, match="cannot come from 3 rows"):
        macro_f1([1, 2], [2, 3], 3, delta=0.05)
