"""Files of predictions in every format give the same rows, whatever their other columns hold."""

import gzip
import io
import json
import os
import sys
import threading
import tracemalloc
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from keras_gibbs_core import files
from keras_gibbs_core.samples.files import Source, read_predictions
from keras_gibbs_core.tables import formats, grids, workbook
from keras_gibbs_core.tables.new_rows import read_new_rows
from keras_gibbs_core.tables.options import Options

pytestmark = [pytest.mark.core, pytest.mark.filterwarnings("error::UserWarning")]
ROWS = 24
TABLE = pd.DataFrame({"y": ["cat", "dog", "dog"] * 8, "p": np.arange(ROWS) / 32})
CSV = TABLE.to_csv(index=False).encode()
SCORES = np.c_[1 - TABLE["p"], TABLE["p"]]


def read(path, by=(), options=None, **columns):
    source = Source(Options.of(label="y", **options or {}), "all", **columns or {"score": "p"})
    return read_predictions(Path(path), source, by)[0]


def labels_of(sample):
    return [sample.labels.values[code] for code in sample.labels.codes]


def assert_is_the_table(path):
    sample = read(path)
    assert labels_of(sample) == TABLE["y"].tolist()
    assert sample.x.tolist() == TABLE["p"].tolist()


def as_lines(table, path):
    table.to_json(path, orient="records", lines=True)


def as_csv(table, path):
    table.to_csv(path, index=False)


def as_zstd(table, path):
    with pa.output_stream(path, "zstd") as file:
        file.write(table.to_csv(index=False).encode())


WRITERS = {
    **dict.fromkeys(["t.jsonl", "t.ndjson", "t.json", "t.jsonl.gz", "t.jsonl.zip"], as_lines),
    **dict.fromkeys(["t.csv.zip", "t.zip", "t.csv.bz2", "t.csv.xz", "T.CSV.GZ"], as_csv),
    **dict.fromkeys(["t.pq", "t.snappy.parquet", "t.parquet.gzip"], pd.DataFrame.to_parquet),
    **dict.fromkeys(["t.feather", "t.arrow"], pd.DataFrame.to_feather),
    "t.csv.zst": as_zstd,
    "t.xlsx": pd.DataFrame.to_excel,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_is_read_whole_or_in_parts_and_refused_if_cut_short(name, tmp_path):
    path = tmp_path / name
    WRITERS[name](TABLE.assign(tokens=[[1, 2], [3]] * 12), path)
    assert grids.is_table(path)
    assert_is_the_table(path)
    parts = read_new_rows(path, Options(columns=("p",), numeric=("p",)), [])
    assert pd.concat([x for x, _ in parts])["p"].tolist() == TABLE["p"].tolist()
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(ValueError, match=f"{name}.*(cut short|not one whole JSON object)"):
        read(path)


@pytest.mark.parametrize("name", ["t.parquet", "t.feather", "t.csv", "t.jsonl", "t.xlsx"])
def test_damaged_bytes_give_rows_or_a_plain_refusal(name, tmp_path):
    path = tmp_path / name
    (WRITERS | {"t.parquet": WRITERS["t.pq"], "t.csv": as_csv})[name](TABLE, path)
    whole, generator = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0)
    refusals = []
    for _ in range(20):
        damaged = whole.copy()
        damaged[generator.integers(len(whole), size=3)] = generator.integers(256, size=3)
        path.write_bytes(damaged.tobytes())
        try:
            read(path)
        except ValueError as error:
            refusals.append(str(error))
    assert refusals
    assert all(message.startswith(str(path)) for message in refusals)


def test_an_unknown_ending_gets_the_list_of_formats(tmp_path):
    (tmp_path / "t.sav").write_bytes(CSV)
    with pytest.raises(
        ValueError, match=r"t.sav.*\.csv.*\.jsonl.*\.feather.*Spark.*standard input"
    ):
        read(tmp_path / "t.sav")
    with pytest.raises(FileNotFoundError, match="no file.*t.csv"):
        read(tmp_path / "t.csv")


