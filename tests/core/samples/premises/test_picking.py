"""Rows that a dataset picks, pads or weights unevenly."""

import dataclasses

import keras
import numpy as np
import pandas as pd
import pytest

import keras_gibbs as kg
from keras_gibbs_core.samples.premises import picking
from keras_gibbs_core.samples.sample import Sample

GENERATOR = np.random.default_rng(0)
Y = (GENERATOR.random(1000) < 0.1).astype(int)
X = (GENERATOR.normal(size=(1000, 4)) + 1.5 * Y[:, None]).astype("float32")
BY_CLASS = np.argsort(Y, kind="stable")
MASK = (GENERATOR.random(1000) < 0.5).astype("float32")


def model(x):
    return (np.asarray(x)[:, 0] > 2).astype(int)


def dataset(*parts):
    import tensorflow as tf

    return tf.data.Dataset.from_tensor_slices(parts)


def mixture(**options):
    parts = [dataset(X[label == Y], Y[label == Y]) for label in (0, 1)]
    return type(parts[0]).sample_from_datasets(parts, seed=0, **options)


def validate(**options):
    logger = kg.BoundLogger(val_delta=0.05)
    other = np.random.default_rng(1).normal(size=X.shape)
    return kg.build_mlp(4, (), 2).fit(other, Y, 500, callbacks=[logger], verbose=0, **options)


@pytest.mark.parametrize(
    ("cut", "rows"),
    [
        (lambda rows: rows.batch(64).take(5), 320),
        (lambda rows: rows.skip(500).batch(64), 500),
    ],
)
def test_rows_in_the_order_of_their_classes_may_not_be_cut(cut, rows):
    with pytest.raises(kg.PremiseError, match="order of their classes"):
        kg.certify_holdout(model, cut(dataset(X[BY_CLASS], Y[BY_CLASS])))
    assert kg.certify_holdout(model, cut(dataset(X, Y))).n == rows


def test_a_last_batch_may_be_dropped_only_after_a_shuffle():
    import tensorflow as tf

    rows = dataset(X, Y)
    shuffled = rows.shuffle(1000, seed=0)
    buckets = (lambda x, y: tf.cast(x[1] > 1, tf.int32), [1], [64, 64])
    for cut in (
        rows.batch(64, drop_remainder=True),
        shuffled.bucket_by_sequence_length(*buckets, drop_remainder=True),
    ):
        with pytest.raises(kg.PremiseError, match="smaller last batch"):
            kg.certify_holdout(model, cut)
    assert kg.certify_holdout(model, shuffled.batch(64, drop_remainder=True)).n == 960


def test_a_dataset_may_not_round_its_length_down():
    class Rounded(keras.utils.PyDataset):
        def __init__(self, size):
            super().__init__()
            self.x, self.y, self.size = X, Y, size

        def __len__(self):
            return len(self.y) // self.size

        def __getitem__(self, at):
            return tuple(each[at * self.size :][: self.size] for each in (self.x, self.y))

    with pytest.raises(kg.PremiseError, match="smaller last batch"):
        kg.certify_holdout(model, Rounded(128))
    assert kg.certify_holdout(model, Rounded(125)).n == 1000


@pytest.mark.torch
def test_a_loader_may_not_skip_rows_as_it_joins_them():
    import torch
    from torch.utils import data

    def easy(batch):
        return data.default_collate([row for row in batch if abs(row[0][0]) > 0.1])

    rows = data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    with pytest.raises(kg.PremiseError, match="leaves some of its rows out"):
        kg.certify_holdout(model, data.DataLoader(rows, 64, collate_fn=easy))


def test_sorted_rows_pass_if_none_are_left_out():
    rows = dataset(X[BY_CLASS], Y[BY_CLASS])
    assert kg.certify_holdout(model, rows.batch(100, drop_remainder=True)).n == 1000


def test_a_mixture_must_use_up_its_parts():
    for uneven in (mixture(stop_on_empty_dataset=True), mixture().take(150)):
        with pytest.raises(kg.PremiseError, match="more often"):
            kg.certify_holdout(model, uneven.batch(64))
    assert kg.certify_holdout(model, mixture().batch(64)).n == 1000


@pytest.mark.torch
def test_a_loaders_samplers_are_read_at_any_depth():
    import torch
    from torch.utils import data

    parts = (X[BY_CLASS], Y[BY_CLASS], np.arange(1000))
    rows = data.TensorDataset(*map(torch.tensor, parts))
    assert kg.certify_holdout(model, data.DataLoader(rows, 64)).n == 1000
    with pytest.raises(kg.PremiseError, match="order of their classes"):
        kg.certify_holdout(model, data.DataLoader(rows, 64, drop_last=True))
    weighted = data.WeightedRandomSampler(1.0 + 9 * parts[1], 200, replacement=False)
    loader = data.DataLoader(rows, None, sampler=data.BatchSampler(weighted, 50, False))
    with pytest.raises(kg.PremiseError, match="more often"):
        kg.certify_holdout(model, loader)


