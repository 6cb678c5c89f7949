"""Each kind of evidence against independent rows is found, and ordinary tables raise no alarm."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import signal
from sklearn import datasets

from certifying import certify
from keras_gibbs_core import Loss, certify_predictions
from keras_gibbs_core.errors import PremiseError
from keras_gibbs_core.samples import premises, splits
from keras_gibbs_core.samples.premises import copies, ids, traits
from keras_gibbs_core.samples.sample import Sample


def measurements(generator, rows=1500):
    x = pd.DataFrame(generator.normal(size=(rows, 5)), columns=list("abcde"))
    return x, (x.a + x.e / 2 + generator.normal(0, 0.3, rows) > 0).to_numpy()


def correlated(generator):
    hidden = generator.normal(size=(1500, 1))
    return pd.DataFrame(np.round(4 * hidden + generator.normal(0, 0.4, (1500, 5)))), hidden[
        :, 0
    ] > 0


def coarse(levels, rows=1500):
    def table(generator):
        x = pd.DataFrame(generator.integers(levels, size=(rows, 3)), columns=list("abc"))
        return x, (x.a + generator.normal(0, levels / 6, rows) > levels / 2).to_numpy()

    table.__name__ = f"{rows} rows of three columns with {levels} values"
    return table


def census(generator, rows=1500):
    columns = {
        "age": generator.integers(18, 80, rows),
        "school": generator.choice(list("abcdefgh"), rows),
        "zip": generator.integers(10_000, 10_400, rows),
        "income": np.round(generator.lognormal(10, 1, rows), -2),
        "gain": np.where(generator.random(rows) < 0.9, 0, 137 * generator.integers(60, size=rows)),
    }
    return pd.DataFrame(columns), columns["income"] * generator.lognormal(0, 0.3, rows) > 25_000


def with_derived_column(generator):
    age = generator.integers(18, 80, 1500)
    x = pd.DataFrame({"age": age, "squared": age**2, "sex": generator.integers(2, size=1500)})
    return x, age + generator.normal(0, 8, 1500) > 50


def with_empty_forms(generator):
    x, y = measurements(generator)
    x.loc[generator.random(len(x)) < 0.05] = np.nan
    return x, y


def on_a_line(generator):
    """Every column, and which of many classes a row has, follow from one number."""
    at = generator.random(1500)
    return pd.DataFrame({"a": at, "b": at**2, "c": np.sin(9 * at)}), (40 * at).astype(int)


def many_tight_classes(generator):
    y = generator.integers(100, size=1500)
    return pd.DataFrame(
        generator.normal(size=(100, 6))[y] + generator.normal(0, 0.02, (1500, 6))
    ), y


def with_telling_amount(generator):
    """As with a census's capital gains, most rows have 0, and any other amount settles the label."""
    step = np.where(generator.random(1500) < 0.8, 0, generator.integers(60, size=1500))
    y = np.where(step > 0, step % 2, generator.integers(2, size=1500))
    x = pd.DataFrame(generator.normal(size=(1500, 4)) + 1.5 * y[:, None], columns=list("abcd"))
    return x.assign(gain=137 * step), y


def series(rows=3000, seed=0):
    steps = np.random.default_rng(seed).normal(size=(rows, 6))
    x = pd.DataFrame(signal.lfilter([1], [1, -0.99], steps, axis=0), columns=list("abcdez"))
    y = x.a + x.pop("z") > 0
    return x, y.to_numpy()


def visits(each=15, patients=300):
    """The rows of each patient are consecutive, near each other, and have one label."""
    generator = np.random.default_rng(0)
    x, y = measurements(generator, patients)
    patient = np.repeat(np.arange(patients), each)
    x = x.iloc[patient].reset_index(drop=True) + generator.normal(0, 0.3, (len(patient), 5))
    return x, y[patient], generator.permutation(patients)[patient]


