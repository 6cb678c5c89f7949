import gzip
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from keras_gibbs_core import files
from keras_gibbs_core.samples.files import Reading, load_file
from keras_gibbs_core.tables.options import Options

loans = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "make_loans.py"))["loans"]
TABLE = loans(200)
CSV = TABLE.to_csv(index=False)
OPTIONS = {"label": "defaulted", "drop": ["id"], "group": "customer"}


def load(path, content=None, **options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_file(path, Reading(Options.of(**options)))


def assert_is_the_table(data):
    x = pd.concat([data.x_train, data.x_test]).rename(columns=str.lower)
    order = np.argsort(x.index)
    x, y = x.iloc[order], np.concatenate([data.y_train, data.y_test])[order]
    assert sorted(x) == ["amount", "income", "late payments", "purpose"]
    for name in ("amount", "income", "late payments"):
        np.testing.assert_array_equal(x[name], TABLE[name])
    assert x["purpose"].fillna("").tolist() == TABLE["purpose"].fillna("").tolist()
    assert [data.class_names[label].lower() for label in y] == TABLE["defaulted"].tolist()


def money(template):
    return TABLE.assign(
        **{name: TABLE[name].map(template, na_action="ignore") for name in ("income", "amount")}
    )


FORMS = {
    "clean": CSV,
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "thousands": money("{:,.2f}".format).to_csv(index=False),
    "european thousands": money(lambda v: f"{v:,.2f}".translate(str.maketrans(",.", ".,"))).to_csv(
        index=False, sep=";"
    ),
    "currency": money(lambda v: f"{v:_.2f} €".replace("_", "\xa0")).to_csv(index=False),
    "byte order mark": CSV.encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "utf-16 without a mark": CSV.encode("utf-16-be"),
    "windows-1252": CSV.encode("cp1252"),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "title": f"Loans, 2026\nTarget,defaulted\n\n{CSV}",
    "excel's hint": "sep=;\n" + TABLE.to_csv(index=False, sep=";"),
    "empty rows": CSV.replace("\n", "\n\n,,,,,,\n"),
    "trailing separators": CSV.replace("\n", ",,\n"),
    "spaces and case": TABLE.rename(columns=lambda name: f" {name.title()} ")
    .to_csv(index=False)
    .replace(",no\n", ", NO \n", 9),
    "spellings of missing": TABLE.assign(purpose=TABLE["purpose"].fillna(""))
    .to_csv(index=False, na_rep="N/A")
    .replace("N/A", "null", 2)
    .replace("N/A", "?", 2),
    "pandas index": TABLE.to_csv(),
    "index after concat": TABLE.set_axis([*range(90), *range(110)]).to_csv(),
    "other order": TABLE.iloc[:, ::-1].to_csv(index=False),
    "headings over the header": f"who,,what,how,,,defaulted\n{CSV}",
    "two marked files joined": "".join(
        "\ufeff" + part.to_csv(index=False, quoting=1) for part in (TABLE[:90], TABLE[90:])
    ),
    "underlined header": CSV.replace("\n", "\n--,--------,------,------,---,---,---------\n", 1),
    "markdown": "".join(f"| {line.replace(',', ' | ')} |\n" for line in CSV.splitlines()).replace(
        "\n", "\n|---|:--|--:|---|---|---|---|\n", 1
    ),
    "psql": CSV.replace(",", " | ").replace("\n", "\n----+----------+--------\n", 1),
    "two files joined": TABLE[:90].to_csv(index=False) + TABLE[90:].to_csv(index=False),
}


@pytest.mark.core
@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them_give_the_same_table(form, tmp_path):
    assert_is_the_table(load(tmp_path / "t.csv", FORMS[form], **OPTIONS))


@pytest.mark.core
def test_workbooks_and_parquet_give_the_same_table(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["made up"]}).to_excel(book, sheet_name="Notes")
        TABLE.to_excel(book, sheet_name="Loans", startrow=2, startcol=1)
    TABLE.set_axis(TABLE.index * 7 % 201).astype({"purpose": "category"}).to_parquet(
        tmp_path / "t.parquet"
    )
    for name in ("t.xlsx", "t.parquet"):
        assert_is_the_table(load(tmp_path / name, **OPTIONS))
        with pytest.raises(ValueError, match="cut short"):
            load(tmp_path / name, (tmp_path / name).read_bytes()[:999], **OPTIONS)


def test_what_was_inferred_or_left_out_is_said(tmp_path):
    table = TABLE.assign(defaulted=TABLE["defaulted"].mask(TABLE.index == 4))
    said = repr(load(tmp_path / "t.csv", table.to_csv(sep=";", decimal=","), **OPTIONS))
    for words in (
        "semicolon",
        "decimal comma",
        "row index",
        "no (193), yes (6)",
        "1 row(s) without a label",
        "Left out: id",
        "purpose (4)",
    ):
        assert words in said