@pytest.mark.parametrize(
    "route",
    [
        lambda weights: kg.certify_holdout(model, dataset(X, Y, weights).batch(64)),
        lambda weights: kg.certify_holdout(model, pd.DataFrame(X).assign(SampleWeight=weights), Y),
        lambda weights: validate(validation_data=(X, Y, weights)),
        lambda weights: validate(validation_data=dataset(X, Y, weights).batch(500)),
        lambda weights: validate(validation_split=0.3, sample_weight=weights),
        lambda weights: kg.certify_holdout(model, dataset(X, Y, np.c_[weights, weights]).batch(64)),
    ],
)
def test_sample_weights_must_be_equal(route):
    with pytest.raises(kg.PremiseError, match="sample weights that differ"):
        route(MASK)
    assert route(np.full(1000, 2, "float32"))


def test_a_logger_reads_the_weights_that_stand_by_name_beside_the_labels():
    rows = dataset(X, Y, {"sample_weight": MASK, "a": X[:, 1]}).batch(500)
    logger = kg.BoundLogger(validation_data=rows, val_delta=0.05)
    with pytest.raises(kg.PremiseError, match="sample weights that differ"):
        kg.build_mlp(4, (), 2).fit(X + 1, Y, 500, callbacks=[logger], verbose=0)


@pytest.mark.parametrize("mode", ["constant", "edge"])
def test_padding_is_refused_and_a_common_row_is_not(mode):
    x, y = np.pad(X, ((0, 24), (0, 0)), mode), np.pad(Y, (0, 24), mode)
    with pytest.raises(kg.PremiseError, match=r"last 2[45] rows are all the same"):
        kg.certify_holdout(model, x, y)
    mixed = np.random.default_rng(0).permutation(1024)
    assert kg.certify_holdout(model, x[mixed], y[mixed]).n == 1024


def test_empty_rows_that_sorting_put_last_pass():
    x = np.pad(X[np.argsort(X[:, 1])], ((0, 24), (0, 0)), constant_values=np.nan)
    assert kg.certify_holdout(model, x, np.pad(Y[np.argsort(X[:, 1])], (0, 24))).n == 1024


class Refilling(keras.utils.PyDataset):
    """Each batch is written into the same two arrays."""

    def __init__(self):
        super().__init__()
        self.x, self.y = X[:100].copy(), Y[:100].astype("int32")

    def __len__(self):
        return 10

    def __getitem__(self, index):
        rows = slice(100 * index, 100 * index + 100)
        self.x[:], self.y[:] = X[rows], Y[rows]
        return self.x, self.y


def test_a_dataset_may_fill_the_same_arrays_again():
    bound = kg.certify_holdout(model, X, Y).error_bound
    assert kg.certify_holdout(model, Refilling()).error_bound == bound
    network = kg.build_mlp(4, (), 2, seed=0)
    assert network.indicators(Refilling()).error == network.indicators(X, Y).error


def test_parts_that_are_shuffled_before_they_are_zipped_are_refused():
    def zipped(rows):
        return type(rows).zip((rows.map(lambda x, _: x), rows.map(lambda _, y: y))).batch(100)

    with pytest.raises(kg.PremiseError, match="shuffled apart"):
        kg.certify_holdout(model, zipped(dataset(X, Y).shuffle(1000)))
    fixed = dataset(X, Y).shuffle(1000, seed=0, reshuffle_each_iteration=False)
    assert kg.certify_holdout(model, zipped(fixed)).empirical_error == np.mean(model(X) != Y)


def test_a_rebatched_dataset_is_read():
    with pytest.raises(kg.PremiseError, match="smaller last batch"):
        kg.certify_holdout(model, dataset(X, Y).batch(10).rebatch(64, True))


def test_the_weights_in_a_matrix_are_refused():
    import xgboost

    booster = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(X + 0.1, Y), 2)
    with pytest.raises(kg.PremiseError, match="sample weights"):
        kg.certify_holdout(booster, xgboost.DMatrix(X, weight=10 - 9 * Y), Y)
    assert kg.certify_holdout(booster, xgboost.DMatrix(X), Y).n == 1000


def test_a_plain_weight_is_refused_only_if_each_class_has_one():
    def certify(weight):
        rows = pd.DataFrame({"first": X[:, 0], "weight": weight})
        return kg.certify_holdout(model, rows, Y)

    with pytest.raises(kg.PremiseError, match="sample weights"):
        certify(10 - 9 * Y)
    assert certify(70 + X[:, 1]).n == 1000


