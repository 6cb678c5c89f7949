"""The order in which rows came about shows in a shuffled frame's index, or in any column."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import signal, special
from sklearn import datasets

from keras_gibbs_core import certify_predictions
from keras_gibbs_core.errors import PremiseError
from keras_gibbs_core.samples import premises
from keras_gibbs_core.samples.premises import unnamed_ids
from keras_gibbs_core.samples.premises.traits import Traits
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


def shuffled(x):
    return x.sample(frac=1, random_state=0).reset_index(drop=True)


def check_series(x):
    x = shuffled(x)
    check(x, x.a > 0)


def test_any_feature_puts_a_shuffled_series_back_in_order():
    elapsed = SECONDS - SECONDS[0]
    check_series(table().assign(odometer=elapsed))
    with pytest.raises(PremiseError, match="in the order of 'odometer'"):
        check_series(table(0.9).assign(odometer=elapsed))


def test_a_date_in_several_columns_does_so_too():
    days = pd.date_range("2020", periods=ROWS)
    parts = {"jahr": days.year, "monat": days.month, "tag": days.day}
    check_series(table().assign(**parts))
    with pytest.raises(PremiseError, match="in the order of 'jahr', 'monat', 'tag'"):
        check_series(table(0.9).assign(**parts))


def test_series_that_share_a_clock_are_followed_one_by_one():
    places = np.arange(2 * ROWS)
    columns = {"odometer": SECONDS[places % 150].to_numpy() - 1.7e9, "site": places // 150}
    check_series(table(rows=2 * ROWS).assign(**columns))
    with pytest.raises(PremiseError, match="'odometer' within each 'site'"):
        check_series(table(0.9, 2 * ROWS)[["a"]].assign(b=lambda x: x.a + 1, **columns))


@pytest.mark.parametrize(
    "times",
    [
        TIMES.astype(str),
        TIMES.dt.strftime("%d/%m/%Y %H:%M"),
        TIMES.dt.strftime("%m/%d/%y %I:%M %p"),
        TIMES.dt.floor("6h"),
        (SECONDS * 1000).astype("int64"),
        [f"frame_{row}.png" for row in range(ROWS)],
    ],
    ids=["ISO", "day first", "Excel", "ties", "milliseconds", "file"],
)
def test_one_outage_shows_along_a_time_of_any_name(times):
    generator = np.random.default_rng(0)
    y = generator.integers(2, size=ROWS)
    rows = generator.permutation(ROWS)
    others = pd.DataFrame({"createdAt": times}).iloc[rows]
    sample = dataclasses.replace(Sample.of(y, y), others=others, is_recorded=True)
    wrong = (abs(np.arange(ROWS) - 300) < 60) & (generator.random(ROWS) < 0.9)
    premises.check_counted(sample, (), {"errors": generator.permutation(wrong)})
    with pytest.raises(PremiseError, match="in the order of 'createdAt'.*errors"):
        premises.check_counted(sample, (), {"errors": wrong[rows]})


def test_thresholds_on_a_measurement_and_columns_derived_from_it_pass():
    x = table(rows=3000).assign(wave=lambda x: np.sin(9 * x.a), area=lambda x: x.a**2)
    y = np.sin(3 * x.a) > 0
    premises.check_counted(Sample.of(x, y), (), {"errors": (y != (x.a > 0.2)).to_numpy()})


def test_the_start_and_the_end_of_independent_trips_pass():
    x = table()[["a"]].assign(start=SECONDS, end=SECONDS + 3000 * table().b.abs())
    check_series(x.assign(paid=x.end + 3000 * table().c.abs()))


@pytest.mark.parametrize("spell", [pd.Series.copy, lambda dates: dates.astype(str)])
def test_a_table_that_is_sorted_by_a_date_of_birth_passes(spell):
    x = table().sort_values("a", ignore_index=True)
    born = pd.Timestamp("1975") + pd.to_timedelta((5000 * x.a).round(), "D")
    check(x.drop(columns="a").assign(birth_date=spell(born)), x.a + x.b / 4 > 0)


def test_sorted_files_may_be_joined():
    x = pd.concat([table().iloc[start::4].sort_values("a") for start in range(4)])
    check(x.reset_index(drop=True), (x.a + x.b / 4 > 0).to_numpy())


def test_sentences_may_be_in_alphabetical_order():
    topic = np.random.default_rng(0).integers(60, size=ROWS)
    words = np.random.default_rng(1).choice(list("abcdefgh"), (ROWS, 4, 5))
    asked = [" ".join(map("".join, row)) for row in words]
    texts = [f"About topic {each} I ask {text}" for text, each in zip(asked, topic, strict=True)]
    texts = [f"{chr(65 + each)} {text}" for each, text in zip(topic, texts, strict=True)]
    order = np.argsort(texts)
    check(pd.DataFrame({"text": np.array(texts)[order]}), topic[order] % 2)


def test_dates_and_numbers_of_extreme_size_are_read():
    expiry = TIMES.dt.strftime("%Y-%m-%d %H:%M").mask(TIMES.index % 50 == 0, "9999-12-31 00:00")
    x = table(0.9).assign(expiry=expiry, key=np.arange(ROWS, dtype=np.uint64) + 2**63)
    with pytest.raises(PremiseError, match="in the order of 'expiry'"):
        check_series(x)


@pytest.mark.parametrize(
    "periods",
    [
        {"week": np.arange(3000) // 60},
        {"year": 2015 + np.arange(3000) // 360, "month": np.arange(3000) // 30 % 12 + 1},
    ],
    ids=["week", "year and month"],
)
def test_a_coarse_period_puts_a_shuffled_series_back_in_order(periods):
    check_series(table(rows=3000).assign(**periods))
    with pytest.raises(PremiseError, match=f"in the order of '{next(iter(periods))}'"):
        check_series(table(0.995, 3000).assign(**periods))


LOG = pd.Series(pd.to_datetime(1.7e9 + np.arange(2000) * 1728, unit="s"))


@pytest.mark.parametrize(
    "times",
    [
        {"created": LOG.astype(str)},
        {"at": LOG.astype("datetime64[s]").astype("int64")},
        {"Time": (LOG - LOG[0]).dt.total_seconds()},
        {"month": LOG.dt.month, "day": LOG.dt.day, "hour": LOG.dt.hour},
        {"hour": LOG.dt.hour},
    ],
    ids=lambda times: " ".join(times),
)
def test_a_daily_rhythm_is_no_evidence_and_hides_none(times):
    def check_log(x):
        x = x.assign(a=x.a / x.a.std() + 3 * (LOG.dt.hour < 8), **times)
        for rows in (x, x.sample(frac=1, random_state=0)):
            check(rows, rows.a > 1)

    check_log(table(rows=len(LOG)))
    with pytest.raises(PremiseError, match="Neighbouring rows"):
        check_log(table(0.95, len(LOG)))


def homes(cities, spread=0.1):
    generator = np.random.default_rng(0)
    city = generator.integers(cities, size=4000)
    at = generator.uniform(0, 40, (cities, 2))[city] + spread * generator.normal(size=(4000, 2))
    return at, city


@pytest.mark.parametrize(("columns", "cities"), [(["lat", "lon"], 100), (["u", "v"], 25)])
def test_labels_may_vary_in_patches_on_a_map(columns, cities):
    at, city = homes(cities)
    check(pd.DataFrame(at, columns=columns), city % 2)


def test_a_clock_with_pauses_is_no_map():
    at, session = homes(25)
    x = table(rows=4000).iloc[session].reset_index(drop=True) + table(rows=4000) / 2
    with pytest.raises(PremiseError, match="in the order of 'u'"):
        check(x.assign(u=at[:, 0]), session % 2)


def test_a_few_swings_do_not_count_again_in_each_category():
    x = table(rows=4000)
    wave = np.sin(5 * x.a)
    check(x[["a"]].assign(b=wave + x.b / 4, shop=np.arange(4000) % 30), wave + x.c / 4 > 0)


def test_codes_may_put_like_with_like():
    code = np.random.default_rng(0).integers(600, size=4000)
    x = table(rows=4000).assign(diagnosis=[f"{chr(65 + k // 30)}{10 + k % 30}" for k in code])
    check(x, code // 15 % 2)


def test_rows_of_one_date_are_compared_with_those_of_the_next():
    x = table(rows=4000)
    registered = pd.Timestamp("2015") + pd.to_timedelta((500 * x.a).round(), "D")
    cars = pd.DataFrame({"registered": registered, "km": x.a + x.b / 4})
    sample = Sample.of(cars, x.a + x.c / 4 > 0)
    unnamed_ids.check_unnamed(Traits.of(sample, {}), sample)


def test_stray_dates_make_no_rhythm():
    generator = np.random.default_rng(0)
    seconds = 1.7e9 + np.r_[np.arange(4990), 1e6 * np.arange(1, 11)]
    wrong = (np.arange(5000) % 500 < 50) & (generator.random(5000) < 0.6)
    y = generator.integers(2, size=5000)
    sample = dataclasses.replace(
        Sample.of(y, y), others=pd.DataFrame({"ts": seconds}), is_recorded=True
    )
    with pytest.raises(PremiseError, match="Neighbouring rows.*errors"):
        premises.check_counted(sample, (), {"errors": wrong})
