"""The properties that the compression theorem needs, and the theorem itself by simulation."""

import numpy as np
import pandas as pd
import pytest

from keras_gibbs_core import bounds
from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.provenance.compression import counting, exemplars, order, settings, training
from keras_gibbs_core.provenance.compression.inputs import Rows
from keras_gibbs_core.provenance.compression.picking import Picker
from keras_gibbs_core.provenance.compression.search import search
from keras_gibbs_core.provenance.network import stored_front
from keras_gibbs_core.tables.meaning import Meaning
from keras_gibbs_core.tables.rules import CellRules

ROWS = 400


def blobs(rng):
    """Columns of very different scales, with long tails, outliers and two rare classes."""
    x = rng.standard_t(2, size=(ROWS, 4))
    y = (x[:, 0] + x[:, 1] > 0).astype(int) + (x[:, 2] > 1.5)
    y[:3] = [3, 4, 4]
    x[5:8] *= 1e9
    return x * [1, 1e-6, 1e6, 1] + [0, 0, 0, 1e3], y


def lattice(rng):
    """Few distinct rows, many copies, exact ties, and copies with different labels."""
    x = rng.integers(0, 3, size=(ROWS, 3)).astype(float)
    return x, np.where(rng.random(ROWS) < 0.1, rng.integers(0, 3, ROWS), x[:, 0]).astype(int)


def one_hot(rng):
    """Every row has the same bag of values."""
    codes = rng.integers(0, 4, size=(ROWS, 5))
    return np.eye(4)[codes].reshape(ROWS, -1), (codes[:, 0] > 1).astype(int)


def images(rng):
    """Of very different brightness, so that a scale from all rows would show."""
    y = rng.integers(0, 2, ROWS)
    x = rng.random((ROWS, 5, 5))
    x[:, 2] += 0.7 * y[:, None]
    return x * 2.0 ** rng.integers(0, 9, (ROWS, 1, 1)), y


def table(rng):
    """Rare words, an identifier, blanks, and an amount that is mostly zero."""
    town = rng.zipf(1.7, ROWS)
    x = pd.DataFrame(
        {
            "town": [f"town {number}" for number in town],
            "code": [f"c{number}" for number in rng.permutation(ROWS)],
            "plan": rng.choice(["a", "b", None], ROWS),
            "age": np.where(rng.random(ROWS) < 0.1, np.nan, rng.integers(18, 80, ROWS)),
            "debt": np.where(rng.random(ROWS) < 0.9, 0, rng.lognormal(8, 2, ROWS)),
        }
    )
    return x, ((town == 1) ^ (x["debt"] > 0) ^ (rng.random(ROWS) < 0.05)).to_numpy(int)


PROBLEMS = [blobs, lattice, one_hot, images, table]


def prepared(x, y, groups=None):
    """Everything, the number of classes too, comes from the rows that are given."""
    classes, labels = np.unique(y, return_inverse=True)
    if isinstance(x, pd.DataFrame):
        kinds = {name: x[name].dtype.kind not in "if" for name in x}
        columns = TableEncoding.fit(x, kinds, list(map(str, classes)), CellRules(Meaning()))
        return Rows.of_table(x, columns, labels, len(classes), groups=groups)
    features = ["dct", "gradients"] if x.ndim > 2 else []
    return Rows.of_array(x, labels, len(classes), features=features, groups=groups)


def fitted(x, y, name, rounds):
    rows = prepared(x, y)
    model = Picker(rows, settings.settings_for(rows.kind)[name]).run_to(rounds)
    wrong = counting.wrong_rows(rows, [model], np.arange(len(y)))[0]
    wrong[model.picks] = False
    return rows, model, wrong


def take(x, rows):
    return x.iloc[rows] if isinstance(x, pd.DataFrame) else x[rows]


