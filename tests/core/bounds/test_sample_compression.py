"""The compression bound, against the sum in Campi and Garatti's theorem."""

import mpmath
import pytest

from keras_gibbs_core import bounds


def theorem_ratio(k, n, delta, t):
    """(δ/n) Σ C(m, k) / C(n, k) · (1 − t)^(m − n) over m = k..n−1. It rises through 1 at the root."""
    with mpmath.workdps(50):
        total, term = 0, mpmath.mpf(1)
        for m in range(n, k, -1):
            term *= mpmath.mpf(m - k) / m / (1 - mpmath.mpf(t))
            total += term
        return total * delta / n


@pytest.mark.parametrize("delta", [0.9, 0.05, 1e-5, 1e-200])
@pytest.mark.parametrize(("k", "n"), [(0, 100), (1, 50), (25, 500), (400, 500), (300, 6000)])
def test_the_bound_is_just_above_the_root_of_the_sum(k, n, delta):
    bound = bounds.compression(k, n, delta=delta)
    assert theorem_ratio(k, n, delta, bound) >= 1
    assert theorem_ratio(k, n, delta, bound * (1 - 1e-8)) < 1


@pytest.mark.parametrize(
    ("k", "n", "expected"),
    [(0, 100, 0.04386478), (25, 500, 0.08346203), (1100, 60000, 0.02024167), (6000, 60000, 0.10448169)],
)  # fmt: skip
def test_known_values(k, n, expected):
    assert bounds.compression(k, n) == pytest.approx(expected, abs=6e-9)


def test_the_ends_of_the_range():
    assert bounds.compression(7, 7) == 1
    assert bounds.compression(0, 1) == pytest.approx(0.95)  # δ / (1 − t) = 1
    assert bounds.compression(9, 10) == pytest.approx(1 - 0.05 / 100)


@pytest.mark.parametrize(
    ("k", "n", "delta"), [(3, 2, 0.05), (-1, 2, 0.05), (0.5, 2, 0.05), (0, 0, 0.05), (1, 2, 1.0)]
)
def test_impossible_arguments_are_refused(k, n, delta):
    with pytest.raises(ValueError, match="must be|cannot exceed"):
        bounds.compression(k, n, delta=delta)
