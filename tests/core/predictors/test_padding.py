"""A dataset that pads each batch on its own needs a model that ignores the padding."""

import numpy as np
import pytest

from certifying import certify


class Padded:
    """Batches of one channel, with their steps along `axis`."""

    num_batches = 20

    def __init__(self, axis):
        self.axis = axis

    def __getitem__(self, at):
        generator = np.random.default_rng(at)
        lengths = np.r_[30 + at, generator.integers(5, 30, 15)]
        x = generator.uniform(-1, -0.1, (16, 30 + at)) * (np.arange(30 + at) < lengths[:, None])
        return np.expand_dims(x, 3 - self.axis), generator.integers(2, size=16)


def mean(x):
    return -x.mean(axis=(1, 2))


def peak(x):
    """More padding changes nothing here, and none does."""
    return 0.5 + x.max(axis=(1, 2)) / 2


def masked_mean(x):
    return -x.sum(axis=(1, 2)) / np.count_nonzero(x, axis=(1, 2))


@pytest.mark.parametrize("axis", [1, 2])
def test_padding_along_any_axis_must_not_matter(axis):
    for model in (mean, peak):
        with pytest.raises(ValueError, match="how far its batch is padded"):
            certify(model, Padded(axis), None)
    assert certify(masked_mean, Padded(axis), None).n == 320
