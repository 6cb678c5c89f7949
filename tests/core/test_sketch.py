import numpy as np
import pytest

from keras_gibbs_core.samples.seen import Sketch


def sketch_of(x):
    sketch = Sketch()
    sketch.add(x)
    return sketch


@pytest.mark.parametrize("rows", [slice(500), slice(None, None, 5)], ids=["groups", "one a group"])
def test_rows_are_recognized_although_each_group_shares_its_features(rows):
    x = np.repeat(np.random.default_rng(0).normal(size=(300, 4)), 5, axis=0)
    assert sketch_of(x).overlaps(x[rows])


@pytest.mark.parametrize("levels", [2, 4, 8, 30])
def test_fresh_rows_of_coarse_columns_are_not_taken_for_seen_ones(levels):
    generator = np.random.default_rng(levels)
    for _ in range(30):
        seen, fresh = (
            generator.integers(levels, size=(n, 4)) for n in generator.integers(20, 6000, 2)
        )
        assert not sketch_of(seen).overlaps(fresh)
