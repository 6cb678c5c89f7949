"""Whatever library holds the data, they become the same sample."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from keras_gibbs_core import certify_predictions
from keras_gibbs_core.errors import PremiseError
from keras_gibbs_core.samples.sample import Sample

X = np.arange(24.0).reshape(6, 4) / 8
TABLE = pd.DataFrame(X, columns=list("abcd"))
PETS = ["dog", "cat", "eel", "cat", "dog", "dog"]
NUMBERS = [1, 0, 2, 0, 1, 1]
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
COLUMNS = {
    "list": list,
    "tuple": tuple,
    "array": np.array,
    "one column": lambda values: np.array(values)[:, None],
    "pandas": pd.Series,
    "index": pd.Index,
    "categorical": pd.Categorical,
    "nullable": pd.array,
    "frame": lambda values: pd.DataFrame({"y": values}),
    "dict": lambda values: {"y": values},
    "polars": pl.Series,
    "polars frame": lambda values: pl.DataFrame({"y": values}),
    "pyarrow": pa.array,
    "pyarrow chunks": lambda values: pa.chunked_array([values[:2], values[2:]]),
    "pyarrow dictionary": lambda values: pa.array(values).dictionary_encode(),
}


def values_of(labels):
    return [labels.values[code] for code in labels.codes]


@pytest.mark.parametrize("values", [PETS, NUMBERS], ids=["names", "numbers"])
@pytest.mark.parametrize("kind", COLUMNS)
def test_labels_keep_their_values_in_every_container(kind, values):
    found = values_of(Sample.of(X, COLUMNS[kind](values)).labels)
    assert found == values
    assert type(found[0]) is type(values[0])


@pytest.mark.parametrize("dtype", ["float16", "float32", "uint8", "object"])
def test_whole_numbers_are_labels_in_any_type(dtype):
    assert values_of(Sample.of(X, np.array(NUMBERS, dtype)).labels) == NUMBERS


def test_arrays_in_the_other_byte_order_give_the_same_certificate():
    scores = np.random.default_rng(0).random(300)
    labels = (scores > 0.4).astype(int)
    swapped = [each.astype(each.dtype.newbyteorder()) for each in (labels, scores)]
    assert certify_predictions(*swapped).record == certify_predictions(labels, scores).record


def test_bytes_are_text():
    assert values_of(Sample.of(X, np.array(PETS, "S")).labels) == PETS


@pytest.mark.parametrize("kind", FRAMES)
def test_the_headers_of_one_hot_labels_name_their_classes(kind):
    hot = FRAMES[kind]({name: [pet == name for pet in PETS] for name in ("eel", "dog", "cat")})
    assert values_of(Sample.of(X, hot).labels) == PETS


@pytest.mark.parametrize(
    "x",
    [
        X.astype("float32"),
        X.tolist(),
        list(X),
        X.reshape(6, 2, 2),
        [X[:, :1], X[:, 1:]],
        {"second": X[:, 1:], "first": X[:, 0]},
        TABLE.astype(str),
        *(kind(TABLE.to_dict("list")) for kind in FRAMES.values()),
    ],
    ids=lambda x: type(x).__name__,
)
def test_the_same_rows_hash_alike_and_can_be_taken_from_every_container(x):
    expected = Sample.of(X, PETS).hashes
    assert len(set(expected)) == 6
    sample = Sample.of(x, PETS)
    np.testing.assert_array_equal(sample.hashes, expected)
    part = sample.take(np.array([1, 2, 4]))
    assert type(part.x) is type(x)
    np.testing.assert_array_equal(part.hashes, expected[[1, 2, 4]])


@pytest.mark.torch
def test_tensors_are_read_as_arrays():
    import torch

    patients = pd.Series(list(torch.arange(6) // 2), dtype=object)
    sample = Sample.of(torch.tensor(X, requires_grad=True), torch.tensor(NUMBERS), patients)
    np.testing.assert_array_equal(sample.hashes, Sample.of(X, PETS).hashes)
    assert values_of(sample.labels) == NUMBERS
    assert sample.groups.codes.tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("kind", FRAMES)
def test_features_are_taken_by_name_and_the_other_columns_stay_with_the_sample(kind):
    x = FRAMES[kind](TABLE[list("dbca")].to_dict("list"))
    sample = Sample.of(x, PETS).with_features(["a", "b"])
    np.testing.assert_array_equal(sample.hashes, Sample.of(X[:, :2], PETS).hashes)
    assert type(sample.x) is type(x)
    assert list(sample.others) == ["d", "c"]
    with pytest.raises(ValueError, match="one column named 'e'"):
        sample.with_features(["a", "e"])


@pytest.mark.parametrize("name", ["y", "groups", "by"])
def test_columns_that_their_indexes_would_pair_otherwise_are_refused(name):
    given = {"y": pd.Series(PETS), name: pd.Series(PETS)[::-1]}
    with pytest.raises(PremiseError, match=f"`x` and `{name}` have the same index"):
        Sample.of(TABLE, **given)


def test_a_shuffled_series_in_a_dict_of_subgroups_is_refused():
    with pytest.raises(PremiseError, match="different orders"):
        Sample.of(X, pd.Series(PETS), by={"site": pd.Series(PETS)[::-1]})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"y": None}, "`y` is missing"),
        ({"y": "pet"}, "a value for each row"),
        ({"y": []}, "no rows"),
        ({"y": [{"pet": pet} for pet in PETS]}, "single values"),
        ({"y": PETS[:5]}, "features have 6 rows and `y` has 5"),
        ({"y": [*PETS[:5], np.nan]}, "no value in row 5"),
        ({"y": pl.Series([*NUMBERS[:5], None])}, "no value in row 5"),
        ({"y": np.ones((6, 2))}, "row 0 is not one-hot"),
        ({"y": np.ones((6, 2, 2))}, "one or two axes"),
        ({"y": PETS, "groups": [1, 2]}, "`groups` has 2 rows"),
        ({"y": PETS, "groups": [1, 2, None, 3, 4, 5]}, "`groups` has no value in row 2"),
        ({"y": PETS, "by": {"site": [1, 2]}}, "`by` has 2 rows"),
        ({"y": PETS, "by": "site"}, "no name"),
    ],
)
def test_bad_input_gets_a_message_that_names_the_cause(given, message):
    with pytest.raises(ValueError, match=message):
        _ = Sample.of(X, **given).hashes


@pytest.mark.parametrize("row", [0, 2])
def test_a_masked_label_in_a_list_is_no_class(row):
    labels = list(np.ma.array([1, 0, 1], mask=np.arange(3) == row))
    with pytest.raises(ValueError, match=f"no value in row {row}"):
        Sample.of(np.zeros((3, 2)), labels)
    assert Sample.of(np.zeros((3, 2)), [1, np.array(0), np.array(1)]).labels.values == (1, 0)