def test_chances_that_the_labels_settle_are_weights_under_any_name():
    rows = pd.DataFrame({"first": X[:, 0], "keep": np.where(Y, 1, 0.1)})
    with pytest.raises(kg.PremiseError, match="sample weights"):
        kg.certify_holdout(model, rows, Y)
    assert kg.certify_holdout(model, rows.assign(keep=np.where(X[:, 1] > 0, 1, 0.1)), Y).n == 1000


def test_a_stretch_of_the_classes_is_refused_and_other_absent_classes_are_stated():
    def certify(*present):
        labels = np.random.default_rng(0).choice(present, len(X))
        return kg.certify_holdout(lambda x: np.tile(np.exp(x), 2) + np.arange(8), X, labels)

    with pytest.raises(kg.PremiseError, match="only 2 of the model's 8 classes"):
        certify(6, 7)
    assert "which lack 5 of the 8" in str(certify(1, 4, 7))
    assert "lack" not in str(certify(*range(8)))


def test_validation_rows_of_one_class_get_no_bound():
    with pytest.raises(kg.PremiseError, match="only 1 of the model's 2 classes"):
        validate(validation_data=(X[Y == 1], Y[Y == 1]))


def test_rows_that_the_model_flagged_are_refused():
    flagged = model(X) == 1
    with pytest.raises(kg.PremiseError, match="only flagged rows"):
        kg.certify_holdout(model, X[flagged], Y[flagged], rates=["recall"])


@pytest.mark.parametrize(("name", "kinds"), [("class_weight", Y), ("inv_prob", model(X))])
def test_a_weight_that_the_label_or_the_answer_settles_is_refused(name, kinds):
    rows = pd.DataFrame({"first": X[:, 0], name: 10 - 9 * kinds})
    with pytest.raises(kg.PremiseError, match="sample weights"):
        kg.certify_holdout(model, rows, Y)


@pytest.mark.parametrize(
    "marks",
    [
        {"reviewed": MASK},
        {"status": np.where(MASK, "done", "not reviewed")},
        {"reviewer": np.where(MASK, np.abs(X[:, 3] * 9).round(), np.nan)},
    ],
)
def test_labels_that_were_filled_in_where_nobody_looked_are_refused(marks):
    rows = pd.DataFrame({"first": X[:, 0], **marks})
    with pytest.raises(kg.PremiseError, match="filled in"):
        kg.certify_holdout(model, rows, Y * MASK)
    assert kg.certify_holdout(model, rows, Y).n == 1000


def test_a_split_after_a_shuffle_inside_another_step_is_refused():
    inside = dataset(X[None], Y[None]).flat_map(lambda x, y: dataset(x, y).shuffle(1000))
    numbered = dataset(X, Y).shuffle(1000).enumerate().map(lambda at, row: (at % 4, row))
    deeper = dataset(X[None, None], Y[None, None]).flat_map(
        lambda x, y: dataset(x, y).flat_map(lambda x, y: dataset(x, y).shuffle(1000))
    )
    by_place = numbered.filter(lambda at, _: at == 0).map(lambda _, row: row)
    for rows in (inside.take(300), deeper.take(300), by_place):
        with pytest.raises(kg.SeenDataError, match="shuffled anew"):
            kg.certify_holdout(model, rows.batch(100))


def test_a_shuffle_may_not_hide_a_cut():
    rows = dataset(X[BY_CLASS], Y[BY_CLASS])
    with pytest.raises(kg.PremiseError, match="then shuffles the rest"):
        kg.certify_holdout(model, rows.take(950).shuffle(950).batch(100))
    mixed = rows.shuffle(1000, seed=0, reshuffle_each_iteration=False)
    assert kg.certify_holdout(model, mixed.take(950).shuffle(950).batch(100)).n == 950


def test_a_split_by_chance_is_refused():
    import tensorflow as tf

    rows = dataset(X, Y).filter(lambda x, y: tf.function(lambda: tf.random.uniform(()))() < 0.3)
    with pytest.raises(kg.SeenDataError, match="by chance"):
        kg.certify_holdout(model, rows.batch(100))


def test_a_filter_by_chance_is_refused_inside_a_function_and_behind_a_cache():
    import tensorflow as tf

    def is_kept(x, y):
        return (y == 1) | (tf.random.uniform(tf.shape(y)) < 0.3)

    def masked(x, y):
        kept = is_kept(x, y)
        return x[kept], y[kept]

    batches = dataset(X, Y).batch(500)
    inner = batches.flat_map(lambda x, y: dataset(x, y).filter(is_kept)).batch(100)
    for rows in (inner, batches.map(masked)):
        with pytest.raises(kg.SeenDataError, match="by chance"):
            kg.certify_holdout(model, rows.cache())


