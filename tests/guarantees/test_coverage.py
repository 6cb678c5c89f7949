"""Guarantees against known true errors. Each simulation has a control that must fail."""

import runpy

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from helpers import ROOT
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.provenance.pac_bayes import counting, gaussians, training
from keras_gibbs_core.provenance.pac_bayes.architecture import Architecture
from keras_gibbs_core.provenance.pac_bayes.stochastic import StochasticNetwork
from keras_gibbs_core.samples.hashing import Fingerprint

simulation = runpy.run_path(str(ROOT / "benchmarks" / "coverage.py"))
DELTA = simulation["DELTA"]
PLAN = Plan(delta=DELTA, classes=("0", "1"))


def most_failures(trials):
    return stats.binom.ppf(0.99, trials, DELTA)


def test_held_out_bounds_fail_no_more_than_delta_allows():
    failures = {name: sum(each < 0) for name, each in simulation["margins"]("holdout", 150).items()}
    assert failures.pop(simulation["CONTROL"]) > most_failures(150)
    # Clopper–Pearson is nearly exact, so too few failures would show a fault as well.
    assert all(2 < count <= most_failures(150) for count in failures.values()), failures


def overfitted(generator, prior_fraction):
    """A linear network whose posterior fits the counted rows by least squares, and its true error.

    One column tells the class. With 300 more of noise, the fit is far better than the truth.
    """
    y = generator.integers(2, size=400)
    x = generator.standard_normal((400, 301), np.float32)
    x[:, 0] += 0.5 * (2 * y - 1)
    seed = int(generator.integers(2**32))
    split = training.Split.of(
        Architecture((301,), (), (), 2, False), x, y, None, seed, prior_fraction
    )
    shapes = split.architecture.shapes()
    prior = gaussians.data_free_prior(shapes, seed)
    if split.is_learned:
        prior = gaussians.learned_prior([prior.means[0].astype(np.float32)])
    features = split.counted.features
    targets = 100 * (2 * np.eye(2)[split.counted.y] - 1)
    fitted = np.linalg.solve(features.T @ features + np.eye(301), features.T @ targets)
    shift = (fitted - prior.means[0]) / prior.scales[0]
    posterior = gaussians.Posterior(
        (shift.astype(np.float32),), (np.zeros(shift.shape, np.float32),)
    )
    network = StochasticNetwork(split.architecture, prior, posterior)
    found = training.drawn(split, network, 1, Fingerprint(400, "", ""), lambda key: 0)
    slope = found.arrays["weights_0"] @ [-1, 1]
    outcomes = Outcomes.of_errors(split.counted.y, found.count.slack <= 1, 2)
    return found.provenance, outcomes, stats.norm.cdf(-0.5 * slope[0] / np.linalg.norm(slope))


@pytest.mark.parametrize("prior_fraction", [None, 0.25])
def test_a_posterior_pays_for_what_it_took_from_the_counted_rows(prior_fraction, monkeypatch):
    """The control leaves out the nats of the drawn network."""
    monkeypatch.setattr(counting, "MONTE_CARLO_TRIALS", 400)
    generator = np.random.default_rng(0)
    failures = np.zeros(2)
    for _ in range(40):
        provenance, outcomes, truth = overfitted(generator, prior_fraction)
        unpaid = replace(provenance, figures=replace(provenance.figures, nats=0.0))
        failures += [
            each.statements(PLAN, outcomes, {})[0].bound < truth for each in (provenance, unpaid)
        ]
    assert failures[0] <= most_failures(40) < failures[1]


@pytest.mark.parametrize("route", ["data_free", "learned"])
def test_trained_bounds_are_near_the_true_error(route):
    for name, margins in simulation["margins"](route, 1).items():
        assert 0 < margins[0] < 0.4, name
