"""Choosing a cut-off that provably meets a requirement (Learn then Test, Angelopoulos et al. 2021).

Each candidate has the hypothesis that it misses the requirement, and an exact binomial p-value.
Both procedures below reject any true hypothesis with probability at most δ, so every candidate
that they pass meets the requirement, whichever is then taken.
"""

import dataclasses
import math

import numpy as np
from scipy import special

from keras_gibbs_core.bounds.binomial import binary_kl, chance_of_at_most
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.plan import Plan, Requirement
from keras_gibbs_core.claims.risks.kinds import Risk, Side
from keras_gibbs_core.errors import RequirementError
from keras_gibbs_core.predictors.rules import Abstain, CutOff, ShortList, Threshold


def _candidates() -> np.ndarray:
    """Logits from −12 to 12 in steps of 0.025, as probabilities with few enough digits to print."""
    lower = [float(f"{value:.3g}") for value in special.expit(np.arange(-480, 0) / 40)]
    return np.array([*lower, 0.5, *(round(1 - value, 8) for value in reversed(lower))])


# Part of the format: fixed before any rows.
CANDIDATES = _candidates()


@dataclasses.dataclass(frozen=True)
class Search:
    """How the cut-off for one rate is found.

    Attributes:
        rule: the kind of cut-off that is chosen.
        high_is_safe: whether the rate is easiest to meet at the highest cut-off.
        is_monotone: whether the true rate can only get worse away from that end.
        opposite: the rate that pays for it, which the certificate then also bounds.
    """

    rule: type[CutOff]
    high_is_safe: bool
    is_monotone: bool
    opposite: str


SEARCHES = {
    "recall": Search(Threshold, False, True, "precision"),
    "false_positive_rate": Search(Threshold, True, True, "recall"),
    "precision": Search(Threshold, True, False, "recall"),
    "negative_predictive_value": Search(Threshold, False, False, "false_positive_rate"),
    "answered_error": Search(Abstain, True, False, "answered_share"),
    "answered_share": Search(Abstain, False, True, "answered_error"),
    "coverage": Search(ShortList, False, True, "list_size"),
}


@dataclasses.dataclass(frozen=True)
class Tests:
    """The counts at every candidate, from the safest on, and which of them pass."""

    cutoffs: np.ndarray
    bad: np.ndarray
    trials: np.ndarray
    passed: np.ndarray


def _allowed(requirement: Requirement, side: Side) -> float:
    """The largest share of a rate's rows that may count against the model."""
    return requirement.value if side == "at most" else 1 - requirement.value


def run_tests(plan: Plan, outcomes: Outcomes, delta: float) -> Tests:
    assert plan.require is not None
    search = SEARCHES[plan.require.rate]
    risk = plan.risks()[plan.require.rate]
    cutoffs = CANDIDATES[::-1] if search.high_is_safe else CANDIDATES
    bad, good = _counts(risk, outcomes, cutoffs)
    p_values = chance_of_at_most(bad, bad + good, _allowed(plan.require, risk.side)) * (1 + 1e-9)
    procedure = _in_sequence if search.is_monotone else _with_fallback
    return Tests(cutoffs, bad, bad + good, procedure(p_values, delta))


def choose(plan: Plan, outcomes: Outcomes, delta: float) -> CutOff:
    """The passing cut-off that is farthest from the safe end, which is best for the opposite rate."""
    assert plan.require is not None
    tests = run_tests(plan, outcomes, delta)
    if not tests.passed.any():
        side = plan.risks()[plan.require.rate].side
        raise RequirementError(_refusal(tests, plan.require, side, delta, len(outcomes)))
    return SEARCHES[plan.require.rate].rule(float(tests.cutoffs[tests.passed][-1]))


def _counts(risk: Risk, outcomes: Outcomes, cutoffs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each cut-off, the rows that count against the model and for it, as the risk's tally has them."""
    (bad_above, good_above), (bad_below, good_below) = (
        risk.tally(dataclasses.replace(outcomes, forced=passes), risk.side)
        for passes in (True, False)
    )
    low, high = outcomes.cut_values()
    # A score must be above a threshold, and any other value must reach its cut.
    cuts = cutoffs if isinstance(outcomes.rule, Threshold) else np.nextafter(cutoffs, 0)

    def count(
        if_above: np.ndarray, values: np.ndarray, if_below: np.ndarray, others: np.ndarray
    ) -> np.ndarray:
        only_above = np.sort(values[if_above & ~if_below])
        only_below = np.sort(others[if_below & ~if_above])
        above = len(only_above) - np.searchsorted(only_above, cuts, "right")
        below = np.searchsorted(only_below, cuts, "right")
        return np.count_nonzero(if_above & if_below) + above + below

    return count(bad_above, high, bad_below, low), count(good_above, low, good_below, high)


def _in_sequence(p_values: np.ndarray, delta: float) -> np.ndarray:
    """Test each at δ, and stop at the first failure."""
    return np.logical_and.accumulate(p_values <= delta)


def _with_fallback(p_values: np.ndarray, delta: float) -> np.ndarray:
    """Give each δ / G, plus the level of the one before it if that passed.

    For the first true hypothesis to pass, some true one must pass at a level of at most δ / G for
    itself and for each false one since the true one before it. Those levels add up to at most δ.
    """
    passed = np.zeros(len(p_values), bool)
    shares = 0
    for index, p_value in enumerate(p_values.tolist()):
        shares += 1
        passed[index] = p_value <= shares * delta / len(p_values)
        shares = shares if passed[index] else 0
    return passed


def _refusal(tests: Tests, requirement: Requirement, side: Side, delta: float, rows: int) -> str:
    name = requirement.rate
    start = (
        f"No cut-off guarantees `{name}` of {side} {requirement.value:g} on these {rows:,} rows."
    )
    usable = tests.trials > 0
    if not usable.any():
        return f"{start} None of them meets the rate's condition, so more rows are needed."
    shares = tests.bad[usable] / tests.trials[usable]
    best = float(shares.min() if side == "at most" else 1 - shares.min())
    level = delta if SEARCHES[name].is_monotone else delta / len(CANDIDATES)
    allowed = _allowed(requirement, side)
    needed = [
        rows / trials * math.log(1 / level) / binary_kl(share, allowed)
        for share, trials in zip(shares.tolist(), tests.trials[usable].tolist(), strict=True)
        if share < allowed * (1 - 1e-6)
    ]
    if not needed and SEARCHES[name].is_monotone:
        ends = f"{CANDIDATES[0]} to {CANDIDATES[-1]}"
        return (
            f"{start} Cut-offs run from {ends}, and too many scores lie beyond. Rescale them, or if "
            "they are exactly 0 or 1, ask for less."
        )
    if not needed:
        return (
            f"{start} The best that any reaches is {best:.3g} (indicator), so more rows are unlikely "
            "to help. Ask for less, or improve the model."
        )
    estimate = max(float(f"{min(needed):.2g}"), rows + 1)
    return f"{start} About {estimate:,.0f} rows like them might. Get more rows, or ask for less."
