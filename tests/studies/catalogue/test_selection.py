import pytest

from keras_gibbs.studies.catalogue import selection


@pytest.mark.parametrize("name", selection.NAMES)
def test_a_full_study_fits_small_data_and_keeps_its_verdicts(name):
    (full,) = selection.select([name], ["digits.npz"])
    fitted = selection.within(full, 1438)
    assert fitted.rows_needed == min(1438, full.rows_needed)
    assert selection.is_unaltered(fitted)
    (shipped,) = selection.select([name], ["mnist"])
    assert selection.is_unaltered(selection.within(shipped, 1438)) == (shipped.rows_needed <= 1438)
