"""Each bound against mpmath: close to it, and never below."""

import itertools
import math

import mpmath as mp
import numpy as np
import pytest

from keras_gibbs_core import bounds
from keras_gibbs_core.bounds import pac_bayes

mp.mp.dps = 60
RNG = np.random.default_rng(0)
CASES = [
    (
        float(RNG.random() ** 4),
        float(10 ** RNG.uniform(-3, 5)),
        int(10 ** RNG.uniform(1, 7)),
        float(10 ** RNG.uniform(-12, -0.1)),
    )
    for _ in range(40)
]


def exact_kl_inverse(q, c):
    q = low = mp.mpf(q)
    high = mp.mpf(1)
    for _ in range(150):
        p = (low + high) / 2
        kl = (q * mp.log(q / p) if q else 0) + ((1 - q) * mp.log((1 - q) / (1 - p)) if q < 1 else 0)
        low, high = (low, p) if kl > c else (p, high)
    return low


def assert_just_above(got, exact):
    exact = min(exact, 1)
    assert exact <= got <= min(1, exact * (1 + 1e-9) + 1e-40)


def test_kl_inverse_at_the_edges():
    for q, c in itertools.product(
        [0, 1e-12, 1e-3, 0.5, 1 - 1e-9, 1], [0, 1e-18, 1e-9, 0.01, 5, 800, math.inf]
    ):
        assert_just_above(bounds.kl_inverse(q, c), exact_kl_inverse(q, c))


def test_pac_bayes_bounds():
    for error, kl, n, delta in CASES:
        r, nats = mp.mpf(error), mp.mpf(kl) - mp.log(delta)
        seeger = exact_kl_inverse(r, (nats + mp.log(2 * mp.sqrt(n))) / n)
        assert_just_above(bounds.pac_bayes_kl(error, kl, n, delta=delta), seeger)
        assert_just_above(pac_bayes.drawn_network(error, kl - 3, n, delta=delta, charges=3), seeger)
        assert_just_above(
            bounds.mcallester(error, kl, n, delta=delta),
            r + mp.sqrt((nats + mp.log(n)) / (2 * (n - 1))),
        )
        assert_just_above(
            bounds.catoni(error, kl, n, beta=0.7, delta=delta),
            (1 - mp.exp(-0.7 * r - nats / n)) / (1 - mp.exp(-0.7)),
        )


@pytest.mark.parametrize(
    ("errors", "n"),
    [(0, 1), (0, 10**9), (1, 2), (7, 100), (99, 100), (150, 10_000), (900, 600_000)],
)
@pytest.mark.parametrize("delta", [0.9, 0.05, 1e-18])
def test_clopper_pearson_leaves_at_most_delta_in_the_binomial_tail(errors, n, delta):
    def tail(p):
        return mp.fsum(mp.binomial(n, k) * p**k * (1 - p) ** (n - k) for k in range(errors + 1))

    bound = mp.mpf(bounds.clopper_pearson(errors, n, delta=delta))
    assert tail(bound) <= delta < tail(bound * (1 - 1e-7))


@pytest.mark.parametrize(
    "call",
    [
        lambda: bounds.kl_inverse(math.nan, 1),
        lambda: bounds.kl_inverse(0.1, math.nan),
        lambda: bounds.kl_inverse(0.1, -1e-9),
        lambda: bounds.clopper_pearson(3, 2),
        lambda: bounds.clopper_pearson(1.5, 9),
        lambda: bounds.clopper_pearson(1, 9, delta=0),
        lambda: bounds.pac_bayes_kl(0.1, 1, 7),
        lambda: bounds.pac_bayes_kl(0.1, -1, 100),
        lambda: bounds.mcallester(1.1, 1, 100),
        lambda: bounds.catoni(0.1, 1, 100, beta=0),
    ],
)
def test_bad_numbers_are_refused(call):
    with pytest.raises(ValueError, match="Received"):
        call()


@pytest.mark.parametrize("log_ratio", [-100, math.nan, math.inf])
def test_a_broken_numerator_raises_and_is_never_clamped(log_ratio):
    with pytest.raises(ArithmeticError, match="numerator"):
        pac_bayes.drawn_network(0.1, log_ratio, 100, delta=0.05, charges=0)
