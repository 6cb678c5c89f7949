"""Upper limits on an error rate from observed errors. Float64, rounded upward."""

import math
from typing import Any

import numpy as np
from scipy import special

from keras_gibbs_core.bounds import checks


def round_up(value: float) -> float:
    """Raise a rate past the rounding error of the float64 operations that gave it."""
    return min(1.0, value * (1 + 1e-11) + 1e-300)


def binary_kl(q: float, p: float) -> float:
    """kl(q‖p) = q ln(q/p) + (1 − q) ln((1 − q)/(1 − p)), for q ≤ p < 1."""
    gap = p - q
    if q == 0:
        return -math.log1p(-p)
    # Written in p − q where the two are close, so that the logarithms keep their digits.
    log_ratio = math.log1p(gap / q) if gap < q else math.log(p) - math.log(q)
    return (1 - q) * math.log1p(gap / (1 - p)) - q * log_ratio


def kl_inverse(q: float, c: float) -> float:
    """Return the largest p in [q, 1] with kl(q‖p) ≤ c, or a hair more, never less.

    Args:
        q: the observed rate, in [0, 1].
        c: the divergence allowed, in nats, at least 0.

    Returns:
        The rate p.

    Raises:
        ValueError: an argument is outside its range.

    Examples:
        >>> round(kl_inverse(0.02, 0.1), 4)
        0.1508
    """
    low = q = checks.probability(q, "q")
    c = checks.non_negative(c, "c")
    high = 1.0
    while low < (middle := (low + high) / 2) < high:
        if binary_kl(q, middle) > c:
            high = middle
        else:
            low = middle
    return round_up(high)


def clopper_pearson(errors: int, n: int, *, delta: float = 0.05) -> float:
    """Return the 1 − δ quantile of Beta(errors + 1, n − errors), or 1 if all n are errors.

    With probability 1 − δ, a classifier that n independent examples never influenced has a true
    error of at most this (Clopper and Pearson 1934).

    Args:
        errors: how many examples were answered wrongly, from 0 to `n`.
        n: the number of examples.
        delta: δ, the probability that the bound fails, between 0 and 1.

    Returns:
        The upper limit on the true error.

    Raises:
        ValueError: a count is not a whole number, or an argument is outside its range.

    Examples:
        >>> round(clopper_pearson(0, 100), 4)
        0.0295
    """
    errors, n = checks.count(errors, "errors", 0), checks.count(n, "n")
    delta = checks.fraction(delta, "delta")
    if errors > n:
        raise ValueError(f"`errors` cannot exceed `n`. Received: {errors} of {n}.")
    if errors == n:
        return 1.0
    # Bisection on the upper tail: forming 1 − δ loses a small δ, and the quantile function's own
    # rounding may go either way. The margin on δ covers the tail function's.
    low, high = 0.0, 1.0
    while low < (middle := (low + high) / 2) < high:
        if special.betaincc(errors + 1, n - errors, middle) < delta * (1 - 1e-9):
            high = middle
        else:
            low = middle
    return round_up(high)


def chance_of_at_most(events: Any, trials: Any, rate: float) -> Any:
    """P[Binomial(trials, rate) ≤ events], for arrays too."""
    rest = np.maximum(1, np.subtract(trials, events))
    return np.where(np.less(events, trials), special.betaincc(np.add(events, 1), rest, rate), 1.0)


def look_share(delta: float, look: int) -> float:
    """δ / (t (t + 1)) for the t-th look at the same data. Over all t these sum to δ."""
    return delta / (checks.count(look, "look") * (look + 1))