def shuffled(x, y, rows=None):
    rows = np.random.default_rng(1).permutation(len(y) if rows is None else rows)
    return x.iloc[rows], y[rows]


def assert_no_alarm(x, y):
    assert premises.before_training(Sample.of(x, y), ()).groups is None


TABLES = [measurements, correlated, census, with_derived_column, with_empty_forms]
TABLES += [on_a_line, many_tight_classes, with_telling_amount]
TABLES += [coarse(2), coarse(5), coarse(20), coarse(100), coarse(6, 60), coarse(10, 200)]


@pytest.mark.parametrize("table", TABLES)
def test_independent_rows_raise_no_alarm_however_they_are_sorted(table):
    for seed in range(3):
        x, y = table(np.random.default_rng(seed))
        first, second = (x.iloc[:, at].to_numpy() for at in (0, 1))
        for keys in ([np.arange(len(y))], [y], [first], [second, first], [first, y]):
            order = np.lexsort(keys)
            assert_no_alarm(x.iloc[order], y[order])


@pytest.mark.parametrize("name", ["iris", "digits", "breast_cancer", "wine"])
def test_the_usual_data_sets_raise_no_alarm_however_they_are_sorted(name):
    x, y = getattr(datasets, f"load_{name}")(as_frame=True, return_X_y=True)
    assert_no_alarm(x.to_numpy(), y.to_numpy())
    for key in (y, x.iloc[:, 2], -x.iloc[:, 3]):
        order = np.argsort(key.to_numpy(), kind="stable")
        assert_no_alarm(x.iloc[order], y.iloc[order])


@pytest.mark.parametrize("is_dropped", [False, True])
def test_an_id_that_repeats_keeps_its_rows_on_one_side_of_the_split(is_dropped):
    x, y, patient = visits()
    sample = Sample.of(x.assign(patientid=patient), y)
    sample = sample.with_features(list("abcde") if is_dropped else None)
    train, test = splits.split(sample, 0.2, 0, ())
    assert test.groups.by == "'patientid'"
    assert (train.groups.count, test.groups.count) == (240, 60)
    assert not set(patient[train.x.index]) & set(patient[test.x.index])


def test_once_the_model_exists_a_repeating_id_is_refused_unless_it_is_the_group():
    x, y, patient = visits()
    x["patient_id"] = patient
    with pytest.raises(PremiseError, match=r"'patient_id' repeats.*--group patient_id"):
        premises.check_counted(Sample.of(x, y), ())
    premises.check_counted(Sample.of(x, y, groups=patient), ())


@pytest.mark.parametrize("spell", [int, "P{}".format])
def test_an_id_with_any_name_is_found_in_shuffled_rows(spell):
    x, y, patient = visits()
    x["ref"] = [*map(spell, patient)]
    with pytest.raises(PremiseError, match="share a value of 'ref'"):
        premises.before_training(Sample.of(*shuffled(x, y)), ())


def test_a_column_that_is_named_like_an_id_and_ties_nothing_raises_no_alarm():
    generator = np.random.default_rng(0)
    x, y = measurements(generator)
    stores = generator.integers(50, size=len(y))
    assert_no_alarm(x[["a"]].assign(store_id=stores), y)
    assert_no_alarm(x.assign(tag_id=[[store] for store in stores]), y)


def test_too_few_groups_are_refused():
    x, y, patient = visits(patients=8)
    with pytest.raises(PremiseError, match="only 8 independent"):
        premises.before_training(Sample.of(x.assign(patient_id=patient), y), ())


@pytest.mark.parametrize("each", [2, 15])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_consecutive_visits_without_an_id_are_refused_until_they_are_grouped(each, is_sorted):
    x, y, patient = visits(each)
    order = np.argsort(y & is_sorted, kind="stable")
    with pytest.raises(PremiseError, match="Neighbouring rows.*`groups=`"):
        premises.before_training(Sample.of(x.iloc[order], y[order]), ())
    grouped = premises.before_training(Sample.of(x.iloc[order], y[order], patient[order]), ())
    assert grouped.groups.count == 300


