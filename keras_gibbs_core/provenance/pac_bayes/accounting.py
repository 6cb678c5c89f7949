"""From a stochastic network and its rows to the numbers of a certificate, for the issuer and `verify`."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np

from keras_gibbs_core import randomness, records
from keras_gibbs_core.provenance.pac_bayes import counting, gaussians, scaling
from keras_gibbs_core.provenance.pac_bayes.architecture import Architecture, Features, Shape
from keras_gibbs_core.provenance.pac_bayes.stochastic import StochasticNetwork
from keras_gibbs_core.records import Strict
from keras_gibbs_core.samples.groups import one_row_each
from keras_gibbs_core.samples.hashing import Fingerprint

# In place of ln K: any 32-bit seed and 2⁶⁴ attempts at a lucky draw.
LUCK_NATS = 96 * math.log(2)
MAX_SEED = 2**32 - 1
MAX_DRAWS = 1_000_000


class Setup(Strict, frozen=True):
    """What fixes the split, the prior and the draws, together with the arrays and the data.

    Attributes:
        input_exponent: the inputs are divided by this power of two, or if None standardized.
        reserved: the rows or groups that fixed the scaling or the prior, and were not counted.
        prior_grid: a data-free prior's scale for each array, as an index into its grid.
        draws: how many networks were drawn.
    """

    seed: Annotated[int, msgspec.Meta(ge=0, le=MAX_SEED)]
    architecture: Shape
    input_exponent: Annotated[int, msgspec.Meta(ge=-127, le=127)] | None
    reserved: records.Count
    prior_grid: tuple[int, ...] | None
    draws: Annotated[int, msgspec.Meta(ge=1, le=MAX_DRAWS)]

    def key(
        self, method: str, network: StochasticNetwork, data: Fingerprint, groups: np.ndarray | None
    ) -> str:
        fields = msgspec.to_builtins(self) | {"method": method, "data": msgspec.to_builtins(data)}
        return network.key(fields, groups)


class Figures(Strict, frozen=True):
    """What the bounds need beside the drawn network's errors.

    Attributes:
        nats: ln Q(w) − ln P(w) of the drawn network.
        kl: KL(Q‖P).
        sampled_errors: those of the Monte Carlo step.
    """

    nats: float
    kl: Annotated[float, msgspec.Meta(ge=0)]
    sampled_errors: records.Count


@dataclasses.dataclass(frozen=True)
class Counted:
    """The counted rows, as the first dense layer's inputs and class numbers."""

    features: Features
    y: np.ndarray

    def slack(self, architecture: Architecture, weights: Sequence[np.ndarray]) -> np.ndarray:
        return counting.slack(architecture, weights, self.features, self.y)


def split(
    rows: int, codes: np.ndarray | None, seed: int, reserved: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return all rows of `reserved` random groups, and one random row of each other group.

    Without `codes` each row is a group. Neither features nor labels have any say.
    """
    codes = np.arange(rows) if codes is None else codes
    is_reserved = np.isin(
        codes, randomness.permutation(int(codes.max()) + 1, "split", seed)[:reserved]
    )
    chosen = one_row_each(codes, seed)
    return np.flatnonzero(is_reserved), chosen[~is_reserved[chosen]]


def take(x: Any, rows: np.ndarray) -> Any:
    """The sorted, distinct `rows` of an array or table, without a copy if that is all of them."""
    if len(rows) == len(x):
        return x
    return x[rows] if isinstance(x, np.ndarray) else x.iloc[rows]


def charges(is_learned: bool, arrays: int, draws: int) -> dict[str, float]:
    """Nats paid for each choice that was made after seeing the counted rows."""
    if is_learned:
        return {"prior": 0.0, "draws": math.log(draws)}
    return {
        "prior": arrays * math.log(gaussians.GRID_SIZE) + math.log(scaling.CHOICES),
        "draws": LUCK_NATS,
    }


def figures(network: StochasticNetwork, key: str, draw: int, counted: Counted) -> Figures:
    moments = network.posterior.moments(network.prior)
    sampled = counting.monte_carlo_errors(
        network.architecture, moments, counted.features, counted.y, key
    )
    return Figures(
        network.posterior.draw(network.prior, key, draw)[1], network.posterior.kl(), sampled
    )
