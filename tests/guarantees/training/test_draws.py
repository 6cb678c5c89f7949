"""The device's scores of draws, against the core's float64 draws and a plain forward pass."""

import numpy as np
import pandas as pd
import pytest

import keras_gibbs as kg
from keras_gibbs.guarantees.training import draws, routes
from keras_gibbs.guarantees.training.posterior import Problem
from keras_gibbs_core.bounds import kl_inverse
from keras_gibbs_core.provenance.pac_bayes.architecture import Architecture
from keras_gibbs_core.provenance.pac_bayes.gaussians import Posterior, data_free_prior
from keras_gibbs_core.provenance.pac_bayes.stochastic import StochasticNetwork

pytestmark = pytest.mark.core


def exact_score(network, problem, index):
    weights, log_ratio = network.posterior.draw(network.prior, "key", index)
    if network.architecture.use_bias:
        logits = np.tanh(problem.x @ weights[0] + weights[1]) @ weights[2] + weights[3]
    else:
        logits = problem.x @ weights[0]
    return np.mean(logits.argmax(axis=1) != problem.y), log_ratio


@pytest.mark.parametrize(("hidden", "use_bias"), [(((5, "tanh"),), True), ((), False)])
def test_the_chosen_draw_is_the_best_of_the_cores_draws(hidden, use_bias, monkeypatch):
    # Several groups and chunks, each with a short last one, and a round of finalists.
    for name, value in {"_GROUP_DRAWS": 8, "_CHUNK_ROWS": 64, "_SCREENED_ROWS": 100}.items():
        monkeypatch.setattr(draws, name, value)
    generator = np.random.default_rng(0)
    architecture = Architecture((4,), (), hidden, 3, use_bias)
    shapes = architecture.shapes()
    shifts, log_ratios = ([generator.normal(0, 0.3, s) for s in shapes] for _ in range(2))
    network = StochasticNetwork(
        architecture, data_free_prior(shapes, 0), Posterior(shifts, log_ratios)
    )
    x = generator.standard_normal((200, 4), np.float32)
    y = x[:, :3].argmax(axis=1).astype(np.int32)
    problem = Problem(x, y, np.ones(200), architecture.activations, 20.0)

    exact = np.array([exact_score(network, problem, index) for index in range(20)])
    scorer = draws.Scorer(network, problem, "key", 20)
    errors, ratios = scorer.score(np.arange(3, 8), np.arange(200))
    np.testing.assert_allclose(errors, exact[3:8, 0], atol=1e-9)
    np.testing.assert_allclose(ratios, exact[3:8, 1], atol=1e-3)
    bounds = [kl_inverse(error, (ratio + 20) / 200) for error, ratio in exact]
    assert draws.best_draw(network, problem, "key", 20, progress=False) == np.argmin(bounds)


def test_a_table_encoded_by_batch_gets_the_certificate_that_it_gets_whole(monkeypatch):
    generator = np.random.default_rng(0)
    table = pd.DataFrame(
        {"kind": generator.choice(list("abd"), 300), "size": generator.random(300)}
    )
    table.loc[::7, "size"] = np.nan
    y = np.where(table["kind"] < "c", "early", "late")
    model = kg.build_table_mlp(table, (), ["early", "late"])
    options = {"prior": "data_free", "epochs": 50, "draws": 3, "progress": False}
    whole = kg.train_certified(model, table, y, **options)
    monkeypatch.setattr(routes, "MOST_ENCODED_VALUES", 0)
    by_batch = kg.train_certified(model, table, y, **options)
    # Rounding changes the posterior's hash and so its draws, but not the posterior.
    assert by_batch.stochastic.kl == pytest.approx(whole.stochastic.kl, rel=1e-3)
    assert by_batch.stochastic.empirical_error < 0.2
    assert by_batch.error_bound < 0.5