@pytest.mark.parametrize("clock", [None, "time", "mileage"])
def test_a_slow_time_series_is_refused(clock):
    x, y = series()
    x = x.assign(**{clock: np.cumsum(np.random.default_rng(1).random(3000))}) if clock else x
    with pytest.raises(PremiseError, match="time series"):
        premises.before_training(Sample.of(x, y), ())


def test_time_series_that_take_turns_are_refused_and_classes_that_do_are_not():
    xs, ys = zip(*(series(600, seed) for seed in range(5)), strict=True)
    order = np.arange(3000).reshape(5, 600).T.ravel()
    with pytest.raises(PremiseError, match="time series"):
        premises.before_training(
            Sample.of(pd.concat(xs).iloc[order], np.concatenate(ys)[order]), ()
        )
    y = np.arange(3000) % 5
    assert_no_alarm(np.random.default_rng(0).normal(size=(3000, 5)) + 3 * y[:, None], y)


CLOCKS = {
    "timestamp": 60 * np.arange(3000),
    "id": np.arange(3000),
    "seen": pd.date_range("2020", periods=3000, freq="h"),
    "file": [f"frame_{row:04}.png" for row in range(3000)],
}


@pytest.mark.parametrize("name", CLOCKS)
def test_a_dropped_column_puts_shuffled_rows_back_in_order(name):
    def sample(x, y):
        return Sample.of(*shuffled(x.assign(**{name: CLOCKS[name]}), y)).with_features(
            list("abcde")
        )

    with pytest.raises(PremiseError, match=f"in the order of '{name}'"):
        premises.before_training(sample(*series()), ())
    x, y = measurements(np.random.default_rng(0), 3000)
    order = np.argsort(y, kind="stable")
    assert premises.before_training(sample(x.iloc[order], y[order]), ()).groups is None


@pytest.mark.parametrize("name", ["Date", None])
def test_an_index_of_times_puts_shuffled_rows_back_in_order(name):
    def sample(x, y):
        times = pd.date_range("2020", periods=len(y), freq="h", name=name)
        return Sample.of(*shuffled(x.set_axis(times), y))

    with pytest.raises(PremiseError, match="in the order of"):
        premises.before_training(sample(*series()), ())
    assert (
        premises.before_training(sample(*measurements(np.random.default_rng(0))), ()).groups is None
    )


@pytest.mark.parametrize("kind", ["every row twice", "ten times", "a rare class"])
def test_copies_with_noise_are_refused_until_they_are_grouped(kind):
    generator = np.random.default_rng(0)
    x, y = measurements(generator)
    y = y & (generator.random(1500) < 0.1) if kind == "a rare class" else y ^ (x.b.to_numpy() > 1)
    y ^= (generator.random(1500) < 0.2) & (kind != "a rare class")
    rows = {
        "every row twice": np.r_[:1500, :1500],
        "ten times": np.tile(np.arange(300), 10),
        "a rare class": np.r_[:1500, np.tile(np.flatnonzero(y), 12)],
    }[kind]
    rows = generator.permutation(rows)
    noisy = x.iloc[rows].reset_index(drop=True) + generator.normal(0, 0.02, (len(rows), 5))
    with pytest.raises(PremiseError, match="nearly copies.*--group"):
        premises.before_training(Sample.of(noisy, y[rows]), ())
    assert premises.before_training(Sample.of(noisy, y[rows], rows), ()).groups.count == len(
        set(rows)
    )


@pytest.mark.parametrize("kind", ["labels vary", "two columns stay"])
def test_an_id_is_found_although_its_rows_are_only_partly_alike(kind):
    generator = np.random.default_rng(2)
    x, y, patient = visits()
    if kind == "labels vary":
        y = y ^ (generator.random(len(y)) < 0.2)
    else:
        x[list("abe")] = generator.normal(size=(len(y), 3))
    sample = Sample.of(*shuffled(x.assign(ref=patient), y)).with_features(list("abcde"))
    with pytest.raises(PremiseError, match="share a value of 'ref'"):
        premises.before_training(sample, ())


