import numpy as np
import pytest
from scipy import special

from keras_gibbs_core.provenance import network
from keras_gibbs_core.provenance.replay import exact


def as_integers(array):
    """Exactly, as Python's integers in units of 2⁻⁶⁰."""
    return np.array([[int(value * 2**60) for value in row] for row in array.tolist()], object)


def is_exact(left, right):
    return (
        as_integers(exact.product(left, right)) * 2**60 == as_integers(left) @ as_integers(right)
    ).all()


@pytest.mark.parametrize("low", [-1, 0.99])
def test_the_longest_exact_product_equals_that_of_pythons_integers(low):
    generator = np.random.default_rng(0)
    left, right = (generator.uniform(low, 1, (2, 2**14)).astype("float32") for _ in range(2))
    assert is_exact(exact.rounded(left), exact.rounded(right).T)
    assert not is_exact(left.astype(float), right.astype(float).T)


def test_a_longer_product_is_the_sum_of_exact_parts_in_order():
    generator = np.random.default_rng(1)
    left = exact.rounded(generator.uniform(0.9, 1, (1, 5 * 2**14)).astype("float32"))
    parts = [as_integers(part) for part in np.split(left, 5, axis=1)]
    total = 0.0
    for part in parts:
        total += (part @ part.T)[0, 0] / 2**120
    assert exact.product(left, left.T)[0, 0] == total


@pytest.mark.parametrize("size", [1e-3, 1, 3, 1e9])
def test_rounding_keeps_19_bits_below_the_largest_value(size):
    values = (size * np.random.default_rng(2).uniform(-1, 1, 1000)).astype("float32")
    step = 2.0 ** (np.ceil(np.log2(np.abs(values).max())) - 19)
    np.testing.assert_array_equal(
        exact.rounded(values), np.rint(values.astype(float) / step) * step
    )


@pytest.mark.parametrize("value", [np.inf, np.nan, -1e20])
def test_a_value_past_all_use_is_refused(value):
    with pytest.raises(ValueError, match="diverged"):
        exact.rounded(np.array([1, value], "float32"))


@pytest.mark.parametrize("name", network.ACTIVATIONS)
def test_an_activation_and_its_slope_are_those_of_the_model_that_ships(name):
    z = np.linspace(-40, 40, 1000)
    values, slopes = exact.ACTIVATIONS[name](z.astype("float32"))
    true = network.ACTIVATIONS[name]
    tolerance = 2e-3 if name == "gelu" else 1e-5
    assert values.dtype == slopes.dtype == np.float32
    np.testing.assert_allclose(values, true(z), atol=tolerance)
    np.testing.assert_allclose(slopes, (true(z + 1e-6) - true(z - 1e-6)) / 2e-6, atol=tolerance)


def test_softmax_is_scipys():
    logits = 10 * np.random.default_rng(3).normal(size=(50, 7)).astype("float32")
    np.testing.assert_allclose(exact.softmax(logits), special.softmax(logits, axis=1), atol=1e-5)
