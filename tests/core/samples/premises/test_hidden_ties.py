"""Ids, dates and copies that a first look at the columns would miss."""

import collections

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import keras_gibbs as kg
from churn import ANSWERS, X, Y


def test_an_id_inside_a_file_name_ties_its_rows():
    generator = np.random.default_rng(1)
    subject = generator.permutation(800) // 8
    x = X.iloc[subject].reset_index(drop=True) + generator.normal(0, 0.3, (800, 3))
    x.index = [f"take{row}_S{each:03}.wav" for row, each in enumerate(subject)]
    with pytest.raises(kg.PremiseError, match=r"share one piece of .* such as 'S0"):
        kg.certify_holdout(lambda x: x["a"] > 0, x, Y.to_numpy()[subject])
    assert kg.certify_holdout(lambda x: x["a"] > 0, X.set_axis(x.index), Y.to_numpy()).n == 800


def test_an_unnamed_id_that_settles_the_errors_ties_its_rows():
    generator = np.random.default_rng(1)
    writer = generator.permutation(800) // 8
    slant, is_misread = generator.normal(0, 2, 100), generator.random(100) < 0.2
    x = X[["a"]].assign(writer=[f"k{each}" for each in writer], slant=X["b"] + slant[writer])
    with pytest.raises(kg.PremiseError, match="share a value of 'writer'"):
        kg.certify_holdout(lambda x: x["a"] > 0, x, ANSWERS ^ is_misread[writer])


@pytest.mark.parametrize("form", ["%d %b %Y", "%b %d, %Y", "%d/%b/%Y:%H:%M:%S +0000"])
def test_a_series_is_known_by_its_dates_though_the_first_are_in_may(form):
    generator = np.random.default_rng(1)
    days = np.r_[0:3, 3 + generator.permutation(797)]
    dates = pd.date_range("2021-05-13", periods=800)[days].strftime(form)
    is_bad_spell = np.repeat(generator.random(40) < 0.3, 20)[days]
    with pytest.raises(kg.PremiseError, match="order of 'date'"):
        kg.certify_holdout(lambda x: x["a"] > 0, X.assign(date=dates), ANSWERS ^ is_bad_spell)


def test_named_tuples_frames_in_batches_and_series_keep_their_names():
    generator = np.random.default_rng(1)
    import tensorflow as tf

    class Frames(keras.utils.PyDataset):
        num_batches = 2

        def __getitem__(self, at):
            return x[400 * at :][:400], ANSWERS[400 * at :][:400]

    x = X[["a"]].assign(patient_id=generator.permutation(800) // 8)
    named = collections.namedtuple("Row", x.columns)(*(each.to_numpy() for _, each in x.items()))
    for model, *rows in [
        (lambda x: x.a > 0, tf.data.Dataset.from_tensor_slices((named, ANSWERS)).batch(400)),
        (lambda x: x["a"] > 0, Frames()),
        (lambda x: [row["a"] > 0 for row in x], [row for _, row in x.iterrows()], ANSWERS),
    ]:
        with pytest.raises(kg.PremiseError, match="'patient_id' repeats"):
            kg.certify_holdout(model, *rows)


def test_an_oversampled_class_shows_among_coarse_columns_that_repeat_by_chance():
    generator = np.random.default_rng(0)
    x = generator.geometric(0.55, (8000, 12))
    y = (x[:, 0] + generator.normal(size=8000) > 3).astype(int)
    assert kg.certify_holdout(lambda x: x[:, 0] > 2, x, y).n == 8000
    again = generator.choice(np.flatnonzero(y), 3000)
    rows = generator.permutation(np.r_[np.flatnonzero(y == 0)[:3000], again])
    with pytest.raises(kg.PremiseError, match="are copies"):
        kg.certify_holdout(lambda x: x[:, 0] > 2, x[rows], y[rows])


def test_training_rows_that_come_first_show_by_their_errors():
    answers = np.where(np.arange(800) < 500, Y, ANSWERS)
    with pytest.raises(kg.PremiseError, match=r"0\.0% of the first 500 rows"):
        kg.certify_predictions(Y, answers)
    by_confidence = np.argsort(-X["a"].abs().to_numpy())
    assert (
        kg.certify_holdout(lambda x: x["a"] > 0, X.iloc[by_confidence], Y[by_confidence]).n == 800
    )


def patients_images(views):
    generator = np.random.default_rng(0)
    patient = np.repeat(np.arange(200), views)
    looks = generator.normal(size=(200, 8, 8))[patient] + generator.normal(
        size=(len(patient), 8, 8)
    )
    return (
        (128 + 25 * looks).clip(0, 255).astype(np.uint8),
        generator.integers(2, size=200)[patient],
        patient,
    )


def test_an_id_beside_the_arrays_of_a_file_keeps_its_rows_together(tmp_path):
    order = np.random.default_rng(0).permutation(1000)
    x, y, patient = (each[order] for each in patients_images(5))
    np.savez(tmp_path / "visits.npz", x=x, y=y, patient_id=patient)
    data = kg.datasets.load(tmp_path / "visits.npz")
    assert not set(data.groups_train) & set(data.groups_test)


@pytest.mark.parametrize("shares_patients", [True, False])
def test_a_split_folder_may_not_have_a_patient_on_both_sides(shares_patients, tmp_path):
    for at, (image, label, patient) in enumerate(zip(*patients_images(4), strict=True)):
        is_test = at % 4 == 3 if shares_patients else patient < 50
        folder = tmp_path / ("test" if is_test else "train") / "ab"[label]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"patient{patient:03}_view{at % 4}.png")
    if shares_patients:
        with pytest.raises(kg.PremiseError, match="Test images share one piece"):
            kg.datasets.load(tmp_path)
    else:
        assert len(kg.datasets.load(tmp_path).y_test) == 200