@pytest.mark.parametrize(("name", "count"), [("slide_id", 15), ("subject", 15), ("wearer", 30)])
def test_an_id_with_few_values_and_many_rows_each_is_found(name, count):
    x, y, patient = visits(200, count)
    sample = Sample.of(*shuffled(x.assign(**{name: patient}), y)).with_features(list("abcde"))
    with pytest.raises(PremiseError, match=name):
        premises.before_training(sample, ())


def test_sorted_classes_of_two_or_three_rows_raise_no_alarm():
    x, y = (each[:250] for each in many_tight_classes(np.random.default_rng(0)))
    order = np.argsort(y, kind="stable")
    assert_no_alarm(x.iloc[order], y[order])


def test_rows_that_are_sorted_by_every_column_raise_no_alarm():
    generator = np.random.default_rng(0)
    x = (generator.random((4000, 24)) < 0.5).astype(int)
    x = x[np.lexsort(x.T[::-1])]
    assert_no_alarm(x, x[:, 8] == 1)


def test_errors_that_come_in_runs_are_refused_although_the_rows_look_independent():
    sample = Sample.of(*measurements(np.random.default_rng(0)))
    wrong = np.repeat(np.random.default_rng(1).random(150) < 0.2, 10)
    with pytest.raises(PremiseError, match="in their errors"):
        premises.check_counted(sample, (), {"errors": wrong})


@pytest.mark.parametrize("table", [measurements, census])
@pytest.mark.parametrize(
    "rows",
    [np.r_[:1500, :450], np.r_[:1500, np.tile(np.arange(8), 100)], np.tile(np.arange(150), 20)],
    ids=["30% twice", "oversampled", "20 copies each"],
)
def test_copies_are_grouped_before_training_and_refused_after_it(table, rows):
    sample = Sample.of(*shuffled(*table(np.random.default_rng(0)), rows))
    groups = premises.before_training(sample, ()).groups
    assert (groups.by, groups.count) == ("copies of a row", len(set(rows)))
    with pytest.raises(PremiseError, match="copies of another"):
        premises.check_counted(sample, ())


def test_copies_show_in_coarse_columns_by_how_evenly_they_repeat():
    x, y = shuffled(*coarse(40)(np.random.default_rng(0)), np.r_[:1500, :450])
    assert premises.before_training(Sample.of(x, y), ()).groups.by == "copies of a row"


@pytest.mark.parametrize(
    "serial",
    [np.arange(1500), np.delete(np.arange(1600), np.s_[::16]), np.r_[:400, :1100]],
    ids=["row number", "with gaps", "joined files"],
)
def test_a_serial_number_is_refused_only_if_it_gives_the_labels_away(serial):
    x, y = measurements(np.random.default_rng(0))
    assert_no_alarm(x.assign(n=serial), y)
    with pytest.raises(PremiseError, match="'n' numbers the rows.*--drop"):
        premises.before_training(Sample.of(x.assign(n=serial), np.sort(y)), ())


def test_a_refusal_names_the_option_that_overrules_it():
    sample = Sample.of(*visits()[:2])
    with pytest.raises(PremiseError, match=r"assume=\['independent'\] \(--assume independent\)"):
        premises.before_training(sample, ())
    assert premises.before_training(sample, premises.assumed("independent")) is sample
    with pytest.raises(ValueError, match="Did you mean 'independent'"):
        premises.assumed(["independant"])


def symptoms(generator, columns=24, pull=2):
    """Yes-or-no answers that go together, so that the usual sets of answers repeat."""
    hidden = generator.normal(size=(1500, 1))
    return pd.DataFrame(pull * hidden + generator.normal(size=(1500, columns)) > 0), hidden[
        :, 0
    ] > 0


