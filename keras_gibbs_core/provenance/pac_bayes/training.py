"""The issuer's steps that bear on validity: the split before training, and the draw after it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from keras_gibbs_core.bounds.pac_bayes import MIN_EXAMPLES
from keras_gibbs_core.provenance.base import Count
from keras_gibbs_core.provenance.pac_bayes import accounting, scaling
from keras_gibbs_core.provenance.pac_bayes.accounting import Counted, Setup, take
from keras_gibbs_core.provenance.pac_bayes.architecture import Architecture
from keras_gibbs_core.provenance.pac_bayes.provenance import DataFree, Learned, PacBayes
from keras_gibbs_core.provenance.pac_bayes.stochastic import StochasticNetwork, named
from keras_gibbs_core.provenance.trained import Training
from keras_gibbs_core.samples.hashing import Fingerprint


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """The reserved rows, the architecture with their scaling, and the counted rows.

    Attributes:
        groups: the code of each of the sample's rows.
        reserved_units: how many groups, or rows without groups, are reserved.
        exponent: as a `Setup`'s `input_exponent`.
    """

    is_learned: bool
    seed: int
    groups: np.ndarray | None
    reserved_units: int
    exponent: int | None
    architecture: Architecture
    reserved_x: Any
    reserved_y: np.ndarray
    counted: Counted
    count: Count

    @classmethod
    def of(
        cls,
        shape: Architecture,
        x: Any,
        y: np.ndarray,
        groups: np.ndarray | None,
        seed: int,
        prior_fraction: float | None,
    ) -> "Split":
        """Split a table or checked inputs. `prior_fraction` is None for a data-free prior."""
        units = len(y) if groups is None else int(groups.max()) + 1
        if prior_fraction is None:
            exponent = scaling.choose_exponent(shape, x)
            size = scaling.rows_to_reserve(units) if exponent is None else 0
        else:
            size = max(1, round(prior_fraction * units))
        if units - size < MIN_EXAMPLES:
            raise ValueError(
                f"A certificate counts at least {MIN_EXAMPLES} rows or groups. "
                f"There are {units}, and {size} must be set aside."
            )
        reserved, rows = accounting.split(len(y), groups, seed, size)
        reserved_x = take(x, reserved)
        if prior_fraction is not None:
            exponent = scaling.choose_exponent(shape, reserved_x)
        reserved_groups = None if groups is None else groups[reserved]
        architecture = scaling.scaled(shape, exponent, reserved_x, reserved_groups)
        features = architecture.feature_rows(architecture.inputs(take(x, rows)))
        return cls(
            is_learned=prior_fraction is not None,
            seed=seed,
            groups=groups,
            reserved_units=size,
            exponent=exponent,
            architecture=architecture,
            reserved_x=reserved_x,
            reserved_y=y[reserved],
            counted=Counted(features, y[rows]),
            count=Count(rows, np.delete(np.arange(len(y)), reserved)),
        )

    @property
    def kind(self) -> type[PacBayes]:
        return Learned if self.is_learned else DataFree


def drawn(
    split: Split,
    network: StochasticNetwork,
    draws: int,
    data: Fingerprint,
    choose: Callable[[str], int],
) -> Training:
    """Fix the posterior, whose hash decides every draw. `choose(key)` says which one is kept."""
    architecture = split.architecture
    setup = Setup(
        seed=split.seed,
        architecture=architecture.to_shape(),
        input_exponent=split.exponent,
        reserved=split.reserved_units,
        prior_grid=network.prior.grid,
        draws=draws,
    )
    key = setup.key(str(split.kind.__struct_config__.tag), network, data, split.groups)
    draw = choose(key)
    weights = named("weights", network.posterior.draw(network.prior, key, draw)[0])
    figures = accounting.figures(network, key, draw, split.counted)
    provenance: PacBayes = DataFree(setup=setup, draw=draw, figures=figures)
    if split.is_learned:
        errors = int(np.sum(split.counted.slack(architecture, network.prior.means) <= 1))
        provenance = Learned(setup=setup, draw=draw, figures=figures, prior_errors=errors)
    slack = split.counted.slack(architecture, list(weights.values()))
    count = dataclasses.replace(split.count, slack=slack)
    return Training(provenance, network.arrays() | weights, count)
