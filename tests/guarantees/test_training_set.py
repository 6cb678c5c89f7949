"""Every route that trains checks the premises first, and groups the rows or refuses them."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import keras_gibbs as kg
from helpers import blobs, quickly_certified

ROUTES = ["compression", "data_free", "learned"]


def certified(route, x, y, **options):
    if route == "compression":
        return kg.train_compressed(x, y, progress=False, **options)
    if isinstance(x, pd.DataFrame):
        return quickly_certified(x, y, route, kg.build_table_mlp(x, (8,), ["0", "1"]), **options)
    return quickly_certified(x, y, route, kg.build_mlp(6, (8,), 2), **options)


def copied_coin_flips():
    generator = np.random.default_rng(0)
    rows = generator.permutation(np.arange(60).repeat(10))
    return generator.normal(size=(60, 6))[rows], generator.integers(2, size=60)[rows]


@pytest.mark.parametrize("route", ROUTES)
def test_copies_of_coin_flips_are_counted_once(route, tmp_path):
    x, y = copied_coin_flips()
    cert = certified(route, x, y)
    assert cert.n <= 60
    assert cert.error_bound > 0.5
    assert "copies of a row" in str(cert).splitlines()[0]
    cert.save(tmp_path)
    assert kg.verify(tmp_path, x, y).error_bound == cert.error_bound


def test_overruling_the_copies_is_in_the_first_line(tmp_path):
    x, y = copied_coin_flips()
    cert = certified("compression", x, y, assume=["independent"])
    assert cert.n == 600
    assert cert.error_bound < 0.3, "the true error is one half, so the check was needed"
    cert.save(tmp_path)
    for printed in (cert, kg.verify(tmp_path, x, y)):
        assert "independent" in str(printed).splitlines()[0]


@pytest.mark.parametrize("route", ["compression", "data_free"])
def test_the_visits_of_a_patient_are_counted_once(route, tmp_path):
    generator = np.random.default_rng(0)
    patients = generator.permutation(np.arange(80).repeat(8))
    traits = generator.normal(size=(80, 3))[patients] + 0.01 * generator.normal(size=(640, 3))
    table = pd.DataFrame(traits, columns=list("abc")).assign(patient_id=1000 + patients)
    y = generator.integers(2, size=80)[patients]
    cert = certified(route, table, y)
    assert cert.n <= 80
    assert cert.error_bound > 0.5
    assert "'patient_id'" in str(cert).splitlines()[0]
    cert.save(tmp_path)
    assert kg.verify(tmp_path, table, y).recounted


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", ["Unnamed: 0", "position"])
def test_a_row_number_in_a_sorted_file_is_refused(route, name):
    generator = np.random.default_rng(0)
    numbers = np.flatnonzero(generator.random(300) > 0.06)
    table = pd.DataFrame({name: numbers, "size": generator.normal(size=len(numbers))})
    with pytest.raises(kg.PremiseError, match="numbers the rows"):
        certified(route, table, (numbers > 150).astype(int))


@pytest.mark.parametrize("route", ROUTES)
def test_a_slow_time_series_is_refused(route):
    x = signal.lfilter([1], [1, -0.99], np.random.default_rng(0).normal(size=(1500, 6)), axis=0)
    with pytest.raises(kg.PremiseError, match="assume=..independent"):
        certified(route, x, (x[:, 0] > x[:, 1]).astype(int))


def test_a_trained_model_knows_its_groups(tmp_path):
    x, y = blobs(400, classes=2)
    customers = np.arange(200) % 100
    certified("compression", x[:200], y[:200], groups=customers).save(tmp_path)
    with pytest.raises(kg.SeenDataError, match="same groups"):
        kg.certify_holdout(kg.load_certificate(tmp_path), x[200:], y[200:], groups=customers)
    later = kg.certify_holdout(
        kg.load_certificate(tmp_path), x[200:], y[200:], groups=customers + 100
    )
    assert later.n == 100
