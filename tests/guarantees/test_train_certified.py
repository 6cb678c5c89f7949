import json

import keras
import numpy as np
import pytest
from scipy import stats

import keras_gibbs as kg
from helpers import assert_same_weights, blobs, numpy_logits, quickly_certified
from keras_gibbs_core import randomness
from keras_gibbs_core.certificates import rows as row_tools
from keras_gibbs_core.provenance.pac_bayes import counting
from keras_gibbs_core.provenance.pac_bayes.architecture import ACTIVATIONS, Architecture
from keras_gibbs_core.provenance.pac_bayes.network import Network


def stored(cert, folder):
    cert.save(folder)
    return json.loads((folder / "certificate.json").read_text()), dict(
        np.load(folder / "arrays.npz")
    )


@pytest.mark.core
@pytest.mark.parametrize("route", ["data_free", "learned"])
def test_every_term_follows_the_formulas(route, request, rows, tmp_path):
    cert = request.getfixturevalue(route)
    record, arrays = stored(cert, tmp_path)
    network, (x, y) = Network.from_stored(cert._record, arrays), rows
    kl = log_ratio = 0.0
    for i, (mean, scale) in enumerate(zip(network.prior.means, network.prior.scales, strict=True)):
        shift, deviation = (
            scale * arrays[f"shift_{i}"].astype(float),
            scale * np.exp(arrays[f"log_ratio_{i}"].astype(float)),
        )
        w = arrays[f"weights_{i}"].astype(float)
        log_ratio += np.sum(
            stats.norm.logpdf(w, mean + shift, deviation) - stats.norm.logpdf(w, mean, scale)
        )
        kl += np.sum(np.log(scale / deviation) + (deviation**2 + shift**2) / (2 * scale**2) - 0.5)
    n, share, grid, draws = (
        (500, 0.05 / 3, np.log(128.0**4 * 256), 96 * np.log(2))
        if route == "data_free"
        else (125, 0.05 / 4, 0, np.log(4))
    )
    counted = row_tools.split(500, None, 0, 500 - n)[1]
    error = np.mean(np.argmax(cert.model(x[counted]), axis=1) != y[counted])
    confidence, trials = np.log(2 * np.sqrt(n) / share), n * np.ceil(300_000 / n)
    assert (cert.n, cert.empirical_error) == (n, pytest.approx(error))
    assert sum(record["delta_shares"].values()) == pytest.approx(0.05)
    assert cert.error_bound == pytest.approx(
        kg.bounds.kl_inverse(error, (log_ratio + grid + draws + confidence) / n), rel=1e-4
    )
    sampled = kg.bounds.kl_inverse(cert.stochastic.empirical_error, np.log(1 / share) / trials)
    assert cert.stochastic.kl == pytest.approx(kl, abs=1e-6)
    assert cert.stochastic.error_bound == pytest.approx(
        kg.bounds.kl_inverse(sampled, (kl + grid + confidence) / n)
    )
    assert cert.error_bound < 0.5
    fresh = blobs(20_000, seed=8, distance=3.0)
    assert np.mean(np.argmax(cert.model(fresh[0]), axis=1) != fresh[1]) < cert.error_bound
    assert (
        np.mean(cert.stochastic.predict(fresh[0], seed=0) != fresh[1]) < cert.stochastic.error_bound
    )


def test_a_learned_certificate_shows_its_priors_held_out_bound(learned, rows):
    counted = row_tools.split(500, None, 0, 375)[1]
    errors = np.sum(np.argmax(learned.prior_model(rows[0][counted]), axis=1) != rows[1][counted])
    assert learned.holdout_bound == pytest.approx(stats.beta.isf(0.0125, errors + 1, 125 - errors))
    assert "prior's own network" in str(learned)


def test_sampling_pre_activations_is_drawing_a_network_for_each_example():
    generator, architecture = (
        np.random.default_rng(0),
        Architecture((2,), (), ((3, "relu"),), 2, True),
    )
    moments = [
        (generator.normal(size=shape), generator.random(shape)) for shape in architecture.shapes()
    ]
    x = np.array([[1.0, -2.0]] * 2)
    ours = counting.sampled_logits(architecture, moments, x, 5000, "test")
    brute = [
        numpy_logits([generator.normal(m, np.sqrt(v)) for m, v in moments], x[:1])[0]
        for _ in range(5000)
    ]
    assert stats.ks_2samp(ours[:, 0] @ [1, -1], np.array(brute) @ [1, -1]).pvalue > 0.01
    assert abs(np.corrcoef(ours[:, 0, 0], ours[:, 1, 0])[0, 1]) < 0.04


def test_the_generator_is_the_documented_one():
    import hashlib

    v = int.from_bytes(hashlib.shake_256(b"draw/key/3").digest(16)[8:], "little")
    assert randomness.normals((2,), "draw", "key", 3)[1] == pytest.approx(
        stats.norm.ppf(((v >> 12) + 0.5) / 2**52), rel=1e-14
    )
    key = int.from_bytes(hashlib.shake_256(b"noise/3").digest(16), "little")
    v = int(np.random.Philox(key=key).random_raw(2)[1])
    assert randomness.bulk_normals((2,), "noise", 3)[1] == pytest.approx(
        stats.norm.ppf(((v >> 12) + 0.5) / 2**52), rel=1e-14
    )
    for normals in (randomness.normals, randomness.bulk_normals):
        assert stats.kstest(normals((100_000,), "a"), "norm").pvalue > 0.01


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_float64_activations_are_keras(name):
    z = np.linspace(-4, 4, 17)
    np.testing.assert_allclose(
        ACTIVATIONS[name](z), keras.activations.get(name)(z.astype("float32")), atol=1e-6
    )