def test_lists_and_flags_under_such_names_are_no_weights():
    lists = [[at] for at in range(1000)]
    rows = pd.DataFrame(
        {"first": X[:, 0], "overweight": model(X), "w": lists, "reviewed_by": lists}
    )
    assert kg.certify_holdout(lambda x: x["first"] > 2, rows, Y).n == 1000


def test_a_split_of_shuffled_shards_or_by_take_while_is_refused():
    import tensorflow as tf

    shards = [dataset(X[at::2], Y[at::2]).shuffle(500, seed=0) for at in (0, 1)]
    mixed = tf.data.Dataset.from_tensor_slices(shards).interleave(lambda shard: shard)
    early = shards[0].enumerate().take_while(lambda at, row: at < 200).map(lambda at, row: row)
    for part in (mixed.take(200), early):
        with pytest.raises(kg.SeenDataError, match="shuffled anew"):
            kg.certify_holdout(model, part.batch(50))


def test_a_dataset_that_gives_other_rows_at_each_pass_is_refused():
    import tensorflow as tf

    rows = dataset(X, Y)
    generator = np.random.default_rng(0)

    def lot():  # TensorFlow's own draws start again at each pass once a global seed is set
        return tf.ensure_shape(tf.numpy_function(generator.random, [], tf.float64), [])

    noisy = rows.map(lambda x, y: (x + tf.cast(lot(), x.dtype), y))
    for each in (rows.filter(lambda x, y: lot() < 0.3), noisy):
        with pytest.raises(kg.SeenDataError, match="other rows at each pass"):
            kg.certify_holdout(model, each.batch(50))
    assert kg.certify_holdout(model, rows.shuffle(1000).batch(64)).n == 1000


@pytest.mark.torch
def test_a_loaders_rows_are_followed_through_its_wrappers():
    import torch
    from torch.utils import data

    rows = data.TensorDataset(torch.tensor(X[BY_CLASS]), torch.tensor(Y[BY_CLASS]))
    end = range(400, 1000)
    for loader in (
        data.DataLoader(rows, 64, sampler=data.SequentialSampler(range(0, 1000, 2))),
        data.DataLoader(data.ConcatDataset([data.Subset(rows, end)]), 64),
        data.DataLoader(data.Subset(rows, tuple(end)), 64),
        data.DataLoader(rows, 64, sampler=data.DistributedSampler(range(600), 1, 0)),
        data.DataLoader(rows, 64, sampler=data.DistributedSampler(rows, 2, 0, shuffle=False)),
        data.DataLoader(
            rows, batch_sampler=data.BatchSampler(data.SubsetRandomSampler(end), 64, False)
        ),
    ):
        with pytest.raises(kg.PremiseError, match="leaves"):
            kg.certify_holdout(model, loader)


def test_one_linear_unit_that_was_trained_towards_0_and_1_gets_no_bound():
    network = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    network.compile(loss="mse")
    logger = kg.BoundLogger(-X, Y, validation_data=(X, Y), val_delta=0.05)
    with pytest.raises(ValueError, match="one linear unit"):
        network.fit(-X, Y, 500, validation_data=(X, Y), callbacks=[logger], verbose=0)


def test_a_cache_does_not_hide_a_split_by_lots():
    import tensorflow as tf

    lots = tf.data.Dataset.random(1, rerandomize_each_iteration=True)
    part = tf.data.Dataset.zip(lots, dataset(X, Y)).filter(lambda lot, row: lot % 4 == 0)
    with pytest.raises(kg.SeenDataError, match="by chance"):
        kg.certify_holdout(model, part.map(lambda lot, row: row).cache().batch(50))


@pytest.mark.torch
def test_a_loader_may_list_its_batches():
    import torch
    from torch.utils import data

    rows = data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    listed = [list(range(600)), list(range(600, 1000))]
    assert kg.certify_holdout(model, data.DataLoader(rows, batch_sampler=listed)).n == 1000


class Resplit(keras.utils.PyDataset):
    num_batches = 1
    places = np.arange(1000)

    def __getitem__(self, at):
        return X[self.places[:300]], Y[self.places[:300]]

    def on_epoch_end(self):
        self.places = np.roll(self.places, 300)


class ResplitFirst(Resplit):
    on_epoch_begin, on_epoch_end = Resplit.on_epoch_end, keras.utils.PyDataset.on_epoch_end


@pytest.mark.parametrize("kind", [Resplit, ResplitFirst])
def test_a_dataset_may_not_split_again_between_epochs(kind):
    with pytest.raises(kg.SeenDataError, match="other rows at each pass"):
        kg.certify_holdout(model, kind())
    with pytest.raises(kg.SeenDataError, match="other rows at each pass"):
        validate(validation_data=Resplit())


