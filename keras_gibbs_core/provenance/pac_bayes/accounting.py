"""From a network and its rows to the numbers of a certificate. The issuer and `verify` both call this."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_gibbs_core.bounds import pac_bayes
from keras_gibbs_core.bounds.binomial import clopper_pearson
from keras_gibbs_core.certificates import rows
from keras_gibbs_core.certificates.record import Statement, upper_statement
from keras_gibbs_core.provenance.pac_bayes import counting, gaussians, scaling
from keras_gibbs_core.provenance.pac_bayes.architecture import Features
from keras_gibbs_core.provenance.pac_bayes.network import Network, Setup
from keras_gibbs_core.provenance.pac_bayes.record import (
    GridSizes,
    LearnedRecord,
    Nats,
    PacBayesRecord,
    PriorBound,
    Stochastic,
)

# In place of ln K: any 32-bit seed and 2⁶⁴ attempts at a lucky draw.
LUCK_NATS = 96 * math.log(2)


@dataclasses.dataclass(frozen=True)
class Counted:
    """The counted rows, as the first dense layer's inputs and class numbers."""

    features: Features
    y: np.ndarray


def charges(method: str, arrays: int, draws: int) -> dict[str, float]:
    """Nats paid for each choice that was made after seeing the counted rows."""
    if method == "learned":
        return {"prior": 0.0, "draws": math.log(draws)}
    return {
        "prior": arrays * math.log(gaussians.GRID_SIZE) + math.log(scaling.CHOICES),
        "draws": LUCK_NATS,
    }


def slacks(
    network: Network, weights: Sequence[np.ndarray], counted: Counted
) -> dict[str, np.ndarray]:
    """`counting.slack` of the float32 weights that ship, and of a learned prior's own network."""
    scored = {"wrong": weights}
    if network.prior.grid is None:
        scored["prior_wrong"] = network.prior.means
    return {
        name: counting.slack(network.architecture, arrays, counted.features, counted.y)
        for name, arrays in scored.items()
    }


def row_error(
    network: Network,
    weights: Sequence[np.ndarray],
    inputs: np.ndarray,
    y: np.ndarray,
    reserved: np.ndarray,
) -> float:
    """The error on every row that is not reserved, whatever its group."""
    kept = np.setdiff1d(np.arange(len(y)), reserved)
    features = network.architecture.feature_rows(rows.take(inputs, kept))
    return float(np.mean(counting.slack(network.architecture, weights, features, y[kept]) <= 0))


def compute_fields(
    network: Network,
    setup: Setup,
    key: str,
    counted: Counted,
    masks: Mapping[str, np.ndarray],
    *,
    draw: int,
    delta: float,
    compared: int,
) -> dict[str, Any]:
    """The drawn network, the stochastic one and a learned prior's own network, under one δ."""
    is_learned = setup.method == "learned"
    names = ["error_bound", "pac_bayes", "monte_carlo", *(["holdout"] if is_learned else [])]
    share = delta / len(names) / compared
    n = len(counted.y)
    errors = int(masks["wrong"].sum())
    moments = network.posterior.moments(network.prior)
    paid = charges(setup.method, len(moments), setup.draws)
    log_ratio = network.posterior.draw(network.prior, key, draw)[1]
    sampled = counting.monte_carlo_errors(
        network.architecture, moments, counted.features, counted.y, key
    )
    passes = counting.passes_for(n)
    empirical = pac_bayes.monte_carlo(sampled, n * passes, delta=share)
    kl = network.posterior.kl()
    stochastic_bound = pac_bayes.pac_bayes_kl(empirical, kl + paid["prior"], n, delta=share)
    fields = {
        "error_bound": pac_bayes.drawn_network(
            errors / n, log_ratio, n, delta=share, charges=sum(paid.values())
        ),
        "delta_shares": dict.fromkeys(names, share),
        "n": n,
        "errors": errors,
        "majority_error": rows.majority_error(counted.y),
        "nats": Nats(log_ratio, paid["prior"], paid["draws"], pac_bayes.confidence_nats(n, share)),
        "stochastic": Stochastic(stochastic_bound, kl, passes, sampled, empirical),
        "prior_grid": network.prior.grid,
    }
    if not is_learned:
        return fields | {"grid_sizes": GridSizes(gaussians.GRID_SIZE, scaling.CHOICES)}
    prior_errors = int(masks["prior_wrong"].sum())
    return fields | {
        "holdout": PriorBound(prior_errors, clopper_pearson(prior_errors, n, delta=share))
    }


def statements(record: PacBayesRecord) -> tuple[Statement, ...]:
    """The record's bounds as a list. Only the first is about the certified model."""
    share = record.delta_shares.get("error_bound", 0.0)
    part = record.stochastic
    listed = [
        upper_statement("error", record.error_bound, record.errors, record.n, share),
        upper_statement(
            "stochastic_error", part.error_bound, part.errors, record.n * part.passes, 2 * share
        ),
    ]
    if isinstance(record, LearnedRecord):
        prior = record.holdout
        listed.append(
            upper_statement("prior_error", prior.error_bound, prior.errors, record.n, share)
        )
    return tuple(listed)