def test_the_split_keeps_groups_whole_and_follows_the_seed(tmp_path):
    first, again, other = (
        load(tmp_path / "t.csv", CSV, seed=seed, **OPTIONS) for seed in (0, 0, 1)
    )
    assert not set(first.groups_train) & set(first.groups_test)
    assert len(set(first.groups_test)) == round(0.2 * TABLE["customer"].nunique())
    assert first.x_test.index.tolist() == again.x_test.index.tolist() != other.x_test.index.tolist()


def column(values, separator=","):
    return pd.DataFrame({"c": values, "y": np.arange(len(values)) % 2}).to_csv(
        index=False, sep=separator
    )


@pytest.mark.parametrize(
    ("content", "message", "remedy"),
    [
        (
            column(["1,234", "2,500"], ";"),
            "ambiguous: row 1 has '1,234'.*--decimal",
            {"decimal": ","},
        ),
        (column(["1", "2", "3O", "4"]), "row 3 has '3O'.*--missing 3O", {"missing": ["3O"]}),
        (column(["2024-01-31", "2024-02-01"]), "dates.*--drop c", {"categorical": ["c"]}),
        (
            column([f"word number {i}" for i in range(30)]),
            "free text.*--drop c",
            {"categorical": ["c"]},
        ),
        (
            column([f"A{i}" for i in range(30)]),
            "looks like an id.*--group c",
            {"categorical": ["c"]},
        ),
        (column(range(500, 530)), "looks like an id", {"numeric": ["c"]}),
        (column(["1", "inf", "2"]), "row 2 has 'inf'", {"missing": ["inf"]}),
        (column(["$5", "€5", "7", "8", "9"]), "row 1 has '.5'", {"categorical": "c"}),
        ("c,y\n1,0\n2,1\n3", "line 4 has 1 fields.*cut short", None),
        ("c,y\n1,0\n2,5,1\n", "line 3 has 3 fields", None),
        ("c,y\n1,yes\n2,no\n3,ye", "cut short", None),
        ("c,C,y\n1,1,0\n2,3,1\n", "two columns are named", None),
        ("c,y\n1,a\n2,a\n", "from two to", None),
        ("c,y\n", "no rows", None),
        ("", "no rows", None),
        ("1,0\n2,1\n", "no column 'y'.*--no-header", {"header": False, "label": "column_2"}),
        ("c,y\n10,0\n2\x000,1\n", "NUL characters", None),
        (gzip.compress(CSV.encode(), mtime=0), "not text", None),
        ("c,y\né,0\nb,1\né".encode()[:-1], "cut short", None),
        ("y," + ",".join(f"c{i}" for i in range(10_000)), "limit is 10,000", None),
    ],
    ids=range(20),
)
def test_a_doubtful_file_is_refused_with_the_option_that_settles_it(
    content, message, remedy, tmp_path
):
    with pytest.raises(ValueError, match=f"t.csv: .*{message}"):
        load(tmp_path / "t.csv", content, label="y")
    if remedy:
        assert load(tmp_path / "t.csv", **{"label": "y"} | remedy).input_shape == (1,)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["(1.5)", "2.5-", "−3", "1e3"], [-1.5, -2.5, -3, 1000]),
        (["50%", "12.5 %"], [0.5, 0.125]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["12,34,567.5", "1'000"], [1234567.5, 1000]),
        (["007", "010"], ["007", "010"]),
    ],
)
def test_spellings_of_numbers(texts, expected, tmp_path):
    assert (
        load(tmp_path / "t.csv", column(texts), label="y", test_size=0).x_train["c"].tolist()
        == expected
    )


def test_labels_are_folded_and_none_may_be_a_class(tmp_path):
    assert load(
        tmp_path / "t.csv", "c,y\n1,None\n2,mild\n2,Mild\n1,mild\n", label="y"
    ).class_names == ("mild", "None")
    assert load(tmp_path / "t.csv", "c,y\n1,10\n2,2.0\n2,2\n1,none\n", label="y").class_names == (
        "2",
        "10",
    )
    with pytest.raises(ValueError, match="holds 'c'.*model's classes"):
        load(tmp_path / "t.csv", "c,y\n1,a\n2,c\n", label="y", class_names=["a", "b"])


def test_npz_files_hold_arrays_and_never_pickles(tmp_path, monkeypatch):
    x, path = np.arange(20.0).reshape(10, 2), tmp_path / "d.npz"
    np.savez(path, X=x, y=np.array(["b", "a"] * 5))
    data = load(path, test_size=0)
    assert (data.class_names, data.y_train[:2].tolist(), data.x_train.tolist()) == (
        ("a", "b"),
        [1, 0],
        x.tolist(),
    )
    np.savez(path, x_train=x, y_train=np.arange(10) % 2 * 2, x_test=x[:2], y_test=[0, 2])
    assert (load(path).num_classes, load(path).y_test.tolist()) == (3, [0, 2])
    np.savez(path, x=x, y=np.array(["a", None] * 5))
    with pytest.raises(ValueError, match="Python objects.*astype"):
        load(path)
    monkeypatch.setattr(files.reading, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(ValueError, match="limit is 100"):
        load(path)