def test_an_archive_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", CSV)
        archive.writestr("__MACOSX/._t.csv", b"\0")
    assert_is_the_table(tmp_path / "t.zip")
    with zipfile.ZipFile(tmp_path / "t.zip", "a") as archive:
        archive.writestr("other.csv", CSV)
    with pytest.raises(ValueError, match="holds 2 files"):
        read(tmp_path / "t.zip")


@pytest.mark.parametrize("ending", ["snappy.parquet", "csv", "json"])
def test_a_folder_of_parts_is_one_table_in_counting_order(ending, tmp_path):
    write = {"csv": as_csv, "json": as_lines}.get(ending, pd.DataFrame.to_parquet)
    for number in range(13):  # the last has no rows
        part = TABLE[2 * number : 2 * number + 2].iloc[:, :: -1 if number % 2 else 1]
        write(part, tmp_path / f"part-{number}.{ending}")
    if ending in ("csv", "json"):
        (tmp_path / f"part-13.{ending}").touch()
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / f".part-0.{ending}.crc").write_bytes(b"crc")
    assert_is_the_table(tmp_path)
    write(TABLE.rename(columns={"p": "q"}), tmp_path / f"part-20.{ending}")
    with pytest.raises(ValueError, match="part-20.*columns are y, q.*first part"):
        read(tmp_path)


def test_the_folders_of_a_partition_give_its_column_as_it_is_spelt(tmp_path):
    table = TABLE.assign(y=["042", "0042", "a/b"] * 8)
    table.to_parquet(tmp_path / "t.parquet", partition_cols=["y"])
    sample = read(tmp_path / "t.parquet")
    assert dict(zip(sample.x, labels_of(sample), strict=True)) == dict(table[["p", "y"]].to_numpy())


def test_parts_may_differ_in_a_columns_type(tmp_path):
    TABLE[:1].astype({"p": int}).assign(z=None).to_parquet(tmp_path / "part-0.parquet")
    TABLE[1:].assign(z="a").to_parquet(tmp_path / "part-1.parquet")
    assert_is_the_table(tmp_path)


def test_other_folders_are_not_taken_for_one_table(tmp_path):
    assert not grids.is_table(tmp_path)
    for name in ("train.csv", "test.csv"):
        (tmp_path / name).write_bytes(CSV)
    assert not grids.is_table(tmp_path)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="_delta_log.*rows that are not in the table"):
        read(tmp_path)


def test_standard_input_and_pipes_are_read_once(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CSV)))
    assert_is_the_table("-")
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[CSV], daemon=True).start()
    ((x, _),) = read_new_rows(tmp_path / "pipe", Options(columns=("p",), numeric=("p",)), [])
    assert x["p"].tolist() == TABLE["p"].tolist()


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.feather"])
def test_only_a_column_that_is_used_must_have_a_name_of_its_own(name, tmp_path):
    table = pa.table([TABLE["y"], TABLE["p"], range(ROWS), [0] * ROWS], ["y", "p", "n", "n"])
    path = tmp_path / name
    if name == "t.csv":
        as_csv(table.to_pandas(), path)
    elif name == "t.parquet":
        pq.write_table(table, path)
    else:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table, 5)
    assert_is_the_table(path)
    with pytest.raises(ValueError, match="two columns are named 'n'"):
        read(path, score="n")


def test_json_lines_keep_each_cell_as_it_is(tmp_path):
    others = [1, "one", {"a": [1]}, None, float("nan"), 10**400]
    rows = [
        {"y": y, "p": p, "id": 2**60 + n % 2, "other": others[n % 6]}
        for n, (y, p) in enumerate(TABLE.to_numpy())
    ]
    del rows[0]["id"]
    (tmp_path / "t.jsonl").write_text("\n\n".join(map(json.dumps, rows)))
    assert_is_the_table(tmp_path / "t.jsonl")
    assert read(tmp_path / "t.jsonl").others["id"][1:3].tolist() == [str(2**60 + 1), str(2**60)]
    with pytest.raises(ValueError, match="'other' holds lists or records"):
        read(tmp_path / "t.jsonl", by=["other"])


