import itertools

import numpy as np
import pandas as pd
import pytest

import keras_gibbs as kg

TABLE = pd.DataFrame(itertools.product([1, 2, 3], ["a", "b"]), columns=["width", "rate"]).assign(
    gap=np.arange(6.0)
)


def test_taus_match_counts_by_hand():
    table = TABLE.assign(
        right=[0, 1, 2, 3, 4, np.inf],
        wrong=-TABLE["gap"],
        blind=TABLE["width"],
        mixed=[1, 0, 3, 2, 5, np.nan],
    )
    ranked = kg.rank(table, settings=("width", "rate"))
    assert list(ranked.index) == ["right", "blind", "mixed", "wrong"]
    columns = ["tau", "granulated_tau", "worst_tau", "models"]
    np.testing.assert_allclose(
        ranked[columns],
        [[1, 1, 1, 6], [12 / np.sqrt(12 * 15), 0.5, 0, 6], [0.6, 0, -1, 5], [-1, -1, -1, 6]],
        atol=1e-12,
    )


def test_the_interval_covers_zero_for_noise_and_narrows_with_more_models():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["gap", "m"])
    few, many = (kg.rank(noise[:rows]).loc["m"] for rows in (25, 400))
    assert few["tau_low"] < many["tau_low"] < 0 < many["tau_high"] < few["tau_high"]
    assert np.isnan(many["granulated_tau"])


def test_a_missing_column_is_named():
    with pytest.raises(ValueError, match="Did you mean 'width'"):
        kg.rank(TABLE, settings=["widht"])
