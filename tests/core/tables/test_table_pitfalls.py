"""Files that a careless reader gets wrong without a word."""

import gzip
import unicodedata

import numpy as np
import pandas as pd
import pytest

from keras_gibbs_core.samples.files import Reading, load_file
from keras_gibbs_core.samples.sample import Unlabelled
from keras_gibbs_core.tables.options import Options
from keras_gibbs_core.tables.table import Table

pytestmark = [pytest.mark.core, pytest.mark.filterwarnings("error::UserWarning")]


@pytest.fixture
def load(tmp_path):
    def load(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        options = Options.of(**{"label": "y", "test_size": 0} | options)
        return load_file(tmp_path / name, Reading(options))

    return load


def lines(header, *rows, times=10):
    return "\n".join([header, *rows * times, ""])


def test_a_label_that_may_be_a_class_or_missing_is_refused_until_the_user_says_which(load):
    content = lines("x,y", "1,NA", "2,EU", "3,APAC", "4,", "5,NA")
    with pytest.raises(ValueError, match="'NA' of 20 row.*--keep-label NA.*--missing NA"):
        load(content)
    assert load(content, missing="NA").train.unlabelled == Unlabelled(30, 50, ("", "NA"))
    data = load(content, keep_labels=["NA"])
    assert data.class_names == ("APAC", "EU", "NA")
    assert data.train.unlabelled == Unlabelled(10, 50, ("",))


def test_beside_numbers_or_yes_and_no_a_word_for_missing_is_no_class(load):
    for labels in (("0", "1"), ("no", "yes")):
        data = load(lines("x,y", f"1,{labels[0]}", f"2,{labels[1]}", "3,NA"))
        assert (data.class_names, data.train.unlabelled) == (labels, Unlabelled(10, 30, ("NA",)))
    assert set(load(lines("x,y", "1,--", "2,-", "3,+")).class_names) == {"--", "-", "+"}


def test_codes_that_differ_in_their_zeros_are_different_classes(load):
    codes = ["042", "0042", "250.1", "250.10"]
    assert set(load(lines("x,y", *(f"1,{code}" for code in codes))).class_names) == set(codes)


def test_labels_are_one_class_only_if_they_are_one_value(load):
    assert load(lines("x,y", "1,1", '2,"1,000"', "3,1.0")).class_names == ("1", "1,000")
    decomposed = unicodedata.normalize("NFD", "refusé")
    assert load(lines("x,y", "1,refusé", f"2,{decomposed}", "3,ok")).y_train[:3].tolist() == [
        1,
        1,
        0,
    ]


def test_in_a_column_of_categories_only_an_empty_cell_is_missing(load):
    content = lines("c,y", "+,0", "-,1", ",0", "None,1")
    assert load(content).x_train["c"].tolist()[:4] == ["+", "-", None, "None"]
    assert load(lines("c,y", "-,1", ",0")).x_train["c"].tolist()[:2] == ["-", None]


def test_a_code_that_no_float_holds_is_no_number(load):
    codes = ["12e3456", "a1f0c3d", "98e7654", "1234567"]
    assert (
        load(lines("c,y", *(f"{c},{n % 2}" for n, c in enumerate(codes)))).x_train["c"].tolist()[:4]
        == codes
    )


def test_a_number_for_missing_matches_by_value_and_an_unused_one_is_reported(load):
    content = lines("x,y", "-999.0,0", "2,1")
    assert load(content, missing=[-999]).train.x["x"].isna().sum() == 10
    with pytest.raises(ValueError, match="would not know that '-999' means missing"):
        _ = load(content, missing=[-999]).x_train
    assert "No cell matches missing=['-99']" in repr(load(content, missing=["-999", "-99"]))
    load(content, missing=["-999", "-99"], columns=["x"], known_missing=["-999", "-99"])
    with pytest.raises(ValueError, match="model does not store.*-999.*train again"):
        load(content, missing=["-999"], columns=["x"])


@pytest.mark.parametrize(
    ("separator", "opening", "closing"),
    [(",", '"', '"'), ("\t", '"Heroes', '12"'), (",", '"a', "b")],
)
def test_a_stray_quote_is_refused_with_its_line(load, separator, opening, closing):
    cells = ["a"] * 5 + [opening] + ["b"] * 20 + [closing] + ["a"] * 5
    rows = [separator.join([str(n % 3), cell, str(n % 2)]) for n, cell in enumerate(cells)]
    with pytest.raises(ValueError, match="quote in line 7"):
        load(lines(separator.join("xcy"), *rows, times=1))


@pytest.mark.parametrize(
    "content",
    [
        'c,y\n"a,0\nb",1\nc,0\n',
        'c, y\n"a, 0\nb", 1\nc, 0\n',
        'c\ty\n"a\t 0\nb"\t1\nc\t0\n',
        'y,c\n0,a\n1,b\n0,"c\n1,d\n',
        'y,c\n0,a\n1,b\n0,"c\n1,d\n"',
        'y,c\n0,a\n1,b\n0,"c\n1,"d\n',
        'y,c\n0,a\n1,b\n0,"c\n1,d, e\n0,"f\n',
    ],
)
def test_a_stray_quote_that_joins_only_a_few_lines_is_refused(load, content):
    with pytest.raises(ValueError, match="quote in line"):
        load(content)


def test_two_lines_of_prose_are_one_cell(load):
    data = load('c,y\n"Hello, Ann\nbye",0\n"Hi,\nthanks",1\n')
    assert data.x_train["c"].tolist() == ["Hello, Ann\nbye", "Hi,\nthanks"]


def test_a_cell_may_hold_line_breaks_or_be_very_long(load):
    data = load(f'c,x,y\n"one, two\nthree",1,0\n{"a" * 200_000},2,1\nb, "3",0\n', categorical="c")
    assert data.x_train["c"].tolist() == ["one, two\nthree", "a" * 200_000, "b"]
    assert data.x_train["x"].tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="line 4 has 2 fields"):
        load('c,x,y\n"a\nb",1,0\nb,1\n')