@pytest.mark.parametrize(("columns", "pull"), [(24, 2), (24, 4), (60, 4)])
def test_yes_or_no_columns_that_go_together_are_no_copies(columns, pull):
    assert_no_alarm(*symptoms(np.random.default_rng(0), columns, pull))


def test_one_hot_columns_are_no_copies():
    x, y = coarse(8)(np.random.default_rng(0))
    assert_no_alarm(pd.get_dummies(x.astype(str)), y)


@pytest.mark.parametrize("kind", ["30% twice", "oversampled"])
def test_copies_among_yes_or_no_columns_are_still_grouped(kind):
    generator = np.random.default_rng(0)
    more = np.arange(450) if kind == "30% twice" else generator.integers(60, size=1200)
    sample = Sample.of(*shuffled(*symptoms(generator, pull=1), np.r_[:1500, more]))
    assert premises.before_training(sample, ()).groups.by == "copies of a row"


@pytest.fixture
def short_head(monkeypatch):
    """The checks read only 1,000 rows, so that a small table is a long one."""
    for module in (traits, copies, ids):
        monkeypatch.setattr(module, "MOST_ROWS", 1000)


@pytest.mark.usefixtures("short_head")
def test_copies_that_come_after_the_first_rows_are_grouped():
    generator = np.random.default_rng(0)
    x, y = measurements(generator)
    rows = np.append(np.arange(1500), generator.integers(1400, 1500, 1000))
    sample = premises.before_training(Sample.of(x.to_numpy()[rows], y[rows]), ())
    assert sample.groups.count == 1500


@pytest.mark.usefixtures("short_head")
@pytest.mark.parametrize("are_related", [True, False])
def test_an_id_that_repeats_only_after_the_first_rows_is_judged_by_its_repeats(are_related):
    generator = np.random.default_rng(0)
    x, y = measurements(generator, 3000)
    if are_related:
        y = np.tile(y[:1500], 2)
    x["loan_id"] = np.tile(generator.permutation(1500), 2)
    assert (ids.find_named(Sample.of(x, y)) is not None) == are_related


@pytest.mark.usefixtures("short_head")
def test_a_row_number_is_refused_though_the_first_rows_have_one_label():
    x, _ = measurements(np.random.default_rng(0))
    with pytest.raises(PremiseError, match="numbers the rows"):
        premises.before_training(Sample.of(x.assign(n=x.index), x.index >= 1200), ())


def test_what_a_split_only_assumed_is_checked_on_its_test_rows():
    x, y = measurements(np.random.default_rng(0))
    x["patient_id"] = np.random.default_rng(1).integers(300, size=len(x))
    premises.check_counted(splits.split(Sample.of(x, y), 0.2, 0, ())[1], ())
    _, test = splits.split(Sample.of(x, y), 0.2, 0, ("independent",))
    premises.check_counted(test, ("independent",))
    with pytest.raises(PremiseError, match="'patient_id' repeats"):
        premises.check_counted(test, ())


@pytest.mark.usefixtures("short_head")
@pytest.mark.parametrize("late", ["nearly copies", "Neighbouring rows", "share a value"])
def test_dependence_that_shows_only_after_the_first_rows_is_refused(late):
    generator = np.random.default_rng(0)
    x, y = measurements(generator, 3000)
    x = x.assign(shade=[f"s{each}" for each in generator.permutation(3000)])
    for rows in (x.index, x.a.argsort(), np.argsort(y, kind="stable")):
        premises.before_training(Sample.of(x.iloc[rows], y[rows]), ())
    if late == "Neighbouring rows":
        x.iloc[2500:, :5] = signal.lfilter([0.3], [1, -0.95], x.iloc[2500:, :5], axis=0)
    else:
        x.iloc[1500:, :5] = x.iloc[:1500, :5] + generator.normal(0, 0.01, (1500, 5))
        y = np.tile(y[:1500], 2)
    if late == "share a value":
        x["shade"] = np.tile(x["shade"][:1500], 2)
    with pytest.raises(PremiseError, match=late):
        premises.before_training(Sample.of(x, y), ())


