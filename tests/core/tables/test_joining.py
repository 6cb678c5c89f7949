"""Labels from a second file reach the rows that have their ids."""

import pytest

from keras_gibbs_core.samples.files import Reading, Source, load_file, read_predictions
from keras_gibbs_core.samples.sample import Unlabelled
from keras_gibbs_core.tables.options import Options

pytestmark = pytest.mark.core
OPTIONS = Options(label="y", id="id", test_size=0)
ROWS = "id,p,y\n7,0.1,stale\naB,0.2,stale\nAb,0.3,stale\n007,0.4,stale\n"


@pytest.fixture
def read(tmp_path):
    def read(labels, rows=ROWS, options=OPTIONS):
        (tmp_path / "rows.csv").write_text(rows)
        (tmp_path / "labels.csv").write_text(labels)
        source = Source(options, "all", score="p")
        return read_predictions(tmp_path / "rows.csv", source, (), tmp_path / "labels.csv")[0]

    return read


def test_labels_follow_their_ids_and_other_rows_are_unlabelled(read, tmp_path):
    sample = read("y;id\ndog;Ab\ncat;7.0\n;gone\ncat;aB\n")
    labels = [sample.labels.values[code] for code in sample.labels.codes]
    assert dict(zip(sample.x, labels, strict=True)) == {0.1: "cat", 0.2: "cat", 0.3: "dog"}
    assert sample.unlabelled == Unlabelled(1, 4, ("",))
    data = load_file(tmp_path / "rows.csv", Reading(OPTIONS, labels_file=tmp_path / "labels.csv"))
    assert data.x_train.to_dict("list") == {"p": [0.1, 0.2, 0.3]}
    assert data.y_train.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("labels", "rows", "message"),
    [
        ("id,y\n7,a\n7.0,b\n", ROWS, "labels.csv: row 2 repeats the id '7'"),
        ("id,y\n7,a\n", ROWS + "aB,0.5,\n", "rows.csv: row 5 repeats the id 'aB'"),
        ("id,y\n7,a\n,b\n", ROWS, "labels.csv: the id 'id' is missing in row 2"),
        ("id,y\n7,a\n07,b\n", ROWS, "1 labelled id.*'07'.*not among the rows"),
        ("key,y\n7,a\n", ROWS, "labels.csv: it has no column 'id'"),
    ],
)
def test_ids_that_do_not_match_one_to_one_are_refused(read, labels, rows, message):
    with pytest.raises(ValueError, match=message):
        read(labels, rows)


def test_rows_are_never_matched_by_position(read):
    with pytest.raises(ValueError, match="--id COLUMN"):
        read("y\na\nb\na\nb\n", options=Options(label="y"))