def contents(x, y, rows):
    """Copies of a row cannot be told apart, so rows are compared by their values."""
    cells = np.asarray(take(x, rows)).reshape(len(rows), np.size(x) // len(x)).tolist()
    return [repr(pair) for pair in zip(cells, y[rows].tolist(), strict=True)]


def random_entry(rng, x, y):
    names = list(settings.settings_for(prepared(x, y).kind))
    return rng.choice(names), rng.choice([0, 2, 8, 20, 36])


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("problem", PROBLEMS)
def test_deleting_other_rows_changes_no_pick_and_no_weight(problem, seed):
    rng = np.random.default_rng(seed)
    x, y = problem(rng)
    entry = random_entry(rng, x, y)
    _, model, wrong = fitted(x, y, *entry)
    needed = wrong | np.isin(np.arange(ROWS), model.picks)
    for share_kept in (0.0, 0.5):
        kept = rng.permutation(np.flatnonzero(needed | (rng.random(ROWS) < share_kept)))
        _, again, wrong_again = fitted(take(x, kept), y[kept], *entry)
        assert contents(x, y, kept[again.picks]) == contents(x, y, model.picks)
        np.testing.assert_allclose(again.weights, model.weights, atol=1e-9)
        assert again.space.scaling.arguments() == model.space.scaling.arguments()
        if model.space.encoding:
            assert again.space.encoding.arguments() == model.space.encoding.arguments()
        assert sorted(contents(x, y, kept[wrong_again])) == sorted(
            contents(x, y, np.flatnonzero(wrong))
        )


@pytest.mark.parametrize("problem", PROBLEMS)
def test_a_new_row_that_is_wrong_changes_the_compression(problem):
    """The theorem bounds the chance of a change, so every error must cause one."""
    rng = np.random.default_rng(0)
    x, y = problem(rng)
    _, model, wrong = fitted(x, y, "mixed-medium", 8)
    needed = np.flatnonzero(wrong | np.isin(np.arange(ROWS), model.picks))
    for row in np.flatnonzero(wrong)[:4]:
        more = np.append(needed, row)
        _, again, wrong_again = fitted(take(x, more), y[more], "mixed-medium", 8)
        after = more[np.concatenate([again.picks, np.flatnonzero(wrong_again)])]
        assert sorted(contents(x, y, after)) != sorted(contents(x, y, needed))


@pytest.mark.parametrize("problem", [lattice, table])
def test_shuffling_the_rows_changes_nothing(problem):
    rng = np.random.default_rng(1)
    x, y = problem(rng)
    x, y = take(x, np.arange(120)), y[:120]
    outcomes = []
    for rows in (np.arange(120), rng.permutation(120)):
        shuffled = prepared(take(x, rows), y[rows])
        run = search(shuffled)
        picks = contents(x, y, rows[run.best.model.picks])
        output = exemplars.fitted(shuffled, run.best.model)[1]["output"].tolist()
        outcomes.append((run.setting, run.best.size, picks, output))
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("problem", [blobs, table])
def test_the_order_and_names_of_columns_and_classes_are_no_seed(problem):
    x, y = problem(np.random.default_rng(2))
    other = x.iloc[:, ::-1].set_axis(list("vwxyz"), axis=1) if problem is table else x[:, ::-1]
    _, model, wrong = fitted(x, y, "clean-medium", 20)
    _, again, wrong_again = fitted(other, -y, "clean-medium", 20)
    assert again.picks.tolist() == model.picks.tolist()
    assert wrong_again.tolist() == wrong.tolist()


def test_the_order_of_a_tables_columns_is_no_seed_even_where_all_rows_tie():
    x, y = one_hot(np.random.default_rng(3))
    x = pd.DataFrame(x).add_prefix("c")
    picks = [fitted(each, y, "clean-medium", 10)[1].picks for each in (x, x.iloc[:, ::-1])]
    assert picks[0].tolist() == picks[1].tolist()


def test_no_class_is_preferred_among_copies_with_different_labels():
    x, y = lattice(np.random.default_rng(4))
    picks = [fitted(x, labels, "noisy-wide", 20)[1].picks for labels in (y, -y)]
    assert sorted(contents(x, y, picks[0])) == sorted(contents(x, y, picks[1]))


def test_the_hash_is_splitmix64():
    """Its first two outputs from the seed 0. Stored certificates depend on this function."""
    states = np.array([0, 0x9E3779B97F4A7C15], np.uint64)
    assert order.mix(states).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def test_a_groups_row_is_uniform_even_if_all_groups_are_alike():
    """Nine copies of one row and one other row: the lowest hash would give 0 or 1, not a tenth."""
    x = np.tile([[1.0]] * 9 + [[2.0]], (3000, 1))
    groups = np.repeat(np.arange(3000), 10)
    rows = prepared(x, np.arange(30_000) % 10 == 9, groups)
    assert groups[rows.numbers].tolist() == list(range(3000))
    assert rows.labels.mean() == pytest.approx(0.1, abs=0.02)


def test_a_groups_row_depends_on_neither_the_order_of_rows_nor_the_names_of_groups():
    rng = np.random.default_rng(5)
    x, y = lattice(rng)
    groups = np.arange(ROWS) // 2
    shuffle = rng.permutation(ROWS)
    renamed = rng.permutation(ROWS // 2)[groups]
    first = prepared(x, y, groups).numbers
    second = shuffle[prepared(x[shuffle], y[shuffle], renamed[shuffle]).numbers]
    assert sorted(contents(x, y, first)) == sorted(contents(x, y, second))


def test_a_class_that_no_pick_has_is_never_answered():
    x, y = blobs(np.random.default_rng(0))
    rows, model, wrong = fitted(x, y, "clean-wide-by-column", 0)
    assert not model.known.all()
    front, arrays = exemplars.fitted(rows, model)
    network = exemplars.from_stored(stored_front(front), (4,), len(model.picks), 5, arrays)
    given = network.logits(x.astype(np.float32)).argmax(axis=1)
    assert model.known[given].all()
    assert not np.any((given != y) & ~wrong & ~np.isin(np.arange(ROWS), model.picks))


def test_the_bound_fails_no_more_often_than_delta_in_800_small_problems():
    """A problem is a list of 60 rows to draw from, so its true error is a plain mean.

    Leaving the picks out of k must fail more often than δ, or the simulation could show no flaw.
    """
    rng = np.random.default_rng(6)
    names = list(settings.settings_for("numbers"))
    bound = [bounds.compression(k, 40, delta=0.1) for k in range(41)]
    failures = []
    without_picks = []
    for trial in range(800):
        x = rng.normal(size=(60, 2)).astype(np.float32)
        y = ((x[:, 0] > 0) ^ (rng.random(60) < rng.choice([0, 0.1, 0.3]))).astype(int)
        drawn = rng.integers(0, 60, 40)
        rows = Rows.of_array(x[drawn], y[drawn], 2)
        model = Picker(rows, settings.settings_for("numbers")[names[trial % 16]]).run_to(trial % 5)
        errors = counting.unpicked(counting.wrong_rows(rows, [model], np.arange(40))[0], model)
        centres = model.space(x[drawn][model.picks])
        distances = ((model.space(x)[:, None] - centres) ** 2).sum(axis=2)
        scores = np.where(model.known, np.exp(-distances) @ model.weights, -np.inf)
        truth = np.mean(scores.argmax(axis=1) != y)
        failures.append(truth > bound[errors + len(model.picks)])
        without_picks.append(truth > bound[errors])
    assert np.mean(failures) <= 0.1 < np.mean(without_picks)


@pytest.mark.parametrize("seed", range(3))
def test_coin_flips_never_certify_below_one_half(seed):
    rng = np.random.default_rng(seed)
    rows = Rows.of_array(rng.normal(size=(200, 1 + 20 * seed)), rng.integers(0, 2, 200), 2)
    delta = 0.05 / settings.list_length("numbers", 200)
    assert bounds.compression(search(rows).best.size, 200, delta=delta) > 0.5


def test_images_that_are_too_wide_are_refused_before_they_are_copied():
    images = np.broadcast_to(np.uint8(0), (10**6, 224, 224, 3))  # 600 GB as floats
    with pytest.raises(ValueError, match=r"150,528 values.* 29 GB. Pass features='gradients'"):
        training.check_inputs(images, None, None)
    training.check_inputs(images[:10], None, None)


def test_a_table_is_as_wide_as_its_one_hot_categories():
    table = pd.DataFrame({f"c{column}": np.arange(6000) % 500 for column in range(30)})

    def check(is_category):
        kinds = dict.fromkeys(table, is_category)
        columns = TableEncoding.fit(table[:1], kinds, ["a", "b"], CellRules(Meaning()))
        training.check_inputs(table, columns, None)

    check(is_category=False)
    with pytest.raises(ValueError, match=r"15,060 values.* Pass fewer columns"):
        check(is_category=True)
