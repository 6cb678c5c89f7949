import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from keras_gibbs_core import certify_predictions
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.samples.subgroups import Subgroups, subgroup_names

BY = {"sex": ["f", "m"] * 6, "site": ["u"] * 5 + ["v"] * 7}
HUGE = 2**60


def sizes(by, planned_from=None):
    plans = Subgroups.of(by if planned_from is None else planned_from).planned()
    return dict(zip(subgroup_names(plans), map(len, Subgroups.of(by).rows_of(plans)), strict=True))


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_several_columns_are_matched_by_name_in_any_order(kind):
    turned = kind(dict(reversed(BY.items())))
    assert sizes(turned, BY) == {"sex=f": 6, "sex=m": 6, "site=u": 5, "site=v": 7}


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        (["345.1", "345.10"] * 5, {"345.1": 5, "345.10": 5}),
        (["Gold", "gold ", "10", "9.0"] * 5, {"9": 5, "10": 5, "Gold": 10}),
        (["text", "rows"] * 5, {"rows": 5, "text": 5}),
        (["nan", np.nan, None, ""] * 5, {"(blank)": 15, "nan": 5}),
        (pd.array([HUGE, HUGE + 1] * 5 + [None], "Int64"), {str(HUGE): 5, str(HUGE + 1): 5}),
        (pd.Categorical(["a"] * 5, ["a", "b"]), {"a": 5, "b": 0}),
        (pd.cut(np.arange(1, 11), [0, 5, 10]), {"(0, 5]": 5, "(5, 10]": 5}),
    ],
)
def test_each_value_is_a_subgroup(by, expected):
    assert sizes(by) == expected


def test_a_subgroup_of_fewer_than_five_rows_is_not_named():
    assert sizes(["common"] * 5 + ["rare"] * 4) == {"common": 5}


@pytest.mark.parametrize(
    ("by", "message"),
    [
        (np.arange(100), "No subgroup of `by` has 5 rows"),
        (np.arange(3000) // 5, "600 subgroups"),
        (np.ones((10, 2)), "several of different names"),
        ({}, "no columns"),
    ],
)
def test_bad_subgroups_are_refused(by, message):
    with pytest.raises(ValueError, match=message):
        sizes(by)


def test_a_planned_column_that_is_missing_is_named():
    with pytest.raises(ValueError, match="no column 'site'"):
        sizes({"sex": BY["sex"], "place": BY["site"]}, BY)


def test_a_subgroup_of_fewer_than_five_groups_is_not_named():
    by = ["common"] * 5 + ["rare"] * 4 + ["Rare"] * 3
    sample = Sample.of(np.arange(12), np.arange(12) % 2, by=by)
    assert subgroup_names(sample.by.planned()) == ["Rare", "common"]
    grouped = sample.with_columns(groups=[0, 1, 2, 3, 4, 5, 6, 7, 8, 5, 6, 7])
    assert subgroup_names(grouped.by.planned()) == ["common"]
    with pytest.raises(ValueError, match="No subgroup of `by` has 5 groups"):
        grouped.take(np.arange(1, 12)).by.planned()


def test_a_certificate_does_not_name_one_customers_subgroup():
    y = np.random.default_rng(0).integers(2, size=107)
    by, groups = ["town"] * 100 + ["island"] * 7, np.minimum(np.arange(107), 100)
    certificate = certify_predictions(y, y[::-1], groups=groups, by=by)
    assert subgroup_names(certificate.record.plan.by) == ["town"]