def test_rows_may_not_be_lost_to_ignored_errors():
    import tensorflow as tf

    def checked(x):
        uncounted = dataset(x, Y).filter(lambda x, y: True)  # as the rows of a file are
        rows = uncounted.map(lambda x, y: (tf.debugging.check_numerics(x, ""), y))
        return rows.ignore_errors().batch(50)

    with pytest.raises(kg.PremiseError, match="ignore_errors"):
        kg.certify_holdout(model, checked(np.where(X > 2.5, np.nan, X)))
    assert kg.certify_holdout(model, checked(X)).n == 1000


def test_the_steps_of_an_old_style_pipeline_are_read():
    import tensorflow as tf

    rows = tf.compat.v1.data.Dataset.from_tensor_slices((X, Y))
    with pytest.raises(kg.SeenDataError, match="other rows at each pass"):
        kg.certify_holdout(model, rows.shuffle(1000).take(400).batch(50).cache())
    assert kg.certify_holdout(model, rows.batch(50)).n == 1000


def test_the_end_of_a_sorted_list_of_files_is_no_sample(tmp_path):
    generator = np.random.default_rng(0)
    for name, count in (("healthy", 170), ("sick", 30)):
        (tmp_path / name).mkdir()
        for at in range(count):
            pixels = generator.integers(256, size=(4, 4, 3), dtype="uint8")
            keras.utils.save_img(tmp_path / name / f"{at}.png", pixels, scale=False)

    def certify(**options):
        rows = keras.utils.image_dataset_from_directory(tmp_path, image_size=(4, 4), **options)
        return kg.certify_holdout(
            lambda x: np.where(np.asarray(x)[:, 0, 0, 0] > 128, "sick", "healthy"), rows
        )

    split = {"validation_split": 0.3, "subset": "validation"}
    with pytest.raises(kg.PremiseError, match="order of their classes"):
        certify(shuffle=False, **split)
    assert (certify(shuffle=False).n, certify(seed=0, **split).n) == (200, 60)
    (tmp_path / "sick" / "0.png").rename(tmp_path / "sick" / "0.webp")
    with pytest.raises(kg.PremiseError, match="passed over .*0.webp"):
        certify()


@pytest.mark.parametrize("layout", ["{at}.txt", "{at}/note.txt"])
def test_the_end_of_any_sorted_folder_is_refused_also_if_it_is_shuffled_later(tmp_path, layout):
    generator = np.random.default_rng(0)
    for at in range(200):
        path = tmp_path / ("healthy" if at < 170 else "sick") / layout.format(at=at)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(" ".join(generator.choice(10_000, 6).astype(str)))

    def read(**options):
        return keras.utils.text_dataset_from_directory(tmp_path, batch_size=None, **options)

    def certify(rows):
        return kg.certify_holdout(lambda x: [len(text) % 2 for text in x], rows.batch(32))

    split = {"validation_split": 0.3, "subset": "validation"}
    with pytest.raises(kg.PremiseError, match="order of their classes"):
        certify(read(shuffle=False, **split))
    with pytest.raises(kg.PremiseError, match="then shuffles"):
        certify(read(shuffle=False, **split).shuffle(100))
    assert certify(read(shuffle=False).shuffle(100)).n == 200
    assert certify(read(seed=0, **split).shuffle(100)).n == 60


def test_an_older_iterator_may_not_shuffle_the_end_of_its_rows():
    import tensorflow as tf

    generator = tf.keras.preprocessing.image.ImageDataGenerator(validation_split=0.5)

    def certify(shuffle):
        rows = generator.flow(X.reshape(-1, 2, 2, 1), Y, subset="validation", shuffle=shuffle)
        return kg.certify_holdout(lambda x: model(x.reshape(-1, 4)), rows)

    with pytest.raises(kg.PremiseError, match="then shuffles"):
        certify(shuffle=True)
    assert certify(shuffle=False).n == 500


def test_a_shard_of_classes_that_come_by_turns_lacks_some():
    rows = dataset(X, np.arange(1000) % 4).shard(2, 0).batch(100)
    with pytest.raises(kg.PremiseError, match="by turns"):
        kg.certify_holdout(lambda x: (x[:, 0] > 0) * 2, rows)


def test_a_shard_of_sorted_batches_is_no_even_share():
    order = np.argsort(Y)
    rows = dataset(X[order], Y[order])
    with pytest.raises(kg.PremiseError, match="order of their classes"):
        kg.certify_holdout(model, rows.batch(200).shard(3, 0))
    assert kg.certify_holdout(model, dataset(X, Y).shard(4, 0).batch(200)).n == 250


