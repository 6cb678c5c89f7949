"""The bound on a mean against reference values, mpmath and simulation."""

import math

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

from keras_gibbs_core.bounds import bounded_mean, clopper_pearson

RNG = np.random.default_rng(0)


def tail_of_distinct(values, maximum, t):
    """P(Σ Dᵢ zᵢ > t), as the divided difference of (z − t)₊ⁿ at distinct points."""
    with mp.workdps(400):
        points = [mp.mpf(float(value)) for value in [*values, maximum]]
        return sum(
            (z - t) ** len(values) / mp.fprod(z - other for other in points if other != z)
            for z in points
            if z > t
        )


def tail_of_repeated(values, counts, maximum, t):
    """The same with repeats, as minus the residues of M(s) / s at the positive terms' poles."""
    with mp.workdps(150):
        terms = {mp.mpf(maximum) - t: 1}
        for value, count in zip(values, counts, strict=True):
            terms[mp.mpf(value) - t] = terms.get(mp.mpf(value) - t, 0) + count
        total = 0
        for a, order in terms.items():
            if a > 0:
                # With s = (1 − u) / a, the residue is the coefficient of u^(order − 1).
                others = [(b / (b - a), count) for b, count in terms.items() if b != a]
                sums = [1 + sum(count * r**k for r, count in others) for k in range(order)]
                series = [mp.fprod((1 - r) ** count for r, count in others)]
                for k in range(1, order):
                    series.append(sum(sums[i] * series[k - i] for i in range(1, k + 1)) / k)
                total += series[-1]
        return total


@pytest.mark.parametrize(
    ("values", "counts", "maximum", "expected"),
    [
        ([1, 0], [12, 988], 1, 0.01937020),
        ([1, -1, 0], [10, 25, 465], 1, -0.00877177),
        (np.arange(100) / 200, None, 1, 0.28182021),
        ([0, 1, 20], [180, 15, 5], 20, 1.11071435),
    ],
)
def test_reference_values(values, counts, maximum, expected):
    assert bounded_mean(values, maximum, counts=counts) == pytest.approx(expected, abs=5e-9)


@pytest.mark.parametrize("delta", [0.9, 0.05, 1e-6, 1e-12])
@pytest.mark.parametrize(
    ("values", "maximum"),
    [
        (RNG.random(3), 1),
        (RNG.random(63), 1),
        (RNG.random(64), 1),
        (RNG.random(120), 1e4),
        (RNG.lognormal(0, 2, 120), 1000),
        (-RNG.pareto(0.5, 120), 0),
    ],
)
def test_distinct_values_are_close_to_mpmath_and_never_below(values, maximum, delta):
    bound = bounded_mean(values, maximum, delta=delta)
    assert tail_of_distinct(values, maximum, bound) <= delta
    assert tail_of_distinct(values, maximum, bound - 1e-8 * abs(bound)) > delta


@pytest.mark.parametrize("delta", [0.3, 0.05, 1e-12])
@pytest.mark.parametrize(
    ("values", "counts", "maximum"),
    [
        ([-1, 0, 1], [3, 5, 2], 1),
        ([-1, 0], [1, 100_000], 1),
        ([-1, 0], [4, 100], 1),
        ([0, 1, 20], [10**6, 40, 5], 20),
        ([-1e9, 0], [1, 99], 0),
        ([-1e9, -1e7, 0], [1, 1, 70], 0),
    ],
)
def test_repeated_values_are_close_to_mpmath_and_never_below(values, counts, maximum, delta):
    bound = bounded_mean(values, maximum, counts=counts, delta=delta)
    assert tail_of_repeated(values, counts, maximum, bound) <= delta
    assert tail_of_repeated(values, counts, maximum, bound - 1e-7 * abs(bound)) > delta


@pytest.mark.parametrize("delta", [0.5, 0.05, 1e-12])
@pytest.mark.parametrize(("ones", "n"), [(0, 1), (0, 100), (7, 30), (99, 100), (300, 10**6)])
def test_zeros_and_ones_give_clopper_pearson(ones, n, delta):
    bound = bounded_mean([0, 1], 1, counts=[n - ones, ones], delta=delta)
    assert bound == pytest.approx(clopper_pearson(ones, n, delta=delta), rel=1e-10, abs=0)


def test_many_distinct_values_near_zero_and_one_give_nearly_clopper_pearson():
    rng = np.random.default_rng(1)
    values = np.repeat([0, 1], [90_000, 10_000]) - 1e-9 * rng.random(100_000)
    expected = stats.beta.isf(0.05, 10_001, 90_000)
    assert expected - 1e-9 <= bounded_mean(values, 1) <= expected


@pytest.mark.parametrize("n", [2, 63, 64, 1000])
@pytest.mark.parametrize("delta", [0.05, 1e-12])
def test_raising_a_value_never_lowers_the_bound(n, delta):
    rng = np.random.default_rng(n)
    values = rng.choice([0.0, 1.0], n, p=[0.9, 0.1])
    before = bounded_mean(values, 1, delta=delta)
    for step in np.geomspace(1e-15, 1, 16):
        row = rng.integers(n)
        values[row] = min(1, values[row] + step)
        after = bounded_mean(values, 1, delta=delta)
        assert after >= before * (1 - 1e-11)
        before = after


def test_order_and_counts_change_nothing():
    values = np.random.default_rng(2).integers(-3, 4, 200)
    distinct, counts = np.unique(values, return_counts=True)
    assert bounded_mean(values, 5) == bounded_mean(np.sort(values), 5)
    assert bounded_mean(values, 5) == bounded_mean([*distinct, -9], 5, counts=[*counts, 0])


def test_no_information_gives_the_maximum():
    assert bounded_mean([], 3) == 3
    assert bounded_mean([1], 3, counts=[0]) == 3
    assert bounded_mean([3, 3], 3) == 3


@pytest.mark.parametrize(
    ("draw", "maximum", "mean"),
    [
        (lambda rng: rng.choice([0, 1, 50], 80, p=[0.89, 0.1, 0.01]), 50, 0.6),
        (lambda rng: np.minimum(1 / rng.random(40), 1000), 1000, 1 + math.log(1000)),
        (lambda rng: np.sort(rng.choice([-1, 0, 1], 30, p=[0.01, 0.96, 0.03])), 1, 0.02),
        # One mean but two distributions, as in the blocks of an AUC.
        (lambda rng: rng.binomial([1, 2] * 10, 0.02) / ([1, 2] * 10), 1, 0.02),
    ],
    ids=["rare costs", "heavy tail", "sorted differences", "unlike rows"],
)
def test_it_fails_no_more_than_delta_and_does_without_the_true_maximum(draw, maximum, mean):
    rng = np.random.default_rng(3)
    samples = [draw(rng) for _ in range(300)]
    allowed = stats.binom.isf(0.001, len(samples), 0.2)
    assert sum(bounded_mean(z, maximum, delta=0.2) < mean for z in samples) <= allowed
    assert sum(bounded_mean(z, z.max(), delta=0.2) < mean for z in samples) > allowed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": [0, 2]}, "cannot exceed `maximum`"),
        ({"values": [0, math.nan]}, "finite"),
        ({"values": [0, -math.inf]}, "finite"),
        ({"values": [[0, 1]]}, "one dimension"),
        ({"maximum": math.nan}, "`maximum`"),
        ({"counts": [1]}, "`counts`"),
        ({"counts": [1, -1]}, "`counts`"),
        ({"counts": [1, 0.5]}, "`counts`"),
        ({"delta": 0}, "`delta`"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        bounded_mean(**{"values": [0, 1], "maximum": 1, **arguments})