def test_bytes_are_text_and_decimals_are_numbers(tmp_path):
    columns = {
        "y": [name.encode() for name in TABLE["y"]],
        "p": [Decimal(p) for p in TABLE["p"]],
        "picture": [b"\xff\xd8"] * ROWS,
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert_is_the_table(tmp_path / "t.parquet")


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
@pytest.mark.parametrize("has_header", [True, False])
def test_files_of_np_savetxt(delimiter, has_header, tmp_path):
    y = np.arange(ROWS) % 2 * 10
    header = delimiter.join("yp") * has_header
    np.savetxt(tmp_path / "t.txt", np.c_[y, TABLE["p"]], delimiter=delimiter, header=header)
    label, score = "yp" if has_header else ("column_1", "column_2")
    source = Source(Options(label=label, header=has_header), "all", score=score)
    sample, _ = read_predictions(tmp_path / "t.txt", source, ())
    assert (labels_of(sample), sample.x.tolist()) == (y.tolist(), TABLE["p"].tolist())


def test_a_line_of_dashes_is_no_correct_row(tmp_path):
    (tmp_path / "t.csv").write_text("y,answer\n-,------\na,a\nb,a\n")
    pd.DataFrame({"y": ["---", "a", "b"], "answer": ["---", "a", "a"]}).to_excel(
        tmp_path / "t.xlsx", index=False
    )
    for name in ("t.csv", "t.xlsx"):
        sample = read(tmp_path / name, answer="answer")
        assert (labels_of(sample), sample.x.tolist(), sample.unlabelled) == (
            ["a", "b"],
            ["a", "a"],
            None,
        )


def test_a_file_may_hold_one_class_alone(tmp_path):
    as_csv(TABLE.assign(y=1), tmp_path / "t.csv")
    assert labels_of(read(tmp_path / "t.csv")) == [1] * ROWS


VECTORS = {
    "lists.parquet": SCORES.tolist(),
    "lists.feather": SCORES.tolist(),
    "lists.jsonl": SCORES.tolist(),
    "lists.csv": SCORES.tolist(),
    "numpy scalars.csv": [list(row) for row in SCORES],
    "arrays.csv": list(SCORES),
    "tensors.csv": [f"tensor({row}, device='cuda:0')" for row in SCORES.tolist()],
    "spark.parquet": [{"type": 1, "size": None, "indices": None, "values": v} for v in SCORES],
}


def write(table, path):
    writers = {".parquet": "t.pq", ".feather": "t.feather", ".jsonl": "t.jsonl", ".csv": "t.zip"}
    WRITERS[writers[path.suffix]](table, path)
    return path


@pytest.mark.parametrize("name", VECTORS)
def test_a_cell_may_hold_a_score_for_each_class(name, tmp_path):
    table = TABLE.assign(y=TABLE["y"].mask(TABLE.index < 12), p=[None, *VECTORS[name][1:]])
    sample = read(write(table, tmp_path / name))
    np.testing.assert_array_equal(sample.x, SCORES[12:])
    np.testing.assert_array_equal(sample.unlabelled_x, SCORES[1:12])
    assert list(sample.x.columns) == [0, 1]


def test_scores_keep_the_names_of_their_classes(tmp_path):
    records = [
        {"cat": 1 - p, "dog": p} if p < 0.3 else {"dog": p, "cat": 1 - p} for p in TABLE["p"]
    ]
    table = TABLE.assign(p=records, p_dog=SCORES[:, 1], p_cat=SCORES[:, 0])
    path = write(table, tmp_path / "t.jsonl")
    for sample in (read(path), read(path, scores="p_*")):
        np.testing.assert_array_equal(sample.x[["cat", "dog"]], SCORES)
    with pytest.raises(ValueError, match="'q_\\*' must match a column for each class"):
        read(path, scores="q_*")
    with pytest.raises(ValueError, match="needs one \\*"):
        read(path, scores="p_dog")


@pytest.mark.parametrize(
    "cell", [None, [0.5], [0.5, None], [[1], [0]], {"a": 1}, "[0.1 ... 0.2]", 1]
)
def test_a_cell_without_a_score_for_each_class_is_refused_with_its_row(cell, tmp_path):
    path = write(TABLE.assign(p=[*SCORES[:-1].tolist(), cell]), tmp_path / "t.jsonl")
    with pytest.raises(ValueError, match="'p' must hold a number for each class.*row 24"):
        read(path)


def test_an_unlabelled_row_may_lack_its_score_and_a_labelled_one_may_not(tmp_path):
    (tmp_path / "t.csv").write_text("y;p\na;0,25\nb;1\n" + "NA;NA\n" * 10)
    assert read(tmp_path / "t.csv", options={"missing": "NA"}).x.tolist() == [0.25, 1]
    with pytest.raises(ValueError, match="no score in row 3"):
        read(tmp_path / "t.csv", options={"keep_labels": "NA"})


def book_with_a_stray_cell(path, place, sheet=0):
    book = openpyxl.Workbook()
    for row in [list(TABLE), *TABLE.to_numpy().tolist()]:
        book.active.append(row)
    book.create_sheet("Other")
    book.worksheets[sheet][place] = "stray"
    book.save(path)
    return path


def test_a_workbook_with_a_far_stray_cell_is_refused_in_little_memory(tmp_path):
    path = book_with_a_stray_cell(tmp_path / "t.xlsx", "XFD20000")
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="16,384 columns.*stray cells"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 50 << 20  # all its cells would take 2.6 GB
    finally:
        tracemalloc.stop()
    assert_is_the_table(book_with_a_stray_cell(path, "XFD20000", sheet=1))


def test_limits_hold_for_what_a_file_unpacks_to(tmp_path, monkeypatch):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CSV))
    for limit, message in (
        ("MAX_TEXT_BYTES", "limit of 9 bytes"),
        ("_MAX_LINE", "line 3 is above"),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(formats, limit, 9)
            with pytest.raises(ValueError, match=message):
                read(tmp_path / "t.csv.gz")
    monkeypatch.setattr(workbook, "MAX_CELLS", 100)
    with pytest.raises(ValueError, match="spans 25 rows and 5 columns"):
        read(book_with_a_stray_cell(tmp_path / "t.xlsx", "E30"))
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 100)
    for name in ("t.parquet", "t.feather", "t.jsonl", "t.csv"):
        with pytest.raises(ValueError, match="unpacks to more than 100 bytes"):
            read(write(TABLE, tmp_path / name))