def test_the_parts_of_a_pipeline_may_not_drop_their_last_batches():
    halves = dataset(X.reshape(2, 500, 4), Y.reshape(2, 500))
    with pytest.raises(kg.PremiseError, match="smaller last batch"):
        kg.certify_holdout(model, halves.flat_map(lambda x, y: dataset(x, y).batch(64, True)))
    assert (
        kg.certify_holdout(model, halves.flat_map(lambda x, y: dataset(x, y).batch(64))).n == 1000
    )


@pytest.mark.torch
def test_any_loader_that_knows_its_size_must_give_all_rows():
    from torch.utils import data

    rows = list(zip(X, Y, strict=True))

    class Stream(data.IterableDataset):
        def __iter__(self):
            return iter(rows)

        def __len__(self):
            return len(rows)

    def skipping(batch):
        return data.default_collate([row for row in batch if row[0][1] < 1])

    for loader in (
        data.DataLoader(Stream(), 256, drop_last=True),
        data.DataLoader(Stream(), 256, collate_fn=skipping),
        data.DataLoader(rows, batch_sampler=[range(500), range(500, 1000)], collate_fn=skipping),
    ):
        with pytest.raises(kg.PremiseError, match="smaller last batch"):
            kg.certify_holdout(model, loader)
    assert kg.certify_holdout(model, data.DataLoader(Stream(), 256)).n == 1000


def test_weights_may_follow_the_old_models_answer_or_the_score():
    scores, old = 1 / (1 + np.exp(-X[:, 0])), (X[:, 0] + X[:, 1] > 1).astype(int)
    with pytest.raises(kg.PremiseError, match="sample weights"):
        kg.certify_holdout(
            model, pd.DataFrame({"first": X[:, 0], "w": 20 - 19 * old}), Y, against=old
        )
    by = pd.DataFrame({"weight": 1 / scores})
    sample = dataclasses.replace(Sample.of(scores, Y), is_recorded=True, others=by)
    with pytest.raises(kg.PremiseError, match="sample weights"):
        picking.check(sample)


def test_masked_validation_labels_are_no_labels():
    with pytest.raises(ValueError, match="masked values"):
        validate(validation_data=(X, np.ma.array(Y, mask=X[:, 1] > 1)))


def test_a_pipeline_may_not_balance_its_classes():
    import tensorflow as tf

    datasets = tf.data.Dataset
    parts = [dataset(X[Y == 0], Y[Y == 0]), dataset(X[Y == 1][:100], Y[Y == 1][:100])]
    rows, turns = dataset(X, Y), datasets.range(2)
    for balanced in (
        datasets.zip(*parts).flat_map(
            lambda a, b: datasets.from_tensors(a).concatenate(datasets.from_tensors(b))
        ),
        datasets.choose_from_datasets(parts, turns.repeat(100), stop_on_empty_dataset=False),
        turns.interleave(lambda kind: rows.filter(lambda x, y: y == kind).take(100)),
        rows.group_by_window(lambda x, y: tf.cast(y, "int64"), lambda _, kind: kind.take(99), 1000),
        datasets.sample_from_datasets([part.take(50) for part in parts]),
        parts[1].concatenate(parts[0].shard(9, 0)),
        datasets.zip(rows.filter(lambda x, y: y == 0), rows.filter(lambda x, y: y == 1)).flat_map(
            lambda a, b: datasets.from_tensors(a).concatenate(datasets.from_tensors(b))
        ),
    ):
        with pytest.raises(kg.PremiseError, match="more often"):
            kg.certify_holdout(model, balanced.batch(50))
    by_turns = datasets.from_tensor_slices(parts).interleave(lambda part: part, cycle_length=2)
    with pytest.raises(kg.PremiseError, match="not shuffled together"):
        kg.certify_holdout(model, by_turns.take(200).batch(50))
    assert kg.certify_holdout(model, rows.take(200).batch(50)).n == 200


def test_a_split_within_each_shard_is_refused_though_a_cache_hides_it():
    shards = dataset(X.reshape(5, 200, 4), Y.reshape(5, 200))
    within = shards.flat_map(lambda x, y: dataset(x, y).shuffle(200).skip(100))
    windows = dataset(np.arange(1000)).shuffle(1000).window(1, 3).flat_map(lambda each: each)
    gather = keras.ops.take
    every_third = windows.map(lambda at: (gather(X, at, axis=0), gather(Y, at)))
    for rows in (within, every_third):
        with pytest.raises(kg.SeenDataError, match="other rows at each pass"):
            kg.certify_holdout(model, rows.cache().batch(100))


