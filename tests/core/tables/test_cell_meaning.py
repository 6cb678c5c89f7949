"""A table gives a model the same inputs, however it is spelt, saved and read."""

import io

import numpy as np
import pandas as pd
import pytest

import spellings
from keras_gibbs_core.features.table import FIRST_WORD, MISSING, UNKNOWN, TableEncoding
from keras_gibbs_core.samples.files import Reading, load_file
from keras_gibbs_core.tables import options as limits
from keras_gibbs_core.tables.meaning import Meaning, spelling
from keras_gibbs_core.tables.new_rows import read_new_rows
from keras_gibbs_core.tables.options import Options
from keras_gibbs_core.tables.rules import CellRules
from spellings import CATEGORIES, CLASSES, FORMS, IS_CATEGORY, READING

pytestmark = pytest.mark.core
COLUMNS = [
    {"name": name, "vocabulary": [str(value).lower() for value in CATEGORIES[name]]}
    if IS_CATEGORY[name]
    else {"name": name, "centre": 0, "spread": 1}
    for name in IS_CATEGORY
]
# Under the rules of release 0.2.0, "NA" and "None" may be categories.
ENCODING = TableEncoding(COLUMNS, CLASSES, {"version": 2, "missing": READING["missing"]})


def true_matrix(table):
    def number(name, value):
        if name not in CATEGORIES:
            return np.nan if value is None else value
        return MISSING if value is None else FIRST_WORD + CATEGORIES[name].index(value)

    return np.array([[number(name, value) for value in table[name]] for name in IS_CATEGORY], "f").T


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("form", FORMS)
def test_every_file_gives_the_true_inputs_whole_or_in_parts(form, seed, tmp_path, monkeypatch):
    table = spellings.true_table(230, seed)
    path = spellings.save(table, form, tmp_path, seed)
    data = load_file(path, Reading(Options.of(test_size=0, **READING)))
    np.testing.assert_array_equal(ENCODING.to_matrix(data.train.x), true_matrix(table))
    assert [spelling(data.class_names[y]) for y in data.y_train] == [
        *map(spelling, table["result"])
    ]

    monkeypatch.setattr(limits, "CELLS_AT_ONCE", 1)
    parts = list(read_new_rows(path, Options.of(label="result", **ENCODING.reading()), []))
    x, others = (pd.concat(frames) for frames in zip(*parts, strict=True))
    assert len(parts) == (1 if form == "xlsx" else 3)
    np.testing.assert_array_equal(ENCODING.to_matrix(x), true_matrix(table))
    assert others.rename(columns=str.lower)["id"].tolist() == table["id"].tolist()


@pytest.mark.parametrize("seed", range(4))
def test_every_frame_gives_the_true_inputs(seed, tmp_path):
    table = spellings.true_table(100, seed)
    path = spellings.save(table, "csv", tmp_path, seed)
    by_pandas = pd.read_csv(path, keep_default_na=False, na_values=[""])
    for frame in [*spellings.frames(table, seed).values(), by_pandas]:
        np.testing.assert_array_equal(ENCODING.to_matrix(frame), true_matrix(table))


def test_an_encoding_fitted_on_a_file_stores_how_it_was_read(tmp_path):
    table = spellings.true_table(300, 0)
    path = spellings.save(table, "european csv", tmp_path, 0)
    train = load_file(path, Reading(Options.of(**READING))).train
    fitted = TableEncoding.fit(train.x, IS_CATEGORY, CLASSES, CellRules(train.meaning))
    fitted = TableEncoding(**fitted.arguments())
    assert [set(words) for words in fitted.vocabularies[:3]] == [
        set(column["vocabulary"]) - {"na", "none"} for column in COLUMNS[:3]
    ]
    raw = {"region": ["UNKNOWN", "Mars"], "code": [-999.0, 3], "spend": [-999, "1.000,5"]}
    matrix = fitted.to_matrix(raw | {"member": [None, ""], "visits": ["", "NA"]})
    expected = [[MISSING] * 3 + [np.nan] * 2, [UNKNOWN, UNKNOWN, MISSING, 1000.5, np.nan]]
    np.testing.assert_array_equal(matrix, expected)


