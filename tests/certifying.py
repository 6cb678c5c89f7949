"""Certifying a model with the core alone, and rows whose errors are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import keras_gibbs_core as core
from keras_gibbs_core.certificates import issuing
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.claims.request import Request

PETS = np.array(["cat", "dog", "eel"])


def certify(model, x, y=None, **options):
    """`certify_holdout`, without Keras."""
    names = {"classes", "from_logits", "groups", "by", "against"}.intersection(options)
    given = {name: options.pop(name) for name in names}
    return issuing.certify_model(Framework(), model, x, y, Request.checked(**options), **given)


def recounts(certificate, folder, x, y=None, **options):
    """Whether the saved certificate passes `verify` with its model run again."""
    certificate.save(folder)
    return core.verify(folder, x, y, model=certificate.model, **options).recounted


def pets(rows=600, seed=0):
    """Three columns, of which the largest names the pet about four times in five."""
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(rows, 3)).astype("float32")
    y = (x + generator.normal(0, 0.4, x.shape)).argmax(axis=1)
    return pd.DataFrame(x, columns=["a", "b", "c d"]), y


def churn(rows=3000, seed=0):
    """Whether each customer leaves, a model's probability of that, and the customer's region."""
    generator = np.random.default_rng(seed)
    leaves = generator.random(rows) < 0.3
    scores = special.expit(2 * generator.normal(size=rows) + np.where(leaves, 2, -2))
    return leaves, scores, generator.choice(["north", "south"], rows)


def upper(events, delta):
    """Clopper–Pearson's upper limit on the share of true `events`, by SciPy."""
    return pytest.approx(stats.beta.isf(delta, events.sum() + 1, (~events).sum()), rel=1e-7)


def lower(events, delta):
    return pytest.approx(stats.beta.ppf(delta, events.sum(), (~events).sum() + 1), rel=1e-7)
