import numpy as np
import pytest

import keras_gibbs as kg
from keras_gibbs.studies.engine import worker
from keras_gibbs.studies.engine.settings import Settings


def test_subsets_are_nested_and_random_labels_are_random():
    data, parse = kg.datasets.load("mnist_sample"), worker.Settings.parse
    small, large = (worker.training_set(parse({"examples": n}), data) for n in (50, 500))
    np.testing.assert_array_equal(small[0], large[0][:50])
    agreement = np.mean(worker.training_set(parse({"label_noise": 1}), data)[1] == data.y_train)
    assert agreement == pytest.approx(0.1, abs=0.01)


def test_a_confusion_set_adds_randomly_labelled_rows_after_the_clean_ones():
    data = kg.datasets.load("mnist_sample")
    mixed, clean = (
        worker.training_set(Settings.parse(values), data)
        for values in ({"examples": 500, "confusion": 3000}, {"examples": 3500})
    )
    np.testing.assert_array_equal(mixed[0], clean[0])
    np.testing.assert_array_equal(mixed[1][:500], clean[1][:500])
    assert np.mean(mixed[1][500:] == clean[1][500:]) == pytest.approx(0.1, abs=0.02)