def test_nothing_but_shapes_comes_from_the_model(data_free, rows):
    leaky = keras.Sequential(
        [
            keras.Input((6,)),
            keras.layers.Normalization(),
            keras.layers.Dense(8, "relu", bias_initializer="ones"),
            keras.layers.Dense(3, "softmax"),
        ]
    )
    leaky.layers[0].adapt(rows[0])
    before = leaky.get_weights()
    with (
        pytest.warns(UserWarning, match="trained already"),
        pytest.warns(UserWarning, match="left out"),
    ):
        cert = quickly_certified(*rows, "data_free", leaky)
    assert_same_weights(cert.model, data_free.model)
    np.testing.assert_equal(leaky.get_weights(), before)
    with pytest.raises(ValueError, match="fitted on"):
        kg.certify_holdout(cert.model, *rows)


def test_a_learned_prior_and_its_scaling_never_see_a_counted_row(learned, rows):
    x, y = (part.copy() for part in rows)
    reserved, counted = row_tools.split(500, None, 0, 375)
    x[counted], y[counted] = 50 * x[counted] + 9, (y[counted] + 1) % 3
    seen = []
    cert = quickly_certified(x, y, "learned", augment=lambda x, generator: seen.append(x) or x)
    assert_same_weights(cert.prior_model, learned.prior_model)
    np.testing.assert_array_equal(cert.prior_model(x), learned.prior_model(x))
    np.testing.assert_array_equal(seen[0], x[reserved])
    assert cert.n == 125


def test_inputs_of_any_scale_are_standardized_on_rows_that_are_not_counted(rows, tmp_path):
    x = rows[0] * [1e-6, 1, 1e6, 1, 1, 1] + [0, 1e4, 0, 0, 0, 0]
    cert = quickly_certified(x, rows[1], "data_free")
    record, _ = stored(cert, tmp_path)
    reserved = row_tools.split(500, None, 0, 25)[0]
    np.testing.assert_allclose(
        record["architecture"]["front"][0]["arguments"]["offset"],
        np.median(x[reserved], axis=0),
        rtol=1e-6,
    )
    assert (cert.n, cert.error_bound < 0.5) == (475, True)
    assert kg.verify(tmp_path, x, rows[1]).error_bound == cert.error_bound


def test_splits_keep_groups_whole_and_count_one_random_row_of_each():
    codes = np.arange(3000) // 3
    reserved, counted = row_tools.split(3000, codes, 5, 400)
    assert (len(reserved), len(counted), len(set(codes[counted]))) == (1200, 600, 600)
    assert not set(codes[reserved]) & set(codes[counted])
    assert stats.chisquare(np.bincount(counted % 3)).pvalue > 0.01


def test_groups_weights_and_comparisons_are_paid_for(data_free, rows, tmp_path):
    x, y, groups = np.repeat(rows[0], 2, axis=0), np.repeat(rows[1], 2), np.arange(1000) // 2
    cert = quickly_certified(x, y, "data_free", groups=groups, compared=10, class_weight={0: 0.0})
    record, _ = stored(cert, tmp_path)
    assert (cert.n, record["delta_shares"]["error_bound"]) == (500, pytest.approx(0.05 / 30))
    assert cert.empirical_error > 0.25 > data_free.empirical_error
    kg.verify(tmp_path, x, y, groups=groups + 7)
    with pytest.raises(kg.VerificationError, match="groups differ"):
        kg.verify(tmp_path, x, y, groups=np.arange(1000) // 4)


@pytest.mark.parametrize("route", ["data_free", "learned"])
def test_coin_flips_never_certify_below_one_half(route, rows):
    cert = quickly_certified(rows[0], np.random.default_rng(1).integers(2, size=500), route)
    assert min(cert.error_bound, cert.stochastic.error_bound) > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": "informed"}, "data_free"),
        ({"seed": 2**32}, "below 2³²"),
        ({"delta": 1}, "delta"),
        ({"augment": print}, "never augmented"),
        ({"groups": [0] * 500}, "at least 8"),
        ({"groups": [None] * 500}, "no value in row 0"),
    ],
)
def test_bad_options_are_named(model, rows, options, message):
    with pytest.raises(ValueError, match=message):
        kg.train_certified(model, *rows, **{"prior": "data_free"} | options)


def test_a_convolution_is_refused_by_name(rows):
    model = keras.Sequential(
        [
            keras.Input((6, 1)),
            keras.layers.Conv1D(2, 3, name="edges"),
            keras.layers.Flatten(),
            keras.layers.Dense(3),
        ]
    )
    with pytest.raises(ValueError, match="`edges`.*certify_holdout"):
        kg.train_certified(model, *rows, prior="data_free")