def test_long_predictions_may_be_sorted_by_confidence_but_not_end_in_an_outage(monkeypatch):
    monkeypatch.setattr(traits, "MOST_ROWS", 10_000)
    generator = np.random.default_rng(0)
    p = generator.beta(0.1, 1, 30_000)
    y = generator.random(len(p)) < p
    rows = np.argsort(abs(p - 0.5), kind="stable")
    certify_predictions(y[rows], p[rows])
    y[25_000:] = np.repeat(generator.random(250) < 0.5, 20)
    with pytest.raises(PremiseError, match="Neighbouring rows"):
        certify_predictions(y, p)


def with_rare_cases(noise):
    """Thirty of 12,000 rows are rare, and each of those comes four times."""
    generator = np.random.default_rng(0)
    cases = generator.permutation(np.r_[:12_000, np.tile(np.arange(30), 3)])
    values = generator.normal(size=(12_000, 12))[cases]
    x = pd.DataFrame(values + noise * generator.normal(size=values.shape)).add_prefix("c")
    return x, cases < 30, generator.permutation(12_000)[cases]


@pytest.mark.parametrize("part", ["class", "subgroup"])
def test_copies_in_a_rare_class_or_subgroup_are_grouped(part):
    x, is_rare, _ = with_rare_cases(0)
    sample = Sample.of(x, is_rare) if part == "class" else Sample.of(x, x.c0 > 0, by=is_rare)
    assert premises.before_training(sample, ()).groups.count == 12_000


def test_copies_of_a_rare_class_show_in_its_recorded_scores():
    x, is_rare, _ = with_rare_cases(0)
    with pytest.raises(PremiseError, match="copies of another"):
        certify_predictions(is_rare, 1 / (1 + np.exp(-x.c0)), rates=["recall"])


def test_near_copies_in_a_rare_class_are_refused():
    x, is_rare, _ = with_rare_cases(0.02)
    with pytest.raises(PremiseError, match="nearly copies"):
        premises.before_training(Sample.of(x, is_rare), ())


def test_a_dropped_id_that_repeats_only_in_a_rare_class_is_refused():
    x, is_rare, cases = with_rare_cases(0.5)
    sample = Sample.of(x.assign(reference=cases), is_rare).with_features(list(x))
    with pytest.raises(PremiseError, match="share a value of 'reference'"):
        premises.before_training(sample, ())


def test_a_few_repeats_in_one_of_many_small_classes_are_no_copies():
    generator = np.random.default_rng(0)
    x, y = generator.integers(16, size=(2000, 16)), np.arange(2000) % 26
    x[y == 0] = x[y == 0][np.r_[:70, :7]]
    assert copies.find(Sample.of(x, y)) is None


def recorded(answers, y, others):
    return dataclasses.replace(Sample.of(answers, y), others=others, is_recorded=True)


@pytest.mark.parametrize("alike", ["errors", "features"])
def test_an_id_beside_predictions_is_refused_although_its_labels_are_not_alike(alike):
    generator = np.random.default_rng(0)
    recording, y = generator.integers(40, size=2000), generator.integers(2, size=2000)
    wrong = generator.random(2000) < (
        generator.beta(0.2, 1.8, 40)[recording] if alike == "errors" else 0.1
    )
    noise = generator.normal(size=2000) + (alike == "features") * recording / 5
    others = pd.DataFrame({"recording_id": recording, "noise": noise})
    with pytest.raises(PremiseError, match="'recording_id' repeats"):
        premises.check_counted(recorded(y ^ wrong, y, others), (), {"errors": wrong})
    others["recording_id"] = generator.permutation(recording)
    premises.check_counted(recorded(y ^ wrong, y, others), (), {"errors": wrong})