@pytest.mark.parametrize(
    "content",
    [
        ",a,y\n0,0.5,n\n1,1.5,y\n2,2.5,y\n",
        '"a","y"\n"1",0.5,"n"\n"2",1.5,"y"\n"3",2.5,"y"\n',
        '"a","y"\n"Ann",0.5,"n"\n"Bo",1.5,"y"\n"Cy",2.5,"y"\n',
        "a,y\n1,0.5,n\n2,1.5,y\n3,2.5,y\n",
    ],
)
def test_the_header_is_found_above_row_names_and_a_label_that_repeats_it(load, content):
    data = load(content)
    assert data.x_train.to_dict("list") == {"a": [0.5, 1.5, 2.5]}
    assert data.y_train.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lines("x,y", "1,0", "2,1") + "30,10\n", "row 21 has the label '10'.*totals"),
        (lines("x,y", "1,0", "2,1") + "30,10\n1.5,0.5\n", "label '0.5'.*totals"),
        (lines("x,y", "1,0", "2,1") + "30,10\nmade up,\n", "label '10'.*totals"),
        ("x,y\nTotal,2\na,0\nb,1\nc,1\n", "row 1 has the label '2'.*totals"),
        ("x,y\n1,a\n2,b\n3,Grand total\n", "label 'Grand total'.*totals"),
        (lines("x,y", "1,0", "2,1", "---,---"), "label '---'.*--missing=---"),
        (lines("x,y", "5%,0", "5,1"), "'x' mixes percentages.*'5%'.*'5'"),
        (lines("x,y", "5%,0", "0.5,1"), "'x' mixes percentages.*'5%'.*'0.5'"),
    ],
)
def test_a_doubtful_table_is_refused(load, content, message):
    with pytest.raises(ValueError, match=message):
        load(content)


def test_what_only_resembles_a_doubtful_table_is_read(load):
    assert load(lines("x,y", "1,0", "2,1") + "3,10\n", keep_labels="10").num_classes == 3
    assert load(lines("x,y", "Total,0", "Shell,1")).num_classes == 2
    assert load(lines("x,y", "1,no", "2,yes") + "3,YES\n").num_classes == 2
    percentages = load(lines("x,y", "7%,0", "0,1", "-999,1"), missing=-999).train.x["x"]
    np.testing.assert_array_equal(percentages[:3], [0.07, 0, np.nan])
    assert "'x' loses its" in repr(load(lines("x,y", "20240101000001,0", "20240101000930,1")))


def test_a_late_accent_decides_the_encoding_and_a_packed_file_is_read(load):
    content = lines("c,y", "plain,0", "simple,1", times=9000) + "café,1\n"
    for encoding in ("utf-8", "cp1252", "utf-16"):
        assert load(content.encode(encoding)).x_train["c"].iloc[-1] == "café"
    packed = gzip.compress(content.encode())
    assert len(load(packed, "t.csv.gz").y_train) == 18_001
    with pytest.raises(ValueError, match="t.csv.gz: it is cut short"):
        load(packed[:-20], "t.csv.gz")


def test_long_columns_of_stored_numbers_keep_their_values_gaps_and_groups(tmp_path):
    x = np.where(np.arange(1500) % 500 == 3, np.nan, np.arange(1500) / 7)
    table = pd.DataFrame({"x": x, "g": np.arange(1500.0) % 1200, "y": ["a", " a", "b"] * 500})
    table.to_parquet(tmp_path / "t.parquet")
    data = load_file(tmp_path / "t.parquet", Reading(Options(label="y", group="g", test_size=0)))
    np.testing.assert_array_equal(data.x_train["x"], x)
    assert data.groups_train.tolist() == [str(number % 1200) for number in range(1500)]
    assert data.y_train.tolist() == [0, 0, 1] * 500


def test_the_header_of_one_column_beside_an_index_is_no_title(tmp_path):
    pd.DataFrame({"score": [0.2, 0.9, 0.4]}).to_csv(tmp_path / "t.csv")
    table = Table.without_labels(tmp_path / "t.csv", Options.of())
    assert table.numbers("score", table.has_label).tolist() == [0.2, 0.9, 0.4]


@pytest.mark.parametrize(
    ("town", "encoding"),
    [("Gdańsk", "cp1250"), ("Aydın", "cp1254"), ("Logroño", "cp1252"), ("Köln", "mac_roman")],
)
def test_a_word_that_windows_encodings_read_differently_needs_the_encoding(town, encoding, load):
    content = lines("c,y", f"{town},0", "Berlin,1", times=20).encode(encoding)
    with pytest.raises(ValueError, match=f"'{town}' in {encoding}.*--encoding"):
        load(content)
    assert set(load(content, encoding=encoding).x_train["c"]) == {town, "Berlin"}
    assert set(load(lines("c,y", "£5,0", "£7,1", times=20).encode("cp1252")).x_train["c"]) == {5, 7}


def test_a_models_decimal_comma_leaves_a_point_in_doubt(load):
    content = lines("rent,y", "1.371,0", "950,1", times=20)
    assert load(content).x_train["rent"].min() == 1.371
    with pytest.raises(ValueError, match="is ambiguous"):
        load(content, known_decimal=",")


def test_columns_with_different_decimal_marks_train_no_model(load):
    with pytest.raises(ValueError, match="Write them alike"):
        load(lines("kg;x;y", "2,71;0.31;0", "1,5;0.2;1", times=20))