@pytest.mark.torch
def test_whole_numbers_beside_a_loaders_labels_are_weights_if_the_labels_settle_them():
    import torch

    def loader(third):
        rows = torch.utils.data.TensorDataset(*map(torch.tensor, (X, Y, third)))
        return torch.utils.data.DataLoader(rows, 64)

    with pytest.raises(kg.PremiseError, match="sample weights"):
        kg.certify_holdout(model, loader(np.where(Y, 1, 10)))
    assert kg.certify_holdout(model, loader(GENERATOR.permutation(1000))).n == 1000


@pytest.mark.torch
def test_a_dataset_that_wraps_another_names_its_own_classes():
    import torch

    class Folder(torch.utils.data.TensorDataset):
        def __init__(self, labels, class_to_idx):
            super().__init__(torch.tensor(X), torch.tensor(labels))
            self.class_to_idx = class_to_idx

    outer = Folder(Y, {"well": 0, "ill": 1})
    outer.dataset = Folder(1 - Y, {"ill": 0, "well": 1})
    loader = torch.utils.data.DataLoader(torch.utils.data.Subset(outer, range(1000)), 64)
    cert = kg.certify_holdout(lambda x: np.eye(2)[model(x)], loader, positive="ill", rates="recall")
    assert cert.statement("recall").observed == pytest.approx(model(X)[Y == 1].mean())


@pytest.mark.torch
def test_a_loader_of_a_plain_list_is_remembered():
    import torch

    network = kg.build_mlp(4, (4,), 2)
    loader = torch.utils.data.DataLoader(list(zip(X, Y, strict=True)), 100)
    network.fit(loader, verbose=0)
    with pytest.raises(kg.SeenDataError, match="fitted on these rows"):
        kg.certify_holdout(network, X, Y)


def test_parts_that_were_shuffled_and_then_joined_may_not_be_cut():
    import tensorflow as tf

    parts = [dataset(X[label == Y], Y[label == Y]).shuffle(1000, 0, False) for label in (0, 1)]
    mixture = tf.data.Dataset.sample_from_datasets(parts, [0.95, 0.05], seed=0)
    with pytest.raises(kg.PremiseError, match="leaves"):
        kg.certify_holdout(model, mixture.batch(256, drop_remainder=True))
    with pytest.raises(kg.PremiseError, match="not shuffled together"):
        kg.certify_holdout(model, parts[0].concatenate(parts[1]).take(700).shuffle(700).batch(50))


@pytest.mark.parametrize(
    "step",
    [
        lambda rows: rows.ignore_errors(),
        lambda rows: rows.take_while(lambda x, y: x[0] < 2),
        lambda rows: rows.sample_from_datasets([rows, rows], stop_on_empty_dataset=True),
    ],
)
def test_a_step_that_may_leave_rows_out_is_refused_inside_a_function(step):
    halves = dataset(X.reshape(2, 500, 4), Y.reshape(2, 500))
    with pytest.raises(kg.PremiseError, match="each of its parts"):
        kg.certify_holdout(model, halves.flat_map(lambda x, y: step(dataset(x, y))).batch(50))


@pytest.mark.parametrize("held", [(X, Y), {0: X, 1: Y}])
def test_a_length_may_not_be_rounded_down_wherever_the_rows_are_held(held):
    class Rounded(keras.utils.PyDataset):
        def __init__(self):
            super().__init__()
            self.held = held

        def __len__(self):
            return len(Y) // 256

        def __getitem__(self, at):
            return tuple(self.held[part][256 * at : 256 * (at + 1)] for part in (0, 1))

    with pytest.raises(kg.PremiseError, match="rounded down"):
        kg.certify_holdout(model, Rounded())


@pytest.mark.parametrize("way", ["joined", "within", "in pairs"])
def test_classes_that_lose_different_shares_are_refused(way):
    generator = np.random.default_rng(0)
    y = (generator.random(1500) < 0.3).astype(int)
    x = generator.normal(size=(1500, 2)) + y[:, None]
    parts = [dataset(x[y == label], y[y == label]) for label in (0, 1)]
    parts = [part.shuffle(1500, seed=0, reshuffle_each_iteration=False) for part in parts]
    nested = parts[0].from_tensor_slices(parts)
    rows = {
        "joined": parts[0].skip(300).concatenate(parts[1].skip(300)).shuffle(1500),
        "within": nested.flat_map(lambda part: part.skip(300)).shuffle(1500),
        "in pairs": nested.interleave(lambda part: part, 2, block_length=2).take(600),
    }[way]
    with pytest.raises(kg.PremiseError, match=r"cut apart|`skip` in each|not shuffled together"):
        kg.certify_holdout(lambda x: x[:, 0] > 1, rows.batch(64))


