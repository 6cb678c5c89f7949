import numpy as np
import pandas as pd
import polars as pl
import pytest

from keras_gibbs_core.samples import splits
from keras_gibbs_core.samples.groups import Groups, one_row_each

HUGE = 2**60


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["Ann", " ann", "7", "7.0"], [0, 0, 1, 1]),
        (["042", "0042", "2024.1", "2024.10"], [0, 1, 2, 3]),
        ([HUGE, None, HUGE + 1, None], [0, 1, 2, 3]),
        (pd.array([HUGE, None, HUGE + 1, HUGE], "Int64"), [0, 1, 2, 0]),
        (pl.Series([HUGE, None, HUGE + 1, HUGE]), [0, 1, 2, 0]),
    ],
)
def test_only_spellings_of_one_value_are_one_group(column, expected):
    assert Groups.of(column, may_be_blank=True).codes.tolist() == expected


def test_a_group_is_known_by_its_name_in_any_type():
    ids = Groups.of([7, 8]).ids.tolist()
    assert Groups.of(["8", "7"]).ids.tolist() == Groups.of([8.0, 7.0]).ids.tolist() == ids[::-1]


def test_rows_belong_together_through_a_chain():
    patients = Groups.of(pd.Series([1, 1, 2, 2, 3], name="patient"))
    joined = patients.joined(Groups.of(pd.Series(list("abbcd"), name="home")))
    assert (joined.codes.tolist(), joined.by) == ([0, 0, 0, 0, 1], "'patient' and 'home'")


def test_the_counted_row_is_equally_likely_to_be_any_of_its_group():
    rows = one_row_each(np.arange(9000) // 3)
    assert (rows // 3).tolist() == list(range(3000))
    np.testing.assert_allclose(np.bincount(rows % 3), 1000, rtol=0.1)


def test_a_split_holds_out_whole_groups_and_refuses_to_hold_out_all():
    is_test = splits.held_out(300, np.arange(300) // 3, 0.2, 0).reshape(100, 3)
    assert is_test.all(axis=1).sum() == is_test.any(axis=1).sum() == 20
    with pytest.raises(ValueError, match="too few"):
        splits.held_out(3, np.zeros(3, int), 0.2, 0)


def test_an_id_that_lost_its_zeros_in_some_rows_is_refused():
    with pytest.raises(ValueError, match="'000651' and the number 651"):
        Groups.of(np.array([651, "000651", "A7"], object))
    assert Groups.of(np.array([651, "651", "000652"], object)).count == 2
