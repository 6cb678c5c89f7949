import dataclasses
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.provenance.replay import split
from keras_gibbs_core.provenance.replay.task import Form, Task
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.meaning import Meaning
from keras_gibbs_core.tables.rules import CellRules, column_kinds
from replay_cases import rows, task_of, weights_of


def table_task(table, y):
    encoding = TableEncoding.fit(table, column_kinds(table), ["0", "1", "2"], CellRules(Meaning()))
    return Task.of(Sample.of(table, y), y, Form((), encoding, None, 3), 0.2)


def table_of(x):
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "word": [f"w{int(v) % 7}" for v in x[:, 2]]})


def test_order_and_names_do_not_change_which_rows_are_counted():
    x, y = rows()
    x[:, 3], x[:, 4] = np.arange(300) % 2, np.arange(300) < 150  # equal as sets of values
    x[:100, :3] = 0
    groups, order = np.arange(300) // 3, np.random.default_rng(0).permutation(300)
    first = task_of(x, y, groups).split
    other = task_of(x[order, ::-1], 2 - y[order], -groups[order]).split
    whole = np.c_[x, y]
    for name in ("counted", "held_out"):
        found = whole[order[getattr(other, name)]].tolist()
        assert sorted(found) == sorted(whole[getattr(first, name)].tolist())
    assert np.bincount(groups[first.held_out]).tolist().count(3) == len(first.counted) == 20
    assert len(set(groups[first.counted])) == 20


def test_a_tables_names_and_order_change_neither_the_split_nor_the_answers():
    x, y = rows()
    table = table_of(x)
    first, other = table_task(table, y), table_task(table.iloc[:, ::-1].add_prefix("new "), y)
    np.testing.assert_array_equal(first.split.counted, other.split.counted)
    np.testing.assert_array_equal(weights_of(first)[2], weights_of(other)[2])


def test_one_changed_cell_gives_another_split():
    x, y = rows()
    before = task_of(x, y).split.counted
    x[7, 4] += 1
    assert len(np.intersect1d(before, task_of(x, y).split.counted)) < 30


def test_a_coarse_tables_held_out_rows_are_a_uniform_sample_and_not_whole_cells():
    """The count of one cell among them is hypergeometric."""
    y = np.arange(200) % 2
    places = []
    for size in range(40, 160):
        x = (np.arange(200) < size).astype("float32")[:, None]
        count = x[task_of(x, y).split.counted].sum()
        law = stats.hypergeom(200, size, 40)
        places.append(law.cdf(count) - law.pmf(count) / 2)
    assert stats.kstest(places, "uniform").pvalue > 0.01


def test_the_rows_of_a_wholly_symmetric_table_still_have_one_order():
    x = np.array(list(itertools.product([0, 1], repeat=6)), "float32")
    y, order = x.sum(axis=1).astype(int) % 2, np.random.default_rng(0).permutation(64)
    counted = order[task_of(x[order], y[order]).split.counted]
    assert sorted(counted) == task_of(x, y).split.counted.tolist()


@pytest.mark.parametrize("kind", ["numbers", "images", "table"])
def test_given_the_split_the_held_out_rows_change_no_weight(kind, monkeypatch):
    x, y = rows(shape=(4, 4) if kind == "images" else (5,))
    make = (lambda x, y: table_task(table_of(x), y)) if kind == "table" else task_of
    first = make(x, y)
    held = first.split.held_out

    def same_rows(cells, labels, sample, test_size):
        training = np.sort(first.split.training)
        order = np.argsort(split.row_keys(cells, labels, training))
        return dataclasses.replace(first.split, training=training[order])

    monkeypatch.setattr(split, "split", same_rows)
    x[held], y[held] = 1000 * x[held] + 3, 0
    for one, other in zip(weights_of(first), weights_of(make(x, y)), strict=True):
        np.testing.assert_array_equal(one, other)
    x[first.split.training[0]] += 50
    assert not np.array_equal(weights_of(first)[0], weights_of(make(x, y))[0])
