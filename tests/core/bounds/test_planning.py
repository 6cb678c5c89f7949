import itertools

import numpy as np
import pytest
from scipy import stats

import keras_gibbs_core as core


@pytest.mark.parametrize(
    ("expected", "bound", "delta", "power"),
    [
        *itertools.product([0.0, 0.3], [0.36, 0.5], [0.05, 0.001], [0.8]),
        (0.05, 0.06, 0.05, 0.8),
        (0.01, 0.013, 0.05, 0.5),
    ],
)
def test_rows_needed_is_the_first_size_with_enough_power(expected, bound, delta, power):
    sizes = np.arange(1, 15_000)
    allowed = stats.binom.ppf(delta, sizes, bound) - 1
    first = sizes[stats.binom.cdf(allowed, sizes, expected) >= power][0]
    assert core.bounds.rows_needed(expected, bound, delta=delta, power=power) == first


def test_rows_needed_refuses_what_no_sample_can_show():
    with pytest.raises(ValueError, match="above `expected`"):
        core.bounds.rows_needed(0.05, 0.05)
    with pytest.raises(ValueError, match="over 100,000,000 rows"):
        core.bounds.rows_needed(0.0, 1e-9)
