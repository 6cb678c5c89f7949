"""The rates of a positive class, from the sizes of the four cells of its confusion matrix.

Each of them gets no better as a cell of mistakes grows, or as a cell of right answers shrinks. So
upper limits on the former and lower limits on the latter bound all of them at once.
"""

from collections.abc import Sequence

import numpy as np

from keras_gibbs_core.claims.risks.rates import RATES

OF_CELLS = ("precision", "recall", "false_positive_rate", "negative_predictive_value", "f1")
# True positives, false positives, false negatives and true negatives, with 1 for positive.
LABELS = np.array([1, 0, 1, 0])
ANSWERS = np.array([1, 1, 0, 0])


def counted_cells(rate: str) -> np.ndarray:
    """Flag the cells that the rate depends on."""
    return RATES[rate].condition(LABELS, ANSWERS, 1)


def rate_of(rate: str, cells: Sequence[float]) -> float | None:
    """None if the cells that the rate is about are empty."""
    risk, sizes = RATES[rate], np.array(cells, float) * counted_cells(rate)
    if not sizes.sum():
        return None
    return risk.transform(float(sizes[risk.event(LABELS, ANSWERS, 1)].sum() / sizes.sum()))


def bound_of(rate: str, worst_cells: Sequence[float]) -> float:
    found = rate_of(rate, worst_cells)
    return float(RATES[rate].side == "at most") if found is None else found
