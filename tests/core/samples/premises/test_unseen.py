import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from keras_gibbs_core.certificates import counting
from keras_gibbs_core.errors import SeenDataError
from keras_gibbs_core.predictors.predictor import Predictor
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.samples.groups import Groups
from keras_gibbs_core.samples.premises import identities, unseen
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.samples.seen import Filter, Seen


def customers(numbers):
    return Groups.of([f"C{number}" for number in np.repeat(numbers, 3)])


HISTORY = unseen.History(groups=[Filter.of(customers(np.arange(500)).ids)])


class Knowing(Predictor):
    def history(self):
        return HISTORY


def test_known_rows_are_refused_with_the_use_that_the_model_made_of_them():
    hashes = np.random.default_rng(0).integers(2**64, size=2000, dtype=np.uint64)
    history = unseen.History([("fitted on", Seen.of(hashes[:1000]))])
    unseen.check_rows(history, hashes[1000:], "The model")
    with pytest.raises(SeenDataError, match="The model was fitted on these rows.*--assume unseen"):
        unseen.check_rows(history, hashes[900:], "The model")


def test_later_rows_of_the_same_groups_are_refused():
    with pytest.raises(SeenDataError, match="same groups"):
        unseen.new_rows(HISTORY, customers(np.arange(100)), "The model")


def test_of_known_and_new_groups_only_new_ones_are_counted_and_each_is_whole():
    is_new = unseen.new_rows(HISTORY, customers(np.arange(300, 700)), "The model").reshape(-1, 3)
    assert not is_new[:200].any()
    assert 80 < is_new[200:].all(axis=1).sum() == is_new.any(axis=1).sum()


def test_new_groups_are_nearly_always_all_counted():
    fresh = (customers(np.arange(start, start + 100)) for start in range(500, 10_500, 100))
    assert sum(unseen.new_rows(HISTORY, groups, "The model") is None for groups in fresh) >= 90


def test_known_groups_are_found_in_an_id_column_that_was_not_named_as_the_groups():
    def examined(first, is_named=False):
        x = pd.DataFrame({"customer": [f"C{number}" for number in range(first, first + 400)]})
        sample = Sample.of(x, np.arange(400) % 2, x["customer"] if is_named else None)
        model = Shipped(Knowing(lambda rows: np.zeros(len(rows), int)), None)
        return counting.examine(model, sample)

    with pytest.raises(SeenDataError, match="'customer' holds many of their ids.*--group customer"):
        counting.unseen_rows(examined(300), ())
    assert not counting.unseen_rows(examined(300, is_named=True), ())[:200].any()
    assert counting.unseen_rows(examined(500), ()) is None


def with_ids(numbers, name="Customer ID", **more):
    return Sample.of(pd.DataFrame({name: numbers, **more}), np.arange(len(numbers)) % 2)


def history_of(given):
    return unseen.History(groups=identities.record_of(given).filters)


def test_an_id_with_one_row_each_is_known_and_grouping_by_it_counts_only_new_ones():
    def people(numbers):
        return with_ids(numbers, email=[f"{number}@example.org" for number in numbers])

    history, later = history_of(people(np.arange(400))), people(np.arange(200, 600))
    with pytest.raises(SeenDataError, match="--group 'Customer ID'"):
        unseen.check_ids(history, later, "The model")
    unseen.check_ids(history, people(np.arange(400, 800)), "The model")
    grouped = later.with_columns(groups=later.x["Customer ID"])
    unseen.check_ids(history, grouped, "The model")
    is_new = unseen.new_rows(history, grouped.groups, "The model")
    assert not is_new[:200].any()
    assert is_new.sum() > 70


def test_other_kinds_of_id_row_numbers_and_categories_are_not_known():
    numbers = np.arange(1, 401)
    history = history_of(with_ids(numbers, id=numbers, store_id=numbers % 60).x)
    for name in ("id", "store_id"):
        unseen.check_ids(history, with_ids(numbers[:60], name), "The model")
    with pytest.raises(SeenDataError, match="customer_no"):
        unseen.check_ids(history, with_ids(numbers[:60], "customer_no"), "The model")


def structured(columns):
    return pd.DataFrame(columns).to_records(index=False)


@pytest.mark.parametrize("container", [pd.DataFrame, pa.table, dict, structured])
def test_repeated_addresses_are_known_from_the_first_rows_of_any_table(container):
    emails = np.array([f"{row // 2}@example.org" for row in range(400)])
    record = identities.record_of(container({"email": emails}), np.arange(200) % 2)
    history = unseen.History(groups=record.filters)
    unseen.check_ids(history, with_ids(emails[200::2], "email"), "The model")
    with pytest.raises(SeenDataError, match="--group email"):
        unseen.check_ids(history, with_ids(emails[:200:2], "email"), "The model")


def test_numbered_groups_are_known_in_rows_that_are_grouped_by_something_else():
    earlier, later = with_ids(np.arange(800) // 2), with_ids(np.arange(200, 800))
    history = history_of(earlier.with_columns(groups=earlier.x["Customer ID"]))
    branches = pd.Series([f"B{row // 2}" for row in range(600)], name="branch")
    with pytest.raises(SeenDataError, match="--group 'Customer ID'"):
        unseen.check_ids(history, later.with_columns(groups=branches), "The model")
    is_new = unseen.new_rows(history, Groups.of(later.x["Customer ID"]), "The model")
    assert not is_new[:200].any()
    assert is_new.sum() > 160


@pytest.mark.parametrize("form", [int, "LN{}".format])
def test_codes_that_never_repeat_are_known_under_any_name(form):
    codes = [form(code) for code in 708_000_000 + np.random.default_rng(0).permutation(9000)]
    history = history_of(with_ids(codes[:500], "CLIENTNUM"))
    unseen.check_ids(history, with_ids(codes[500:1000], "CLIENTNUM"), "The model")
    with pytest.raises(SeenDataError, match="'CLIENTNUM' holds many of their ids"):
        unseen.check_ids(history, with_ids(codes[:500], "CLIENTNUM"), "The model")


def test_the_codes_of_a_dataset_are_known_under_any_name():
    import tensorflow as tf

    codes = 708_000_000 + np.random.default_rng(0).permutation(9000)
    rows = tf.data.Dataset.from_tensor_slices(({"CLIENTNUM": codes[:500]}, codes[:500] % 2))
    history = history_of(rows.batch(32))
    unseen.check_ids(history, with_ids(codes[500:1000], "CLIENTNUM"), "The model")
    with pytest.raises(SeenDataError, match="'CLIENTNUM' holds many of their ids"):
        unseen.check_ids(history, with_ids(codes[:500], "CLIENTNUM"), "The model")


@pytest.mark.parametrize("known_ones_are", ["larger", "harder", "alike"])
def test_the_groups_that_are_left_must_be_like_the_known_ones(known_ones_are):
    generator = np.random.default_rng(0)
    is_known = np.arange(2000) < 1000
    sizes = generator.integers(1, 3, 2000) + (is_known & (known_ones_are == "larger"))
    codes = np.repeat(np.arange(2000), sizes)
    rates = np.where(is_known[codes] & (known_ones_are == "harder"), 0.3, 0.05)
    given = Groups(codes), np.flatnonzero(~is_known[codes]), generator.random(len(codes)) < rates
    if known_ones_are == "alike":
        assert unseen.check_new_groups(*given) is None
    else:
        with pytest.raises(SeenDataError, match="as after a split by row"):
            unseen.check_new_groups(*given)
