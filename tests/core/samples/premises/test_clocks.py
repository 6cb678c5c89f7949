"""The order in which rows came about shows in a shuffled frame's index, or in a timestamp."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, special
from sklearn import datasets

from keras_gibbs_core import certify_predictions
from keras_gibbs_core.errors import PremiseError
from keras_gibbs_core.samples import premises
from keras_gibbs_core.samples.sample import Sample

ROWS = 600
SECONDS = pd.Series(1.7e9 + np.random.default_rng(1).exponential(600, ROWS).cumsum())
TIMES = pd.to_datetime(SECONDS, unit="s")


def table(memory=0.0, rows=ROWS):
    noise = np.random.default_rng(0).normal(size=(rows, 8))
    return pd.DataFrame(signal.lfilter([1], [1, -memory], noise, axis=0), columns=list("abcdefgh"))


def check(x, y):
    assert premises.before_training(Sample.of(x, y), ()).groups is None


@pytest.mark.parametrize("share", [1, 0.25])
def test_the_index_puts_a_shuffled_series_back_in_order(share):
    x = table(0.995, 3000).sample(frac=share, random_state=0)
    y = x.a > x.a.median()
    with pytest.raises(PremiseError, match="in the order of the index"):
        check(x, y)
    with pytest.raises(PremiseError, match="in the order of the index"):
        certify_predictions(y, (x.b > x.b.median()).to_numpy())


def test_the_index_of_joined_series_does_so_too():
    x = table(0.995, 3000)
    x = x.set_axis(x.index % 1000).sample(frac=0.25, random_state=0)
    with pytest.raises(PremiseError, match="in the order of the index"):
        check(x, x.a > x.a.median())


@pytest.mark.parametrize("key", ["label", "a", "age"])
def test_a_table_that_was_sorted_and_then_shuffled_passes(key):
    x = table().assign(age=lambda x: (40 + 10 * x.a).round(), label=lambda x: x.a + x.b / 2 > 0)
    x = x.sort_values(key, ignore_index=True).sample(frac=1, random_state=0)
    y = x.pop("label")
    check(x, y)
    assert certify_predictions(y, special.expit(x.a + x.c / 10)).n == ROWS


def test_shuffled_irises_pass():
    x = datasets.load_iris(as_frame=True).frame.sample(frac=1, random_state=0)
    check(x.drop(columns="target"), x.target)


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("ts", SECONDS),
        ("created_at", (SECONDS[::-1] * 1000).astype("int64").to_numpy()),
        ("taken", TIMES),
        ("taken", TIMES.astype(str).mask(TIMES.index % 50 == 0)),
    ],
)
def test_a_timestamp_is_refused_only_if_it_gives_the_labels_away(name, times):
    x = table().assign(**{name: times})
    check(x, x.a > 0)
    for rows in (x, x.sample(frac=1, random_state=0)):
        with pytest.raises(PremiseError, match=f"'{name}' is a timestamp.*--drop"):
            check(rows, rows.index >= ROWS / 2)


@pytest.mark.parametrize("unit", [1, 1e9, pd.Timedelta(seconds=1)])
def test_a_table_that_is_sorted_by_a_duration_passes(unit):
    x = table().sort_values("a", ignore_index=True)
    check(x.drop(columns="a").assign(wait_time=np.exp(x.a) * unit), x.a + x.b > 0)


def test_a_date_that_bears_on_the_label_passes_if_the_rows_do_not_follow_it():
    x = table()
    check(x.assign(signup_ts=1.6e9 + 1e7 * x.a), x.a + x.b > 0)


PATIENT = np.arange(ROWS) // 20


@pytest.mark.parametrize(
    "index", [PATIENT, [f"P{each}" for each in PATIENT], [PATIENT, np.arange(ROWS) % 20]]
)
def test_an_index_needs_no_name_to_show_relatives(index):
    own = table().iloc[PATIENT].reset_index(drop=True)
    x = (own + table() / 2).assign(label=own.a > 0).set_axis(index).sample(frac=1, random_state=0)
    y = x.pop("label")
    with pytest.raises(PremiseError, match="share a value of 'index level 0'"):
        check(x, y)


def test_an_index_of_joined_files_or_of_classes_passes():
    x = table()
    y = (4 * x.a).round().to_numpy()
    check(pd.concat([x[:300], x[300:].reset_index(drop=True)]), y)
    check(x.set_axis(y), y)