def test_a_line_of_json_may_not_have_a_key_twice(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"y": 0, "p": 0.2}\n{"y": 1, "p": 0.1, "p": 0.9}\n')
    with pytest.raises(ValueError, match="line 2 has the key 'p' twice"):
        list(read_new_rows(path, Options(columns=("p",), numeric=("p",)), []))


def test_a_merged_cell_holds_its_value_in_each_row(tmp_path):
    table = TABLE.assign(visit=range(ROWS)).set_index(["y", "visit"])
    table.to_excel(tmp_path / "t.xlsx", merge_cells=True)
    assert openpyxl.load_workbook(tmp_path / "t.xlsx").active.merged_cells.ranges
    assert_is_the_table(tmp_path / "t.xlsx")


def test_a_formula_that_was_never_computed_is_no_blank_cell(tmp_path):
    TABLE.assign(y=["=A3", *TABLE["y"][1:]]).to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(ValueError, match="nothing has computed"):
        read(tmp_path / "t.xlsx")


def test_parts_that_a_tables_own_books_may_exclude_are_refused(tmp_path):
    root, table, written = tmp_path / "t.parquet", pa.Table.from_pandas(TABLE), []
    pq.write_to_dataset(table, root, metadata_collector=written)
    pq.write_metadata(table.schema, root / "_metadata", written)
    assert_is_the_table(root)
    (root / "set=test").mkdir()
    TABLE.to_parquet(root / "set=test" / "part.0.parquet")
    with pytest.raises(ValueError, match="_metadata that lacks some of its parts"):
        read(root)
    (root / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="_delta_log.*rows that are not in the table"):
        read(root / "set=test")


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_new_rows_without_ids_do_not_lose_their_places(tmp_path, ending):
    def rows_of(frame):
        path = tmp_path / f"t.{ending}"
        (frame.to_csv if ending == "csv" else frame.to_excel)(path, index=False)
        ((x, _),) = read_new_rows(path, Options(columns=("a", "b"), numeric=("a", "b")), [])
        return len(x)

    frame = pd.DataFrame({"a": [1, None, 3, None], "b": [4, None, 6, None]})
    with pytest.raises(ValueError, match=r"(line|row) 3 is empty"):
        rows_of(frame)
    assert rows_of(frame.drop(index=1)) == 2
    assert rows_of(frame.assign(id=["x", None, "y", None])) == 2


