import keras
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import keras_gibbs as kg
from helpers import assert_same_weights, blobs, quickly_certified
from keras_gibbs_core.provenance.network import ACTIVATIONS
from keras_gibbs_core.provenance.pac_bayes import accounting


@pytest.mark.core
@pytest.mark.parametrize("route", ["data_free", "learned"])
def test_every_term_follows_the_formulas(route, request, rows):
    cert = request.getfixturevalue(route)
    arrays = cert.arrays
    network = cert.record.provenance.stochastic_network(arrays)
    x, y = rows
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
    counted = accounting.split(500, None, 0, 500 - n)[1]
    error = np.mean(np.argmax(cert.model(x[counted]), axis=1) != y[counted])
    confidence, trials = np.log(2 * np.sqrt(n) / share), n * np.ceil(300_000 / n)
    assert (cert.n, cert.empirical_error) == (n, pytest.approx(error))
    assert cert.statements["delta"].sum() == pytest.approx(0.05)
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
    counted = accounting.split(500, None, 0, 375)[1]
    errors = np.sum(np.argmax(learned.prior_model(rows[0][counted]), axis=1) != rows[1][counted])
    assert learned.holdout_bound == pytest.approx(stats.beta.isf(0.0125, errors + 1, 125 - errors))
    assert "prior's own network" in str(learned)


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
    reserved, counted = accounting.split(500, None, 0, 375)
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
    cert.save(tmp_path)
    reserved = accounting.split(500, None, 0, 25)[0]
    np.testing.assert_allclose(
        cert.model.layers[1].offset,
        np.median(x[reserved], axis=0),
        rtol=1e-6,
    )
    assert (cert.n, cert.error_bound < 0.5) == (475, True)
    assert kg.verify(tmp_path, x, rows[1]).error_bound == cert.error_bound


def test_groups_weights_and_comparisons_are_paid_for(data_free, rows, tmp_path):
    x, y, groups = np.repeat(rows[0], 2, axis=0), np.repeat(rows[1], 2), np.arange(1000) // 2
    cert = quickly_certified(x, y, "data_free", groups=groups, compared=10, class_weight={0: 0.0})
    cert.save(tmp_path)
    assert (cert.n, cert.statements["delta"][0]) == (500, pytest.approx(0.05 / 30))
    assert cert.stochastic.empirical_error > 1.5 * data_free.stochastic.empirical_error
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
        ({"class_names": ["a", "b", "c", "d"]}, "has 3 classes"),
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


def test_text_labels_need_the_order_of_the_classes(rows, tmp_path):
    names = np.array(["west", "east", "north"])
    x, y = rows[0], names[rows[1]]
    with pytest.raises(ValueError, match="`class_names=`"):
        quickly_certified(x, y, "data_free")
    cert = quickly_certified(x, y, "data_free", class_names=names)
    assert np.mean(cert.predict(x)["answer"] != y) == cert.empirical_error < 0.2
    assert np.mean(np.argmax(cert.model(x), axis=1) != rows[1]) == cert.empirical_error


def test_a_frame_for_a_network_of_numbers_is_read_by_the_names_of_its_columns(rows, tmp_path):
    table = pd.DataFrame(rows[0], columns=list("abcdef")).assign(f=rows[0][:, 5] > 0)
    quickly_certified(table, rows[1], "data_free").save(tmp_path)
    cert = kg.load_certificate(tmp_path)
    turned = table.iloc[:, ::-1]
    answers = cert.predict(turned)["answer"]
    assert answers.tolist() == cert.predict(table)["answer"].tolist()
    assert cert.model.predict(turned, verbose=0).argmax(axis=1).tolist() == answers.tolist()
    np.testing.assert_array_equal(*(cert.stochastic.predict(x, seed=0) for x in (table, turned)))
    assert kg.verify(tmp_path, turned, rows[1]).error_bound < 0.5