def test_the_decimal_mark_of_a_late_row_holds_for_the_first_part(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CELLS_AT_ONCE", 1)
    (tmp_path / "t.csv").write_text("a;b\n" + "1.234;1\n" * 150 + "7;0,5\n")
    options = Options(columns=["a", "b"], numeric=["a", "b"])
    first, _ = next(read_new_rows(tmp_path / "t.csv", options, []))
    assert first["a"].tolist() == [1234] * 100


def test_format_1_keeps_the_meaning_that_it_was_trained_with():
    read_by_load = TableEncoding([{"name": "c", "vocabulary": ["1", "1.0", "É"]}], "ab")
    cells = {"c": ["1", "1.0", "NA", "É\xa0", "é"]}
    assert read_by_load.to_matrix(cells)[:, 0].tolist() == [2, 3, MISSING, 4, UNKNOWN]
    never_read = TableEncoding([{"name": "c", "vocabulary": ["na", "eu"]}], "ab")
    assert never_read.to_matrix({"c": ["NA", "?", ""]})[:, 0].tolist() == [2, UNKNOWN, MISSING]
    assert "meaning" not in read_by_load.refit(pd.DataFrame(cells), None).arguments()


def test_a_column_that_is_nearly_all_unknown_is_named_unless_it_always_was():
    training = pd.DataFrame({"plan": ["a", "b"] * 20, "rare": [1.0] + [np.nan] * 39})
    encoding = TableEncoding.fit(
        training, {"plan": True, "rare": False}, "ab", CellRules(Meaning())
    )
    with pytest.warns(UserWarning, match="'plan'.*nearly all") as caught:
        encoding.checked_matrix(training.assign(plan="Plan A"))
    assert len(caught) == 1


def test_an_older_model_refuses_rows_in_which_pandas_may_have_lost_its_category():
    encoding = TableEncoding([{"name": "c", "vocabulary": ["na", "eu"]}], "ab", {"version": 2})
    text = "c,d\nNA,1\nEU,1\n,1\n"
    with pytest.raises(ValueError, match="'c'.*'na'.*keep_default_na=False"):
        encoding.checked_matrix(pd.read_csv(io.StringIO(text)))
    kept = pd.read_csv(io.StringIO(text), keep_default_na=False)
    assert encoding.checked_matrix(kept)[:, 0].tolist() == [2, 3, MISSING]
    as_loaded = pd.DataFrame({"c": ["EU", None]}, dtype=object)
    assert encoding.checked_matrix(as_loaded)[:, 0].tolist() == [3, MISSING]


def test_a_new_model_reads_a_frame_of_pandas_as_it_reads_the_file():
    text = "c,d\n" + "NA,1\nEU,1\nNone,1\n" * 5
    kept = pd.read_csv(io.StringIO(text), keep_default_na=False)
    encoding = TableEncoding.fit(kept, {"c": True}, "ab", CellRules(Meaning()))
    lost = encoding.checked_matrix(pd.read_csv(io.StringIO(text)))
    assert lost[:3, 0].tolist() == encoding.to_matrix(kept)[:3, 0].tolist() == [MISSING, 2, MISSING]


def test_a_model_stores_no_category_of_fewer_than_five_rows_or_groups():
    table = pd.DataFrame({"c": ["big"] * 5 + ["one person"] * 6 + ["small"] * 4})
    groups = np.array([*range(5), *[5] * 6, *range(6, 10)])
    arguments = (table, {"c": True}, "ab", CellRules(Meaning()))
    assert TableEncoding.fit(*arguments).vocabularies == (("one person", "big"),)
    assert TableEncoding.fit(*arguments, groups).vocabularies == (("big",),)


@pytest.mark.parametrize(("early", "late"), [("5%", "5"), ("$5", "€5")])
def test_mixed_units_are_refused_in_a_frame_and_across_parts(early, late, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CELLS_AT_ONCE", 1)
    (tmp_path / "t.csv").write_text("a,b\n" + f"{early},1\n" * 100 + f"{late},1\n", "utf-8")
    with pytest.raises(ValueError, match="'a' mixes.*row 101"):
        next(read_new_rows(tmp_path / "t.csv", Options(columns=("a",), numeric=("a",)), []))
    with pytest.raises(ValueError, match="Column 'a'"):
        CellRules(Meaning()).numbers(pd.Series([early, late]), "a")
