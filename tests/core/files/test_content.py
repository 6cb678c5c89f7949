import pandas as pd

from keras_gibbs_core import files


def test_text_in_a_table_is_no_formula(tmp_path):
    files.write_table(tmp_path / "t.csv", pd.DataFrame({"=a": ["@b"], "n": [-1.5]}))
    assert (tmp_path / "t.csv").read_text() == "'=a,n\n'@b,-1.5\n"


def test_a_signed_number_stays_as_it_is_and_a_sum_does_not(tmp_path):
    files.write_table(tmp_path / "t.csv", pd.DataFrame({"id": ["-1", "+4420", "-1+2", " =A1"]}))
    assert (tmp_path / "t.csv").read_text().splitlines() == ["id", "-1", "+4420", "'-1+2", "' =A1"]
