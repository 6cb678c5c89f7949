import numpy as np
import pytest

from keras_gibbs_core.samples import pixels

BYTES = np.arange(256, dtype=np.uint8).reshape(4, 8, 8)


@pytest.mark.parametrize(("certified", "other"), [(BYTES, BYTES / 255), (BYTES / 255, BYTES)])
def test_images_on_the_other_scale_are_refused(certified, other):
    scale = pixels.scale_of(certified)
    pixels.refuse_other_scale(scale, certified)
    pixels.refuse_other_scale(scale, 0 * certified)
    with pytest.raises(ValueError, match="not on the scale that was certified"):
        pixels.refuse_other_scale(scale, other)


def test_tables_and_standardized_images_have_no_scale():
    assert pixels.scale_of(BYTES.reshape(4, 64)) is None
    assert pixels.scale_of(BYTES / 255 - 0.5) is None


def test_bytes_that_a_reader_scaled_are_given_back_exactly():
    np.testing.assert_array_equal(pixels.on_scale("0 to 255", pixels.unit_features(BYTES)), BYTES)