def test_copies_show_in_coarse_features_beside_recorded_answers():
    generator = np.random.default_rng(0)
    x = pd.DataFrame(generator.integers(16, size=(1000, 10))).add_prefix("c")
    y, answers = generator.integers(2, size=(2, 1000))
    premises.check_counted(recorded(answers, y, x), ())
    rows = generator.integers(250, size=1000)
    others = x.iloc[rows].assign(id=np.arange(1000))
    with pytest.raises(PremiseError, match="copies of another"):
        premises.check_counted(recorded(answers[rows], y[rows], others), ())


def test_correlated_answers_beside_their_scores_are_not_taken_for_copies():
    generator = np.random.default_rng(0)
    hidden = generator.normal(size=1000)
    answers = pd.DataFrame(2 * hidden[:, None] + generator.normal(size=(1000, 24)) > 0)
    scores = answers.mean(axis=1).to_numpy()
    sample = Sample.of(scores, hidden + generator.normal(size=1000) > 0)
    file = dataclasses.replace(sample, others=answers.add_prefix("answer "), is_recorded=True)
    premises.check_counted(file, ())


def test_a_mostly_blank_column_hides_no_alike_neighbours():
    generator = np.random.default_rng(0)
    y, is_wrong = (np.repeat(generator.random(100) < share, 10) for share in (0.5, 0.1))
    fee = np.where(np.arange(1000) % 10 == 0, generator.normal(size=1000), np.nan)
    with pytest.raises(PremiseError, match="Neighbouring rows"):
        certify(lambda x: x["a"], pd.DataFrame({"a": y ^ is_wrong, "fee": fee}), y)


@pytest.mark.parametrize("na_position", ["first", "last"])
def test_rows_may_be_sorted_by_a_column_with_blanks(na_position):
    generator = np.random.default_rng(0)
    x, y = measurements(generator)
    x = x.assign(shop=generator.integers(30, size=len(x)), a=x.a.mask(x.a.abs() < 0.3), y=y)
    x = x.sort_values(["shop", "a"], na_position=na_position, ignore_index=True)
    assert certify(lambda rows: rows["a"] > 0, x, x.pop("y")).n == len(x)


def test_joined_passes_over_the_same_examples_are_refused():
    generator = np.random.default_rng(0)
    y = np.tile(generator.integers(2, size=300), 4)

    def certified(noise):
        logits = 2 * y - 1 + noise + generator.normal(0, 0.3, len(y))
        return certify_predictions(y, 1 / (1 + np.exp(-logits)), positive=1)

    with pytest.raises(PremiseError, match="start again after 300 rows"):
        certified(np.tile(generator.normal(size=300), 4))
    assert certified(generator.normal(size=len(y))).n == len(y)


@pytest.mark.parametrize("gathers", ["few ids", "old errors", "misses", "loss"])
def test_an_id_in_which_anything_counted_gathers_is_refused(gathers):
    generator = np.random.default_rng(0)
    source = generator.integers(15 if gathers == "few ids" else 40, size=6000)
    y = (generator.random(6000) < 0.05).astype(int)
    even, uneven = (generator.random(6000) < each for each in (0.2, (source % 5 == 0) * 0.9))
    wrong = {"few ids": uneven, "misses": np.where(y, uneven, even)}.get(gathers, even)
    options = {
        "old errors": {"against": y ^ uneven},
        "loss": {"rates": [Loss("lost", 10.0 * uneven, maximum=10)]},
    }.get(gathers, {})
    answers = pd.Series(y ^ wrong, pd.Index(source, name="camera_id"))
    with pytest.raises(PremiseError, match="'camera_id' repeats"):
        certify_predictions(y, answers, **options)
    if gathers == "few ids":
        assert certify_predictions(y, answers.rename_axis("region_id")).n == 6000