@pytest.mark.parametrize("sign", ["_metadata", "name", "checksum", "no bytes"])
def test_a_folder_that_lacks_a_part_is_refused(tmp_path, sign):
    root, table, written = tmp_path / "t.parquet", pa.Table.from_pandas(TABLE), []
    names = [f"part-{at}{'-of-2' * (sign == 'name')}.parquet" for at in range(2)]
    root.mkdir()
    for name in names:
        pq.write_table(table, root / name, metadata_collector=written)
        written[-1].set_file_path(name)
    if sign == "_metadata":
        pq.write_metadata(table.schema, root / sign, written)
    if sign == "checksum":
        (root / f".{names[1]}.crc").touch()
    read(root)
    (root / names[1]).unlink()
    if sign == "no bytes":
        (root / names[1]).touch()
    with pytest.raises(ValueError, match=r"Restore|has no bytes"):
        read(root)


def test_a_linked_partition_is_read(tmp_path):
    for folder in ("t.parquet", "elsewhere"):
        (tmp_path / folder).mkdir()
    TABLE.to_parquet(tmp_path / "elsewhere" / "part.0.parquet")
    (tmp_path / "t.parquet" / "linked").symlink_to(tmp_path / "elsewhere")
    assert_is_the_table(tmp_path / "t.parquet")
    (tmp_path / "elsewhere" / "loop").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(ValueError, match="a second time"):
        read(tmp_path / "t.parquet")


def test_a_sheet_that_may_go_on_with_the_table_is_not_passed_over(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        TABLE.to_excel(book, sheet_name="first", index=False)
        TABLE.to_excel(book, sheet_name="rest", index=False, header=False)
    with pytest.raises(ValueError, match="Choose one"):
        read(tmp_path / "t.xlsx")


@pytest.mark.parametrize("mark", ["_started_1", "_committed_3"])
def test_parts_that_databricks_does_not_count_are_refused(tmp_path, mark):
    for job, rows in enumerate([TABLE[:10], TABLE[10:]], 1):
        rows.to_parquet(tmp_path / f"part-0-tid-{job}.parquet")
    (tmp_path / "_started_2").touch()
    (tmp_path / "_committed_2").write_text(
        '{"added": ["part-0-tid-2.parquet"], "removed": ["gone"]}'
    )
    assert_is_the_table(tmp_path)
    (tmp_path / mark).write_text('{"added": [], "removed": ["part-0-tid-1.parquet"]}')
    with pytest.raises(ValueError, match="replaced or never committed"):
        read(tmp_path)


def test_hidden_rows_may_or_may_not_be_meant(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx", engine="openpyxl") as book:
        TABLE.to_excel(book, index=False)
        book.sheets["Sheet1"].row_dimensions[3].hidden = True
    with pytest.raises(ValueError, match="1 of its rows are hidden"):
        read(tmp_path / "t.xlsx")
