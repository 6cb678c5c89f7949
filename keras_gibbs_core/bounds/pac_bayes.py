"""PAC-Bayes bounds on the 0-1 error. Float64, rounded upward, and at most 1.

In each, `error` is the mean empirical error under the posterior Q on n independent examples, and
`kl` is KL(Q‖P) in nats for a prior P chosen without them. With probability 1 − δ the result bounds
the mean true error under Q: a fresh draw for each prediction, not a vote or Q's mean.
"""

import math

from keras_gibbs_core.bounds import checks
from keras_gibbs_core.bounds.binomial import kl_inverse, round_up

MIN_EXAMPLES = 8  # Maurer's constant 2√n needs this many


def confidence_nats(n: int, delta: float) -> float:
    """ln(2√n / δ)."""
    n = checks.count(n, "n", MIN_EXAMPLES)
    delta = checks.fraction(delta, "delta")
    return math.log(2 * math.sqrt(n)) - math.log(delta)


def pac_bayes_kl(error: float, kl: float, n: int, *, delta: float = 0.05) -> float:
    """kl⁻¹(error, (KL + ln(2√n / δ)) / n) (Seeger; Maurer), for n ≥ 8.

    Args:
        error: the mean empirical error under the posterior Q, in [0, 1].
        kl: KL(Q‖P) in nats, for a prior P that was chosen without the examples.
        n: the number of independent examples, at least 8.
        delta: δ, the probability that the bound fails, between 0 and 1.

    Returns:
        A bound on the mean true error under Q, at most 1.

    Raises:
        ValueError: an argument is outside its range.

    Examples:
        >>> round(pac_bayes_kl(0.02, 1000, 60000), 4)
        0.0571
    """
    nats = checks.non_negative(kl, "kl") + confidence_nats(n, delta)
    return kl_inverse(checks.probability(error, "error"), nats / n)


def mcallester(error: float, kl: float, n: int, *, delta: float = 0.05) -> float:
    """error + √((KL + ln(n / δ)) / (2 (n − 1))) (McAllester), for n ≥ 2.

    Args:
        error: the mean empirical error under the posterior Q, in [0, 1].
        kl: KL(Q‖P) in nats, for a prior P that was chosen without the examples.
        n: the number of independent examples, at least 2.
        delta: δ, the probability that the bound fails, between 0 and 1.

    Returns:
        A bound on the mean true error under Q, at most 1.

    Raises:
        ValueError: an argument is outside its range.

    Examples:
        >>> round(mcallester(0.02, 1000, 60000), 4)
        0.1119
    """
    nats = (
        checks.non_negative(kl, "kl")
        + math.log(checks.count(n, "n", 2))
        - math.log(checks.fraction(delta, "delta"))
    )
    return round_up(checks.probability(error, "error") + math.sqrt(nats / (2 * (n - 1))))


def catoni(error: float, kl: float, n: int, *, beta: float, delta: float = 0.05) -> float:
    """(1 − exp(−β error − (KL + ln(1/δ)) / n)) / (1 − e^−β) (Catoni), for β fixed in advance.

    Args:
        error: the mean empirical error under the posterior Q, in [0, 1].
        kl: KL(Q‖P) in nats, for a prior P that was chosen without the examples.
        n: the number of independent examples.
        beta: β, above 0.
        delta: δ, the probability that the bound fails, between 0 and 1.

    Returns:
        A bound on the mean true error under Q, at most 1.

    Raises:
        ValueError: an argument is outside its range.

    Examples:
        >>> round(catoni(0.02, 1000, 60000, beta=1.0), 4)
        0.057
    """
    nats = checks.non_negative(kl, "kl") - math.log(checks.fraction(delta, "delta"))
    weighted_error = checks.positive(beta, "beta") * checks.probability(error, "error")
    exponent = weighted_error + nats / checks.count(n, "n")
    return round_up(math.expm1(-exponent) / math.expm1(-beta))


def monte_carlo(errors: int, trials: int, *, delta: float) -> float:
    """kl⁻¹(errors / trials, ln(1/δ) / trials), a bound on the mean of independent 0-1 trials.

    They need not be identically distributed (Hoeffding 1963, Theorem 1).
    """
    trials = checks.count(trials, "trials")
    delta = checks.fraction(delta, "delta")
    return kl_inverse(errors / trials, -math.log(delta) / trials)


def drawn_network(error: float, log_ratio: float, n: int, *, delta: float, charges: float) -> float:
    """kl⁻¹(error, (ln Q(w) − ln P(w) + charges + ln(2√n / δ)) / n) for one w drawn from Q.

    It bounds the true error of w itself (Rivasplata et al. 2020). `charges` is ln K, plus the
    logarithm of the number of priors that could have been chosen.
    """
    nats = log_ratio + checks.non_negative(charges, "charges") + confidence_nats(n, delta)
    if not 0 <= nats < math.inf:
        raise ArithmeticError(
            f"The bound's numerator is {nats}, so the draw or its densities are wrong."
        )
    return kl_inverse(error, nats / n)
