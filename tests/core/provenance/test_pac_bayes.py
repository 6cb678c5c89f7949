"""The split and the noise of the PAC-Bayes methods."""

import hashlib

import numpy as np
import pytest
from scipy import stats

from keras_gibbs_core import randomness
from keras_gibbs_core.provenance.pac_bayes import accounting, counting
from keras_gibbs_core.provenance.pac_bayes.architecture import Architecture


def drawn_logits(generator, moments, row):
    first, first_bias, last, last_bias = (generator.normal(m, np.sqrt(v)) for m, v in moments)
    return np.maximum(row @ first + first_bias, 0) @ last + last_bias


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
    brute = [drawn_logits(generator, moments, x[0]) for _ in range(5000)]
    assert stats.ks_2samp(ours[:, 0] @ [1, -1], np.array(brute) @ [1, -1]).pvalue > 0.01
    assert abs(np.corrcoef(ours[:, 0, 0], ours[:, 1, 0])[0, 1]) < 0.04


def test_splits_keep_groups_whole_and_count_one_random_row_of_each():
    codes = np.arange(3000) // 3
    reserved, counted = accounting.split(3000, codes, 5, 400)
    assert (len(reserved), len(counted), len(set(codes[counted]))) == (1200, 600, 600)
    assert not set(codes[reserved]) & set(codes[counted])
    assert stats.chisquare(np.bincount(counted % 3)).pvalue > 0.01


def test_the_generator_is_the_documented_one():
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
