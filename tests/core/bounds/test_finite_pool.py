"""The hypergeometric limit, against SciPy and by exact coverage."""

import numpy as np
import pytest
from scipy import stats

from keras_gibbs_core.bounds.finite_pool import most_events


@pytest.mark.parametrize(
    ("events", "draws", "rows"), [(0, 10, 50), (3, 40, 41), (12, 300, 10**7), (0, 600, 198_000)]
)
def test_it_is_the_last_count_that_scipy_does_not_rule_out(events, draws, rows):
    limit = most_events(events, draws, rows, 0.05)
    assert stats.hypergeom.cdf(events, rows, limit + 1, draws) < 0.05
    assert stats.hypergeom.cdf(events, rows, limit, draws) >= 0.05 * (1 - 2e-4)


def test_no_true_count_is_missed_more_often_than_delta_and_one_less_would_be():
    limits = np.array([most_events(events, 12, 60, 0.1) for events in range(13)])
    counts = np.arange(61)[:, None]
    chances = stats.hypergeom.pmf(np.arange(13), 60, counts, 12)
    assert (chances * (limits < counts)).sum(axis=1).max() <= 0.1
    assert (chances * (limits - 1 < counts)).sum(axis=1).max() > 0.1


def test_drawing_every_row_or_only_events_leaves_no_doubt():
    assert most_events(7, 20, 20, 0.05) == 7
    assert most_events(5, 5, 20, 0.05) == 20