def test_the_start_of_rows_that_are_sorted_by_a_feature_is_no_sample():
    order = np.argsort(X[:, 1])
    with pytest.raises(kg.PremiseError, match="or of a column"):
        kg.certify_holdout(model, dataset(X[order], Y[order] ^ (MASK > 0)).take(400).batch(64))


@pytest.mark.parametrize(
    "places", [np.random.default_rng(0).permutation(910)[:800], np.r_[0:910, 960:1000]]
)
def test_a_subset_of_sorted_rows_is_a_cut_in_any_order_and_with_gaps(places):
    data = pytest.importorskip("torch.utils.data")
    rows = list(zip(X[BY_CLASS], Y[BY_CLASS], strict=True))
    with pytest.raises(kg.PremiseError, match="leaves out"):
        kg.certify_holdout(model, data.DataLoader(data.Subset(rows, places), 64))
    drawn = data.Subset(rows, np.random.default_rng(1).permutation(1000)[:500])
    assert kg.certify_holdout(model, data.DataLoader(drawn, 64)).n == 500


def test_a_cache_in_a_file_may_hold_other_rows(tmp_path):
    with pytest.raises(kg.PremiseError, match="cached in a file"):
        kg.certify_holdout(model, dataset(X, Y).cache(str(tmp_path / "rows")).batch(64))
    assert kg.certify_holdout(model, dataset(X, Y).cache().batch(64)).n == 1000


def test_a_loader_may_not_thin_one_of_its_parts():
    data = pytest.importorskip("torch.utils.data")
    parts = [list(zip(X[label == Y], Y[label == Y], strict=True)) for label in (0, 1)]
    halves = [
        data.Subset(part, np.random.default_rng(0).permutation(len(part))[::2]) for part in parts
    ]
    with pytest.raises(kg.PremiseError, match="cut apart"):
        kg.certify_holdout(model, data.DataLoader(data.ConcatDataset([halves[0], parts[1]]), 64))
    assert kg.certify_holdout(model, data.DataLoader(data.ConcatDataset(halves), 64)).n >= 500


@pytest.mark.parametrize("way", ["zip", "counter", "shard", "stride", "subsets"])
def test_every_way_to_keep_rows_by_their_place_is_a_cut(way):
    data = pytest.importorskip("torch.utils.data")
    turns = np.arange(1000) % 2
    rows, pairs = dataset(X[BY_CLASS], Y[BY_CLASS]), list(zip(X, turns, strict=True))
    drawn = np.random.default_rng(0).permutation(1000)
    subsets = [
        data.Subset(pairs, drawn[turns[drawn] == at][:size]) for at, size in enumerate([400, 100])
    ]
    counter = rows.range(1000).filter(lambda at: at < 950)
    given = {
        "zip": rows.zip(rows.range(950), rows).map(lambda at, row: row).batch(64),
        "counter": counter.map(
            lambda at: [keras.ops.take(each[BY_CLASS], at, 0) for each in (X, Y)]
        ).batch(64),
        "shard": dataset(X, turns).shard(2, 0).shuffle(500).batch(64),
        "stride": data.DataLoader(data.Subset(pairs, range(0, 1000, 2)), 64),
        "subsets": data.DataLoader(data.ConcatDataset(subsets), 64),
    }[way]
    with pytest.raises(kg.PremiseError, match="leaves"):
        kg.certify_holdout(model, given)


def test_a_cut_of_joined_sources_may_lack_one():
    data = pytest.importorskip("torch.utils.data")
    joined = dataset(X[:500], Y[:500]).concatenate(dataset(X[500:], Y[500:]))
    pairs = list(zip(X, Y, strict=True))

    class Transformed(data.Dataset):
        def __init__(self, rows):
            self.rows = rows

        def __len__(self):
            return len(self.rows)

        def __getitem__(self, at):
            return self.rows[at]

    end = data.Subset(data.ConcatDataset([pairs[:500], pairs[500:]]), range(600, 1000))
    fixed = {"seed": 0, "reshuffle_each_iteration": False}
    for given in (
        joined.skip(600).batch(64),
        joined.batch(200).skip(3),
        joined.batch(100).shuffle(10, **fixed).take(4),
        joined.shuffle(50, **fixed).skip(600).batch(64),
        data.DataLoader(Transformed(Transformed(end)), 64),
        data.DataLoader(data.ConcatDataset([end.dataset]), 64, sampler=set(range(400))),
    ):
        with pytest.raises(kg.PremiseError, match="not shuffled together"):
            kg.certify_holdout(model, given)
    mixed = joined.shuffle(1000, seed=0, reshuffle_each_iteration=False)
    assert kg.certify_holdout(model, mixed.skip(600).batch(64)).n == 400
